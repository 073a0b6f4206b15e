"""The sweep's matrices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from geneimpute.arrays import Doubles, Indexes
from references.datasets import synthetic

SHAPES = {"tiny": (200, 6), "usual": (6000, 48), "tall": (100_000, 20), "wide": (2000, 1000)}
# The shapes and shares missing for the methods that take gaps.
WITH_GAPS = [(shape, 0.01) for shape in SHAPES] + [("usual", 0.4), ("wide", 0.4)]


@dataclass(frozen=True)
class Case:
    """Positive values, as on a log scale: five factors, noise, and a level for each gene."""

    genes: int
    samples: int
    missing: float

    @cached_property
    def complete(self) -> Doubles:
        levels = np.random.default_rng(8).normal(size=(self.genes, 1))
        values = synthetic(self.genes, self.samples, 0, seed=8) + levels
        return values - values.min() + 1

    @cached_property
    def X(self) -> Doubles:
        draws = np.random.default_rng(9).random(self.complete.shape)
        # The peers need two values in every gene.
        np.put_along_axis(draws, draws.argsort(axis=1)[:, -2:], 1, axis=1)
        return np.where(draws < self.missing, np.nan, self.complete)

    @cached_property
    def counts(self) -> Any:
        """Sparse, as from single cells: about one in six is not zero."""
        rates = np.exp((self.complete - self.complete.mean()) / self.complete.std()) / 8
        return sparse.csc_matrix(np.random.default_rng(10).poisson(rates), dtype=np.float64)

    @cached_property
    def reads(self) -> Doubles:
        """As from bulk RNA-seq, with libraries of unequal depth."""
        rng = np.random.default_rng(11)
        depths = rng.uniform(50, 150, self.samples)
        return rng.poisson(depths * np.exp2((self.complete - self.complete.mean()) / 2)) * 1.0

    @cached_property
    def sheet(self) -> pd.DataFrame:
        """Each subject has a sample in each group."""
        places = np.arange(self.samples)
        return pd.DataFrame(
            {
                "group": np.array(["control", "treated"])[self.labels],
                "age": np.random.default_rng(12).uniform(20, 80, self.samples).round(1),
                "subject": [f"subject{place // 2}" for place in places],
            }
        )

    @cached_property
    def incomplete(self) -> Indexes:
        return np.flatnonzero(np.isnan(self.X).any(axis=1))

    @property
    def labels(self) -> Indexes:
        return np.arange(self.samples) % 2

    def with_gaps_in(self, count: int) -> Doubles:
        """Only the first `count` incomplete genes keep their gaps: a part of the work."""
        part = self.complete.copy()
        part[self.incomplete[:count]] = self.X[self.incomplete[:count]]
        return part


# A first call loads modules.
WARM_UP = Case(200, 10, 0.02)
