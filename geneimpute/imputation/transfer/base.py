"""What a transfer learns from, what it fills, and the simplest one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ...arrays import Doubles, Floats, Indexes, Mask
from ...core.model_file import coarse, expect_array, storable
from ...core.runtime import Runtime
from ...core.scale import Scale
from ...core.survey import Survey
from ...core.units import Units
from ..problem import Problem
from .limit import Limit


@dataclass(frozen=True)
class FilledCohort:
    """The training samples, `filled`, and as `observed`. `survey` is that of the latter.

    given, chosen: the method's options as the user gave them, and with every choice made.
    scale, limit: those of the fitted model, if it has any.
    """

    filled: Floats
    observed: Doubles
    gaps: Mask
    survey: Survey
    units: Units | None
    given: dict[str, Any]
    chosen: dict[str, Any]
    scale: Scale | None = None
    limit: Limit | None = None

    @cached_property
    def values(self) -> Doubles:
        return self.filled.astype(np.float64, copy=False)

    def problem(self, run: Runtime) -> Problem:
        return Problem(self.observed, run, known_units=self.units)

    @cached_property
    def means(self) -> Doubles:
        """By gene. A gene seen once is rounded, or a shared model would reveal that value."""
        found, means = self.survey, self.survey.gene_means.copy()
        alone = found.gene_counts == 1
        means[alone] = coarse(means[alone], found.highest - found.lowest)
        return means


@dataclass(frozen=True)
class NewSamples:
    """Genes x samples, whose gaps in the `wanted` genes are filled in place.

    errors: takes the standard errors, if they are asked for.
    measured: the genes that the user's matrix has a row for. Others cannot have been censored.
    gene_counts, counts: of the observed values, by gene and by sample.
    extremes, bounds: 2 x samples. The range of the observed values, and that of the fills.
    """

    values: Floats
    errors: Floats | None
    measured: Mask
    wanted: Mask
    gene_counts: NDArray[np.int32]
    counts: Indexes
    extremes: Doubles
    bounds: Doubles
    options: dict[str, Any]
    units: Units | None = None

    def put(self, fills: Doubles) -> None:
        """Take the gaps' cells from `fills`, which may be one column for all samples."""
        rows = np.flatnonzero(self.wanted)
        given = self.values[rows]
        self.values[rows] = np.where(np.isnan(given), fills[rows].clip(*self.bounds), given)


class Transfer:
    """A storable dataclass that fills new samples. No sample's fills depend on another's.

    runs: the method whose steps it takes, if that need not be the fitted one.
    has_axes: whether it holds directions in which the training samples differ.

    If its method is not `shareable`, it may leave gaps, for the method's own run on the cohort.
    """

    runs: ClassVar[str | None] = None
    has_axes: ClassVar[bool] = False

    def fill(self, new: NewSamples, run: Runtime) -> None:
        raise NotImplementedError

    def check(self, genes: int, options: dict[str, Any]) -> None:
        """Raise ValueError unless what a file held fits a model of so many genes."""
        raise NotImplementedError


@storable("GeneLevels")
@dataclass(frozen=True, eq=False)
class GeneLevels(Transfer):
    """Fills each gene with one number, whatever else the new sample holds."""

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
