"""Rows on the model's scale, with their gaps listed and their fills so far."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..._kernels import rows as kernels
from ...arrays import Doubles, Floats, Indexes, Singles
from ...core.holdout import Hidden
from ...core.runtime import Runtime
from ...core.scale import FARTHEST, Scale

# A gene's fills depend on the model and on its own segment of so many rows. So a matrix can be
# filled in chunks of whole segments, in any order.
SEGMENT = 512


def segment_edges(genes: Indexes) -> Indexes:
    """Where each segment starts among `genes`, ascending rows, and where the last ends."""
    return np.append(np.flatnonzero(np.diff(genes // SEGMENT, prepend=-1)), genes.size)


def on_scale(
    values: Floats, rows: Indexes, columns: Indexes, scale: Scale, run: Runtime
) -> tuple[Singles, Doubles | None]:
    """Those cells on the scale, in float32, and each row's divisor (`Scale.divisors`)."""
    cells = kernels.scaled(values, rows, columns, scale, FARTHEST, run.threads, run.isa)
    if (divisors := scale.divisors(cells)) is not None:
        cells /= divisors[:, None]
    return cells, divisors


@dataclass(frozen=True)
class Gaps:
    """A bit for each gap. Arrays "by gap" follow them row by row, and a row's begin at `first`.

    `keys` are weighted sums of each row's values. Sorting by them undoes the user's order of rows.
    """

    missing: NDArray[np.uint64]
    first: Indexes
    keys: Doubles

    @classmethod
    def of(cls, values: Singles, run: Runtime) -> "Gaps":
        weights = 2 + np.cos(np.arange(values.shape[1]))
        missing, counts, keys = kernels.gap_bits(values, weights, run.threads)
        return cls(missing, np.append(0, counts.cumsum()), keys)

    @property
    def size(self) -> int:
        return int(self.first[-1])

    @cached_property
    def counts(self) -> Indexes:
        return np.diff(self.first)

    def starts(self, rows: Indexes) -> Indexes:
        """Where the gaps of each of `rows` begin among theirs alone, and where the last end."""
        return np.append(0, self.counts[rows].cumsum())

    def places(self, rows: Indexes) -> Indexes:
        """Of the gaps of `rows`, in the arrays by gap."""
        starts = self.starts(rows)
        return np.arange(starts[-1]) + (self.first[rows] - starts[:-1]).repeat(self.counts[rows])

    def cells(self, rows: Indexes, run: Runtime) -> tuple[Indexes, NDArray[np.int32]]:
        """The row and the column of each gap of `rows`."""
        return rows.repeat(self.counts[rows]), self.columns(rows, run)

    def columns(self, rows: Indexes, run: Runtime) -> NDArray[np.int32]:
        return kernels.gap_columns(self.missing, rows, self.starts(rows), run.threads)

    def toggled(self, cells: Indexes, columns: int, change: int) -> "Gaps":
        """With those flat cells added, if `change` is 1, or taken away, if it is -1."""
        (rows, at), missing = np.divmod(cells, columns), self.missing.copy()
        bits = np.uint64(1) << (at % 64).astype(np.uint64)
        np.add.at(
            missing.ravel(), rows * missing.shape[1] + at // 64, bits if change > 0 else -bits
        )
        counts = self.counts + change * np.bincount(rows, minlength=len(missing))
        return Gaps(missing, np.append(0, counts.cumsum()), self.keys)

    def gathered(self, values: Singles, run: Runtime) -> Singles:
        """What `values` holds at the gaps."""
        return kernels.at_gaps(values, self.missing, self.first, run.threads)


@dataclass
class Censoring:
    """The arrays by gap of csrc/conditional.h's `gi_censoring`."""

    limits: Singles
    shares: Singles
    softness: float
    dropout: float
    precisions: Singles = field(init=False)
    pulls: Singles = field(init=False)
    means: Singles = field(init=False)
    variances: Singles = field(init=False)
    chances: Singles = field(init=False)

    def __post_init__(self) -> None:
        outputs = np.zeros((5, self.limits.size), np.float32)
        self.precisions, self.pulls, self.means, self.variances, self.chances = outputs


@dataclass
class Rows:
    """A gap in `values` holds its fill so far, or NaN before the first.

    Conditioning writes those, their `variances` by gap, and each row's own variance as a multiple
    of the model's, its spread. `weights` are the rows' own in the normal's fit.
    """

    values: Singles
    gaps: Gaps
    variances: Singles
    spreads: Singles
    weights: Singles
    censoring: Censoring | None = None

    @classmethod
    def of(cls, values: Singles, run: Runtime) -> "Rows":
        """`values` is taken over."""
        gaps = Gaps.of(values, run)
        spreads, weights = np.zeros((2, len(values)), np.float32)
        return cls(values, gaps, np.empty(gaps.size, np.float32), spreads, weights)

    def hide(self, cells: Indexes) -> "Rows":
        """With those flat cells as gaps too, before any is filled."""
        self.values.put(cells, np.nan)
        gaps = self.gaps.toggled(cells, self.values.shape[1], 1)
        return replace(self, gaps=gaps, variances=np.empty(gaps.size, np.float32))

    def restore(self, hidden: Hidden, places: Indexes) -> "Rows":
        """With the hidden cells, which are those `places` among the gaps, known again."""
        self.values.put(hidden.cells, hidden.truth)
        kept, censoring = np.ones(self.gaps.size, bool), copy(self.censoring)
        kept[places] = False
        for name, value in vars(censoring).items() if censoring else ():
            setattr(censoring, name, value[kept] if isinstance(value, np.ndarray) else value)
        gaps = self.gaps.toggled(hidden.cells, self.values.shape[1], -1)
        return replace(self, gaps=gaps, variances=self.variances[kept], censoring=censoring)

    def take(self, rows: Indexes) -> "Rows":
        """A copy of those rows, without censoring."""
        gaps = Gaps(self.gaps.missing[rows], self.gaps.starts(rows), self.gaps.keys[rows])
        variances = np.empty(gaps.size, np.float32)
        return Rows(self.values[rows], gaps, variances, self.spreads[rows], self.weights[rows])
