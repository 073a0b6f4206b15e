"""Pictures of marker genes and of a classifier's validation."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..alignment import with_genes
from ..matrix import as_matrix
from ..selection.classes import Classes
from .style import (
    BLUE,
    FAINT,
    INK,
    MOST_NAMES,
    Axes,
    Figure,
    heat_map,
    in_percent,
    name_ticks,
    styled,
)

if TYPE_CHECKING:
    from ..selection.classification import Classification
    from ..selection.ranking import GeneRanking

MOST_COUNTED_CLASSES = 15
SDS_SHOWN = 2.5


def confusion(found: "Classification", ax: Axes = None) -> Figure:
    """Cross-validated predictions for each true class, summed over the repeats."""
    counts, places = found.confusion, np.arange(len(found.classes))
    shares = counts / counts.sum(axis=1, keepdims=True)
    ax = styled(ax, "Predicted class", "True class", size=(5.4, 4.6))
    heat_map(ax, shares, "Share of the true class", vmin=0, vmax=1)
    for axis in (ax.xaxis, ax.yaxis):
        name_ticks(axis, found.classes, places)
    if len(places) <= MOST_COUNTED_CLASSES:
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if shares[row, column] > 0.55 else INK
            ax.text(
                column, row, counts[row, column], ha="center", va="center", color=colour, size=9
            )
    return ax.figure


def gene_stability(found: "Classification", ax: Axes = None) -> Figure:
    """For each of the classifier's genes, the share of the folds that chose it too."""
    genes = found.gene_columns()
    ax = styled(ax, "The classifier's genes, best first", "Folds that chose the gene")
    ax.plot(genes["rank"], genes["stability"], ".", color=BLUE, alpha=0.6)
    ax.set_ylim(-0.03, 1.03)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    in_percent(ax.yaxis)
    ax.grid(axis="y", color=FAINT)
    return ax.figure


def markers(ranking: "GeneRanking", X: Any, labels: Any, ax: Axes = None) -> Figure:
    """The best genes of the matrix that was ranked, each standardised. Samples go by class."""
    matrix = with_genes(as_matrix(X), ranking.genes, len(ranking))
    classes = Classes.of(labels, matrix)
    rows = ranking.order[:MOST_NAMES][np.argsort(ranking.marks[:MOST_NAMES], kind="stable")]
    values = matrix.values[rows][:, np.argsort(classes.codes, kind="stable")]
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
