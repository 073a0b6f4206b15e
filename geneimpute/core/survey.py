"""Counts, means and range of the observed cells."""

from dataclasses import dataclass

import numpy as np

from .._kernels import cells
from ..arrays import Doubles, Indexes
from .runtime import Runtime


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


def survey(values: Doubles, run: Runtime) -> Survey:
    gene_sums, gene_counts, sample_sums, sample_counts, lowest, highest = cells.survey(
        values, run.threads, run.isa
    )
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
