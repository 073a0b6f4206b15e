"""Bayesian PCA (Oba et al. 2003): variational Bayes for d = W x + noise, with a relevance prior."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from ..._kernels import linalg
from ...arrays import Doubles
from ...options import option
from ..method import Fill, Method, Problem
from ..transfer.learning import learn_loadings
from .lowrank import LEAST_RIDGE, LONGEST_TABLE, Completion
from .svd import SvdOptions, best_rank

# The paper's nearly flat priors on the precisions of the noise and of each component.
PRIOR = 2e-10
# With every component, a gene costs the cube of its gaps in each iteration.
MOST_GAPS = 100


@dataclass(frozen=True)
class BpcaOptions:
    rank: int | None = option(
        None, "Number of components; the prior silences those that are not needed.", minimum=1
    )
    form: str = option(
        "repaired",
        "Start the noise at the mean of the variances left over, or at their sum.",
        choices=("repaired", "published"),
    )
    max_iter: int = option(1000, "Most iterations.", minimum=1)
    tol: float = option(
        1e-3, "Stop when the fills move less than this, in standard deviations.", minimum=0
    )


def fill_bpca(problem: Problem, options: BpcaOptions) -> Fill:
    n, m = problem.values.shape
    rank = min(options.rank or _ample_rank(problem), m - 1, n - 1)
    completion = Completion(problem)

    variances, vectors, rest = completion.axes(rank)
    least_noise = LEAST_RIDGE * max(float(variances[0]), 1.0)
    w = vectors * np.sqrt(variances * n / (n - 1))
    # Over many samples their sum drowns the components, and the prior then silences every one.
    shared_by = m - rank if options.form == "repaired" else 1
    noise = max(rest / shared_by * n / (n - 1), least_noise)
    identity, times = np.eye(rank), completion.times
    w_covariance = identity
    relevance = (m + PRIOR) / ((w * w).sum(axis=0) / noise + PRIOR)

    for iteration in range(1, options.max_iter + 1):
        gram = times(w.T, w) + noise * (identity + w_covariance)
        inverse, to_scores = _inverse_and_product(gram, w, completion)
        change, cross, square = completion.expect(w, gram, to_scores, noise)
        precision = noise * inverse + times(cross.T, to_scores) + np.diag(relevance / n)
        spread, w = _inverse_and_product(precision, cross, completion)
        w_covariance = spread * (m / n)
        noise = max((square - float(np.vdot(cross, w)) + PRIOR / n) / (m + PRIOR / n), least_noise)
        relevance = (m + PRIOR) / ((w * w).sum(axis=0) / noise + w_covariance.diagonal() + PRIOR)
        problem.run.tick("iterating", iteration, options.max_iter)
        if change < options.tol:
            break
    return Fill(
        completion.fitted(to_scores, w),
        chosen={"rank": rank},
        converged=change < options.tol,
        iterations=iteration,
        details={"noise_sd": float(np.sqrt(noise)) * completion.scale},
    )


def _inverse_and_product(
    square: Doubles, tall: Doubles, completion: Completion
) -> tuple[Doubles, Doubles]:
    """The inverse of a symmetric matrix, and `tall` times it."""
    factor = linalg.inverse_factor(square, completion.run.isa)
    if factor is None:  # rounding swamped the ridge
        product = np.linalg.solve(square, tall.T).T
        return cast(Doubles, np.linalg.inv(square)), cast(Doubles, product)
    times = completion.times
    return times(factor, factor.T), times(times(tall, factor), factor.T)


def _ample_rank(problem: Problem) -> int:
    """Every component, unless the samples or the gaps are so many that this would take too long."""
    samples = problem.values.shape[1]
    work = np.mean((samples - problem.survey.gene_counts) ** 3.0)
    affordable = samples <= LONGEST_TABLE and work <= MOST_GAPS**3
    return samples - 1 if affordable else best_rank(problem, SvdOptions())


BPCA = Method(
    "bpca",
    "Bayesian principal components.",
    BpcaOptions,
    fill_bpca,
    citation="Bayesian principal component analysis (Oba et al. 2003)",
    transfer=learn_loadings,
    shareable=True,
)
