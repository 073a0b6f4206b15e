"""What an imputation method is given and gives back, and the rules that all of them share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._kernels import cells
from ..arrays import Doubles, Mask
from ..core.design import Design
from ..core.matrix import check_scale
from ..core.runtime import Runtime
from ..core.scale import Scale
from ..core.survey import Survey, survey
from ..core.units import Units
from ..errors import InputError
from ..options import Option
from .transfer.limit import Limit

CLIP = Option("clip", bool)


@dataclass(frozen=True)
class Problem:
    """A matrix to fill: genes x samples, C-contiguous float64, NaN for gaps, never written to.

    In a `Method.fill`, every gene and sample has a value and there is a gap, so both sides are at
    least 2. `Method.complete` takes any matrix, and that of auto and gaussian takes float32 too.
    `design` has the samples' groups and batches. A method may skip the genes that are not `named`.
    A user's matrix brings its `known_units`.
    """

    values: Doubles
    run: Runtime
    design: Design | None = None
    named: Mask | None = None
    known_units: Units | None = None

    @cached_property
    def survey(self) -> Survey:
        return survey(self.values, self.run)

    @cached_property
    def units(self) -> Units:
        extremes = self.survey.lowest, self.survey.highest
        return self.known_units or Units.of_values(self.values, *extremes)


@dataclass(frozen=True)
class Fill:
    """A method's answer.

    values: a new C-contiguous matrix, or a broadcast column of the genes' means. Only its gaps are
        read; one left NaN gets its sample's mean and counts as a fallback.
    chosen: the options that were None and were chosen from the data.
    fallback: cells that the method itself filled by a simpler rule.
    details: further facts for the report, as JSON would hold them.
    per_cell: further arrays for the report, shaped like `values`.
    never_seen: from a method that takes gaps for low values, a row of fills for a gene with no
        observed value, or a column for such a sample.
    counts: the expected numbers of gaps: all, structural, censored and absent.
    units: what the values were taken for, if the method had to judge that.
    scale, limit: those of the method's model, which new samples are filled on and under.
    """

    values: Doubles = field(default_factory=lambda: np.empty((0, 0)))
    chosen: dict[str, Any] = field(default_factory=dict)
    fallback: Mask | None = None
    converged: bool = True
    iterations: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    per_cell: dict[str, Doubles] = field(default_factory=dict)
    never_seen: Doubles | None = None
    counts: Doubles | None = None
    units: Units | None = None
    scale: Scale | None = None
    limit: Limit | None = None

    def transposed(self) -> "Fill":
        def flip(array: Any) -> Any:
            return None if array is None else np.ascontiguousarray(array.T)

        return replace(
            self,
            values=flip(self.values),
            fallback=flip(self.fallback),
            per_cell={name: flip(array) for name, array in self.per_cell.items()},
            never_seen=flip(self.never_seen),
        )

    def standard_errors(self) -> Doubles:
        """NaN where no model gave one."""
        return self.per_cell.get("standard_error", np.broadcast_to(np.nan, self.values.shape))


def check_fillable(survey: Survey) -> None:
    if 0 in survey.observed_shape:
        raise InputError("every value is missing, so there is nothing to fill from")
    check_scale(max(-survey.lowest, survey.highest))


def has_inner_gaps(survey: Survey) -> bool:
    """Whether a gap lies outside the empty genes and samples."""
    genes, samples = survey.observed_shape
    return bool(survey.sample_counts.sum() < genes * samples)


def finished(fill: Fill, problem: Problem, constant: float | None, clip: bool) -> Fill:
    """Put the observed cells back, keep fills in range, and give means to those still missing.

    The genes' means, which are in range, may be given as a broadcast column.
    """
    values, survey, run = problem.values, problem.survey, problem.run
    if fill.values.strides[1] == 0:
        levels = np.ascontiguousarray(fill.values[:, 0])
        return replace(fill, values=cells.fill_rows(values, levels, run.threads, run.isa))
    bounds = survey.evident_range() if clip else (-np.inf, np.inf)
    if not cells.finish(values, fill.values, *bounds, run.threads, run.isa):
        return fill

    unfilled = np.isnan(fill.values)
    rows, columns = np.nonzero(unfilled)
    means = np.where(
        survey.sample_counts[columns] > 0, survey.sample_means[columns], survey.gene_means[rows]
    )
    fill.values[rows, columns] = means if constant is None else constant
    return replace(fill, fallback=unfilled if fill.fallback is None else unfilled | fill.fallback)


def on_observed_part(fill_part: Callable[[Problem], Fill], problem: Problem) -> Fill:
    """Fill without the empty genes and samples, and leave those NaN."""
    values, survey = problem.values, problem.survey
    if survey.observed_shape == values.shape:
        return fill_part(problem)

    genes, samples = np.flatnonzero(survey.gene_counts), np.flatnonzero(survey.sample_counts)
    part: Any = genes if samples.size == values.shape[1] else np.ix_(genes, samples)

    def expand(array: Any, elsewhere: Any) -> Any:
        whole = np.full(values.shape, elsewhere)
        whole[part] = array
        return whole

    design = problem.design and problem.design.take(samples)
    fill = fill_part(Problem(values[part], problem.run, design, None, problem.known_units))
    filled = expand(fill.values, np.nan)
    if fill.never_seen is not None:
        filled[np.ix_(survey.gene_counts == 0, samples)] = fill.never_seen
    return replace(
        fill,
        values=filled,
        fallback=expand(False if fill.fallback is None else fill.fallback, True),
        per_cell={name: expand(array, np.nan) for name, array in fill.per_cell.items()},
    )
