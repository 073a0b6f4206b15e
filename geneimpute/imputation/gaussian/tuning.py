"""What the hidden cells decide: the weights of the pulls, and the errors to expect."""

from dataclasses import replace

import numpy as np

from ...arrays import Doubles, Floats, Indexes, Singles
from ...core.runtime import Runtime
from ...missingness.detection import given_seen
from .model import Fitted
from .predict import Accuracy, Prediction, fitted_powers, interval_multiples, multiples
from .trial import FEWEST_CELLS, Trial

# The prior of the weights of csrc/partners.h's pulls, which decides only when few cells are hidden:
# their means and spreads over the public sets.
USUAL_WEIGHTS = np.array([0.5, 0.6, 0.5, 0.2, 0, 0.6, 0.7, 0.2, *[0] * 6])
WEIGHT_SDS = np.array([1, 0.4, 0.3, 0.3, 1.5, 0.7, 0.7, 0.3, *[0.15] * 6])
# Where partners explain much of a gap, as among bright genes, the best weights are others.
# So two more weights grow with that share: on their pull, and on the usual mix of the rest.
PARTNERS = np.arange(USUAL_WEIGHTS.size) == 2
SHIFTS = np.column_stack([PARTNERS, USUAL_WEIGHTS * ~PARTNERS])
PRIOR, PRIOR_SDS = np.append(USUAL_WEIGHTS, [0, 0]), np.append(WEIGHT_SDS, [0.3, 1])
# The gaps of so many genes give the expected error to about 2%.
ERROR_GENES, ERROR_GAPS = 2000, 50_000


def tuned(fitted: Fitted, trial: Trial, run: Runtime) -> Fitted:
    """With weights and an accuracy for lone gaps and, if batches were hidden, structural ones."""
    pool, at, truth = fitted.pool, trial.places, trial.hidden.truth.astype(np.float64)
    found, explained = Prediction.of(pool, trial.genes, run), None
    fills, variances = found.fills[at].astype(np.float64), found.variances[at]
    if (censoring := pool.censoring) is not None:
        # A hidden cell was detected, so score its expected value given that it was.
        fills = given_seen(fills, variances, censoring.limits[found.places[at]], censoring.softness)
    kinds = [np.flatnonzero(~trial.structural), np.flatnonzero(trial.structural)]
    kinds = kinds if min(map(len, kinds)) >= FEWEST_CELLS else [np.arange(at.size)]
    # A gene's cells in one batch err together, and so are worth about two.
    genes = pool.reading.oriented(found.rows[at], found.columns[at])[0]
    counts = [
        kinds[0].size,
        *(min(2 * np.unique(genes[kind]).size, kind.size) for kind in kinds[1:]),
    ]

    if fitted.search is not None and fitted.shrunk is not None and pool.targets is not None:
        pulls, explained = fitted.search.pulls(pool.targets, trial.genes, run)
        shifts = (pulls @ SHIFTS.astype(np.float32)) * explained.clip(0, 1)[:, None]
        pulls = np.hstack([pulls, shifts])
        pulls = fitted.shrunk.respond(pool.gaps, pool.stiffness, trial.genes, pulls, run)[at]
        moves, weights = np.where(np.isfinite(pulls), pulls, 0).astype(np.float64), []
        for kind, count in zip(kinds, counts, strict=True):
            short = truth[kind] - fills[kind]
            weights.append(_weights(moves[kind], short, variances[kind], count / kind.size))
            fills[kind] += moves[kind] @ weights[-1]
        # No hidden cell is like a censored one, so those keep the usual weights.
        table = np.column_stack([weights[0], weights[-1], PRIOR])
        table = np.hstack([table[:-2], SHIFTS @ table[-2:]])
        fitted = replace(fitted, weights=table.astype(np.float32))

    fills = fills.clip(*fitted.bounds) if pool.divisors is None else fills
    misses, powers, adjusted = fills - truth, np.zeros(4, np.float32), variances
    if fitted.column_spreads is not None:
        clues, lone = found.clues(pool, explained, fitted.column_spreads).T[at], kinds[0]
        powers = fitted_powers(clues[lone], misses[lone], variances[lone])
        adjusted = variances * np.exp(clues @ powers)
    by_kind = [
        (
            *interval_multiples(fills[kind], adjusted[kind], truth[kind], fitted.scale, count),
            float(np.sqrt(misses[kind] @ misses[kind] / (variances[kind].sum() + 1e-30))),
        )
        for kind, count in zip(kinds, counts, strict=True)
    ]
    inner, outer, rms = zip(by_kind[0], by_kind[-1], strict=True)
    sd = float(
        (truth if pool.divisors is None else truth * pool.divisors[found.rows[at]]).std() or 1
    )
    return replace(fitted, accuracy=Accuracy(at.size, powers, inner, outer, rms, sd))


def _weights(moves: Doubles, short: Doubles, variances: Singles, worth: float) -> Doubles:
    """Robust regression of `short`, the truth less the fills, on `moves`, shrunk toward PRIOR.

    `worth` is the effective sample size of one cell.
    """
    left = short = short - moves @ PRIOR
    for _ in range(2):
        # Halfway between equal weights, which the error measure has, and efficient ones.
        share = 1 / np.sqrt(variances + 0.1 * variances.mean(dtype=np.float64) + 1e-30)
        share /= np.sqrt(1 + (left / (6 * np.abs(left).mean() + 1e-30)) ** 2)
        weighted = moves.T * share
        noise = np.sum((share * left) ** 2) / share.sum() + 1e-30
        system = weighted @ moves + np.diag(noise / (worth * PRIOR_SDS**2))
        changes = np.linalg.lstsq(system, weighted @ short, rcond=None)[0]
        left = short - moves @ changes
    return PRIOR + changes


def with_expected_error(
    fitted: Fitted, matrix: Floats, rows: Indexes, order: Indexes, run: Runtime
) -> Fitted:
    """From the real gaps of the first genes of `order`. The pool is those `rows` of `matrix`."""
    pool, accuracy = fitted.pool, fitted.accuracy
    assert accuracy is not None
    genes = order[pool.gaps.counts[order] > 0][:ERROR_GENES]
    found = Prediction.of(pool, genes[pool.gaps.starts(genes)[:-1] < ERROR_GAPS], run)
    squares = multiples(accuracy.rms, found.structural, found.censored) ** 2 * found.variances
    if pool.divisors is not None:
        squares = squares * pool.divisors[found.rows] ** 2
    squares = squares[np.isnan(matrix[rows[found.rows], fitted.columns[found.columns]])]
    rmse = float(np.sqrt(squares.mean(dtype=np.float64))) if squares.size else np.nan
    return replace(fitted, accuracy=replace(accuracy, rmse=rmse))
