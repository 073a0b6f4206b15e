"""Gene programmes of single cells, by consensus over restarts (Kotliar et al. 2019)."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Doubles, Floats, Indexes
from ..core.codes import Missing
from ..core.jobs import each_result
from ..core.model_file import Saveable, expect, expect_array, expect_rows, storable
from ..core.runtime import Progress, Runtime, running
from ..core.units import Units
from ..errors import FallbackWarning, InputError, OptionError, warn_caller
from ..options import Option
from .api import DEFAULT_SOLVER, SOLVERS, warn_of
from .counts import Counts, checked_counts, usages_of
from .heldout import TRIAL_TOL, HeldOutErrors
from .preparation import USUAL_GENES
from .projection import crossed_with, least_squares
from .rank import at_end, checked_ranks
from .restarts import grouped, restarts
from .result import annotate, gene_lists, gene_table, labelled, matched_rows, plain_names, strongest
from .solvers import HALS, RUNS
from .sparse import with_rows
from .target import Target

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


@storable("RankResult")
@dataclass(frozen=True, eq=False)
class RankResult:
    """What `Programs` holds of each rank. The arrays are empty if no factor came back."""

    usages: Doubles
    spectra: Doubles
    scores: Doubles
    stability: float
    error: float
    kept: float


def _of_chosen_rank(name: str) -> Any:
    return property(lambda self: getattr(self.by_rank[self.chosen_rank], name))


def _of_each_rank(name: str) -> Any:
    return property(lambda self: np.array([getattr(each, name) for each in self.by_rank.values()]))


@storable("Programs")
@dataclass(frozen=True, repr=False, eq=False)
class Programs(Saveable):
    """Gene programmes, the most used first, and how much each cell uses them.

    Attributes
    ----------
    usages : ndarray
        Programmes x cells. A cell's usages sum to 1, or are all 0 if it has no variable gene.
        `H` is the same, as a DataFrame if the counts had labels.
    spectra : ndarray
        Genes x programmes: the counts per million of a cell that uses only that one. See `W`.
    scores : ndarray
        Genes x programmes: the rise in a gene's z-score with the usage. It ranks marker genes.
    variable_genes : ndarray
        The rows that were factorised.
    ranks, held_out_error, stability, error, kept : sequences
        For each rank that was tried: the RMSE on hidden cells over their sd; the silhouette of the
        restarts' factors, up to 1; the share of the scaled counts' sum of squares that the
        programmes leave; and the share of the factors that were no outliers.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((30, 5))) + np.random.default_rng(0).random((60, 10)) / 9
    >>> counts = np.random.default_rng(0).poisson(9 * X.repeat(5, axis=1))
    >>> gi.programs(counts, 2, runs=4).usages.size
    100
    """

    method: str
    parameters: dict[str, Any]
    by_rank: dict[int, RankResult]
    chosen_rank: int
    held_out_error: Doubles
    variable_genes: Indexes
    gene_weights: Doubles
    genes: Sequence[Any] | None
    samples: Sequence[Any] | None
    seed: int

    usages, spectra, scores = map(_of_chosen_rank, ["usages", "spectra", "scores"])
    stability, error, kept = map(_of_each_rank, ["stability", "error", "kept"])

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(self.by_rank)

    @property
    def rank(self) -> int:
        return len(self.usages)

    @property
    def names(self) -> list[str]:
        return [f"program_{number + 1}" for number in range(self.rank)]

    @property
    def W(self) -> Any:
        return labelled(self.spectra, self.genes, self.names)

    @property
    def H(self) -> Any:
        return labelled(self.usages, self.names, self.samples)

    @property
    def clusters(self) -> Indexes:
        """Each cell's most used programme, from 0, or -1 if it uses none."""
        return strongest(self.usages)

    @property
    def cautions(self) -> list[str]:
        """A sentence, if the rank lies at an end of those that were tried."""
        return at_end(self.chosen_rank, self.ranks, "programmes")

    def at_rank(self, rank: int) -> "Programs":
        """The result at another of the `ranks`. Nothing is fitted again."""
        usable = [tried for tried, found in self.by_rank.items() if len(found.usages)]
        if rank not in usable:
            raise OptionError("rank", f"must be one that gave programmes, {usable}, not {rank!r}")
        return replace(self, chosen_rank=rank)

    def project(
        self,
        X: Any,
        *,
        missing: Missing = None,
        layer: str | None = None,
        units: str | None = None,
        threads: int | None = None,
    ) -> Any:
        """The usages of new cells, as `H`, from their raw counts. Each cell is fitted alone.

        Genes are matched by name if both matrices have names. The arguments are as for `programs`.
        """
        with running(threads) as run:
            matrix, used = checked_counts(X, missing, layer, units, run), self.variable_genes
            present, rows = matched_rows(matrix, self.genes, len(self.spectra), used)
            weights = self.gene_weights[present, None].astype(np.float64)
            spectra = self.spectra[used[present]] * weights
            usages = usages_of(with_rows(matrix.values, rows), spectra, weights, run)
        return labelled(usages, self.names, matrix.samples)

    def top_genes(self, count: int = 20) -> dict[str, list[Any]]:
        """The `count` genes (or row numbers) with the highest scores in each programme."""
        return gene_lists(self.gene_table(count), self.names)

    def gene_table(self, count: int = 20) -> pd.DataFrame:
        """`top_genes` as one table, with the scores."""
        return gene_table("program", self.genes, self.scores, count, score=self.scores)

    def table(self) -> pd.DataFrame:
        """A row for each rank that was tried."""
        names = ["stability", "error", "kept", *["held_out_error"] * (len(self.ranks) > 1)]
        return pd.DataFrame({n: getattr(self, n) for n in names}, pd.Index(self.ranks, name="rank"))

    def annotate(self, data: Any, key: str = "programs") -> None:
        """Put the usages in an AnnData's obs, as program_1 and so on, where scanpy's `color` looks.

        It also sets obsm['X_' + key], varm[key] and varm[key + '_scores']. With another `key`, the
        columns of obs are named after that.
        """
        stem = "program" if key == "programs" else key
        annotate(data, key, stem, self, self.spectra, self.usages)
        data.varm[f"{key}_scores"] = self.scores.copy()

    def without_cohort(self) -> "Programs":
        """Without the usages and the cells' names. `project` needs neither."""
        bare = {rank: replace(r, usages=r.usages[:, :0]) for rank, r in self.by_rank.items()}
        parameters = dict(self.parameters)
        if units := parameters.get("units"):
            parameters["units"] = Units(**units).without_cohort().to_dict()
        return replace(self, by_rank=bare, samples=None, parameters=parameters)

    def check(self) -> None:
        expect(self.chosen_rank in self.by_rank and self.rank, "the chosen rank")
        genes, cells = len(self.spectra), self.usages.shape[1]
        for found in filter(lambda each: len(each.usages), self.by_rank.values()):
            expect_array(found.usages, "the usages", (None, cells), np.floating)
            for array in found.spectra, found.scores:
                expect_array(array, "the programmes", (genes, len(found.usages)), np.floating)
        expect_rows(self.variable_genes, "the variable genes", genes)
        expect_array(self.gene_weights, "their weights", self.variable_genes.shape, np.floating)
        expect(self.genes is None or len(self.genes) == genes, "the genes' names")
        expect(self.samples is None or len(self.samples) == cells, "the cells' names")

    def to_dict(self, top: int = 20) -> dict[str, Any]:
        """The facts as JSON would hold them, without anything that has a row for each cell."""
        return {
            "method": self.method,
            "rank": self.rank,
            "parameters": self.parameters,
            "seed": self.seed,
            "genes": len(self.spectra),
            "variable_genes": len(self.variable_genes),
            "cells": self.usages.shape[1],
            "cells_led": np.bincount(self.clusters + 1, minlength=self.rank + 1)[1:].tolist(),
            "by_rank": self.table().reset_index().to_dict("list"),
            "top_genes": plain_names(self.top_genes(top)),
        }

    def __repr__(self) -> str:
        table = self.table().reset_index().to_string(index=False, float_format="{:.4f}".format)
        summary = f"{self.rank} programmes in {self.usages.shape[1]:,} cells."
        return "\n".join([table, summary, *self.cautions])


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
    runs, variable_genes = RUNS.check(runs), VARIABLE_GENES.check(variable_genes)
    outlier_distance = OUTLIER_DISTANCE.check(outlier_distance)
    with running(threads, seed, progress) as run:
        matrix = checked_counts(X, missing, layer, units, run)
        counts = Counts.of(matrix.values, run)
        rows = counts.variable_genes(variable_genes)
        target = Target(counts.scaled(rows), run)
        ranks = checked_ranks(rank, target, "rank", 2)
        calls = [(each, number) for each in ranks for number in range(runs)]
        fits = restarts(target, fitter, calls, checkpoint, run, executor)
        factors = [(np.vstack([fits[each, n][0] for n in range(runs)]), each) for each in ranks]
        shared = counts, rows, target, outlier_distance
        by_rank = dict(zip(ranks, each_result(_finished, shared, factors, run), strict=True))
        chosen, errors = _chosen(by_rank, target, run)
    own = {"runs": runs, "variable_genes": variable_genes, "outlier_distance": outlier_distance}
    found = Programs(
        method=fitter.solver.name,
        parameters={**own, "units": matrix.units.to_dict(), **asdict(fitter.settings)},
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
    medians, stability, kept = grouped(factors, rank, outlier_distance)
    if not medians.size:
        return RankResult(np.empty((0, 0)), medians, medians, stability, 1.0, kept)
    crossed = crossed_with(target.values, medians, run)
    h = least_squares(medians, crossed, None, run)
    # At the optimum the residual is orthogonal to the model, so ||W H||^2 = <X, W H>.
    error = max(1 - float(np.vdot(h.T, crossed)) / target.squares, 0)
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
    scored = HeldOutErrors.of(target, by_rank, TRIALS, fitter, fixed)
    stable = [rank for rank in usable if by_rank[rank].stability >= WEAK_SILHOUETTE] or usable
    if (chosen := scored.first_unbeaten(stable)) == 1:
        warn_caller(FallbackWarning("no structure: no rank predicts hidden cells better than 1"))
    return max(chosen, stable[0]), scored.errors[1:].mean(axis=1)
