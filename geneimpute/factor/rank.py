"""How many metagenes, by the error on held-out cells; and how many subtypes, by consensus."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Doubles
from ..core.codes import Missing
from ..core.runtime import Progress, running
from ..errors import OptionError
from ..options import Option
from .api import DEFAULT_SOLVER, SOLVERS, Prepared
from .consensus import DEFAULT_RUNS, SCORES, Consensus, check_samples, consensus_of
from .heldout import TRIAL_TOL, HeldOutErrors
from .preparation import PreparationOptions
from .target import Target

USUAL_RANKS = range(2, 11)
# Two clusters are nearly always the most reliable, so more count if they reach this share of that.
RELIABLE_ENOUGH = 0.8


@dataclass(frozen=True, repr=False, eq=False)
class RankChoice:
    """The evidence for each rank.

    Attributes
    ----------
    rank : int
        How many metagenes: the smallest rank that no other clearly beats on held-out cells. It is
        1, whichever ranks were tried, if none clearly beats one metagene: there is no structure.
    subtypes : int or None
        How many subtypes: the largest rank, up to `rank`, whose clusters are stable and nearly as
        reliable as any. None if no clusters are stable. `stablest_rank` is the same.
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
    def subtypes(self) -> int | None:
        supported = (found for found in self.consensus.values() if found.rank <= self.rank)
        stable = {found.rank: found.reliability for found in supported if found.stable}
        enough = RELIABLE_ENOUGH * max(stable.values(), default=0)
        return max((rank for rank in stable if stable[rank] >= enough), default=None)

    stablest_rank = subtypes

    @property
    def cautions(self) -> list[str]:
        """A sentence for each answer that lies at an end of the ranks tried."""
        answers = {"metagenes": self.rank, "subtypes": self.subtypes}
        return [said for noun in answers for said in at_end(answers[noun], self.ranks, noun)]

    def table(self) -> pd.DataFrame:
        """By rank: the held-out error and any consensus's scores, which rank 1 lacks."""
        index = pd.Index(self.ranks, name="rank")
        scores = {name: self._by_rank(name) for name in SCORES * bool(self.consensus)}
        return pd.DataFrame({"held_out_error": self.held_out_error, **scores}, index)

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON would hold them."""
        table = self.table().reindex(columns=["held_out_error", *SCORES])
        return {
            "method": self.method,
            "seed": self.seed,
            "rank": self.rank,
            "subtypes": self.subtypes,
            "stablest_rank": self.subtypes,
            "ranks": list(self.ranks),
            "held_out_errors": self.errors.tolist(),
        } | table.astype(object).where(table.notna(), None).to_dict("list")

    def __repr__(self) -> str:
        shown = self.table().filter(["held_out_error", "stability", "reliability"]).reset_index()
        lines = [shown.to_string(index=False, float_format="{:.3f}".format, na_rep="")]
        if self.rank == 1:
            lines += ["No structure at these ranks: none clearly beats rank 1 on held-out cells."]
        else:
            lines += [f"How many metagenes? Held-out cells favour rank {self.rank}."]
        if self.subtypes:
            lines += [f"How many subtypes? The clusters are reliable at rank {self.subtypes}."]
        elif self.consensus:
            lines += ["How many subtypes? No rank gives stable clusters."]
        return "\n".join([*lines, *self.cautions])


def at_end(chosen: int | None, ranks: Sequence[int], noun: str) -> list[str]:
    """A caution, if there was a choice and ranks beyond it were not tried."""
    highest, lowest = chosen == ranks[-1], chosen == ranks[0] > 2
    if len(ranks) == 1 or not (highest or lowest):
        return []
    end, beyond = ("highest", "more") if highest else ("lowest", "fewer")
    return [f"Rank {chosen} is the {end} that was tried, so there may be {beyond} {noun}."]


def choose_rank(
    X: Any,
    ranks: Iterable[int] | None = None,
    method: str = DEFAULT_SOLVER,
    *,
    repeats: int | None = None,
    runs: int = DEFAULT_RUNS,
    missing: Missing = None,
    layer: str | None = None,
    log: bool | None = None,
    variable_genes: int | None = None,
    negatives: str | None = None,
    units: str | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> RankChoice:
    """Say how many metagenes predict held-out cells best, and how many subtypes are reliable.

    Parameters
    ----------
    X, method, missing, layer, log, variable_genes, negatives, units
        As for `nmf`.
    executor, threads, seed, progress, **options
        As for `consensus`.
    ranks : iterable of int, optional
        By default 2 to 10.
    repeats : int, optional
        How many tenths of the matrix are hidden in turn. By default all ten, or as few as two of
        a large matrix.
    runs : int
        Runs of each rank's consensus, or 0 to leave the subtypes out.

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
    fitter = solver.fitter({"tol": TRIAL_TOL} | options)
    restarting = solver.restarter(options, runs) if runs else fitter
    if not isinstance(ranks, Iterable | None):
        raise OptionError("ranks", f"must be several ranks, such as range(2, 7), not {ranks!r}")
    preparing = PreparationOptions(log, variable_genes, negatives)
    repeats = Option("repeats", int, optional=True, minimum=1).check(repeats)
    with running(threads, seed, progress) as run:
        data = Prepared.of(X, missing, layer, units, preparing, solver, run)
        tried, found = checked_ranks(ranks, data.target, "ranks", 1), {}
        if runs:
            check_samples(data.target)
        scored = HeldOutErrors.of(data.target, tried, repeats, fitter, run)
        for rank in (rank for rank in tried if runs and rank > 1):
            found[rank], done = consensus_of(data, rank, restarting, runs, run, executor)
            scored.converged[rank] += done
    chosen = scored.first_unbeaten(tried)
    # A rank that is too high goes on fitting the noise, which only makes it lose by more.
    converged = [done for rank, each in scored.converged.items() if rank <= chosen for done in each]
    fitter.warn_unless(converged)
    return RankChoice(solver.name, chosen, tried, scored.errors[-len(tried) :], found, run.seed)


def each_size(name: str, given: Any, least: int = 1) -> Iterator[int]:
    """One whole number or several, checked as they come, since a range may be endless."""
    sizes = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    size = None
    for size in sizes:
        yield Option(name, int, minimum=least).check(size)
    if size is None:
        raise OptionError(name, "is empty")


def checked_ranks(given: Any, target: Target, name: str, least: int) -> tuple[int, ...]:
    if given is None:
        given = [rank for rank in USUAL_RANKS if rank <= min(target.values.shape)] or 1
    return tuple(sorted({target.check_rank(rank, name) for rank in each_size(name, given, least)}))
