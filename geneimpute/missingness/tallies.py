"""Counts and means of each gene within sets of samples, and bins of genes by their level."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Doubles, Indexes, Mask, Singles

# Enough bins to follow a detection curve, and enough genes in each to count rare patterns.
MOST_BINS = 12
GENES_PER_BIN = 30
# The samples' effects come from so many genes; with many samples, from fewer.
OFFSET_GENES, OFFSET_CELLS, FEWEST_OFFSET_GENES = 2000, 500_000, 256


class Tallies:
    """`values` is genes x samples, in units of its central range.

    `offsets` are the samples' effects, which are taken out before genes are averaged.
    """

    def __init__(self, values: Doubles, offsets: Doubles) -> None:
        self.missing = np.isnan(values)
        self.values, self.offsets = values, offsets

    @cached_property
    def gaps(self) -> Singles:
        return self.missing.astype(np.float32)

    @cached_property
    def residuals(self) -> Singles:
        """Zero in the gaps, and clipped so that a wild value does not set a gene's level."""
        residuals = np.subtract(self.values, self.offsets, dtype=np.float32)
        # fmax and fmin pass over NaN, and so need no mask.
        np.fmin(np.fmax(residuals, -2, out=residuals), 2, out=residuals)
        residuals += 2 * self.gaps
        return residuals

    @cached_property
    def observed(self) -> Singles:
        return self.missing.shape[1] - self.gaps @ np.ones(self.missing.shape[1], np.float32)

    @cached_property
    def totals(self) -> Singles:
        return np.einsum("ij->i", self.residuals)

    @cached_property
    def levels(self) -> Singles:
        return self.totals / self.observed.clip(1)

    def gaps_in(self, sets: Mask) -> Singles:
        """Genes x sets. `sets` is sets x samples."""
        return self.gaps @ sets.T.astype(np.float32)

    def scatter_within(self, sets: Mask) -> tuple[Singles, Singles, Singles, Singles]:
        """Genes x sets: observed cells, their mean, sum of squares about it, and its freedom."""
        members = sets.T.astype(np.float32)
        counts = members.sum(axis=0) - self.gaps_in(sets)
        # Centred by gene first, so that float32 does not cancel.
        centred = self.residuals - self.levels[:, None] * (1 - self.gaps)
        means = centred @ members / counts.clip(1)
        squares = (centred**2 @ members - counts * means**2).clip(0)
        return counts, means + self.levels[:, None], squares, (counts - 1).clip(0)

    def levels_in_and_outside(self, sets: Mask) -> tuple[Singles, Singles]:
        """Genes x sets. A gene that is seen only in a set has the same level outside it."""
        sums = self.residuals @ sets.T.astype(np.float32)
        seen = sets.sum(axis=1, dtype=np.float32) - self.gaps_in(sets)
        inside, others = sums / np.maximum(seen, 1), self.observed[:, None] - seen
        outside = (self.totals[:, None] - sums) / np.maximum(others, 1)
        return inside, np.where(others > 0, outside, inside)


def sample_offsets(values: Doubles) -> Doubles:
    """The sample effects b of x_gj = a_g + b_j, fitted to the observed cells.

    A sample's plain mean would be off by the levels of the genes that it happens to hold.
    """
    genes = min(OFFSET_GENES, max(OFFSET_CELLS // values.shape[1], FEWEST_OFFSET_GENES))
    values = values[:: len(values) // genes + 1]
    missing = np.isnan(values)
    seen, cells = (~missing).astype(np.float64), values.clip(-2, 2)
    cells[missing] = 0
    across, down = np.ones(values.shape[1]), np.ones(len(values))
    counts = down @ seen
    by_gene, by_sample = (seen @ across).clip(1), counts.clip(1)
    gene_sums, sample_sums = cells @ across, down @ cells
    offsets = sample_sums / by_sample
    for _ in range(8):
        levels = (gene_sums - seen @ offsets) / by_gene
        levels -= levels.sum() / levels.size
        offsets, last = (sample_sums - levels @ seen) / by_sample, offsets
        if np.abs(offsets - last).max() < 1e-4:
            break
    # A sample with few values leans on the others, as far as samples differ less than cells do.
    squares = np.vdot(cells, cells) - offsets @ sample_sums - levels @ gene_sums
    noise = max(squares, 0) / max(by_gene.sum() - len(cells), 1) + 1e-30
    centre = offsets @ by_sample / by_sample.sum()
    signal = counts * ((offsets - centre) ** 2 @ by_sample / by_sample.sum())
    return centre + (offsets - centre) * signal / (signal + noise)


@dataclass(frozen=True)
class LevelBins:
    """Bins that hold equally many genes, faintest first."""

    edges: Doubles
    centres: Doubles

    @classmethod
    def of(cls, levels: Singles, most: int = MOST_BINS) -> "LevelBins":
        count = min(max(levels.size // GENES_PER_BIN, 1), most)
        places = np.arange(1, 2 * count) * levels.size // (2 * count)
        marks = np.sort(levels)[places].astype(np.float64)
        return cls(marks[1::2], marks[::2])

    def __call__(self, levels: Singles) -> Indexes:
        bins = np.zeros(levels.shape, np.uint8)
        for edge in self.edges.astype(np.float32):
            bins += levels > edge
        return bins.astype(np.intp)


def sets_of(labels: Indexes | None, samples: int) -> Mask:
    """Sets x samples, for each label that two samples or more, but not all, share."""
    if labels is None:
        return np.zeros((0, samples), bool)
    sizes = np.bincount(labels)
    return labels == np.flatnonzero((sizes > 1) & (sizes < samples))[:, None]
