"""Yang, Luo, Wang and Wu 2005: the error of KNN, SKNN and MKNN against k and the missing rate."""

from typing import Any

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.plot.style import COLOURS, new_figure, styled
from references.datasets import hide, load, nrmse

from ..figures import PLOTS
from ..measure import Rows

SETS = ("spellman", "yoshi", "derisi")
GENES = 2500
METHODS: dict[str, dict[str, Any]] = {
    "KNN, complete donors": {"method": "knn", "donors": "complete"},
    "KNN, any donors": {"method": "knn"},
    "SKNN": {"method": "sknn"},
    "MKNN, published": {"method": "mknn", "form": "published"},
    "MKNN, repaired": {"method": "mknn"},
}
USUAL_K, USUAL_RATE = 10, 0.05
KS = (1, 3, 5, 10, 15, 20, 30, 50)
RATES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2)


def least_incomplete(name: str) -> Doubles:
    values = load(name)
    return values[np.sort(np.argsort(np.isnan(values).sum(axis=1), kind="stable")[:GENES])]


def errors(truth: Doubles, k: int, rate: float) -> list[float]:
    """Each method's NRMSE. A method that had to fall back on most cells has none."""
    X, hidden = hide(truth, rate)
    found = []
    for options in METHODS.values():
        filled, report = gi.impute(X, k=k, return_report=True, **options)
        fell_back = report.fallback[hidden].mean() > 0.5
        found.append(np.nan if fell_back else nrmse(filled, truth, hidden))
    return found


def mknn_errors(_: list[str]) -> Rows:
    figure = new_figure((10.5, 6.2))
    for name, (top, bottom) in zip(SETS, figure.subplots(2, len(SETS)).T, strict=True):
        truth = least_incomplete(name)
        by_k = np.array([errors(truth, k, USUAL_RATE) for k in KS])
        by_rate = np.array([errors(truth, USUAL_K, rate) for rate in RATES])
        styled(top, f"k, at {USUAL_RATE:.0%} hidden", "NRMSE")
        styled(bottom, f"% hidden, at k = {USUAL_K}", "NRMSE")
        top.set_title(f"{name}, {truth.shape[1]} samples")
        for index, label in enumerate(METHODS):
            look = {"color": COLOURS[index], "marker": "o", "markersize": 3}
            top.plot(KS, by_k[:, index], label=label, **look)
            bottom.plot(100 * np.array(RATES), by_rate[:, index], **look)
        for rate in (USUAL_RATE, RATES[-1]):
            scores = [None if np.isnan(e) else f"{e:.3f}" for e in by_rate[RATES.index(rate)]]
            yield {"set": name, "hidden": f"{rate:.0%}", **dict(zip(METHODS, scores, strict=True))}
    figure.legend(
        *top.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.savefig(PLOTS / "mknn.png", dpi=80)


PARTS = (mknn_errors,)
