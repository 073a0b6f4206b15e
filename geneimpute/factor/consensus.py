"""Consensus clustering: how often fits put two samples in the same metagene (Brunet 2004).

Restarts alone agree on any matrix whose best fit is easy to find, noise included. So each run
splits the genes in two at random, and clusters the samples by each half. Only structure that many
genes share makes the halves agree.
"""

from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Doubles, Indexes
from ..core.alignment import names_or_numbers
from ..core.codes import Missing
from ..core.jobs import each_result
from ..core.runtime import Progress, Runtime, running
from ..errors import InputError
from ..options import Option
from .api import DEFAULT_SOLVER, SOLVERS, Prepared
from .preparation import PreparationOptions
from .result import NO_CLUSTER, Factorisation, labelled, strongest
from .solvers import RUNS, Fitter, Solution
from .sparse import with_rows
from .start import with_unit_columns
from .target import Target

DEFAULT_RUNS = 30
MOST_SAMPLES = 10_000  # the consensus matrix is samples x samples
PERMUTATIONS, CHANCE_QUANTILE = 600, 0.95
# Two clusters come back half the time almost by chance. At this stability, the halves of the genes
# place about one sample in four differently.
LEAST_STABILITY = 0.3
SCORES = ("cophenetic", "dispersion", "stability", "chance", "reliability")


