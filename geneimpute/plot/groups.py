"""Pictures of the samples' groups: in a test for changes, and before and after filling."""

import re
from itertools import takewhile
from typing import Any

import numpy as np

from ..abundance.summary import facts_of, principal_components
from ..core.design import Design
from ..core.intake import intake
from ..core.matrix import Matrix, as_matrix
from ..errors import InputError, OptionError
from .style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    Axes,
    Figure,
    in_percent,
    name_ticks,
    new_figure,
    shortened,
    styled,
    without_markup,
)

NAMED_GENES, NAMED_SAMPLES = 8, 12
# In shares of the axes: how much room a name needs.
NAME_ROOM = (0.2, 0.05)
MARKERS = "osD^v"
FEWEST_COMPLETE = 20
MOST_CELLS = 1 << 21
MOST_IN_LEGEND = 14


def volcano(table: Any, ax: Axes = None, *, fdr: float = 0.05) -> Figure:
    """Each gene's p-value against its fold change. On/off genes are triangles.

    Parameters
    ----------
    table : DataFrame
        The result of `differential`, for one contrast. Its index names the genes.
    ax : Axes, optional
    fdr : float, default 0.05
        Genes with a lower q are coloured.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> table = gi.differential(np.random.default_rng(0).normal(size=(50, 4)), [0, 0, 1, 1])
    >>> figure = gi.plot.volcano(table)
    """
    table = _tested(table)
    if len(table) and table["log2fc"].isna().all():
        raise InputError("an F-test has no single fold change, and so no volcano plot")
    x, y = table["log2fc"].to_numpy(), -np.log10(table["p"].to_numpy().clip(1e-300))
    hit, on_off = table["q"].to_numpy() < fdr, table["on_off"].to_numpy(bool)
    ax = styled(ax, "log2 fold change", "-log10 p")
    dots = {"s": 9, "linewidths": 0, "alpha": 0.6}
    for genes, colour in (~hit, "#aab1ba"), (hit & (x < 0), BLUE), (hit & (x >= 0), ORANGE):
        ax.scatter(x[genes & ~on_off], y[genes & ~on_off], color=colour, **dots)
        ax.scatter(
            x[genes & on_off], y[genes & on_off], color=colour, marker="^", **dots | {"s": 20}
        )
    if hit.any():
        ax.axhline(y[hit].min(), color=GREY, linewidth=1, linestyle="--")
    width, height = 1.08 * np.abs(x).max(initial=0) or 1, 1.08 * y.max(initial=1)
    ax.set(xlim=(-width, width), ylim=(0, height))
    taken = np.empty((0, 2))
    for gene in np.argsort(-y)[: min(hit.sum(), 4 * NAMED_GENES)]:
        place = x[gene] / (2 * width), y[gene] / height
        if len(taken) < NAMED_GENES and (np.abs(taken - place) > NAME_ROOM).any(axis=1).all():
            taken = np.vstack([taken, place])
            side = "right" if place[0] > 0.35 else "left" if place[0] < -0.35 else "center"
            _name_dot(ax, table.index[gene], (x[gene], y[gene]), 3, color=INK, ha=side)
    return ax.figure


def p_values(table: Any, ax: Axes = None) -> Figure:
    """The histogram of the p-values, which should be flat but for a peak at zero.

    Parameters
    ----------
    table : DataFrame
        The result of `differential`, for one contrast.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> table = gi.differential(np.random.default_rng(0).normal(size=(50, 4)), [0, 0, 1, 1])
    >>> figure = gi.plot.p_values(table)
    """
    counts, edges = np.histogram(_tested(table)["p"], 20, (0, 1))
    ax = styled(ax, "p", "Genes")
    ax.bar(edges[:-1], counts, 0.047, align="edge", color=BLUE)
    ax.axhline(counts.mean(), color=GREY, linewidth=1, linestyle="--")
    ax.set_xlim(0, 1)
    return ax.figure


def sample_components(table: Any, ax: Axes = None) -> Figure:
    """The samples' first two principal components, by group, with gaps at their gene's mean.

    Parameters
    ----------
    table : DataFrame
        The result of `differential`.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> table = gi.differential(np.random.default_rng(0).normal(size=(50, 4)), [0, 0, 1, 1])
    >>> figure = gi.plot.sample_components(table)
    """
    facts = facts_of(table)
    samples, ax = facts["samples"], styled(ax)
    scores = np.column_stack([samples["PC1"], samples["PC2"]])
    members = {name: np.array(samples["group"]) == name for name in facts["groups"]}
    dots = _draw_components(ax, scores, facts["component_shares"], members)
    _add_legend(ax.figure, dots, list(members))
    # The names of many samples would hide the dots, so then only the farthest get theirs.
    distances, names = np.hypot(*scores.T), own_parts(samples["sample"])
    for at in distances.argsort()[-(len(scores) if len(scores) <= NAMED_SAMPLES else 3) :]:
        side = "right" if scores[at, 0] > 0 else "left"
        _name_dot(ax, names[at], scores[at], 4, color=GREY, ha=side)
    ax.margins(0.08)
    return ax.figure


