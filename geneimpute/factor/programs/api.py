"""The `programs` function."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import asdict, replace
from os import PathLike
from typing import Any

import numpy as np

from ...arrays import Doubles, Floats, Indexes
from ...core.codes import Missing
from ...core.jobs import each_result
from ...core.runtime import Progress, Runtime, running
from ...errors import FallbackWarning, InputError, warn_caller
from ...options import Option
from ..api import DEFAULT_SOLVER, SOLVERS, warn_of
from ..descent import HALS
from ..heldout import TRIAL_TOL, HeldOutErrors
from ..preparation import USUAL_GENES
from ..projection import least_squares, sparse_cross
from ..rank import checked_ranks
from ..sparse import sum_of_squares
from ..target import Target
from .counts import Counts, checked_counts, usages_of
from .restarts import grouped, restarts
from .result import Programs, RankResult

DEFAULT_RUNS = 20
METHOD = Option("method", str, choices=tuple(n for n in SOLVERS if not SOLVERS[n].dense_copies))
VARIABLE_GENES = Option("variable_genes", int, USUAL_GENES, minimum=2)
OUTLIER_DISTANCE = Option(
    "outlier_distance",
    float,
    0.5,
    "With --programs: drop a restart's factor that is this far from its nearest others.",
    above=0,
)
# The median over restarts averages away what further iterations would mend.
RESTART_TOL = 1e-4
TRIALS = 4  # each hides a tenth of the cells
WEAK_SILHOUETTE = 0.5  # below it, a factor is less than twice as far from the next cluster


def programs(
    X: Any,
    rank: int | Iterable[int] | None = None,
    method: str = DEFAULT_SOLVER,
    *,
    runs: int = DEFAULT_RUNS,
    variable_genes: int = VARIABLE_GENES.default,
    outlier_distance: float = OUTLIER_DISTANCE.default,
    missing: Missing = None,
    layer: str | None = None,
    units: str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Programs:
    """Find the gene programmes on which restarts of NMF agree, as Kotliar et al. (2019) do.

    Parameters
    ----------
    X : AnnData, SciPy sparse matrix, array or data frame
        Raw counts, as genes x cells; AnnData has its cells in rows, as usual.
    rank : int or iterable of int, optional
        The number of programmes. Of several, by default 2 to 10, the result has the smallest
        that no other clearly beats at predicting hidden cells, among those on which the restarts
        agree. `at_rank` gives the others.
    method : {'hals', 'mu', 'kl'}
    runs : int
        Restarts at each rank.
    variable_genes : int
        How many of the most variable genes are factorised.
    outlier_distance : float
        A restart's factor, of length 1, is dropped if its nearest others are on average this far
        away. 2 keeps them all.
    missing : number or list of numbers, optional
        As for `nmf`, but a gap is an error: the counts must be complete.
    units : str, optional
        As for `nmf`. Logs are refused; 'counts' takes fractional counts that look like logs.
    checkpoint : path, optional
        A folder for the finished restarts. A later call on the same data does only the rest.
    layer, executor, threads, seed, progress, **options
        As for `consensus`. `tol` is 1e-4 by default.

    Returns
    -------
    Programs

    Examples
    --------
    >>> import numpy as np, geneimpute as gi
    >>> rng = np.random.default_rng(0)
    >>> counts = rng.poisson(5 * rng.random((200, 3)).repeat([50, 30, 20], axis=1) ** 4)
    >>> found = gi.programs(counts, range(2, 6), runs=8)
    >>> found.rank, np.bincount(found.clusters).tolist()
    (3, [50, 30, 20])
    """
    fitter = SOLVERS[METHOD.check(method)].restarter({"tol": RESTART_TOL} | options, runs)
    variable_genes = VARIABLE_GENES.check(variable_genes)
    outlier_distance = OUTLIER_DISTANCE.check(outlier_distance)
    matrix = checked_counts(X, missing, layer, units)
    with running(threads, seed, progress) as run:
        counts = Counts.of(matrix.values)
        rows = counts.variable_genes(variable_genes)
        target = Target(counts.scaled(rows))
        ranks = checked_ranks(rank, target, "rank", 2)
        calls = [(each, number) for each in ranks for number in range(runs)]
        fits = restarts(target, fitter, calls, checkpoint, run, executor)
        factors = [(np.vstack([fits[each, n][0] for n in range(runs)]), each) for each in ranks]
        shared = counts, rows, target, outlier_distance
        by_rank = dict(zip(ranks, each_result(_finished, shared, factors, run), strict=True))
        chosen, errors = _chosen(by_rank, target, run)
    own: dict[str, Any] = {
        "runs": runs,
        "variable_genes": variable_genes,
        "outlier_distance": outlier_distance,
    }
    own["units"] = matrix.units.to_dict()
    found = Programs(
        method=fitter.solver.name,
        parameters=own | asdict(fitter.settings),
        by_rank=by_rank,
        chosen_rank=chosen,
        held_out_error=errors,
        variable_genes=rows,
        gene_weights=counts.weights(rows),
        genes=matrix.genes,
        samples=matrix.samples,
        seed=run.seed,
    )
    fitter.warn_unless([converged for _, converged in fits.values()])
    if by_rank[chosen].stability < WEAK_SILHOUETTE:
        warn_caller(FallbackWarning("no structure: the restarts disagree on the programmes"))
    if found.rank < chosen:
        message = f"restarts agree on only {found.rank} distinct programme(s) of {chosen}"
        warn_caller(FallbackWarning(message))
    problem = "cell(s) with no count in any programme's variable genes get no usages"
    warn_of(~found.usages.any(axis=0), matrix.sample, problem)
    return found


def _finished(
    counts: Counts,
    rows: Indexes,
    target: Target,
    outlier_distance: float,
    run: Runtime,
    factors: Floats,
    rank: int,
) -> RankResult:
    """The programmes on which the restarts' `factors` agree, with the most used first."""
    medians, stability, kept = grouped(factors, rank, outlier_distance, run)
    if not medians.size:
        return RankResult(np.empty((0, 0)), medians, medians, stability, 1.0, kept)
    crossed = sparse_cross(target.values, medians, run)
    h = least_squares(medians, crossed, None, run)
    # At the optimum the residual is orthogonal to the model, so ||W H||^2 = <X, W H>.
    error = max(1 - float(np.vdot(h.T, crossed)) / sum_of_squares(target.values), 0)
    # Usages are amounts of programmes that each sum to 1.
    spectra, scores = counts.in_all_genes(h.T * medians.sum(axis=0), run)
    weights = counts.weights(rows)[:, None]
    per_count = weights * counts.count_sds[rows, None]  # the target holds counts over their sds
    usages = usages_of(target.values, spectra[rows] * weights, per_count, run)
    order = np.argsort(-usages.sum(axis=1), kind="stable")
    return RankResult(usages[order], spectra[:, order], scores[:, order], stability, error, kept)


def _chosen(by_rank: dict[int, RankResult], target: Target, run: Runtime) -> tuple[int, Doubles]:
    """The rank, and each one's error on hidden cells if there is a choice."""
    usable = [rank for rank in by_rank if by_rank[rank].usages.size]
    if not usable:
        raise InputError(
            "no structure: no factor comes back from one restart to the next. Try a lower rank, "
            "or raise outlier_distance (--outlier-distance)"
        )
    if len(by_rank) == 1:
        return usable[0], np.full(1, np.nan)
    # Neither the hidden cells nor these fits follow the seed, so it cannot sway the choice.
    fitter, fixed = HALS.fitter({"tol": TRIAL_TOL}), replace(run, seed=0)
    scored = HeldOutErrors.of(target, by_rank, TRIALS, False, fitter, fixed)
    stable = [rank for rank in usable if by_rank[rank].stability >= WEAK_SILHOUETTE] or usable
    if (chosen := scored.first_unbeaten(stable)) == 1:
        warn_caller(FallbackWarning("no structure: no rank predicts hidden cells better than 1"))
    return max(chosen, stable[0]), scored.errors[1:].mean(axis=1)
