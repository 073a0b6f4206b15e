"""Choose the rank: by the error on held-out cells, and by the stability of the clusters."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Doubles, Indexes
from ..errors import InputError, OptionError
from ..holdout import count_at_rate, hide_at_random, without
from ..options import Option
from ..runtime import Progress, Runtime, running
from ..survey import survey
from .api import Prepared, warn_unconverged
from .consensus import DEFAULT_RUNS, Consensus, consensus_of, restart_settings
from .method import FitOptions, Solution, Solver
from .start import starting_factors
from .table import DEFAULT_SOLVER, solver_named
from .target import Target

USUAL_RANKS = range(2, 11)
HELD_OUT_SHARE = 0.1
# A larger rank must lower the error by this share of itself, and of the data's sd.
WORTHWHILE_GAIN, NEGLIGIBLE_ERROR = 0.005, 0.001


@dataclass(frozen=True, repr=False, eq=False)
class RankChoice:
    """errors: ranks x repeats, the RMSE on held-out cells over those cells' sd.

    consensus: by rank, for ranks above 1. It is empty if `runs` was 0.
    """

    method: str
    ranks: tuple[int, ...]
    errors: Doubles
    consensus: dict[int, Consensus]
    seed: int

    @property
    def held_out_error(self) -> Doubles:
        return self.errors.mean(axis=1)

    @property
    def cophenetic(self) -> Doubles:
        """NaN where there is none."""
        found = self.consensus
        return np.array([found[r].cophenetic if r in found else np.nan for r in self.ranks])

    @property
    def rank(self) -> int:
        """The smallest rank whose held-out error is as good as the lowest."""
        error = self.held_out_error
        good = error <= error.min() * (1 + WORTHWHILE_GAIN) + NEGLIGIBLE_ERROR
        return self.ranks[int(good.argmax())]

    @property
    def stablest_rank(self) -> int | None:
        """The largest rank whose cophenetic correlation equals the highest, to two decimals."""
        scores = np.nan_to_num(self.cophenetic, nan=-np.inf)
        if np.isinf(scores.max()):
            return None
        return self.ranks[np.flatnonzero(scores >= scores.max() - 0.005)[-1]]

    def to_dict(self) -> dict[str, Any]:
        found = self.consensus
        return {
            "method": self.method,
            "seed": self.seed,
            "rank": self.rank,
            "stablest_rank": self.stablest_rank,
            "ranks": list(self.ranks),
            "held_out_error": self.held_out_error.tolist(),
            "held_out_errors": self.errors.tolist(),
            "cophenetic": [None if np.isnan(c) else c for c in self.cophenetic.tolist()],
            "dispersion": [found[r].dispersion if r in found else None for r in self.ranks],
        }

    def __repr__(self) -> str:
        lines = [
            f"{rank:4}  {error:14.4f}  " + ("         -" if np.isnan(score) else f"{score:10.4f}")
            for rank, error, score in zip(
                self.ranks, self.held_out_error, self.cophenetic, strict=True
            )
        ]
        verdict = f"Held-out cells favour rank {self.rank}."
        if self.stablest_rank:
            verdict += f" Clusters are most stable at rank {self.stablest_rank}."
        return "\n".join(["rank  held-out error  cophenetic", *lines, verdict])


def choose_rank(
    X: Any,
    ranks: Iterable[int] | None = None,
    method: str = DEFAULT_SOLVER,
    *,
    repeats: int = 2,
    runs: int = DEFAULT_RUNS,
    negatives: str = "refuse",
    executor: Executor | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> RankChoice:
    """Score each of `ranks`, by default 2 to 10. Other arguments are those of `consensus`.

    repeats: how many times a tenth of the cells is hidden, and predicted from the rest.
    runs: restarts for each rank's cophenetic correlation, or 0 to leave that out.
    """
    solver = solver_named(method)
    runs = Option("runs", int, minimum=0).check(runs)
    restarting = restart_settings(solver, options, runs) if runs else None
    settings = solver.settings(options)
    repeats = Option("repeats", int, minimum=1).check(repeats)
    data = Prepared.of(X, negatives)
    tried = _checked_ranks(ranks, data.target)
    errors, found = np.empty((len(tried), repeats)), {}
    converged: dict[int, list[bool]] = {rank: [] for rank in tried}
    with running(threads, seed, progress) as run:
        for repeat in range(repeats):
            trial = HeldOut(
                data.target.values, run, repeat, split=data.non_negative.rule == "split"
            )
            if trial.truth.size == 0:
                raise InputError("the matrix has too few values to hold any out: give a rank")
            target = Target(trial.rest.astype(data.target.values.dtype, copy=False))
            for place, rank in enumerate(tried):
                solution = _fit(target, rank, solver, settings, run.quiet())
                errors[place, repeat] = trial.error(solution, target.exponent)
                converged[rank].append(solution.converged)
                run.tick("held-out cells", repeat * len(tried) + place + 1, errors.size)
        for rank in tried:
            if restarting is not None and rank > 1:
                found[rank], done = consensus_of(
                    data, rank, solver, restarting, runs, run, executor
                )
                converged[rank] += done
    choice = RankChoice(solver.name, tried, errors, found, run.seed)
    # A rank that is too high goes on fitting the noise, which only makes it lose by more.
    warn_unconverged(solver, settings, [d for r in tried if r <= choice.rank for d in converged[r]])
    return choice


def _fit(
    target: Target, rank: int, solver: Solver[Any], settings: FitOptions, run: Runtime
) -> Solution:
    return solver.solve(target, starting_factors(target, rank, settings.init, run), settings, run)


def _checked_ranks(ranks: Iterable[int] | None, target: Target) -> tuple[int, ...]:
    if ranks is None:
        return tuple(rank for rank in USUAL_RANKS if rank <= min(target.values.shape)) or (1,)
    if isinstance(ranks, str) or not isinstance(ranks, Iterable):
        raise OptionError("ranks", f"must be several ranks, such as range(2, 7), not {ranks!r}")
    checked = set()
    for rank in ranks:
        checked.add(Option("ranks", int, minimum=1).check(rank))
        target.check_rank(rank, "ranks")
    if not checked:
        raise OptionError("ranks", "is empty")
    return tuple(sorted(checked))


class HeldOut:
    """A matrix less some cells. Both halves of a `split` value go, as each betrays the other."""

    def __init__(self, values: Any, run: Runtime, repeat: int = 0, split: bool = False) -> None:
        values = values.astype(np.float64, copy=False)
        part = values[: len(values) // 2] if split else values
        found = survey(part, run)
        count = count_at_rate(found, HELD_OUT_SHARE)
        cells: Indexes = hide_at_random(part, found, count, run.random(1, repeat))
        cells = np.concatenate([cells, cells + part.size]) if split else cells
        self.rest, self.truth = without(values, cells), values.take(cells)
        self.rows, self.columns = np.divmod(cells, values.shape[1])

    def error(self, solution: Solution, exponent: int = 0) -> float:
        """Of a fit to `rest` over 2^exponent."""
        model = np.einsum(
            "ik,ik->i", solution.w[self.rows], solution.h.T[self.columns], dtype=float
        )
        miss = np.ldexp(model, exponent) - self.truth
        return float(np.sqrt(np.mean(miss**2)) / (self.truth.std() or 1))
