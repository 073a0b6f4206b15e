"""Run a method under the rules that all share: empty genes and samples, fallbacks and range."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._kernels import cells
from ..arrays import Doubles
from ..errors import InputError
from ..matrix import check_scale
from ..runtime import Runtime
from ..survey import Survey
from .method import Fill, Method, Problem


def complete(method: Method[Any], problem: Problem, options: Any, clip: bool = True) -> Fill:
    """Fill any matrix that has an observed value. The result has no gap and keeps the rest."""
    found = problem.survey
    check_fillable(found)
    if has_inner_gaps(found):
        fill = on_observed_part(lambda part: method.fill(part, options), problem, found)
    else:
        fill = Fill(problem.values.copy())
    return finished(fill, problem.values, found, method.constant, clip, problem.run)


def check_fillable(found: Survey) -> None:
    if not found.gene_counts.any():
        raise InputError("every value is missing, so there is nothing to fill from")
    check_scale(max(-found.lowest, found.highest))


def has_inner_gaps(found: Survey) -> bool:
    """Whether a gap lies outside the empty genes and samples."""
    cells = np.count_nonzero(found.gene_counts) * np.count_nonzero(found.sample_counts)
    return bool(found.sample_counts.sum() < cells)


def finished(
    fill: Fill, values: Doubles, found: Survey, constant: float | None, clip: bool, run: Runtime
) -> Fill:
    """Put the observed cells back, keep fills in range, and give means to those still missing."""
    bounds = found.evident_range() if clip else (-np.inf, np.inf)
    if not cells.finish(values, fill.values, *bounds, run.threads, run.isa):
        return fill

    unfilled = np.isnan(fill.values)
    rows, columns = np.nonzero(unfilled)
    means = np.where(
        found.sample_counts[columns] > 0, found.sample_means[columns], found.gene_means[rows]
    )
    fill.values[rows, columns] = means if constant is None else constant
    return replace(fill, fallback=unfilled if fill.fallback is None else unfilled | fill.fallback)


def on_observed_part(fill_part: Callable[[Problem], Fill], problem: Problem, found: Survey) -> Fill:
    """Fill without the empty genes and samples, and leave those NaN."""
    values = problem.values
    genes, samples = np.flatnonzero(found.gene_counts), np.flatnonzero(found.sample_counts)
    if (genes.size, samples.size) == values.shape:
        return fill_part(problem)

    part: Any = genes if samples.size == values.shape[1] else np.ix_(genes, samples)

    def expand(array: Any, elsewhere: Any) -> Any:
        whole = np.full(values.shape, elsewhere)
        whole[part] = array
        return whole

    design = problem.design and problem.design.take(samples)
    fill = fill_part(Problem(values[part], problem.run, design, (genes, samples)))
    filled = expand(fill.values, np.nan)
    if fill.never_seen is not None and fill.never_seen.shape == (1, samples.size):
        filled[np.ix_(found.gene_counts == 0, samples)] = fill.never_seen
    elif fill.never_seen is not None:
        filled[np.ix_(genes, found.sample_counts == 0)] = fill.never_seen
    return replace(
        fill,
        values=filled,
        fallback=expand(False if fill.fallback is None else fill.fallback, True),
        per_cell={name: expand(array, np.nan) for name, array in fill.per_cell.items()},
    )
