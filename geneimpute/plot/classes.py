"""Pictures of marker genes and of a classifier's validation."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.alignment import with_genes
from ..core.matrix import as_matrix
from ..core.runtime import running
from .style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    LONGEST_NAME,
    MOST_NAMES,
    Axes,
    Figure,
    heat_map,
    in_percent,
    name_ticks,
    styled,
    without_markup,
)

if TYPE_CHECKING:
    from ..selection.classification import Classification
    from ..selection.ranking import GeneRanking

MOST_COUNTED_CLASSES = 15
SDS_SHOWN = 2.5
BINS = 5  # few enough for the usual hundred samples to fill


def confusion(found: "Classification", ax: Axes = None) -> Figure:
    """Cross-validated predictions for each true class, summed over the repeats."""
    counts, places = found.confusion, np.arange(len(found.classes))
    shares = counts / counts.sum(axis=1, keepdims=True)
    ax = styled(ax, "Predicted class", "True class", size=(5.4, 4.6))
    heat_map(ax, shares, "Share of the true class", vmin=0, vmax=1)
    for axis in (ax.xaxis, ax.yaxis):
        name_ticks(axis, found.classes, places)
    if len(places) <= MOST_COUNTED_CLASSES:
        for row, column in np.ndindex(counts.shape):
            colour = "white" if shares[row, column] > 0.55 else INK
            ax.text(
                column, row, counts[row, column], ha="center", va="center", color=colour, size=9
            )
    return ax.figure


def roc(found: "Classification", ax: Axes = None) -> Figure:
    """The cross-validated ROC curve of each class against the rest; of two classes, the second."""
    from sklearn.metrics import auc

    ax = _unit_square(ax, "False positive rate", "True positive rate")
    codes = [1] if len(found.classes) == 2 else range(len(found.classes))
    lines, names = [], []
    for number, code in enumerate(codes):
        curve, (turn, colour) = found.roc(code), divmod(number, len(COLOURS))
        lines += ax.plot(*curve, "--" if turn else "-", color=COLOURS[colour])
        names.append(f"{str(found.classes[code])[:LONGEST_NAME]}: area {auc(*curve):.2f}")
    if len(lines) <= 2 * len(COLOURS):
        without_markup(ax.legend(lines, names, loc="lower right", fontsize=8))
    return ax.figure


def calibration(found: "Classification", ax: Axes = None) -> Figure:
    """How often a class was the true one, against the probability that it was given."""
    from sklearn.calibration import calibration_curve

    from ..selection.classification import wilson_interval

    ax = _unit_square(ax, "Probability given to a class", "How often it was the true class")
    # Of two classes, each mirrors the other.
    shown = slice(1 if len(found.classes) == 2 else 0, None)
    chances = found.probabilities[:, :, shown]
    truth = np.broadcast_to(np.eye(len(found.classes))[found.truth, shown], chances.shape)
    observed, stated = calibration_curve(truth.ravel(), chances.ravel(), n_bins=BINS)
    counts = np.bincount(np.linspace(0, 1, BINS + 1)[1:-1].searchsorted(chances.ravel()))
    bars = map(wilson_interval, observed, counts[counts > 0] / len(chances))
    ax.vlines(stated, *zip(*bars, strict=True), color=BLUE, alpha=0.4)
    ax.plot(stated, observed, "o-", color=BLUE)
    return ax.figure


def _unit_square(ax: Axes, x: str, y: str) -> Axes:
    ax = styled(ax, x, y, size=(5.4, 4.6))
    ax.plot([0, 1], [0, 1], ":", color=GREY)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    in_percent(ax.xaxis)
    in_percent(ax.yaxis)
    return ax


def gene_stability(found: "Classification", ax: Axes = None) -> Figure:
    """For each of the classifier's genes, the share of the folds that chose it too."""
    genes = found.gene_table()
    ax = styled(ax, "Marker genes, best first", "Folds that chose the gene", grid="y")
    ax.plot(genes["rank"], genes["stability"], ".", color=BLUE, alpha=0.6)
    ax.set_ylim(-0.03, 1.03)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    in_percent(ax.yaxis)
    return ax.figure


def markers(ranking: "GeneRanking", X: Any, labels: Any, ax: Axes = None) -> Figure:
    """The best genes of the matrix that was ranked, each standardised. Samples go by class."""
    from ..selection.cohort import Classes, only_labelled

    matrix, labels, _ = only_labelled(as_matrix(X), labels, quietly=True)
    matrix = with_genes(matrix, ranking.genes, len(ranking))
    classes = Classes.of(labels, matrix)
    rows = ranking.order[:MOST_NAMES][np.argsort(ranking.marks[:MOST_NAMES], kind="stable")]
    with running(1) as run:
        values = ranking.normalisation.apply(matrix, run).values
    values = values[rows][:, np.argsort(classes.codes, kind="stable")]
    cells = np.ma.masked_invalid(values.astype(np.float64))
    cells -= cells.mean(axis=1, keepdims=True)
    cells /= np.maximum(cells.std(axis=1, keepdims=True), np.finfo(float).tiny)
    ax = styled(ax, "Samples, by class", size=(9, 5))
    heat_map(ax, cells, "Sds from the gene's mean", "RdBu_r", vmin=-SDS_SHOWN, vmax=SDS_SHOWN)
    name_ticks(ax.yaxis, ranking.genes, rows)
    sizes = np.bincount(classes.codes)
    edges = sizes.cumsum() - 0.5
    name_ticks(ax.xaxis, classes.names, np.arange(len(sizes)), edges - sizes / 2)
    for edge in edges[:-1]:
        ax.axvline(edge, color=INK, linewidth=1)
    return ax.figure
