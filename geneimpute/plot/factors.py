"""Pictures of factorisations, their consensus and the choice of rank, and of biclusters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Doubles, Floats, Indexes
from ..core.design import annotation_named
from ..core.matrix import Matrix, as_matrix
from ..core.runtime import running
from ..errors import InputError
from .style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Axes,
    Figure,
    heat_map,
    label_strips,
    name_ticks,
    styled,
)

if TYPE_CHECKING:
    from ..bicluster.api import Bicluster
    from ..factor.consensus import Consensus
    from ..factor.programs import Programs
    from ..factor.rank import RankChoice
    from ..factor.result import Factorisation

MOST_ROWS = 200
MOST_PROFILES = 60
BLOCK_FIRST = "Samples: the bicluster's, then the others"
FROM_BLOCK = "From the gene's mean in the block"


def metagenes(fit: "Factorisation", ax: Axes = None, *, labels: Any = None) -> Figure:
    """Each metagene's share of each sample, with the samples grouped by their strongest."""
    ax = styled(ax, "Samples, by strongest metagene", "Metagene")
    order = _shares(ax, fit.coefficients, "Share of the sample", range(1, fit.rank + 1))
    name_ticks(ax.xaxis, fit.samples, order)
    label_strips(ax, labels, fit.samples, order)
    return ax.figure


def usages(found: "Programs", ax: Axes = None, *, labels: Any = None) -> Figure:
    """Each programme's share of each cell, with the cells grouped by their most used."""
    ax = styled(ax, "Cells, by most used programme", size=(9, 4.6))
    names = [
        f"{n}: {', '.join(map(str, top))}" for n, top in enumerate(found.top_genes(2).values(), 1)
    ]
    order = _shares(ax, found.usages, "Usage", names)
    ax.set_xticks([])
    label_strips(ax, labels, found.samples, order)
    return ax.figure


def _shares(ax: Axes, h: Floats, caption: str, names: Sequence[Any]) -> Indexes:
    """Returns the order of the samples."""
    if not h.size:
        raise InputError("the model was saved without its samples: save it with include_cohort")
    totals = h.sum(axis=0)
    shares = h / np.where(totals > 0, totals, 1)
    order = np.lexsort((-shares.max(axis=0), h.argmax(axis=0)))
    heat_map(ax, shares[:, order], caption, vmin=0)
    name_ticks(ax.yaxis, names, np.arange(len(h)))
    return order


def loss(fit: "Factorisation", ax: Axes = None) -> Figure:
    """The loss against the iteration. That of the start, which dwarfs the rest, is left out."""
    ax = styled(ax, "Iteration", "Loss", grid="y")
    shown = (fit.loss_iterations > 0) | (fit.iterations == 0)
    ax.plot(fit.loss_iterations[shown], fit.loss_history[shown], ".-", color=BLUE)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    return ax.figure


def consensus(found: "Consensus", ax: Axes = None, *, labels: Any = None) -> Figure:
    """How often restarts put two samples together. Stable clusters are solid blocks.

    `labels`, one for each sample or a DataFrame of several kinds, are drawn as strips of colour.
    """
    ax = styled(ax, "Samples, in the order of the tree", size=(5.4, 4.6))
    heat_map(ax, found.shares[np.ix_(found.order, found.order)], "Share of runs", vmin=0, vmax=1)
    for axis in (ax.xaxis, ax.yaxis):
        name_ticks(axis, found.samples, found.order)
    label_strips(ax, labels, found.samples, found.order)
    return ax.figure


def rank_errors(choice: "RankChoice", ax: Axes = None) -> Figure:
    """The error on held-out cells at each rank: the mean, and each repeat."""
    ax = _over_ranks(ax, choice, "NRMSE on held-out cells", choice.rank)
    ax.plot(choice.ranks, choice.held_out_error, "o-", color=BLUE, markersize=5)
    ax.plot(choice.ranks, choice.errors, ".", color=BLUE, alpha=0.3)
    return ax.figure


