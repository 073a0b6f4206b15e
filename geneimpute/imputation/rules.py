"""The rules that all methods share: empty genes and samples, fallbacks and range."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._kernels import cells
from ..arrays import Doubles
from ..core.matrix import check_scale
from ..core.runtime import Runtime
from ..core.survey import Survey
from ..errors import InputError
from .problem import Fill, Problem


def check_fillable(survey: Survey) -> None:
    if 0 in survey.observed_shape:
        raise InputError("every value is missing, so there is nothing to fill from")
    check_scale(max(-survey.lowest, survey.highest))


def has_inner_gaps(survey: Survey) -> bool:
    """Whether a gap lies outside the empty genes and samples."""
    genes, samples = survey.observed_shape
    return bool(survey.sample_counts.sum() < genes * samples)


def finished(
    fill: Fill, values: Doubles, survey: Survey, constant: float | None, clip: bool, run: Runtime
) -> Fill:
    """Put the observed cells back, keep fills in range, and give means to those still missing.

    The genes' means, which are in range, may be given as a broadcast column.
    """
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


def on_observed_part(
    fill_part: Callable[[Problem], Fill], problem: Problem, survey: Survey
) -> Fill:
    """Fill without the empty genes and samples, and leave those NaN."""
    values = problem.values
    if survey.observed_shape == values.shape:
        return fill_part(problem)

    genes, samples = np.flatnonzero(survey.gene_counts), np.flatnonzero(survey.sample_counts)
    part: Any = genes if samples.size == values.shape[1] else np.ix_(genes, samples)

    def expand(array: Any, elsewhere: Any) -> Any:
        whole = np.full(values.shape, elsewhere)
        whole[part] = array
        return whole

    design = problem.design and problem.design.take(samples)
    fill = fill_part(Problem(values[part], problem.run, design, None, problem.settled_units))
    filled = expand(fill.values, np.nan)
    if fill.never_seen is not None:
        filled[np.ix_(survey.gene_counts == 0, samples)] = fill.never_seen
    return replace(
        fill,
        values=filled,
        fallback=expand(False if fill.fallback is None else fill.fallback, True),
        per_cell={name: expand(array, np.nan) for name, array in fill.per_cell.items()},
    )
