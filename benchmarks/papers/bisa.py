"""Zhu, Yang, Ma and Zhu 2017: bi-SA and its rivals against the missing rate, and its blocks."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.plot.style import COLOURS, new_figure, styled

from ..biclusters import PAPER_SETS
from ..datasets import hide, load, nrmse
from ..measure import print_table

METHODS: dict[str, dict[str, Any]] = {
    "bisa, published": {"method": "bisa", "form": "published"},
    **{name: {"method": name} for name in ("bisa", "bibpca", "biills", "bpca", "lls", "auto")},
}
RATES = (0.01, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
SEEDS = range(3)
USUAL_RATE = 0.1


def outcomes(truth: Doubles, rate: float, seed: int) -> Doubles:
    """For each method, its NRMSE and its blocks' mean volume and residue."""
    X, hidden = hide(truth, rate, seed)
    found = []
    for options in METHODS.values():
        with warnings.catch_warnings(action="ignore", category=gi.FallbackWarning):
            filled, report = gi.impute(X, seed=seed, return_report=True, **options)
        blocks = [
            report.details.get(f"mean_block_{name}", np.nan) for name in ("volume", "residue")
        ]
        found.append([nrmse(filled, truth, hidden), *blocks])
    return np.array(found)


def draw(folder: Path) -> None:
    figure = new_figure((12, 7.5))
    errors, blocks = [], []
    panels = figure.subplots(3, len(PAPER_SETS), height_ratios=(2, 1, 1)).T
    for name, column in zip(PAPER_SETS, panels, strict=True):
        truth = load(name)
        means = np.mean([[outcomes(truth, rate, seed) for rate in RATES] for seed in SEEDS], axis=0)
        column[0].set_title(f"{name}, {truth.shape[1]} samples")
        for fact, title in enumerate(("NRMSE", "Mean volume", "Mean residue")):
            ax = styled(column[fact], "% hidden" * (fact == 2), title)
            for index, label in enumerate(METHODS):
                look = {"color": COLOURS[index], "marker": "o", "markersize": 3, "label": label}
                ax.plot(100 * np.array(RATES), means[:, index, fact], **look)
        for rate, at_rate in zip(RATES, means, strict=True):
            shown = (f"{error:.3f}" for error in at_rate[:, 0])
            errors.append(
                {"set": name, "hidden": f"{rate:.0%}"} | dict(zip(METHODS, shown, strict=True))
            )
        published, default = means[RATES.index(USUAL_RATE), :2, 1:]
        headings = "published volume", "published residue", "default volume", "default residue"
        blocks.append({"set": name} | dict(zip(headings, [*published, *default], strict=True)))
    legend = panels[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(METHODS), frameon=False)
    figure.savefig(folder / "bisa.png", dpi=75)
    print_table(errors)
    print_table(blocks)