def rank_stability(choice: "RankChoice", ax: Axes = None) -> Figure:
    """At each rank, how often the weakest cluster comes back, and how well the halves agree."""
    if not choice.consensus:
        raise InputError("no rank has a consensus: choose the rank with runs above 0")
    ax, table = _over_ranks(ax, choice, "", choice.subtypes), choice.table()
    ax.plot(table["reliability"], "o-", color=BLUE, markersize=5, label="Reliability")
    ax.plot(table["stability"], ".-", color=ORANGE, label="Stability")
    ax.plot(table["chance"], ".-", color=GREY, label="Stability by chance")
    ax.legend(frameon=False)
    return ax.figure


def program_scores(found: "Programs", measure: str = "stability", ax: Axes = None) -> Figure:
    """The 'held_out_error', 'stability' or 'error' of the programmes at each rank."""
    ax = _over_ranks(ax, found, measure.capitalize().replace("_", " "), found.chosen_rank)
    ax.plot(found.ranks, getattr(found, measure), "o-", color=BLUE, markersize=5)
    return ax.figure


def _over_ranks(
    ax: Axes, choice: "RankChoice | Programs", measure: str, favoured: int | None
) -> Axes:
    ax = styled(ax, "Rank", measure, grid="y")
    if favoured:
        ax.axvline(favoured, color=GREY, linewidth=1, linestyle="--")
    ax.set_xticks(choice.ranks[:: -(-len(choice.ranks) // 15)])
    return ax


def bicluster(X: Any, block: "Bicluster", ax: Axes = None, *, labels: Any = None) -> Figure:
    """A heat map of the block's genes: its samples left of the line, and the others right of it.

    A large block is shown by evenly spaced genes. `labels` are drawn as for `consensus`.
    """
    matrix = as_matrix(X)
    rows, order, cells = _arranged(matrix, block, MOST_ROWS)
    ax = styled(ax, BLOCK_FIRST, "Genes")
    limit = float(np.nanpercentile(np.abs(cells), 98)) or 1.0
    heat_map(ax, cells, FROM_BLOCK, "RdBu_r", vmin=-limit, vmax=limit)
    ax.axvline(len(block.columns) - 0.5, color=INK, linewidth=1.5)
    name_ticks(ax.xaxis, matrix.samples, order)
    name_ticks(ax.yaxis, matrix.genes, rows)
    label_strips(ax, annotation_named(labels, matrix, "labels"), matrix.samples, order)
    return ax.figure


def bicluster_profiles(X: Any, block: "Bicluster", ax: Axes = None) -> Figure:
    """A line for each gene. Within a bicluster the lines run together."""
    matrix = as_matrix(X)
    _, order, cells = _arranged(matrix, block, MOST_PROFILES)
    width, places = len(block.columns), np.arange(len(order))
    ax = styled(ax, BLOCK_FIRST, FROM_BLOCK, grid="y")
    ax.plot(places[:width], cells[:, :width].T, color=BLUE, alpha=0.35, linewidth=0.8)
    ax.plot(places[width:], cells[:, width:].T, color=GREY, alpha=0.3, linewidth=0.8)
    ax.plot(places[:width], np.ma.masked_invalid(cells[:, :width]).mean(axis=0), color=ORANGE)
    name_ticks(ax.xaxis, matrix.samples, order)
    return ax.figure


def _arranged(matrix: Matrix, block: "Bicluster", most: int) -> tuple[Indexes, Indexes, Doubles]:
    """Some of the block's rows, every column with the block's first and rising, and those cells."""
    genes, samples = matrix.values.shape
    if block.rows[-1] >= genes or block.columns[-1] >= samples:
        raise InputError(
            f"the bicluster does not lie within this matrix of {genes} genes x {samples} samples: "
            "give the matrix in which it was found"
        )
    rows = block.rows[:: 1 + (len(block.rows) - 1) // most]
    with running(1) as run:
        values = block.normalisation.apply(matrix, run).values
    cells = np.ma.masked_invalid(values[rows].astype(np.float64))
    cells -= cells[:, block.columns].mean(axis=1, keepdims=True)
    rising = block.columns[np.argsort(cells[:, block.columns].mean(axis=0).filled(0))]
    order = np.concatenate([rising, np.setdiff1d(np.arange(samples), block.columns)])
    return rows, order, cells[:, order].filled(np.nan)
