"""How closely the genes of a block rise and fall together."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles

# Deviations below this share of a gene's mean are rounding.
ROUNDING = 1e-14


@dataclass(frozen=True)
class Agreement:
    """`by_gene` ranks the genes by their part in `correlation`."""

    gaps: int
    variance: float
    correlation: float
    by_gene: Doubles


def agreement(cells: Doubles) -> Agreement:
    """The mean correlation between rows, in time linear in the cells, which are overwritten.

    With z the rows standardised over their observed cells, it is the mean of z[i, j] * z[k, j]
    over all i != k and j where both are observed. Without gaps, that is the mean of Pearson's r
    over the pairs of rows. A constant row counts as uncorrelated.
    """
    missing = np.isnan(cells)
    if gaps := int(np.count_nonzero(missing)):
        cells[missing] = 0
        counts = cells.shape[1] - missing.sum(axis=1)
        heights = len(cells) - missing.sum(axis=0)
    else:
        counts, heights = np.full(len(cells), cells.shape[1]), np.full(cells.shape[1], len(cells))
    means = cells.sum(axis=1) / counts
    cells -= means[:, None]
    if gaps:
        cells[missing] = 0
    squares = np.einsum("ij,ij->i", cells, cells)
    deviations = np.sqrt(squares / counts)
    varies = deviations > ROUNDING * np.abs(means)
    scales = varies / np.where(varies, deviations, 1)
    # sum_j z[i, j] * (sum_k z[k, j] - z[i, j])
    products = scales * (cells @ (scales @ cells)) - varies * counts
    correlation = products.sum() / (heights @ (heights - 1))
    variance = float(squares.sum() / counts.sum())
    return Agreement(gaps, variance, float(np.clip(correlation, -1, 1)), products / counts)