@dataclass(frozen=True, repr=False, eq=False)
class Consensus:
    """The clusters that fits to random halves of the genes agree on.

    Attributes
    ----------
    shares : ndarray
        Samples x samples: the share of fits in which two samples had the same top metagene.
        `matrix` is the same, with the samples' names if they have any.
    clusters : ndarray
        Each sample's cluster, from 0, by average linkage on 1 - shares; -1 for an all-zero sample.
    order : ndarray
        The samples as that tree's leaves, which shows the clusters as blocks.
    confidence : ndarray
        For each sample, the share of the runs in which both halves put it in its cluster.
    reliability : float
        The mean confidence in the weakest of the clusters.
    stability : float
        The mean adjusted Rand index between the two halves of a run: 1 if they always agree.
    chance : float
        The index that one run in twenty reaches when the samples are permuted in one half.
    cophenetic : float
        How well the tree keeps the distances; NaN if they are all equal.
    dispersion : float
        1 if every share is 0 or 1, and 0 if every share is a half.
    losses : ndarray
        Of each run's fit to all the genes. `best` is the fit with the lowest.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((30, 5))) + np.random.default_rng(0).random((60, 10)) / 9
    >>> np.bincount(gi.consensus(X, 2, runs=4).clusters).tolist()
    [5, 5]
    """

    shares: Doubles
    clusters: Indexes
    order: Indexes
    confidence: Doubles
    stability: float
    chance: float
    cophenetic: float
    dispersion: float
    losses: Doubles
    best: Factorisation

    @property
    def rank(self) -> int:
        return self.best.rank

    @property
    def reliability(self) -> float:
        members = self.clusters == np.arange(self.rank)[:, None]
        return float(np.min(members @ self.confidence / members.sum(axis=1).clip(1)))

    @property
    def stable(self) -> bool:
        """Whether every cluster comes back more often than not, and the halves agree enough."""
        return self.reliability > 0.5 and self.stability > max(self.chance, LEAST_STABILITY)

    @property
    def verdict(self) -> str:
        return (
            f"The clusters are {'stable' if self.stable else 'not stable'}: the weakest comes back "
            f"in {self.reliability:.0%} of {len(self.losses)} runs. The halves of the genes agree "
            f"at {self.stability:.2f}, where chance gives {self.chance:.2f}."
        )

    @property
    def samples(self) -> Any:
        return self.best.samples

    @property
    def matrix(self) -> Any:
        return labelled(self.shares, self.samples, self.samples)

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON would hold them."""
        return {
            "method": self.best.method,
            "rank": self.rank,
            "runs": len(self.losses),
            "seed": self.best.seed,
            **{name: getattr(self, name) for name in ("stable", *SCORES)},
            "cophenetic": None if np.isnan(self.cophenetic) else self.cophenetic,
            "losses": self.losses.tolist(),
            "samples": names_or_numbers(self.samples, len(self.shares)),
            "clusters": self.clusters.tolist(),
            "confidence": self.confidence.tolist(),
            "order": self.order.tolist(),
            "matrix": self.shares.tolist(),
        }

    def __repr__(self) -> str:
        return f"Consensus(rank={self.rank}). {self.verdict}"


def consensus(
    X: Any,
    rank: int,
    method: str = DEFAULT_SOLVER,
    *,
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
) -> Consensus:
    """Cluster the samples by many factorisations, and say whether the clusters are stable.

    Parameters
    ----------
    X, rank, method, missing, layer, log, variable_genes, negatives, units, threads, seed, progress
        As for `nmf`, as are the `**options`.
    runs : int
        Each fits two random halves of the genes, and all of them, from random starts.
    executor : concurrent.futures.Executor, optional
        Where the runs go, such as a process pool or a Dask cluster. Without one they share this
        machine's threads. The result is the same either way.

    Returns
    -------
    Consensus

    Examples
    --------
    >>> import numpy as np, geneimpute as gi
    >>> X = np.random.default_rng(0).random((60, 2)).repeat(6, axis=1) ** 3
    >>> found = gi.consensus(X, 2, runs=5)
    >>> found.stable, found.clusters.tolist()
    (True, [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1])
    """
    solver = SOLVERS.named(method)
    fitter, runs = solver.restarter(options, runs), RUNS.check(runs)
    preparing = PreparationOptions(log, variable_genes, negatives)
    rank = Option("rank", int, minimum=2).check(rank)
    with running(threads, seed, progress) as run:
        data = Prepared.of(X, missing, layer, units, preparing, solver, run)
        data.target.check_rank(rank)
        check_samples(data.target)
        found, converged = consensus_of(data, rank, fitter, runs, run, executor)
    fitter.warn_unless(converged)
    return found


def check_samples(target: Target) -> None:
    if (samples := target.values.shape[1]) > MOST_SAMPLES:
        raise InputError(
            f"consensus takes at most {MOST_SAMPLES} samples, not {samples}: for single cells, "
            "use programs (--programs)"
        )


def consensus_of(
    data: Prepared, rank: int, fitter: Fitter, runs: int, run: Runtime, executor: Executor | None
) -> tuple[Consensus, list[bool]]:
    """The consensus, and whether each run converged."""
    halves, losses, converged, best = [], [], [], None
    calls = [(rank, number) for number in range(runs)]
    with closing(each_result(one_run, (data.target, fitter), calls, run, executor)) as results:
        for solution, pair in results:
            fit = data.result(fitter, solution, run)
            halves.append(pair)
            losses.append(fit.loss)
            converged.append(fit.converged)
            if best is None or fit.loss < best.loss:
                best = fit
            run.tick(f"restarts at rank {rank}", len(losses), runs)
    assert best is not None
    return _clustered(np.array(halves), np.array(losses), best, run), converged


def one_run(
    target: Target, fitter: Fitter, run: Runtime, rank: int, number: int
) -> tuple[Solution, Indexes]:
    """A fit to all the genes, and 2 x samples: the clusters by each half of them."""
    rows, samples = target.values.shape
    copies = 1 + target.split
    sides = np.tile(run.random(3, number).permutation(rows // copies) % 2, copies)
    pair = np.full((2, samples), NO_CLUSTER, np.intp)
    for side, labels in enumerate(pair):
        half = Target.if_any(with_rows(target.values, np.flatnonzero(sides == side)), run)
        if half is not None and rank <= half.values.shape[0]:
            fit = fitter.fit(half, rank, run, 2 * number + side)
            labels[:] = strongest(with_unit_columns(fit.w, fit.h)[1])
    pair[:, target.zero_samples] = NO_CLUSTER
    return fitter.fit(target, rank, run, number), pair


def adjusted_rand(first: Indexes, second: Indexes) -> float:
    """Hubert and Arabie's index, over the samples that both place. 0 if neither divides them."""
    placed = (first != NO_CLUSTER) & (second != NO_CLUSTER)
    a, b = first[placed], second[placed]

    def pairs(labels: Indexes) -> float:
        sizes = np.bincount(labels)
        return float(sizes @ (sizes - 1))

    in_a, in_b, in_both = pairs(a), pairs(b), pairs(a * (b.max(initial=0) + 1) + b)
    expected = in_a * in_b / max(len(a) * (len(a) - 1), 1)
    room = (in_a + in_b) / 2 - expected
    return (in_both - expected) / room if room > 0 else 0.0


