"""Each gene's counts and means within sets of samples, and the samples' effects on all genes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._kernels import gaps as kernels
from ..arrays import Indexes, Mask, Singles
from ..core.runtime import Runtime

# In central ranges, which hold 99% of the values. A value beyond this is an outlier, and is clipped
# so that it does not set its gene's level.
OUTLIER_CLIP = 2
# Genes and samples are fitted in turn, until no effect moves by this share of the central range.
# Complete data need one round. The cap bounds the time where samples share few genes.
TOLERANCE, MOST_ROUNDS = 1e-4, 8
# Enough bins to follow a detection curve, and enough genes in each to count rare patterns.
MOST_BINS, GENES_PER_BIN = 12, 30


@dataclass(frozen=True)
class Additive:
    """The fit of x = level of its row + offset of its column + noise, to the observed cells."""

    levels: Singles
    offsets: Singles
    noise: float

    @classmethod
    def of(cls, values: Singles) -> "Additive":
        """A column's plain mean would be off by the levels of the rows that it happens to hold."""
        present = values == values
        seen = present.astype(np.float32)
        cells = np.where(present, values.clip(-OUTLIER_CLIP, OUTLIER_CLIP), np.float32(0))
        across, down = np.ones(values.shape[1], np.float32), np.ones(len(values), np.float32)
        counts = down @ seen
        by_row, by_column = (seen @ across).clip(1), counts.clip(1)
        row_sums, column_sums = cells @ across, down @ cells
        offsets = column_sums / by_column
        for _ in range(MOST_ROUNDS):
            levels = (row_sums - seen @ offsets) / by_row
            levels -= levels.mean()
            offsets, last = (column_sums - levels @ seen) / by_column, offsets
            if np.abs(offsets - last).max() < TOLERANCE:
                break
        cells -= seen * (levels[:, None] + offsets)
        noise = float(np.vdot(cells, cells)) / max(float(by_row.sum()) - len(cells), 1) + 1e-14
        # A column with few values leans on the others, as far as columns differ less than cells do.
        centre = offsets @ by_column / by_column.sum()
        signal = counts * ((offsets - centre) ** 2 @ by_column / by_column.sum())
        return cls(levels, centre + (offsets - centre) * signal / (signal + noise), noise)


@dataclass(frozen=True)
class Parts:
    """The coarsest split of the samples in which each of their sets is made of whole parts.

    `offsets` are the samples' effects, which are taken out before genes are averaged.
    """

    part_of: Indexes
    offsets: Singles

    @classmethod
    def of(cls, offsets: Singles, *labels: Indexes | None) -> "Parts":
        part_of = np.zeros(offsets.size, np.intp)
        for each in labels:
            if each is not None:
                # A sample on its own is no set, so all such share a part.
                sets = np.where(np.bincount(each)[each] > 1, each + 1, 0)
                part_of = np.unique(part_of * (sets.max() + 1) + sets, return_inverse=True)[1]
        return cls(part_of, offsets)

    @cached_property
    def sizes(self) -> Singles:
        return np.bincount(self.part_of).astype(np.float32)

    @cached_property
    def keys(self) -> NDArray[np.uint64]:
        """By sample. Sums of these, which wrap around, tell patterns of gaps apart."""
        return np.random.default_rng(0).integers(1 << 63, size=self.part_of.size, dtype=np.uint64)

    def sets(self, labels: Indexes | None) -> Mask:
        """Sets x parts, for each label that two samples or more, but not all, share."""
        if labels is None:
            return np.zeros((0, self.sizes.size), bool)
        by_part, sizes = np.zeros(self.sizes.size, np.intp), np.bincount(labels)
        by_part[self.part_of] = labels
        return by_part == np.flatnonzero((sizes > 1) & (sizes < labels.size))[:, None]

    def summarise(self, values: Singles, run: Runtime) -> "Summaries":
        arguments = self.offsets, self.part_of, self.keys, self.sizes.size, OUTLIER_CLIP
        return Summaries(self, *kernels.summaries(values, *arguments, run.threads, run.isa))


@dataclass(frozen=True)
class Summaries:
    """Genes x parts: the values' number, their mean, and their sum of squares about it.

    By gene: `patterns`, the sum of the keys of its gaps, and, with the offsets left in, its
    `lowest` value, how far that lies under its mean, and its sd.
    """

    parts: Parts
    seen: Singles
    means: Singles
    squares: Singles
    patterns: NDArray[np.uint64]
    lowest: Singles
    depths: Singles
    sds: Singles

    @cached_property
    def observed(self) -> Singles:
        return np.einsum("ij->i", self.seen)

    @cached_property
    def levels(self) -> Singles:
        """Each gene's mean; 0 if it has no value."""
        return np.einsum("ij,ij->i", self.seen, self.means) / self.observed.clip(1)

    @cached_property
    def squares_about_level(self) -> Singles:
        between = self.seen * (self.means - self.levels[:, None]) ** 2
        return np.einsum("ij->i", self.squares + between)

    def take(self, genes: Indexes) -> "Summaries":
        names = "seen", "means", "squares", "patterns", "lowest", "depths", "sds"
        return replace(self, **{name: getattr(self, name)[genes] for name in names})

    def seen_in(self, sets: Mask) -> Singles:
        """Genes x sets. `sets` is sets x parts."""
        return self.seen @ sets.T.astype(np.float32)

    def within(self, sets: Mask) -> tuple[Singles, Singles, Singles]:
        """Genes x sets: the values' number, their mean, and their sum of squares about it."""
        members, counts = sets.T.astype(np.float32), self.seen_in(sets)
        # Centred by gene first, so that float32 does not cancel.
        centred = self.means - self.levels[:, None]
        means = self.seen * centred @ members / counts.clip(1)
        squares = (self.squares + self.seen * centred**2) @ members - counts * means**2
        return counts, means + self.levels[:, None], squares.clip(0)

    def levels_outside(self, sets: Mask) -> Singles:
        """Genes x sets. A gene that is seen only in a set has the same level outside it."""
        others = self.observed[:, None] - self.seen_in(sets)
        sums = self.seen * self.means @ (~sets).T.astype(np.float32)
        return np.where(others > 0, sums / others.clip(1), self.levels[:, None])


@dataclass(frozen=True)
class LevelBins:
    """Bins that hold equally many genes, faintest first."""

    edges: Singles
    centres: Singles

    @classmethod
    def of(cls, levels: Singles, most: int = MOST_BINS) -> "LevelBins":
        count = min(max(levels.size // GENES_PER_BIN, 1), most)
        marks = np.sort(levels)[np.arange(1, 2 * count) * levels.size // (2 * count)]
        return cls(marks[1::2], marks[::2])

    def __call__(self, levels: Singles) -> Indexes:
        """The bin of each level."""
        bins = np.zeros(levels.shape, np.uint8)
        for edge in self.edges:
            bins += levels > edge
        return bins.astype(np.intp)
