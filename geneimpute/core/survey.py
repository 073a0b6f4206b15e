"""Counts, means and range of the observed cells."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from .._kernels import cells
from ..arrays import Doubles, Floats, Indexes
from .runtime import Runtime

BAND_CELLS = 1 << 18


@dataclass(frozen=True)
class Survey:
    """A gene or sample with nothing observed has the mean of all observed cells."""

    gene_counts: Indexes
    gene_means: Doubles
    sample_counts: Indexes
    sample_means: Doubles
    lowest: float
    highest: float

    def transposed(self) -> "Survey":
        """That of the transpose."""
        by_gene, by_sample = (
            (self.gene_counts, self.gene_means),
            (self.sample_counts, self.sample_means),
        )
        return Survey(*by_sample, *by_gene, self.lowest, self.highest)

    def evident_range(self) -> tuple[float, float]:
        """[0, 1] for proportions, [0, inf) for other non-negative data, else no bounds."""
        if self.lowest < 0:
            return -np.inf, np.inf
        return 0.0, 1.0 if self.highest <= 1 else np.inf


def survey(values: Floats, run: Runtime) -> Survey:
    """Of any layout. Float32 is widened a band at a time."""
    as_it_is = values.dtype == np.float64 and values.flags.c_contiguous
    band = max(len(values), 1) if as_it_is else max(BAND_CELLS // values.shape[1], 1)
    parts = [
        cells.survey(
            np.ascontiguousarray(values[top : top + band], np.float64), run.threads, run.isa
        )
        for top in range(0, max(len(values), 1), band)
    ]
    by_part = list(zip(*parts, strict=True))
    gene_sums, gene_counts = map(np.concatenate, by_part[:2])
    sample_sums, sample_counts = (reduce(np.add, each) for each in by_part[2:4])
    lowest, highest = min(by_part[4]), max(by_part[5])
    overall = sample_sums.sum() / max(sample_counts.sum(), 1)

    def means(sums: Doubles, counts: Indexes) -> Doubles:
        return np.where(counts > 0, sums / np.maximum(counts, 1), overall)

    return Survey(
        gene_counts,
        means(gene_sums, gene_counts),
        sample_counts,
        means(sample_sums, sample_counts),
        lowest,
        highest,
    )
