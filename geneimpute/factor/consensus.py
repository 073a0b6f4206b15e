"""Consensus clustering: how often restarts put two samples in the same metagene (Brunet 2004)."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from ..alignment import names_or_numbers
from ..arrays import Doubles, Indexes
from ..errors import InputError, OptionError
from ..jobs import outcomes
from ..options import Option
from ..runtime import Progress, Runtime, running
from .api import Prepared, warn_unconverged
from .method import FitOptions, Solution, Solver
from .result import Factorisation, labelled
from .start import starting_factors
from .table import DEFAULT_SOLVER, solver_named
from .target import Target

DEFAULT_RUNS = 30
MOST_SAMPLES = 10_000  # the consensus matrix is samples x samples
_ALWAYS_AGREES = "the runs would always agree, and the cophenetic correlation would be 1"


@dataclass(frozen=True, repr=False, eq=False)
class Consensus:
    """`matrix` is `shares` with the samples' names, if they have any.

    shares: samples x samples, the share of runs in which two samples had the same top metagene.
    clusters: each sample's cluster, from 0, by average linkage on 1 - shares.
    order: the samples as that tree's leaves, which shows the clusters as blocks.
    cophenetic: how well the tree keeps those distances; NaN if they are all equal.
    dispersion: 1 if every share is 0 or 1, and 0 if every share is a half.
    losses: of each run. `best` is the run with the lowest.
    """

    shares: Doubles
    clusters: Indexes
    order: Indexes
    cophenetic: float
    dispersion: float
    losses: Doubles
    best: Factorisation

    @property
    def rank(self) -> int:
        return self.best.rank

    @property
    def samples(self) -> Sequence[Any] | None:
        return self.best.samples

    @property
    def matrix(self) -> Any:
        return labelled(self.shares, self.samples, self.samples)

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self.best.method,
            "rank": self.rank,
            "runs": len(self.losses),
            "seed": self.best.seed,
            "cophenetic": None if np.isnan(self.cophenetic) else self.cophenetic,
            "dispersion": self.dispersion,
            "losses": self.losses.tolist(),
            "samples": names_or_numbers(self.samples, len(self.shares)),
            "clusters": self.clusters.tolist(),
            "order": self.order.tolist(),
            "matrix": self.shares.tolist(),
        }

    def __repr__(self) -> str:
        return (
            f"Consensus(rank={self.rank}, runs={len(self.losses)}, "
            f"cophenetic={self.cophenetic:.4f}, dispersion={self.dispersion:.4f})"
        )


def consensus(
    X: Any,
    rank: int,
    method: str = DEFAULT_SOLVER,
    *,
    runs: int = DEFAULT_RUNS,
    negatives: str = "refuse",
    executor: Executor | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Consensus:
    """Cluster the samples by `runs` factorisations from random starts. Arguments are `nmf`'s.

    executor: where the runs go, such as a process pool or a Dask client's `get_executor()`.
        Without one they share this machine's threads. The result is the same either way.
    """
    solver = solver_named(method)
    settings = restart_settings(solver, options, runs)
    rank = Option("rank", int, minimum=2).check(rank)
    data = Prepared.of(X, negatives)
    data.target.check_rank(rank)
    with running(threads, seed, progress) as run:
        found, converged = consensus_of(data, rank, solver, settings, runs, run, executor)
    warn_unconverged(solver, settings, converged)
    return found


def restart_settings(solver: Solver[Any], options: dict[str, Any], runs: int) -> Any:
    if Option("runs", int, minimum=1).check(runs) == 1:
        raise OptionError("runs", f"must be at least 2: with one, {_ALWAYS_AGREES}")
    if "start" in options:
        raise OptionError("start", f"cannot be fixed: {_ALWAYS_AGREES}")
    settings = solver.settings({"init": "random"} | options)
    if settings.init != "random":
        raise OptionError("init", f"must be random: from a fixed start, {_ALWAYS_AGREES}")
    return settings


def restart(
    target: Target, rank: int, solver: Solver[Any], settings: FitOptions, run: Runtime, number: int
) -> Solution:
    """One run. It and its arguments pickle, and its start follows from the seed and `number`."""
    with run.resumed() as here:
        start = starting_factors(target, rank, settings.init, here, number)
        return solver.solve(target, start, settings, here)


def consensus_of(
    data: Prepared,
    rank: int,
    solver: Solver[Any],
    settings: FitOptions,
    runs: int,
    run: Runtime,
    executor: Executor | None,
) -> tuple[Consensus, list[bool]]:
    """The consensus, and whether each run converged."""
    samples = data.target.values.shape[1]
    if samples > MOST_SAMPLES:
        raise InputError(f"consensus takes at most {MOST_SAMPLES} samples, not {samples}")
    together, losses, converged = np.zeros((samples, samples)), [], []
    best: Factorisation | None = None
    with _workers(run, executor) as (pool, each):
        job = partial(restart, data.target, rank, solver, settings, each)
        with closing(outcomes(job, ((number,) for number in range(runs)), pool)) as results:
            for result in results:
                fit = data.result(solver, settings, result(), run)
                together += fit.clusters[:, None] == fit.clusters
                losses.append(fit.loss)
                converged.append(fit.converged)
                if best is None or fit.loss < best.loss:
                    best = fit
                run.tick(f"restarts at rank {rank}", len(losses), runs)
    assert best is not None
    return _clustered(together / runs, np.array(losses), best), converged


@contextmanager
def _workers(run: Runtime, executor: Executor | None) -> Iterator[tuple[Executor | None, Runtime]]:
    """The executor, or a pool of this machine's threads, and the runtime of each restart."""
    if executor is not None or run.threads == 1:
        yield executor, replace(run, threads=1, progress=None)
        return
    abandoned = Event()

    def stop_if_abandoned(stage: str, done: int, total: int) -> None:
        if abandoned.is_set():
            raise InterruptedError

    with ThreadPoolExecutor(run.threads) as pool:
        try:
            yield pool, replace(run, threads=1, progress=stop_if_abandoned)
        finally:
            abandoned.set()


def _clustered(shares: Doubles, losses: Doubles, best: Factorisation) -> Consensus:
    from scipy.cluster import hierarchy

    distances = 1 - shares[np.triu_indices(len(shares), 1)]
    tree = hierarchy.linkage(distances, "average")
    heights = hierarchy.cophenet(tree)
    varied = np.ptp(distances) > 0 and np.ptp(heights) > 0
    _, first, groups = np.unique(
        hierarchy.fcluster(tree, best.rank, "maxclust"), return_index=True, return_inverse=True
    )
    return Consensus(
        shares=shares,
        clusters=first.argsort().argsort()[groups],
        order=hierarchy.leaves_list(tree).astype(np.intp),
        cophenetic=float(np.corrcoef(distances, heights)[0, 1]) if varied else np.nan,
        dispersion=float(np.mean(4 * (shares - 0.5) ** 2)),
        losses=losses,
        best=best,
    )
