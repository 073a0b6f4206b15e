"""Pictures of biclusters."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Doubles, Indexes
from ..core.design import looked_up
from ..core.matrix import Matrix, as_matrix
from ..core.runtime import running
from ..errors import InputError
from .style import (
    BLUE,
    FAINT,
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
    from ..bicluster.result import Bicluster

MOST_ROWS = 200
MOST_PROFILES = 60


def bicluster(X: Any, block: "Bicluster", ax: Axes = None, *, labels: Any = None) -> Figure:
    """A heat map of the block's genes: its samples left of the line, and the others right of it.

    A large block is shown by evenly spaced genes. `labels` are drawn as for `consensus`.
    """
    matrix = as_matrix(X)
    rows, order, cells = _arranged(matrix, block, MOST_ROWS)
    ax = styled(ax, "Samples: the bicluster's, then the others", "Genes")
    limit = float(np.nanpercentile(np.abs(cells), 98)) or 1.0
    heat_map(ax, cells, "From the gene's mean in the block", "RdBu_r", vmin=-limit, vmax=limit)
    ax.axvline(len(block.columns) - 0.5, color=INK, linewidth=1.5)
    name_ticks(ax.xaxis, matrix.samples, order)
    name_ticks(ax.yaxis, matrix.genes, rows)
    if labels is not None:
        label_strips(ax, looked_up(labels, matrix, "labels"), matrix.samples, order)
    return ax.figure


def bicluster_profiles(X: Any, block: "Bicluster", ax: Axes = None) -> Figure:
    """A line for each gene. Within a bicluster the lines run together."""
    matrix = as_matrix(X)
    _, order, cells = _arranged(matrix, block, MOST_PROFILES)
    width, places = len(block.columns), np.arange(len(order))
    ax = styled(
        ax, "Samples: the bicluster's, then the others", "From the gene's mean in the block"
    )
    ax.plot(places[:width], cells[:, :width].T, color=BLUE, alpha=0.35, linewidth=0.8)
    ax.plot(places[width:], cells[:, width:].T, color=GREY, alpha=0.3, linewidth=0.8)
    ax.plot(places[:width], np.ma.masked_invalid(cells[:, :width]).mean(axis=0), color=ORANGE)
    ax.grid(axis="y", color=FAINT)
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
