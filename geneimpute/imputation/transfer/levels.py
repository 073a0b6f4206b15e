"""Fill each gene with one number, whatever else the new sample holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Doubles
from ...core.model_file import expect_array, storable
from ...core.runtime import Runtime
from .base import FilledCohort, NewSamples, Transfer


@storable("GeneLevels")
@dataclass(frozen=True, eq=False)
class GeneLevels(Transfer):
    levels: Doubles

    @classmethod
    def of_means(cls, cohort: FilledCohort, run: Runtime) -> "GeneLevels":
        return cls(cohort.means)

    @classmethod
    def of_zeros(cls, cohort: FilledCohort, run: Runtime) -> "GeneLevels":
        return cls(np.zeros(len(cohort.filled)))

    def fill(self, new: NewSamples, run: Runtime) -> None:
        new.put(self.levels[:, None])

    def check(self, genes: int, options: dict[str, Any]) -> None:
        expect_array(self.levels, "the genes' fills", (genes,), np.float64)
