"""Fill from a non-negative factorisation of the observed cells."""

from dataclasses import dataclass

import numpy as np

from .._kernels import linalg
from ..arrays import Doubles
from ..factor.completion import Completion, floor_between
from ..factor.heldout import HeldOut
from ..factor.rank import WORTHWHILE_GAIN
from ..options import option
from ..runtime import Runtime
from .method import Fill, Method, Problem

RANKS = (1, 2, 3, 5, 8, 12, 18)
TUNING_CELLS, FEWEST_TUNING_GENES = 60_000, 500
TUNING_ITERATIONS = 24


@dataclass(frozen=True)
class NmfOptions:
    rank: int | None = option(None, "Number of metagenes; chosen on held-out cells.", minimum=1)
    max_iter: int = option(1000, "Most iterations.", minimum=1)
    tol: float = option(
        1e-3,
        "Stop when an iteration changes the noise variance by less than this share.",
        minimum=0,
    )


def fill(problem: Problem, options: NmfOptions) -> Fill:
    run, found = problem.run, problem.survey
    if found.lowest == found.highest:
        return Fill(np.full(problem.values.shape, found.lowest), {"rank": 1}, iterations=0)
    floor = floor_between(found.lowest, found.highest)
    values = problem.values - floor if floor else problem.values
    rank = min(options.rank or _chosen_rank(values, options, run), *values.shape)
    solution = Completion(values, run).fit(rank, options.max_iter, options.tol, run)
    model = linalg.product(solution.w, solution.h, run.threads, run.isa)
    model += floor
    return Fill(
        np.asarray(model),
        {"rank": rank},
        converged=solution.converged,
        iterations=max(solution.losses),
        details={"shift": -floor},
    )


def _chosen_rank(values: Doubles, options: NmfOptions, run: Runtime) -> int:
    """Climb RANKS on a sample of the genes, until two steps in a row gain nothing."""
    genes = max(TUNING_CELLS // values.shape[1], FEWEST_TUNING_GENES)
    if genes < len(values):
        values = values[np.sort(run.random(2, 0).choice(len(values), genes, replace=False))]
    trial = HeldOut.at_random(values, run)
    if trial.truth.size == 0 or not np.nanmax(trial.rest) > 0:
        return 1
    completion = Completion(trial.rest, run)
    best, lowest, misses = 1, np.inf, 0
    for step, rank in enumerate(RANKS):
        if rank > min(values.shape) or misses == 2:
            break
        solution = completion.fit(rank, TUNING_ITERATIONS, options.tol, run.quiet())
        error = np.sqrt(trial.squared_errors(solution, 0, run).sum())
        misses += 1
        if error < lowest * (1 - WORTHWHILE_GAIN):
            best, lowest, misses = rank, error, 0
        run.tick("choosing the rank", step + 1, len(RANKS))
    run.tick("choosing the rank", len(RANKS), len(RANKS))
    return best


NMF = Method("nmf", "A non-negative low-rank model of the observed cells.", NmfOptions, fill)