def sample_quality(table: Any) -> Figure:
    """Each sample's share of gaps or its depth, its shift in level, and its noise.

    Parameters
    ----------
    table : DataFrame
        The result of `differential`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> table = gi.differential(np.random.default_rng(0).normal(size=(50, 4)), [0, 0, 1, 1])
    >>> figure = gi.plot.sample_quality(table)
    """
    facts = facts_of(table)
    samples, groups = facts["samples"], list(facts["groups"])
    numbers = np.array([groups.index(name) for name in samples["group"]])
    order, figure = numbers.argsort(kind="stable"), new_figure((5.4, 4.4))
    first = {"depth": "Depth"} if "depth" in samples else {"missing": "Missing"}
    panels = first | {"shift": "Shift, log2", "noise": "Noise"}
    colours = [COLOURS[at % len(COLOURS)] for at in numbers[order]]
    for ax, (name, label) in zip(figure.subplots(3, sharex=True), panels.items(), strict=True):
        styled(ax, y=label, grid="y")
        ax.bar(range(order.size), np.array(samples[name], float)[order], 0.8, color=colours)
        if name == "missing":
            in_percent(ax.yaxis)
            ax.set_ylim(bottom=0)
        elif name == "shift":
            # Slight shifts should look slight.
            ax.set_ylim(min(ax.get_ylim()[0], -0.5), max(ax.get_ylim()[1], 0.5))
    name_ticks(ax.xaxis, own_parts(samples["sample"]), order)
    return figure


def own_parts(names: list[str]) -> list[str]:
    """Without the words or folders with which all begin, such as 'LFQ intensity '."""
    words = [re.split(r"(?<=[ /\\])", name) for name in names]
    columns = zip(*(each[:-1] for each in words), strict=False)
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    return ["".join(each[shared:]) for each in words]


def _name_dot(ax: Axes, name: Any, place: Any, points_above: int, **look: Any) -> None:
    look |= {"fontsize": 7, "parse_math": False, "textcoords": "offset points"}
    ax.annotate(shortened(str(name)), place, (0, points_above), **look)


def _tested(table: Any) -> Any:
    if "contrast" in table and table["contrast"].nunique() > 1:
        raise InputError("the table holds several contrasts: pass the rows of one")
    return table[table["p"].notna()]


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
    ax = styled(ax, "Group", "Missing", grid="y")
    for at, samples in enumerate(members.values()):
        colour, places = COLOURS[at % len(COLOURS)], np.linspace(-0.3, 0.3, samples.size + 2)[1:-1]
        ax.bar(at, shares[samples].mean(), 0.7, color=colour, alpha=0.25)
        ax.scatter(at + places, shares[samples], s=16, color=colour, linewidths=0, zorder=2)
    name_ticks(ax.xaxis, list(members), range(len(members)))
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
        title = "Before: gaps at their gene's mean"
        observed = np.where(missing, means[:, None], after)
    figure, first = new_figure((10.8, 3.9)), None
    panels = {title: observed, f"After: {len(after):,} genes": after}
    for ax, (title, values) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        scores, shares = principal_components(values)
        # A component's sign is arbitrary, so the second picture follows the first.
        first = scores if first is None else first
        scores = scores * np.where((scores * first).sum(axis=0) < 0, -1, 1)
        dots = _draw_components(ax, scores, shares, members)
        ax.set_title(title, color=INK, fontsize=10)
    _add_legend(figure, dots, list(members))
    return figure


def _draw_components(ax: Axes, scores: Any, shares: Any, members: dict[str, Any]) -> list[Any]:
    """Returns the dots of each group, for `_add_legend`."""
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


def _add_legend(figure: Figure, dots: list[Any], names: list[str]) -> None:
    if len(names) <= MOST_IN_LEGEND:
        names = [shortened(name) for name in names]
        legend = figure.legend(dots, names, loc="outside right center", frameon=False, fontsize=9)
        without_markup(legend)


def _members(matrix: Matrix, groups: Any) -> dict[str, Any]:
    design = Design.of(matrix, groups)
    if design.groups is None:
        raise OptionError("groups", "is needed: give a label for each sample")
    names = [*design.group_names, "no group"]
    numbers = design.groups.clip(max=len(names) - 1)
    return {names[at]: np.flatnonzero(numbers == at) for at in np.unique(numbers)}
