"""The genes as the test takes them: log2 values, and what is known of each before any fit."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..arrays import Doubles, Floats, Indexes, Mask, Singles
from ..core.matrix import Matrix
from ..core.runtime import Runtime
from ..core.units import log_counts
from ..errors import InputError
from .pieces import in_pieces
from .plan import StudyPlan, indicators
from .preparation import LogScale, sample_levels

# What all genes share is learnt from a sample with so many cells, within these numbers of genes.
SAMPLED_CELLS, SAMPLED_GENES = 200_000, (1000, 6000)
# edgeR's filterByExpr: a gene needs so many reads, at the median depth, in as many samples as the
# smallest group has; and so many in all. Of a group's samples past the tenth, 70% suffice.
LEAST_COUNT, LEAST_TOTAL = 10, 15
LARGE_GROUP, SHARE_OF_LARGE = 10, 0.7


@dataclass(frozen=True)
class Genes:
    """`values` and their `weights` are genes x samples. `seen` and `sums` are genes x groups.

    spreads: the variance of a gene's values over all samples.
    too_low: for counts, the genes with too few reads to be tested. They have only `seen`.
    """

    values: Doubles
    weights: Singles | None
    seen: Doubles
    sums: Doubles
    levels: Doubles
    spreads: Doubles
    gaps: Indexes
    too_low: Mask

    @classmethod
    def of(
        cls, matrix: Matrix, scale: LogScale, plan: StudyPlan, run: Runtime
    ) -> tuple["Genes", Doubles | None, Doubles]:
        """With the samples' depths, if the values are counts, and their shares of gaps."""
        samples, members = plan.model.samples, indicators(plan.groups)
        count, logs, depths = len(matrix.values), scale.logs, None
        too_low = np.zeros(count, bool)
        if scale.units.name == "counts":
            too_low, depths = _low_counts_and_depths(matrix, scale, plan, run)
            logs = partial(log_counts, depths=depths)
        values, (seen, sums) = (
            np.zeros((count, samples.size)),
            np.zeros((2, count, members.shape[1])),
        )
        levels, spreads, gaps = np.zeros(count), np.zeros(count), np.zeros(count, np.intp)

        def describe(part: slice) -> Doubles:
            cells, kept = _cells(matrix, part, samples), np.flatnonzero(~too_low[part])
            present, rows = 1.0 * (cells == cells), part.start + kept
            seen[part] = present @ members
            values[rows] = under = logs(cells[kept])
            # Taking off a gene's highest value makes the spread of a constant gene exactly 0.
            highest = np.nan_to_num(np.fmax.reduce(under, axis=1, keepdims=True))
            under = np.fmin(under - highest, 0)
            totals, numbers = under @ members, seen[rows].sum(axis=1)
            sums[rows], means = totals + highest * seen[rows], totals.sum(axis=1) / numbers.clip(1)
            levels[rows], gaps[rows] = highest[:, 0] + means, samples.size - numbers
            spreads[rows] = np.einsum("ij,ij->i", under, under) / numbers.clip(1) - means**2
            return present.sum(axis=0)

        missing = 1 - np.sum(in_pieces(describe, count, samples.size, run), axis=0) / count
        return cls(values, None, seen, sums, levels, spreads, gaps, too_low), depths, missing

    def take(self, rows: Indexes) -> "Genes":
        return Genes(*(None if each is None else each[rows] for each in vars(self).values()))  # type: ignore[arg-type]

    def sample(self, among: Mask) -> Indexes:
        """Rows that cover the levels evenly, and are the same in any order of the genes."""
        return _evenly(self.levels, among, self.values.shape[1])


def _evenly(levels: Doubles, among: Mask, samples: int) -> Indexes:
    rows = np.flatnonzero(among)
    count = min(int(np.clip(SAMPLED_CELLS // samples, *SAMPLED_GENES)), rows.size)
    return rows[levels[rows].argsort()[(2 * np.arange(count) + 1) * rows.size // max(2 * count, 1)]]


def _cells(matrix: Matrix, rows: slice | Indexes, samples: Indexes) -> Doubles:
    cells: Floats = matrix.values[rows]
    return (cells if samples.size == cells.shape[1] else cells[:, samples]).astype(
        float, copy=False
    )


def _low_counts_and_depths(
    matrix: Matrix, scale: LogScale, plan: StudyPlan, run: Runtime
) -> tuple[Mask, Doubles]:
    """A depth is the sample's median ratio to the genes' means, times the usual total of reads.

    Its own total would mislead where a few genes take many of the reads.
    """
    samples, count = plan.model.samples, len(matrix.values)

    def add_up(rows: slice) -> Doubles:
        return np.fmax(_cells(matrix, rows, samples), 0).sum(axis=0)

    totals = np.sum(in_pieces(add_up, count, samples.size, run), axis=0)
    for sample in samples[totals == 0].tolist():
        raise InputError(f"sample {matrix.sample(sample)} has no reads: leave it out")
    smallest = np.bincount(plan.groups).min()
    if len(plan.group_names) == 1:
        smallest = 1 / (np.linalg.qr(plan.basis.loadings)[0] ** 2).sum(axis=1).max()
    needed = min(smallest, LARGE_GROUP + SHARE_OF_LARGE * (smallest - LARGE_GROUP)) - 1e-9
    least = LEAST_COUNT * totals / np.median(totals)

    def reads_if_enough(rows: slice) -> Doubles:
        cells = np.fmax(_cells(matrix, rows, samples), 0)
        return cells.sum(axis=1) * (np.count_nonzero(cells >= least, axis=1) >= needed)

    reads = np.concatenate(in_pieces(reads_if_enough, count, samples.size, run))
    if (too_low := reads < LEAST_TOTAL).all():
        raise InputError(
            f"no gene has {LEAST_COUNT} reads in as many samples as the smallest group has. If the "
            "values are not counts, say what they are with `units`"
        )
    # Ties in the reads are common, so the first sample's share breaks them.
    rows = _evenly(
        reads + np.nan_to_num(matrix.values[:, samples[0]]) / (reads + 1), ~too_low, samples.size
    )
    names = [matrix.samples[at] if matrix.samples is not None else at for at in samples.tolist()]
    some = Matrix(_cells(matrix, rows, samples), None, names)
    levels = sample_levels(some, replace(scale, offset=1.0), "ratio")
    return too_low, np.exp2(levels + np.log2(totals).mean())
