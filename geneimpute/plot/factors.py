"""Pictures of factorisations, their consensus and the choice of rank."""

from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from .style import BLUE, FAINT, GREY, Axes, Figure, heat_map, name_ticks, styled

if TYPE_CHECKING:
    from ..factor.consensus import Consensus
    from ..factor.programs.result import Programs
    from ..factor.rank import RankChoice
    from ..factor.result import Factorisation


def metagenes(fit: "Factorisation", ax: Axes = None) -> Figure:
    """Each metagene's share of each sample, with the samples grouped by their strongest."""
    totals = fit.coefficients.sum(axis=0)
    shares = fit.coefficients / np.where(totals > 0, totals, 1)
    order = np.lexsort((-shares.max(axis=0), fit.clusters))
    ax = styled(ax, "Samples, by strongest metagene", "Metagene")
    heat_map(ax, shares[:, order], "Share of the sample", vmin=0)
    name_ticks(ax.xaxis, fit.samples, order)
    name_ticks(ax.yaxis, range(1, fit.rank + 1), np.arange(fit.rank))
    return ax.figure


def loss(fit: "Factorisation", ax: Axes = None) -> Figure:
    """The loss against the iteration. That of the start, which dwarfs the rest, is left out."""
    ax = styled(ax, "Iteration", "Loss")
    shown = (fit.loss_iterations > 0) | (fit.iterations == 0)
    ax.plot(fit.loss_iterations[shown], fit.loss_history[shown], ".-", color=BLUE)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.grid(axis="y", color=FAINT)
    return ax.figure


def consensus(found: "Consensus", ax: Axes = None) -> Figure:
    """How often restarts put two samples together. Stable clusters are solid blocks."""
    ax = styled(ax, "Samples, in the order of the tree", size=(5.4, 4.6))
    heat_map(ax, found.shares[np.ix_(found.order, found.order)], "Share of runs", vmin=0, vmax=1)
    for axis in (ax.xaxis, ax.yaxis):
        name_ticks(axis, found.samples, found.order)
    return ax.figure


def rank_errors(choice: "RankChoice", ax: Axes = None) -> Figure:
    """The error on held-out cells at each rank: the mean, and each repeat."""
    ax = _over_ranks(ax, choice, "NRMSE on held-out cells", choice.rank)
    ax.plot(choice.ranks, choice.held_out_error, "o-", color=BLUE, markersize=5)
    ax.plot(choice.ranks, choice.errors, ".", color=BLUE, alpha=0.3)
    return ax.figure


def rank_stability(choice: "RankChoice", ax: Axes = None) -> Figure:
    """How well the two halves of the genes agree at each rank, and how well they do by chance."""
    if not choice.consensus:
        raise InputError("no rank has a consensus: choose the rank with runs above 0")
    ax = _over_ranks(ax, choice, "Stability (adjusted Rand index)", choice.stablest_rank)
    ax.plot(choice.ranks, choice.stability, "o-", color=BLUE, markersize=5, label="Data")
    ax.plot(choice.ranks, choice.chance, ".-", color=GREY, label="Permuted")
    ax.legend(frameon=False)
    return ax.figure


def program_scores(found: "Programs", measure: str = "stability", ax: Axes = None) -> Figure:
    """The 'stability' or the 'error' of the programmes at each rank."""
    ax = _over_ranks(ax, found, measure.capitalize(), found.rank)
    ax.plot(found.ranks, found.rank_columns()[measure], "o-", color=BLUE, markersize=5)
    return ax.figure


def _over_ranks(
    ax: Axes, choice: "RankChoice | Programs", measure: str, favoured: int | None
) -> Axes:
    ax = styled(ax, "Rank", measure)
    if favoured:
        ax.axvline(favoured, color=GREY, linewidth=1, linestyle="--")
    ax.set_xticks(choice.ranks[:: -(-len(choice.ranks) // 15)])
    ax.grid(axis="y", color=FAINT)
    return ax