def _matches(first: Indexes, second: Indexes, rank: int) -> Indexes:
    """For each of the first's clusters, one of the second's, so that most samples are in both."""
    from scipy.optimize import linear_sum_assignment

    a, b = ((labels == np.arange(rank)[:, None]).astype(np.intp) for labels in (first, second))
    return linear_sum_assignment(a @ b.T, maximize=True)[1]


def _clustered(halves: Indexes, losses: Doubles, best: Factorisation, run: Runtime) -> Consensus:
    """`halves` is runs x 2 x samples."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    samples, rng = halves.shape[2], run.random(4, 0)
    # Permuting the samples in one half's data would permute its clusters, so no refit is needed.
    permuted = [
        adjusted_rand(first, rng.permutation(second))
        for first, second in halves[np.arange(PERMUTATIONS) % len(halves)]
    ]
    fits = halves.reshape(-1, samples)
    members = (fits.T[:, :, None] == np.arange(best.rank)).astype("f4")
    members, voted = members.reshape(samples, -1), members.sum(axis=2)
    shares = np.divide(members @ members.T, np.maximum(voted @ voted.T, 1), dtype=np.float64)

    placed = np.flatnonzero((best.clusters != NO_CLUSTER) & voted.any(axis=1))
    clusters, order, cophenetic = np.full(samples, NO_CLUSTER, np.intp), placed, np.nan
    clusters[placed] = 0
    among = shares if len(placed) == samples else shares[np.ix_(placed, placed)]
    if len(placed) > 1:
        distances = 1 - squareform(among, checks=False)
        tree = hierarchy.linkage(distances, "average")
        heights = hierarchy.cophenet(tree)
        if np.ptp(distances) > 0 and np.ptp(heights) > 0:
            cophenetic = float(np.corrcoef(distances, heights)[0, 1])
        clusters[placed] = pd.factorize(hierarchy.fcluster(tree, best.rank, "maxclust"))[0]
        order = placed[hierarchy.leaves_list(tree)]
    # The best fit's metagenes are numbered as the clusters that they lead.
    turn = _matches(clusters, best.clusters, best.rank)
    renumbered = np.array([_matches(own, clusters, best.rank)[own] for own in fits])
    agreeing = (renumbered == clusters) & (fits != NO_CLUSTER)
    return Consensus(
        shares=shares,
        clusters=clusters,
        order=np.concatenate([order, np.flatnonzero(clusters == NO_CLUSTER)]),
        confidence=agreeing.reshape(halves.shape).all(axis=1).mean(axis=0),
        stability=float(np.mean([adjusted_rand(*pair) for pair in halves])),
        chance=float(np.quantile(permuted, CHANCE_QUANTILE)),
        cophenetic=cophenetic,
        dispersion=float(np.sum(4 * (among - 0.5) ** 2) / max(among.size, 1)),
        losses=losses,
        best=replace(best, loadings=best.loadings[:, turn], coefficients=best.coefficients[turn]),
    )
