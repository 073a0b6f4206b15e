"""Zhu, Yang, Ma and Zhu 2017: bi-SA and its rivals against the missing rate, and its blocks."""

from functools import cache
from typing import Any

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.plot.style import COLOURS, new_figure, styled
from references.datasets import hide, load, nrmse

from ..biclusters import PAPER_SETS
from ..figures import PLOTS
from ..measure import Rows

METHODS: dict[str, dict[str, Any]] = {
    "bisa, published": {"method": "bisa", "form": "published"},
    **{name: {"method": name} for name in ("bisa", "bibpca", "biills", "bpca", "lls", "auto")},
}
RATES = (0.01, 0.1, 0.2, 0.3)
USUAL_RATE = 0.1


@cache
def outcomes(name: str, rate: float) -> Doubles:
    """For each method, its NRMSE and its blocks' mean volume and residue."""
    truth = load(name)
    X, hidden = hide(truth, rate)
    found = []
    for options in METHODS.values():
        filled, report = gi.impute(X, seed=0, return_report=True, **options)
        blocks = [
            report.details.get(f"mean_block_{fact}", np.nan) for fact in ("volume", "residue")
        ]
        found.append([nrmse(filled, truth, hidden), *blocks])
    return np.array(found)


def bisa_errors(_: list[str]) -> Rows:
    figure = new_figure((12, 7.5))
    panels = figure.subplots(3, len(PAPER_SETS), height_ratios=(2, 1, 1)).T
    for name, column in zip(PAPER_SETS, panels, strict=True):
        found = np.array([outcomes(name, rate) for rate in RATES])
        column[0].set_title(f"{name}, {load(name).shape[1]} samples")
        for fact, title in enumerate(("NRMSE", "Mean volume", "Mean residue")):
            ax = styled(column[fact], "% hidden" * (fact == 2), title)
            for index, label in enumerate(METHODS):
                look = {"color": COLOURS[index], "marker": "o", "markersize": 3, "label": label}
                ax.plot(100 * np.array(RATES), found[:, index, fact], **look)
        for rate, at_rate in zip(RATES, found, strict=True):
            shown = (f"{error:.3f}" for error in at_rate[:, 0])
            yield {"set": name, "hidden": f"{rate:.0%}"} | dict(zip(METHODS, shown, strict=True))
    legend = panels[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(METHODS), frameon=False)
    figure.savefig(PLOTS / "bisa.png", dpi=75)


def bisa_blocks(_: list[str]) -> Rows:
    headings = "published volume", "published residue", "default volume", "default residue"
    for name in PAPER_SETS:
        published, default = outcomes(name, USUAL_RATE)[:2, 1:]
        yield {"set": name} | dict(zip(headings, [*published, *default], strict=True))


PARTS = bisa_errors, bisa_blocks
