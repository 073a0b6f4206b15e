"""The genes as the test takes them: log2 values, and what is known of each before any fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Indexes, Mask, Singles
from ..core.jobs import in_bands, side_by_side
from ..core.matrix import Matrix
from ..core.runtime import Runtime
from ..errors import InputError
from .plan import StudyPlan, indicators
from .preparation import LogScale, sample_levels

# What all genes share is learnt from a sample with so many cells, within these numbers of genes.
SAMPLED_CELLS, SAMPLED_GENES = 200_000, (1000, 6000)
# edgeR's filterByExpr: a gene needs so many reads, at the median depth, in as many samples as the
# smallest group has; and so many in all. Of a group's samples past the tenth, 70% suffice.
LEAST_COUNT, LEAST_TOTAL = 10, 15
LARGE_GROUP, SHARE_OF_LARGE = 10, 0.7
# Keys are sorted in runs of about so many, whose bounds come from every so many keys.
RUN_KEYS, BOUND_STEP = 1 << 15, 101


@dataclass(frozen=True)
class Genes:
    """`values` and their `weights` are genes x samples. `seen` and `sums` are genes x groups.

    spreads: the variance of a gene's values over all samples.
    lacks_group: whether some group has none of its values.
    """

    values: Doubles
    weights: Singles | None
    seen: Doubles
    sums: Doubles
    levels: Doubles
    spreads: Doubles
    gaps: Indexes
    lacks_group: Mask

    @classmethod
    def of(
        cls, matrix: Matrix, logs: Callable[[Doubles], Doubles], plan: StudyPlan, run: Runtime
    ) -> tuple["Genes", Doubles]:
        """With each sample's share of gaps."""
        samples, members, count = plan.model.samples, indicators(plan.groups), len(matrix.values)
        values, lacks_group = np.empty((count, samples.size)), np.empty(count, bool)
        seen, sums = np.empty((2, count, members.shape[1]))
        levels, spreads, gaps = np.empty(count), np.empty(count), np.empty(count, np.intp)

        def describe(rows: slice) -> Doubles:
            values[rows] = cells = logs(_cells(matrix, rows, samples))
            present = 1.0 * (cells == cells)
            seen[rows] = present @ members
            lacks_group[rows] = ~seen[rows].all(axis=1)
            # Taking off a gene's highest value makes the spread of a constant gene exactly 0.
            highest = np.nan_to_num(np.fmax.reduce(cells, axis=1, keepdims=True))
            under = np.fmin(cells - highest, 0, out=cells)
            totals, numbers = under @ members, seen[rows].sum(axis=1)
            sums[rows], means = totals + highest * seen[rows], totals.sum(axis=1) / numbers.clip(1)
            levels[rows], gaps[rows] = highest[:, 0] + means, samples.size - numbers
            spreads[rows] = np.einsum("ij,ij->i", under, under) / numbers.clip(1) - means**2
            return present.sum(axis=0)

        missing = 1 - np.sum(in_bands(describe, (count, samples.size), run), axis=0) / count
        for group in np.flatnonzero(plan.compared.any(axis=0) & ((1 - missing) @ members == 0)):
            raise InputError(f"every value of the group '{plan.group_names[group]}' is missing")
        return cls(values, None, seen, sums, levels, spreads, gaps, lacks_group), missing

    def take(self, rows: Indexes | slice) -> "Genes":
        return Genes(*(None if each is None else each[rows] for each in vars(self).values()))  # type: ignore[arg-type]


def sorted_runs(keys: Doubles, among: Mask, run: Runtime) -> list[Indexes]:
    """The places `among` in the order of their keys, in consecutive runs: a sample sort."""
    step = RUN_KEYS // BOUND_STEP
    bounds = np.sort(keys[::BOUND_STEP][among[::BOUND_STEP]])[step::step]

    def deal(part: slice) -> list[Indexes]:
        rows = part.start + np.flatnonzero(among[part])
        runs = bounds.searchsorted(keys[rows]).astype(np.min_scalar_type(bounds.size))
        ends = np.bincount(runs, minlength=bounds.size + 1).cumsum()
        return np.split(rows[runs.argsort(kind="stable")], ends[:-1])

    def sort(parts: Sequence[Indexes]) -> Indexes:
        rows = np.concatenate(parts)
        return rows[keys[rows].argsort()]

    return side_by_side(sort, list(zip(*in_bands(deal, (keys.size, 4), run), strict=True)), run)


def even_sample(levels: Doubles, among: Mask, samples: int, run: Runtime) -> Indexes:
    """Rows that cover the levels evenly, and are the same in any order of the genes."""
    rows = np.concatenate(sorted_runs(levels, among, run))
    count = min(int(np.clip(SAMPLED_CELLS // samples, *SAMPLED_GENES)), rows.size)
    return rows[(2 * np.arange(count) + 1) * rows.size // max(2 * count, 1)]


def _cells(matrix: Matrix, rows: slice | Indexes, samples: Indexes) -> Doubles:
    cells = np.asarray(matrix.values[rows], float)
    return cells if samples.size == cells.shape[1] else cells[:, samples]


def low_counts_and_depths(matrix: Matrix, plan: StudyPlan, run: Runtime) -> tuple[Mask, Doubles]:
    """The genes with too few reads to be tested, and the samples' depths.

    A depth is the sample's median ratio to the genes' means, times the usual total of reads. Its
    own total would mislead where a few genes take many of the reads.
    """
    samples, count = plan.model.samples, len(matrix.values)

    def add_up(rows: slice) -> Doubles:
        return np.fmax(_cells(matrix, rows, samples), 0).sum(axis=0)

    totals = np.sum(in_bands(add_up, (count, samples.size), run), axis=0)
    for sample in samples[totals == 0].tolist():
        raise InputError(f"sample {matrix.sample(sample)} has no reads: leave it out")
    smallest = np.bincount(plan.groups).min()
    if len(plan.group_names) == 1:
        smallest = 1 / (np.linalg.qr(plan.basis.loadings)[0] ** 2).sum(axis=1).max()
    needed = min(smallest, LARGE_GROUP + SHARE_OF_LARGE * (smallest - LARGE_GROUP)) - 1e-9
    least = LEAST_COUNT * totals / np.median(totals)
    reads, keys = np.empty((2, count))

    def count_reads(rows: slice) -> None:
        cells = np.fmax(_cells(matrix, rows, samples), 0)
        reads[rows] = cells.sum(axis=1) * (np.count_nonzero(cells >= least, axis=1) >= needed)
        # Ties in the reads are common, so the first sample's share breaks them.
        keys[rows] = reads[rows] + cells[:, 0] / (reads[rows] + 1)

    in_bands(count_reads, (count, samples.size), run)
    if (too_low := reads < LEAST_TOTAL).all():
        raise InputError(
            f"no gene has {LEAST_COUNT} reads in as many samples as the smallest group has. If the "
            "values are not counts, say what they are with `units`"
        )
    rows = even_sample(keys, ~too_low, samples.size, run)
    names = [matrix.samples[at] if matrix.samples is not None else at for at in samples.tolist()]
    some = Matrix(_cells(matrix, rows, samples), None, names)
    levels = sample_levels(some, LogScale(matrix.units, 1.0), "ratio")
    return too_low, np.exp2(levels + np.log2(totals).mean())
