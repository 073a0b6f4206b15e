"""Choose the rank: by the error on held-out cells, and by the stability of the clusters."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Doubles
from ..core.codes import Missing
from ..core.runtime import Progress, Runtime, running
from ..errors import InputError, OptionError
from ..options import Option
from .api import Prepared, warn_unconverged
from .consensus import DEFAULT_RUNS, Consensus, check_samples, consensus_of
from .heldout import FOLDS, trials
from .method import FitOptions, Solver
from .restarts import restart, restart_settings
from .table import DEFAULT_SOLVER, SOLVERS
from .target import Target

USUAL_RANKS = range(2, 11)
# A larger rank must lower the error by this share of itself, and of the data's sd...
WORTHWHILE_GAIN, NEGLIGIBLE_ERROR = 0.005, 0.001
# ...and by this many standard errors over the samples, so that a few samples cannot decide. That is
# a one-sided test at 5%, shared among the eight or so larger ranks.
STANDARD_ERRORS = 2.5
# Sparse counts are mostly noise that no rank predicts, so this share of all that the ranks gain is
# worthwhile too.
WORTHWHILE_SHARE = 0.02
ENOUGH_HELD_OUT = 400_000  # values, beyond which further trials change little
EQUALLY_STABLE = 0.05
TRIAL_TOL = 1e-4  # the error on held-out cells settles long before the loss does


@dataclass(frozen=True, repr=False, eq=False)
class RankChoice:
    """The evidence for each rank.

    Attributes
    ----------
    rank : int
        The smallest rank that no other clearly beats on held-out cells. It is 1, whichever ranks
        were tried, if none clearly beats one metagene: there is no structure.
    errors : ndarray
        Ranks x repeats: the RMSE on held-out cells over those cells' sd.
    consensus : dict of Consensus
        By rank, for ranks above 1. It is empty if `runs` was 0.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((30, 5))) + np.random.default_rng(0).random((60, 10)) / 9
    >>> gi.choose_rank(X, [1, 2, 3]).rank
    2
    """

    method: str
    rank: int
    ranks: tuple[int, ...]
    errors: Doubles
    consensus: dict[int, Consensus]
    seed: int

    @property
    def held_out_error(self) -> Doubles:
        return self.errors.mean(axis=1)

    @property
    def stability(self) -> Doubles:
        """At each rank; NaN where there is no consensus. So are `chance` and `cophenetic`."""
        return self._by_rank("stability")

    @property
    def chance(self) -> Doubles:
        return self._by_rank("chance")

    @property
    def cophenetic(self) -> Doubles:
        return self._by_rank("cophenetic")

    def _by_rank(self, name: str) -> Doubles:
        return np.array([getattr(self.consensus.get(rank), name, np.nan) for rank in self.ranks])

    @property
    def stablest_rank(self) -> int | None:
        """Of the stable ranks up to `rank`, the largest within 0.05 of the most stable, or None."""
        supported = (found for found in self.consensus.values() if found.rank <= self.rank)
        stable = {found.rank: found.stability for found in supported if found.stable}
        best = max(stable.values(), default=0)
        return max((rank for rank in stable if stable[rank] >= best - EQUALLY_STABLE), default=None)

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON would hold them."""
        return {
            "method": self.method,
            "seed": self.seed,
            "rank": self.rank,
            "stablest_rank": self.stablest_rank,
            "ranks": list(self.ranks),
            "held_out_error": self.held_out_error.tolist(),
            "held_out_errors": self.errors.tolist(),
        } | {
            name: [None if np.isnan(score) else score for score in self._by_rank(name).tolist()]
            for name in ("stability", "chance", "cophenetic", "dispersion")
        }

    def __repr__(self) -> str:
        lines = ["rank  held-out error" + "  stability  by chance" * bool(self.consensus)]
        for rank, error in zip(self.ranks, self.held_out_error, strict=True):
            found = self.consensus.get(rank)
            scores = f"  {found.stability:9.3f}  {found.chance:9.3f}" if found else ""
            lines.append(f"{rank:4}  {error:14.4f}{scores}")
        verdict = f"Held-out cells favour rank {self.rank}."
        if self.rank == 1:
            verdict = "No structure at these ranks: none clearly beats rank 1 on held-out cells."
        if self.stablest_rank:
            verdict += f" Clusters are most stable at rank {self.stablest_rank}."
        elif self.consensus and not any(found.stable for found in self.consensus.values()):
            verdict += " No rank gives stable clusters."
        return "\n".join([*lines, verdict])


