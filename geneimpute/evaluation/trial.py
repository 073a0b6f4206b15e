"""One method on one set of hidden cells: the job that `compare` repeats or sends to workers."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np

from ..arrays import Doubles, Indexes
from ..holdout import without
from ..imputation.method import Problem
from ..imputation.rules import complete
from ..imputation.table import METHODS
from ..runtime import running
from .candidates import Candidate


@dataclass(frozen=True)
class Conditions:
    """What all trials share. With a `log_offset`, errors are those of log2(value + offset)."""

    groups: Indexes | None = None
    log_offset: float | None = None
    threads: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Score:
    """`fallback` is the share of the hidden cells that got a simpler estimate."""

    nrmse: float
    rmse: float
    bias: float
    seconds: float
    fallback: float
    converged: bool


def errors_of(fills: Doubles, truth: Doubles) -> tuple[float, float, float]:
    """NRMSE, RMSE and bias. NRMSE is NaN if the true values are all equal."""
    difference = fills - truth
    rmse = float(np.sqrt(np.mean(difference**2)))
    spread = float(truth.std()) if truth.max() > truth.min() else np.nan
    return rmse / spread, rmse, float(difference.mean())


def run_trial(
    values: Doubles, cells: Indexes, candidate: Candidate, conditions: Conditions
) -> Score:
    method = METHODS[candidate.method]
    settings = method.settings(dict(candidate.options))
    holed = without(values, cells)
    with running(conditions.threads, conditions.seed) as run:
        began = perf_counter()
        fill = complete(method, Problem(holed, run, conditions.groups), settings)
        seconds = perf_counter() - began
    fills, truth = fill.values.take(cells), values.take(cells)
    if conditions.log_offset is not None:
        fills, truth = (np.log2(part + conditions.log_offset) for part in (fills, truth))
    fallback = 0.0 if fill.fallback is None else float(fill.fallback.take(cells).mean())
    return Score(*errors_of(fills, truth), seconds, fallback, fill.converged)
