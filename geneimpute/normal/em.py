"""Fit the normal by EM, choosing the ridge and the time to stop on hidden cells."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles
from ..runtime import Runtime
from ..survey import survey
from . import censoring
from .covariance import Normal
from .factors import Factors
from .rows import Conditional, Detection, Rows
from .trial import Trial

RIDGES = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
USUAL_RIDGE = 0.3
# The ridge is left alone once this many searches have gained next to nothing.
RIDGE_SEARCHES = 2
# EM stops when an iteration cuts the hidden cells' squared error by less than this share.
LEAST_GAIN = 0.003
# Hidden cells cannot judge censoring, so those fills must also move less than this many sd.
CENSORED_TOLERANCE = 0.03
ITERATIONS_WITHOUT_TRIAL = 4
# Past these, a full covariance costs too much to invert: as a whole, or over each gene's gaps.
MOST_COLUMNS = 1536
MOST_GAPS = 200


@dataclass(frozen=True)
class Settings:
    """None leaves the choice to the data."""

    ridge: float | None
    censored: bool | None
    max_iter: int


@dataclass(frozen=True)
class Fit:
    """`found` holds the gaps of the fitted rows under `normal` and `detection`."""

    normal: Normal | Factors
    detection: Detection | None
    found: Conditional
    iterations: int
    converged: bool


def fit(rows: Rows, trial: Trial | None, settings: Settings, run: Runtime) -> Fit:
    ridge = USUAL_RIDGE if settings.ridge is None else settings.ridge
    normal = _start(rows, run)
    detection = None
    last_loss, last_fills, usual_error = np.inf, np.empty(0), 0.0
    searches = RIDGE_SEARCHES if settings.ridge is None else 0
    for iteration in range(settings.max_iter + 1):
        run.tick("fitting", iteration, settings.max_iter)
        found, following = normal.step(rows, detection, ridge, iteration, run)
        settled = iteration >= ITERATIONS_WITHOUT_TRIAL
        if trial is not None and iteration > 0:
            fills = found.fills[trial.whole_places]
            usual_error = usual_error or float(np.mean(np.abs(fills - trial.truth)))
            loss = trial.loss(fills, usual_error)
            settled, last_loss = loss >= (1 - LEAST_GAIN) * last_loss, loss
            if searches:
                ridge, best = _best_ridge(normal, detection, trial, loss, usual_error, run)
                searches -= best >= (1 - LEAST_GAIN) * loss
                settled &= best >= (1 - LEAST_GAIN) * loss
        if detection is not None:
            moves = np.mean((found.fills - last_fills) ** 2 / (found.variances + 1e-30))
            settled &= bool(moves < CENSORED_TOLERANCE**2)
        if settled or iteration == settings.max_iter:
            break
        if detection is not None:
            detection = censoring.improved(detection, rows, found, run)
        elif iteration == 1:
            detection = censoring.detect(settings.censored, rows, found, run)
        normal = following if following.ridge == ridge else following.with_ridge(ridge)
        last_fills = found.fills
    run.tick("fitting", settings.max_iter, settings.max_iter)
    return Fit(normal, detection, found, iteration, bool(settled))


def _start(rows: Rows, run: Runtime) -> Normal | Factors:
    """The model under which a gap is its column's mean plus its gene's offset."""
    n, m = rows.values.shape
    # Values are in units of their central range, so this clips only the wild ones.
    some = np.clip(rows.values[:: n // 2000 + 1], -2, 2)
    mean: Doubles = survey(some, run).sample_means
    some -= mean
    offsets = survey(some, run).gene_means
    some -= offsets[:, None]
    cells = some[~np.isnan(some)]
    shared = float(np.mean(offsets**2))
    own = float(cells @ cells) / max(cells.size - len(some), 1) + 1e-6 * shared + 1e-12
    if m > MOST_COLUMNS or np.mean(rows.gap_counts**3.0) > MOST_GAPS**3:
        return Factors.of(mean, shared, own, run)
    return Normal.of(mean, own * np.eye(m) + shared, 0.0, run.isa)


def _best_ridge(
    normal: Normal | Factors,
    detection: Detection | None,
    trial: Trial,
    loss: float,
    usual_error: float,
    run: Runtime,
) -> tuple[float, float]:
    """Climb the ladder of ridges from the present one, for as long as the loss falls."""
    best = start = RIDGES.index(normal.ridge)
    for direction in (-1, 1):
        while 0 <= best + direction < len(RIDGES):
            found = normal.with_ridge(RIDGES[best + direction]).condition(
                trial.rows, detection, run
            )
            if not (tried := trial.loss(found.fills[trial.places], usual_error)) < loss:
                break
            best, loss = best + direction, tried
        if best != start:
            break
    return RIDGES[best], loss
