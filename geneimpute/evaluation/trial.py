"""One method on one set of hidden cells: the job that `compare` repeats or sends to workers."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np

from ..arrays import Doubles, Floats, Indexes
from ..core.design import Design
from ..core.holdout import without
from ..core.runtime import running
from ..core.units import Units
from ..imputation.method import Problem
from ..imputation.table import METHODS
from .candidates import Candidate


@dataclass(frozen=True)
class Conditions:
    """What all trials share. With a `log_offset`, errors are those of log2(value + offset)."""

    design: Design | None = None
    log_offset: float | None = None
    threads: int | None = None
    seed: int = 0
    units: Units | None = None


@dataclass(frozen=True)
class Score:
    """`fallback` is the share of the hidden cells that got a simpler estimate."""

    nrmse: float
    rmse: float
    bias: float
    seconds: float
    fallback: float
    converged: bool


def log_offset(values: Floats) -> float:
    """The smallest positive value: 1 for counts, and next to nothing for intensities."""
    positive = values[values > 0]
    return float(positive.min()) if positive.size else 1.0


def on_scale(values: Doubles, offset: float | None) -> Doubles:
    return values if offset is None else np.log2(np.maximum(values, 0) + offset)


def errors_of(fills: Doubles, truth: Doubles) -> tuple[float, float, float]:
    """NRMSE, RMSE and bias. NRMSE is NaN if the true values are all equal."""
    difference = fills - truth
    rmse = float(np.sqrt(np.mean(difference**2)))
    spread = float(truth.std()) if truth.max() > truth.min() else np.nan
    return rmse / spread, rmse, float(difference.mean())


def run_trial(
    values: Doubles, cells: Indexes, candidate: Candidate, conditions: Conditions
) -> Score:
    return fill_hidden(values, cells, candidate, conditions)[2]


def fill_hidden(
    values: Doubles, cells: Indexes, candidate: Candidate, conditions: Conditions
) -> tuple[Doubles, Doubles, Score]:
    """The fills of the cells and their true values, on the scale of the score; and the score."""
    method = METHODS[candidate.method]
    settings = method.settings(dict(candidate.options))
    holed = without(values, cells)
    with running(conditions.threads, conditions.seed) as run:
        began = perf_counter()
        fill = method.complete(
            Problem(holed, run, conditions.design, None, conditions.units), settings
        )
        seconds = perf_counter() - began
    fills = on_scale(fill.values.take(cells), conditions.log_offset)
    truth = on_scale(values.take(cells), conditions.log_offset)
    fallback = 0.0 if fill.fallback is None else float(fill.fallback.take(cells).mean())
    return fills, truth, Score(*errors_of(fills, truth), seconds, fallback, fill.converged)
