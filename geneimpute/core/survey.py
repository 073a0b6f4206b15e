"""Counts, means and range of the observed cells."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, cast

import numpy as np

from .._kernels import cells
from ..arrays import Doubles, Floats, Indexes
from .jobs import in_bands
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

    @cached_property
    def observed_shape(self) -> tuple[int, int]:
        """The numbers of genes and of samples that have an observed value."""
        return int(np.count_nonzero(self.gene_counts)), int(np.count_nonzero(self.sample_counts))

    @property
    def missing_share(self) -> float:
        cells = self.gene_counts.size * self.sample_counts.size
        return float(1 - self.sample_counts.sum() / cells)

    def transposed(self) -> "Survey":
        """That of the transpose."""
        by_sample = self.sample_counts, self.sample_means
        return Survey(*by_sample, self.gene_counts, self.gene_means, self.lowest, self.highest)

    def evident_range(self) -> tuple[float, float]:
        """[0, 1] for proportions, [0, inf) for other non-negative data, else no bounds."""
        if self.lowest < 0:
            return -np.inf, np.inf
        return 0.0, 1.0 if self.highest <= 1 else np.inf


def survey(values: Floats, run: Runtime) -> Survey:
    """Of any layout. Float32 is widened a band at a time."""
    tallies: tuple[Any, ...]
    if values.dtype == np.float64 and values.flags.c_contiguous:
        tallies = cells.survey(cast(Doubles, values), run.threads, run.isa)
    else:
        tallies = _by_bands(values, run)
    gene_means, gene_counts, sums, counts, *extremes = tallies
    found = Survey(gene_counts, gene_means, counts, sums / np.maximum(counts, 1), *extremes)
    if found.observed_shape != values.shape:
        # The values may not be checked yet: infinite and huge ones get a message of their own.
        with np.errstate(invalid="ignore", over="ignore"):
            overall = sums.sum() / max(counts.sum(), 1)
        found.gene_means[gene_counts == 0] = found.sample_means[counts == 0] = overall
    return found


def _by_bands(values: Floats, run: Runtime) -> tuple[Any, ...]:
    def widened(band: slice) -> tuple[Any, ...]:
        return cells.survey(cells.copied(values[band], 1, np.float64), 1, run.isa)

    parts = in_bands(widened, values.shape, run)
    by_part = list(zip(*parts, strict=True))
    by_gene = map(np.concatenate, by_part[:2])
    by_sample = (reduce(np.add, each) for each in by_part[2:4])
    return *by_gene, *by_sample, min(by_part[4]), max(by_part[5])
