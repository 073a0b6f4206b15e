"""Pictures of a test of differential abundance. Each takes one contrast's table."""

from typing import Any

import numpy as np

from ..errors import InputError
from .style import BLUE, GREY, INK, ORANGE, Axes, Figure, shortened, styled

NAMED_GENES = 8
# In shares of the axes: how much room a name needs.
NAME_ROOM = (0.2, 0.05)


def volcano(table: Any, ax: Axes = None, *, fdr: float = 0.05) -> Figure:
    """Each gene's p-value against its fold change. On/off genes are triangles.

    Parameters
    ----------
    table : DataFrame
        The result of `differential`, for one contrast.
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
            look = {"fontsize": 7, "color": INK, "ha": side, "parse_math": False}
            name = shortened(str(table.index[gene]))
            ax.annotate(name, (x[gene], y[gene]), (0, 3), textcoords="offset points", **look)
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


def _tested(table: Any) -> Any:
    if "contrast" in table and table["contrast"].nunique() > 1:
        raise InputError("the table holds several contrasts: pass the rows of one")
    return table[table["p"].notna()]
