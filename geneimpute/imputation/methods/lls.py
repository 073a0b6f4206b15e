"""Local least squares (Kim, Golub and Park 2005): regress each gene on its most similar genes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._kernels import blocks, cells
from ..._kernels.correlated import CorrelatedGenes
from ..._kernels.donors import CompleteDonors, NearestGenes
from ...arrays import Doubles, Indexes, Mask
from ...errors import OptionError
from ...options import option
from ..method import Fill, Method, Problem
from ..transfer.donors import LocalRegression, typical_variance
from ..trial import trial_in_few_genes
from .bpca import BpcaOptions, fill_bpca

STARTS = ("bpca", "mean")
# The fills hardly improve after the first few iterations.
QUICK_BPCA = BpcaOptions(max_iter=20, tol=0.01)
SIMILARITIES = ("correlation", "distance")
KS = (30, 100, 300, 1000)
RIDGES = (3.0, 30.0, 300.0)
TRIAL_CELLS = 2500
# The multiply-adds of one gene's regression, above which a k is not tried.
MOST_WORK = 16e6
# The search takes this many genes at once.
SEARCH_GROUP = 24


def first_fill(problem: Problem, start: str) -> Doubles:
    """The complete matrix from which the local methods draw their donors."""
    run = problem.run.quiet()
    if start == "mean":
        return cells.fill_rows(problem.values, problem.survey.gene_means, run.threads, run.isa)
    return fill_bpca(replace(problem, run=run), QUICK_BPCA).values


@dataclass(frozen=True)
class LlsOptions:
    k: int | None = option(None, "Number of donor genes.", minimum=1)
    ridge: float | None = option(
        None, "Penalty on the coefficients, in typical variances; 0 for none.", minimum=0
    )
    similarity: str | None = option(
        None, "Rank donors by absolute correlation or Euclidean distance.", choices=SIMILARITIES
    )
    center: bool = option(True, "Regress deviations from the donors' means.")
    donors: str = option(
        "all", "Draw on all genes, or on the complete ones.", choices=("all", "complete")
    )
    start: str = option("bpca", "How the donors' own gaps are filled first.", choices=STARTS)


class _Regressions:
    def __init__(self, problem: Problem, options: LlsOptions) -> None:
        self.problem, self.options = problem, options
        genes, samples = problem.values.shape
        complete = int(np.count_nonzero(problem.survey.gene_counts == samples))
        self.complete_only = options.donors == "complete" and complete > 0
        self.most_donors = complete if self.complete_only else genes - 1
        self.filled = first_fill(problem, "mean" if self.complete_only else options.start)
        self.unit = typical_variance(self.filled)

    def index(self, similarity: str) -> CorrelatedGenes:
        run = self.problem.run
        if self.complete_only:
            return CompleteDonors(self.problem.values, run.threads, run.isa)
        if similarity == "distance":
            return NearestGenes(self.problem.values, self.filled, run.threads, run.isa)
        return CorrelatedGenes(self.filled, True, run.threads, run.isa)

    def predict(
        self,
        genes: Indexes,
        wanted: Mask,
        similarity: str,
        ks: Sequence[int],
        ridges: Sequence[float],
    ) -> Iterator[tuple[Indexes, Doubles]]:
        """Yields a few genes at a time, with their fills as ks x ridges x genes x samples."""
        run, index = self.problem.run, self.index(similarity)
        for start, stop in run.slabs("regressing", len(genes), SEARCH_GROUP * run.threads):
            some = genes[start:stop]
            donors = index.most_correlated(some, max(ks), ordered=len(ks) > 1)
            known = ~np.isnan(self.problem.values[some])
            penalties = np.multiply(ridges, self.unit)
            given = self.filled, some, donors, known, wanted[some]
            predict = partial(blocks.predict, *given, center=self.options.center)
            yield some, np.array([predict(k, penalties, run.threads, run.isa) for k in ks])


def fill_lls(problem: Problem, options: LlsOptions) -> Fill:
    if options.donors == "complete":
        if options.similarity == "distance":
            raise OptionError(
                "similarity", "must be correlation when the donors are complete genes"
            )
        options = replace(options, similarity="correlation")
    chosen = _choose(problem, options)
    regressions = _Regressions(problem, options)
    chosen["k"] = min(chosen["k"], regressions.most_donors)
    gaps = np.isnan(problem.values)
    values = np.empty_like(problem.values)
    for genes, fills in regressions.predict(
        np.flatnonzero(gaps.any(axis=1)),
        gaps,
        chosen["similarity"],
        [chosen["k"]],
        [chosen["ridge"]],
    ):
        values[genes] = fills[0, 0]
    lacked_donors = options.donors == "complete" and not regressions.complete_only
    return Fill(values, chosen, fallback=gaps if lacked_donors else None)


def _choose(problem: Problem, options: LlsOptions) -> dict[str, Any]:
    """The options that were not given, as they do best on hidden cells."""
    samples = problem.values.shape[1]
    affordable = [k for k in KS if k == KS[0] or k * samples * min(k, samples) <= 2 * MOST_WORK]
    similarities = [options.similarity] if options.similarity else SIMILARITIES
    ks = [options.k] if options.k else affordable
    ridges = RIDGES if options.ridge is None else [options.ridge]
    settled = len(similarities) * len(ks) * len(ridges) == 1
    trial = None if settled else trial_in_few_genes(problem, TRIAL_CELLS)
    if trial is None:
        return {"similarity": similarities[0], "k": ks[0], "ridge": ridges[-1]}

    regressions = _Regressions(trial.problem, options)
    ks = sorted({min(k, regressions.most_donors) for k in ks})
    hidden = trial.mask()
    tried = np.flatnonzero(hidden.any(axis=1))
    errors = {}
    for similarity in similarities:
        slabs = regressions.predict(tried, hidden, similarity, ks, ridges)
        fills = np.concatenate([found[:, :, hidden[genes]] for genes, found in slabs], axis=2)
        for i, j in np.ndindex(len(ks), len(ridges)):
            errors[similarity, ks[i], ridges[j]] = trial.hidden.squared_error(fills[i, j])
    similarity, k, ridge = min(errors, key=errors.__getitem__)
    return {"similarity": similarity, "k": options.k or k, "ridge": ridge}


LLS = Method(
    "lls",
    "Least squares on each gene's most similar genes.",
    LlsOptions,
    fill_lls,
    citation="local least squares (Kim et al. 2005)",
    transfer=LocalRegression.of,
)
