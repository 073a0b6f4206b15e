"""Pictures of an imputation, by the samples' groups."""

from typing import Any

import numpy as np

from ..abundance.summary import principal_components
from ..core.design import Design
from ..core.intake import intake
from ..core.matrix import Matrix, as_matrix
from ..errors import InputError, OptionError
from .style import (
    COLOURS,
    FAINT,
    INK,
    Axes,
    Figure,
    in_percent,
    name_ticks,
    new_figure,
    shortened,
    styled,
)

MARKERS = "osD^v"
FEWEST_COMPLETE = 20
MOST_CELLS = 1 << 21
MOST_IN_LEGEND = 14


def gaps_by_group(X: Any, groups: Any, ax: Axes = None) -> Figure:
    """The share of gaps in each sample, as dots, and in each group, as bars.

    Parameters
    ----------
    X : array, DataFrame or Table
    groups : sequence, Series or mapping
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> figure = gi.plot.gaps_by_group([[1, np.nan, 3, 4]], ["a", "a", "b", "b"])
    """
    matrix = as_matrix(X)
    shares, members = np.isnan(matrix.values).mean(axis=0), _members(matrix, groups)
    ax = styled(ax, "Group", "Missing")
    for at, samples in enumerate(members.values()):
        colour, places = COLOURS[at % len(COLOURS)], np.linspace(-0.3, 0.3, samples.size + 2)[1:-1]
        ax.bar(at, shares[samples].mean(), 0.7, color=colour, alpha=0.25)
        ax.scatter(at + places, shares[samples], s=16, color=colour, linewidths=0, zorder=2)
    name_ticks(ax.xaxis, list(members), range(len(members)))
    ax.grid(axis="y", color=FAINT)
    in_percent(ax.yaxis)
    return ax.figure


def pca_before_and_after(X: Any, filled: Any, groups: Any) -> Figure:
    """The samples' first two principal components, without the fills and with them.

    Parameters
    ----------
    X, filled : array, DataFrame or Table
        Before filling, the complete genes are used or, if they are few, every gene with its mean
        in the gaps. Raw intensities are logged.
    groups : sequence, Series or mapping

    Returns
    -------
    Figure

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> X[0, 0] = np.nan
    >>> figure = gi.plot.pca_before_and_after(X, gi.impute(X), ["a", "a", "b", "b"])
    """
    matrix, after = intake(X, missing=[]), as_matrix(filled).values
    if matrix.values.shape != after.shape:
        raise InputError(f"X has shape {matrix.values.shape}, but filled has shape {after.shape}")
    # If only some genes were filled, the others that have gaps are left out.
    rows = np.flatnonzero(~np.isnan(after).any(axis=1))
    if not rows.size:
        raise InputError("every gene of filled has gaps: give the result of impute")
    members, rows = _members(matrix, groups), rows[:: rows.size * after.shape[1] // MOST_CELLS + 1]
    before, after = matrix.values[rows], after[rows].astype(np.float64)
    missing = np.isnan(before)
    if matrix.units.is_amount:
        # A fill may lie under all intensities, even at zero.
        after = np.log2(after.clip(np.min(before, where=before > 0, initial=np.inf) / 2))
    complete = ~missing.any(axis=1)
    if complete.sum() >= FEWEST_COMPLETE:
        title, observed = f"Before: {complete.sum():,} complete genes", after[complete]
    else:
        means = np.sum(after, 1, where=~missing) / (~missing).sum(axis=1).clip(1)
        title, observed = (
            "Before: gaps at their gene's mean",
            np.where(missing, means[:, None], after),
        )
    figure, first = new_figure((10.8, 3.9)), None
    panels = {title: observed, f"After: {len(after):,} genes": after}
    for ax, (title, values) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        scores, shares = principal_components(values)
        # A component's sign is arbitrary, so the second picture follows the first.
        first = scores if first is None else first
        scores = scores * np.where((scores * first).sum(axis=0) < 0, -1, 1)
        dots = draw_components(ax, scores, shares, members)
        ax.set_title(title, color=INK, fontsize=10)
    add_legend(figure, dots, list(members))
    return figure


def draw_components(ax: Axes, scores: Any, shares: Any, members: dict[str, Any]) -> list[Any]:
    """Returns the dots of each group, for `add_legend`."""
    styled(ax, f"PC1 ({shares[0]:.0%})", f"PC2 ({shares[1]:.0%})")
    return [
        ax.scatter(
            *scores[samples].T,
            s=30,
            color=COLOURS[at % len(COLOURS)],
            linewidths=0,
            marker=MARKERS[at % len(MARKERS)],
            alpha=0.85,
        )
        for at, samples in enumerate(members.values())
    ]


def add_legend(figure: Figure, dots: list[Any], names: list[str]) -> None:
    if len(names) <= MOST_IN_LEGEND:
        names = [shortened(name) for name in names]
        legend = figure.legend(dots, names, loc="outside right center", frameon=False, fontsize=9)
        for text in legend.get_texts():
            text.set_parse_math(False)


def _members(matrix: Matrix, groups: Any) -> dict[str, Any]:
    design = Design.of(matrix, groups)
    if design.groups is None:
        raise OptionError("groups", "is needed: give a label for each sample")
    names = [*design.group_names, "no group"]
    numbers = design.groups.clip(max=len(names) - 1)
    return {names[at]: np.flatnonzero(numbers == at) for at in np.unique(numbers)}
