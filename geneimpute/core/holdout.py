"""Choose observed cells to hide, so that fills can be scored against known values.

Each `hide_*` function takes a genes x samples matrix, its survey, the number of cells wanted and a
generator, and returns ascending flat indexes. No gene or sample loses its last observed value, so
fewer cells than wanted may come back, even none.

    cells = hide_at_random(values, found, count_at_rate(found, 0.1), rng)
    errors = fill(without(values, cells)).take(cells) - values.take(cells)
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Floats, Indexes
from ..errors import InputError
from ..options import Option
from .survey import Survey

Hider = Callable[[Doubles, Survey, int, np.random.Generator], Indexes]

# The spread of the detection limit from cell to cell, in standard deviations of the data.
DETECTION_NOISE = 0.3
# Rounds of borrowing gaps before a pattern counts as exhausted.
PATTERN_ROUNDS = 200


@dataclass(frozen=True)
class Hidden:
    """Cells that were hidden from a method, as ascending flat indexes, and what they held."""

    cells: Indexes
    truth: Floats

    def squared_error(self, fills: Floats) -> float:
        """The mean; infinite if a fill is missing."""
        return float(np.nan_to_num(np.mean((fills - self.truth) ** 2), nan=np.inf))

    def robust_loss(self, fills: Floats) -> float:
        """Squared error, but linear beyond a few usual errors, so that no outlier decides."""
        misses = np.abs(fills - self.truth, dtype=np.float64)
        knee = 6 * misses.mean() + 1e-30
        return float(np.mean(knee * (np.sqrt(misses**2 + knee**2) - knee)))


def count_at_rate(found: Survey, rate: float) -> int:
    """That share of the observed cells, and at least one."""
    return max(1, round(rate * int(found.sample_counts.sum())))


def without(values: Doubles, cells: Indexes) -> Doubles:
    """A copy with those cells missing."""
    holed = values.copy()
    holed.put(cells, np.nan)
    return holed


def hide_at_random(values: Doubles, found: Survey, count: int, rng: np.random.Generator) -> Indexes:
    """Every observed cell is equally likely. A small count never scans the matrix."""
    observed = int(found.sample_counts.sum())
    count = min(count, observed)
    draws = int(1.1 * count * values.size / max(observed, 1)) + 64
    while draws < values.size // 2:
        cells = distinct(rng.integers(values.size, size=draws))
        cells = cells[~np.isnan(values.take(cells))]
        if cells.size >= count:
            break
        draws += draws // 2
    else:
        cells = np.flatnonzero(~np.isnan(values))
    surplus = rng.choice(cells.size, cells.size - count, replace=False, shuffle=False)
    return _sparing_last_values(np.delete(cells, surplus), found, rng)


def hide_in_pattern(
    values: Doubles, found: Survey, count: int, rng: np.random.Generator
) -> Indexes:
    """Genes drawn at random lose the cells that another incomplete gene lacks.

    Gaps therefore come in the same runs, and in the same samples, as the real ones.
    """
    genes, samples = values.shape
    usable = np.count_nonzero(found.sample_counts)
    lenders = np.flatnonzero((found.gene_counts > 0) & (found.gene_counts < usable))
    if lenders.size == 0:
        raise InputError("the matrix has no pattern of gaps to copy: hide cells at random instead")
    gaps_per_lender = usable - found.gene_counts[lenders].mean()
    hidden = np.zeros(values.shape, bool)
    wanted = count
    for _ in range(PATTERN_ROUNDS):
        rows = rng.choice(genes, min(genes, int(2 * wanted / gaps_per_lender) + 16), replace=False)
        left = ~(np.isnan(values[rows]) | hidden[rows])
        taken = left & np.isnan(values[rng.choice(lenders, rows.size)])
        taken[(taken == left).all(axis=1)] = False
        places, columns = np.divmod(np.flatnonzero(taken)[:wanted], samples)
        hidden[rows[places], columns] = True
        wanted -= places.size
        if wanted == 0:
            break
    return _sparing_last_values(np.flatnonzero(hidden), found, rng)


def hide_batches(
    values: Doubles, found: Survey, count: int, rng: np.random.Generator, batches: list[list[int]]
) -> Indexes:
    """Genes lose a whole batch: those near in level to genes that lack it."""
    if count == 0 or not batches:
        return hide_in_pattern(values, found, count, rng) if count else np.empty(0, np.intp)
    hidden, order = np.zeros(values.shape, bool), np.argsort(found.gene_means)
    seen = [np.count_nonzero(~np.isnan(values[:, batch]), axis=1)[order] for batch in batches]
    lacking = [
        np.count_nonzero(each == 0) * len(batch) for each, batch in zip(seen, batches, strict=True)
    ]
    left = found.gene_counts[order].copy()
    for batch, cells, share in zip(
        batches, seen, np.divide(lacking, max(sum(lacking), 1)), strict=True
    ):
        window = np.ones(len(order) // 10 + 1)
        nearby = np.convolve(cells == 0, window / window.size, "same")
        able = np.flatnonzero((cells > 0) & (cells < left))
        able = able[np.argsort(rng.exponential(size=able.size) / (nearby[able] + 1e-3))]
        chosen = able[cells[able].cumsum() - cells[able] / 2 < share * count]
        hidden[np.ix_(order[chosen], batch)] = True
        left[chosen] -= cells[chosen]
    return _sparing_last_values(np.flatnonzero(hidden & ~np.isnan(values)), found, rng)


def hide_low_values(
    values: Doubles,
    found: Survey,
    count: int,
    rng: np.random.Generator,
    softness: float = DETECTION_NOISE,
) -> Indexes:
    """The cells that fall below a noisy detection limit, which is set to catch `count` of them.

    The limit acts on the normal scores of the ranks, so logged and raw data lose the same cells.
    """
    from scipy.special import ndtri

    cells = np.flatnonzero(~np.isnan(values))
    if count < cells.size:
        _, levels, ties = np.unique(values.take(cells), return_inverse=True, return_counts=True)
        scores = ndtri((ties.cumsum() - ties / 2) / cells.size)[levels]
        scores += softness * rng.standard_normal(cells.size)
        cells = np.sort(cells[np.argpartition(scores, count)[:count]])
    return _sparing_last_values(cells, found, rng)


HIDERS: dict[str, Hider] = {
    "random": hide_at_random,
    "pattern": hide_in_pattern,
    "intensity": hide_low_values,
}
# "matched" needs a model of the gaps; evaluation/trial.py has it.
HIDE = Option("hide", str, choices=(*HIDERS, "matched"))


def distinct(cells: Indexes) -> Indexes:
    """np.unique hashes first, which is several times slower."""
    cells.sort()
    return cells[np.diff(cells, prepend=-1) > 0]


def _sparing_last_values(cells: Indexes, found: Survey, rng: np.random.Generator) -> Indexes:
    """Give one cell back, at random, to each gene and then each sample that would be emptied."""
    for line_of, counts in (
        (np.floor_divide, found.gene_counts),
        (np.remainder, found.sample_counts),
    ):
        lines = line_of(cells, found.sample_counts.size)
        emptied = np.bincount(lines, minlength=counts.size) == counts
        if emptied[counts > 0].any():
            at_risk = rng.permutation(np.flatnonzero(emptied[lines]))
            cells = np.delete(cells, at_risk[np.unique(lines[at_risk], return_index=True)[1]])
    return cells
