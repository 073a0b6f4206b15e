"""SVDimpute (Troyanskaya et al. 2001): regress each gene on the leading eigengenes, and repeat."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Doubles
from ...options import option
from ..method import Fill, Method, Problem
from ..transfer.learning import learn_loadings
from ..trial import trial_on_sample
from .lowrank import LEAST_RIDGE, LONGEST_TABLE, Completion

TRIAL_CELLS = 20_000
TRIAL_GENES = 4000
RANK_GROWTH = 1.5
STEPS_PER_RANK = 2
# Ranks tried beyond the best before the climb ends.
PATIENCE = 3


@dataclass(frozen=True)
class SvdOptions:
    rank: int | None = option(None, "Number of eigengenes.", minimum=1)
    shrink: bool = option(True, "Damp each eigengene by the share of it that is noise.")
    center: str = option("samples", "Whose means to remove first.", choices=("samples", "genes"))
    max_iter: int = option(100, "Most iterations.", minimum=1)
    tol: float = option(
        0.01, "Stop when the fills move less than this, in standard deviations.", minimum=0
    )


def fill_svd(problem: Problem, options: SvdOptions) -> Fill:
    rank = min(options.rank or best_rank(problem, options), min(problem.values.shape) - 1)
    completion = Completion(problem, options.center)
    for iteration in range(1, options.max_iter + 1):
        loadings, squares = _model(completion, rank, options.shrink)
        change = completion.refill(loadings, squares)
        problem.run.tick("iterating", iteration, options.max_iter)
        if change < options.tol:
            break
    loadings, squares = _model(completion, rank, options.shrink)
    return Fill(
        completion.fitted(loadings / squares, loadings),
        chosen={"rank": rank},
        converged=change < options.tol,
        iterations=iteration,
    )


def best_rank(problem: Problem, options: SvdOptions) -> int:
    """Climb a ladder of ranks, each from the last one's fills, until the hidden cells worsen."""
    trial = trial_on_sample(problem, TRIAL_CELLS, max(TRIAL_GENES, 20 * problem.values.shape[1]))
    if trial is None:
        return 1
    completion = Completion(trial.problem, options.center)
    highest = min(trial.problem.values.shape) - 1
    if completion.samples > LONGEST_TABLE:
        highest = min(highest, LONGEST_TABLE // 2)
    errors: dict[int, float] = {}
    rank = best = 0
    while rank < highest and sum(tried > best for tried in errors) < PATIENCE:
        rank = min(highest, max(rank + 1, int(rank * RANK_GROWTH)))
        for _ in range(STEPS_PER_RANK):
            loadings, squares = _model(completion, rank, options.shrink)
            completion.refill(loadings, squares)
        errors[rank] = trial.hidden.squared_error(completion.at(trial.hidden.cells))
        best = min(errors, key=errors.__getitem__)
        problem.run.tick("choosing the rank", rank, highest)
    return best


def _model(completion: Completion, rank: int, shrink: bool) -> tuple[Doubles, Doubles]:
    """The loadings W, and the diagonal of W'W plus the ridge."""
    variances, vectors, rest = completion.axes(rank)
    if not shrink:
        return vectors, np.full(rank, 1 + LEAST_RIDGE)
    noise = rest / (completion.samples - rank)
    signal = np.maximum(variances - noise, 0)
    return vectors * np.sqrt(signal), signal + noise + LEAST_RIDGE * (signal + 1)


SVD = Method(
    "svd",
    "Regression on the leading eigengenes.",
    SvdOptions,
    fill_svd,
    citation="iterated singular value decomposition (Troyanskaya et al. 2001)",
    transfer=learn_loadings,
    shareable=True,
)
