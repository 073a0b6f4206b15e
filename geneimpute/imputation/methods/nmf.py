"""Fill from a non-negative factorisation of the observed cells."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..._kernels import linalg
from ...arrays import Doubles
from ...core.model_file import coarse, expect, expect_array, storable
from ...core.runtime import Runtime
from ...factor.completion import GapCompletion, floor_between
from ...factor.heldout import WORTHWHILE_GAIN, HeldOut
from ...factor.projection import least_squares
from ...options import option
from ..method import Fill, Method, Problem
from ..transfer.base import FilledCohort, GeneLevels, NewSamples, Transfer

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
    solution = GapCompletion(values, run).fit(rank, options.max_iter, options.tol, run)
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
    completion = GapCompletion(trial.rest, run)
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


@storable("Metagenes")
@dataclass(frozen=True, eq=False)
class Metagenes(Transfer):
    """A new sample, less `floor`, is a non-negative mix of `basis`."""

    has_axes: ClassVar[bool] = True

    floor: float
    basis: Doubles

    @classmethod
    def of(cls, cohort: FilledCohort, run: Runtime) -> Transfer:
        lowest, highest, options = cohort.values.min(), cohort.values.max(), cohort.chosen
        if lowest == highest or min(cohort.values.shape) < 2:
            return GeneLevels.of_means(cohort, run)
        floor = float(coarse(floor_between(lowest, highest), highest - lowest, np.floor))
        values = cohort.values - floor
        values.flat[values.argmin()] = np.nan  # `GapCompletion` needs a gap
        rank = min(options["rank"] or 1, values.shape[1] // 2)
        basis = GapCompletion(values, run).fit(rank, options["max_iter"], options["tol"], run).w
        lengths = np.maximum(np.linalg.norm(basis, axis=0), 1e-300)
        return cls(floor, np.ascontiguousarray(basis / lengths))

    def fill(self, new: NewSamples, run: Runtime) -> None:
        on, gaps = (run.threads, run.isa), np.isnan(new.values)
        raised = np.fmax(np.subtract(new.values.T, self.floor, dtype=np.float64, order="C"), 0)
        h = least_squares(self.basis, linalg.product(raised, self.basis, *on), gaps, run)
        new.put(linalg.product(self.basis, np.ascontiguousarray(h), *on) + self.floor)

    def check(self, genes: int, options: dict[str, Any]) -> None:
        expect_array(self.basis, "the metagenes", (genes, None), np.float64)
        expect(self.basis.size and np.isfinite(self.floor), "the metagenes")


NMF = Method(
    "nmf",
    "A non-negative low-rank model of the observed cells.",
    NmfOptions,
    fill,
    citation="non-negative matrix factorisation (Lee and Seung 2001)",
    transfer=Metagenes.of,
    shareable=True,
)