def choose_rank(
    X: Any,
    ranks: Iterable[int] | None = None,
    method: str = DEFAULT_SOLVER,
    *,
    repeats: int | None = None,
    runs: int = DEFAULT_RUNS,
    missing: Missing = None,
    layer: str | None = None,
    negatives: str = "refuse",
    executor: Executor | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> RankChoice:
    """Score several ranks, by their error on held-out cells and their clusters' stability.

    Parameters
    ----------
    X, method, missing, layer, negatives, executor, threads, seed, progress, **options
        As for `consensus`.
    ranks : iterable of int, optional
        By default 2 to 10.
    repeats : int, optional
        How many tenths of the matrix are hidden in turn. By default all ten, or as few as two of
        a large matrix.
    runs : int
        Runs of each rank's consensus, or 0 to leave that out.

    Returns
    -------
    RankChoice

    Examples
    --------
    >>> import numpy as np, geneimpute as gi
    >>> rng = np.random.default_rng(0)
    >>> X = rng.poisson(50 * rng.random((80, 3)).repeat(8, axis=1) ** 3)
    >>> gi.choose_rank(X, range(2, 6), runs=0).rank
    3
    >>> gi.choose_rank(rng.permuted(X, axis=1), range(2, 6), runs=0).rank
    1
    """
    solver = SOLVERS.named(method)
    runs = Option("runs", int, minimum=0).check(runs)
    restarting = restart_settings(solver, options, runs) if runs else None
    settings = solver.settings({"tol": TRIAL_TOL} | options)
    repeats = Option("repeats", int, optional=True, minimum=1).check(repeats)
    data = Prepared.of(X, missing, layer, negatives, solver)
    tried = checked_ranks(ranks, data.target)
    if runs:
        check_samples(data.target)
    repeats = repeats or min(max(FOLDS * ENOUGH_HELD_OUT // data.target.values.size, 2), FOLDS)
    scored, found = sorted({1, *tried}), {}
    with running(threads, seed, progress) as run:
        errors, by_sample, converged = _held_out(data, scored, repeats, solver, settings, run)
        for rank in tried:
            if restarting is not None and rank > 1:
                found[rank], done = consensus_of(
                    data, rank, solver, restarting, runs, run, executor
                )
                converged[rank] += done
    chosen = scored[_first_unbeaten(errors.mean(axis=1), by_sample)]
    # A rank that is too high goes on fitting the noise, which only makes it lose by more.
    warn_unconverged(solver, settings, [d for r in scored if r <= chosen for d in converged[r]])
    return RankChoice(solver.name, chosen, tried, errors[-len(tried) :], found, run.seed)


def _held_out(
    data: Prepared,
    ranks: list[int],
    repeats: int,
    solver: Solver[Any],
    settings: FitOptions,
    run: Runtime,
) -> tuple[Doubles, Doubles, dict[int, list[bool]]]:
    """Errors as ranks x trials, squared errors as ranks x samples, and which fits converged."""
    values, errors = data.target.values, []
    by_sample = np.zeros((len(ranks), values.shape[1]))
    converged: dict[int, list[bool]] = {rank: [] for rank in ranks}
    for number, trial in enumerate(trials(values, repeats, data.non_negative.rule == "split", run)):
        target = Target.if_any(trial.rest)
        if target is None or trial.count == 0:
            continue
        errors.append(np.empty(len(ranks)))
        for place, rank in enumerate(ranks):
            solution = restart(target, solver, settings, run.quiet(), rank, 0)
            squares = trial.squared_errors(solution, target.exponent, run)
            by_sample[place] += squares
            errors[-1][place] = np.sqrt(squares.sum() / trial.count) / (trial.spread or 1)
            converged[rank].append(solution.converged)
            run.tick("held-out cells", number * len(ranks) + place + 1, repeats * len(ranks))
    if not errors:
        raise InputError("the matrix has too few values to hold any out: give a rank")
    return np.array(errors).T, by_sample[:, by_sample.any(axis=0)], converged


def _first_unbeaten(errors: Doubles, by_sample: Doubles) -> int:
    needed = np.minimum(WORTHWHILE_GAIN * errors, WORTHWHILE_SHARE * (errors[0] - errors.min()))
    for place, error in enumerate(errors):
        gains = by_sample[place] - by_sample
        noise = np.sqrt(gains.shape[1]) * gains.std(axis=1) if gains.size else 0
        worthwhile = error > errors + needed + NEGLIGIBLE_ERROR
        if not (worthwhile & (gains.sum(axis=1) > STANDARD_ERRORS * noise)).any():
            break
    return place


def checked_ranks(ranks: Iterable[int] | None, target: Target) -> tuple[int, ...]:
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
