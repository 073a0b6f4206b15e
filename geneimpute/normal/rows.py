"""Genes with their gaps listed, and what a model says about those gaps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Doubles, Indexes, Singles


class Rows:
    """Arrays "by gap" follow `gaps`, the flat indexes of the NaN cells.

    `unhidden`, if given, is the same matrix before some of its cells were hidden on purpose.
    """

    def __init__(self, values: Doubles, unhidden: Doubles | None = None) -> None:
        self.values, self.unhidden = values, unhidden
        self.gaps = np.flatnonzero(np.isnan(values))
        self.first_gap = self.gaps.searchsorted(np.arange(len(values) + 1) * values.shape[1])
        self.gap_counts = np.diff(self.first_gap)
        self.most_gaps = int(self.gap_counts.max(initial=0))

    @cached_property
    def gap_genes(self) -> Indexes:
        return np.repeat(np.arange(len(self.values)), self.gap_counts)

    @cached_property
    def gap_columns(self) -> Indexes:
        return self.gaps - self.gap_genes * self.values.shape[1]

    @cached_property
    def real_gaps(self) -> Indexes:
        """The places in `gaps` of those that were not hidden on purpose."""
        if self.unhidden is None:
            return np.arange(self.gaps.size)
        return np.flatnonzero(np.isnan(self.unhidden.take(self.gaps)))

    def take(self, genes: Indexes) -> "Rows":
        return Rows(self.values[genes], None if self.unhidden is None else self.unhidden[genes])


@dataclass(frozen=True)
class Detection:
    """A value x in column j is missed with probability
    dropout + (1 - dropout) Phi((limit[j] - x) / softness)."""

    limit: Doubles
    softness: float
    dropout: float


@dataclass
class Conditional:
    """The distribution of the gaps, given the observed cells.

    fills, variances: by gap.
    spreads: by gene, its variance as a multiple of the model's.
    deviations: the completed rows less the mean.
    before_tilt: by gap, its mean and variance before the news that it was missed.
    noise: by gap, a random deviation from the fill.
    """

    fills: Doubles
    variances: Doubles
    spreads: Doubles
    deviations: Singles
    before_tilt: Doubles | None
    noise: Doubles | None

    @classmethod
    def empty(cls, rows: Rows, tilted: bool, noise: Doubles | None) -> "Conditional":
        gaps = rows.gaps.size
        return cls(
            np.empty(gaps),
            np.empty(gaps),
            np.empty(len(rows.values)),
            np.empty(rows.values.shape, np.float32),
            np.empty((gaps, 2)) if tilted else None,
            noise,
        )
