"""Fit the normal by EM, choosing the ridge and the time to stop on hidden cells."""

from dataclasses import dataclass, replace

import numpy as np

from ....arrays import Doubles
from ....core.runtime import Runtime
from ....core.survey import survey
from ....missingness.gaps import GapModel
from . import censoring
from .covariance import Normal
from .factors import Factors
from .rows import Conditional, Detection, Rows
from .trial import HiddenCells

RIDGES = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# The ridge is left alone once this many searches have gained next to nothing.
RIDGE_SEARCHES = 2
# EM stops when an iteration cuts the hidden cells' squared error by less than this share, and
# moves the fills by less than so many sd. Hidden cells cannot judge censoring, so that gets less.
LEAST_GAIN = 0.003
TOLERANCE = 0.1
CENSORED_TOLERANCE = 0.03
# A variance, in squared central ranges. Without noise, the gaps' own would shrink with the moves.
NEGLIGIBLE = 1e-6
ITERATIONS_WITHOUT_TRIAL = 4
FIRST_CELLS = 500_000


@dataclass(frozen=True)
class Settings:
    """None leaves the choice to the data."""

    ridge: float | None
    censored: bool | None
    max_iter: int


@dataclass(frozen=True)
class Fit:
    """`posterior` holds the gaps of `rows` under `normal` and `detection`."""

    rows: Rows
    normal: Normal | Factors
    gaps: GapModel
    detection: Detection | None
    posterior: Conditional
    iterations: int
    converged: bool


def fit(
    rows: Rows, trial: HiddenCells | None, gaps: GapModel, settings: Settings, run: Runtime
) -> Fit:
    if settings.ridge in RIDGES and trial is not None:
        # A report's ridge must repeat its run, which reached it by way of others.
        searched = fit(rows, trial, gaps, replace(settings, ridge=None), run.quiet())
        if searched.normal.ridge == settings.ridge:
            return searched
    first_ridge = _usual_ridge(*rows.values.shape) if settings.ridge is None else settings.ridge
    ridge = first_ridge
    # At first a gap is its column's mean plus its gene's offset.
    shared, own = first_variances(rows, gaps.offsets, run)
    normal = Normal.of(gaps.offsets, own * np.eye(gaps.offsets.size) + shared, 0.0, run.isa)
    values = rows.values if rows.unhidden is None else rows.unhidden
    detection, cells = None, None
    last_loss, last_fills, usual_error = np.inf, np.empty(0), 0.0
    searches = RIDGE_SEARCHES if settings.ridge is None else 0
    # The more is missing, the shorter are EM's steps for the same way still to go.
    tolerance = TOLERANCE * (1 - rows.gaps.size / rows.values.size)
    iteration = 0
    while True:
        run.tick("fitting", iteration, settings.max_iter)
        posterior, following = normal.step(rows, detection, ridge, iteration, run)
        settled = iteration >= ITERATIONS_WITHOUT_TRIAL
        if trial is not None and iteration > 0:
            fills = posterior.fills[trial.whole_places]
            usual_error = usual_error or float(np.mean(np.abs(fills - trial.truth)))
            loss = trial.loss(fills, usual_error)
            settled, last_loss = loss >= (1 - LEAST_GAIN) * last_loss, loss
            if searches:
                ridge, best = best_ridge(normal, RIDGES, trial, loss, usual_error, run)
                searches -= best >= (1 - LEAST_GAIN) * loss
                settled &= best >= (1 - LEAST_GAIN) * loss
        if settled and (trial is not None or detection is not None):
            moves = np.mean(
                (posterior.fills - last_fills) ** 2 / (posterior.variances + NEGLIGIBLE)
            )
            settled = bool(moves < (tolerance if detection is None else CENSORED_TOLERANCE) ** 2)
        if settled or iteration == settings.max_iter:
            run.tick("fitting", settings.max_iter, settings.max_iter)
            if detection is None:
                rows = rows.with_evidence(gaps.evidence(values))
            return Fit(rows, normal, gaps, detection, posterior, iteration, bool(settled))
        if detection is not None:
            if detection.spread:
                cells = cells or censoring.CellSample.of(rows, gaps.ranks)
                detection = censoring.improved(detection, cells, posterior)
        elif iteration == 1:
            detection, gaps, rows = censoring.detect(settings.censored, gaps, rows, posterior)
            if detection is not None:
                # Only values high enough to be seen can be hidden, and they ask for too much.
                ridge, searches = first_ridge, 0
        normal = following if following.ridge == ridge else following.with_ridge(ridge)
        last_fills, iteration = posterior.fills, iteration + 1
        del posterior


def _usual_ridge(genes: int, samples: int) -> float:
    """The fewer genes there are for each sample, the noisier is the covariance."""
    return min(RIDGES[1:], key=lambda ridge: abs(np.log(ridge * genes / (4 * samples))))


def first_variances(rows: Rows, mean: Doubles, run: Runtime) -> tuple[float, float]:
    """Of the genes' offsets from the columns' means, and of the cells about those."""
    n, m = rows.values.shape
    # Values are in units of their central range, so this clips only the wild ones.
    some = np.clip(rows.values[:: n // min(2000, FIRST_CELLS // m + 64) + 1], -2, 2)
    some -= mean
    offsets = survey(some, run).gene_means
    some -= offsets[:, None]
    cells = some[~np.isnan(some)]
    shared = float(np.mean(offsets**2))
    own = float(cells @ cells) / max(cells.size - len(some), 1) + 1e-6 * shared + 1e-12
    return shared, own


def best_ridge(
    normal: Normal | Factors,
    ridges: tuple[float, ...],
    trial: HiddenCells,
    loss: float,
    usual_error: float,
    run: Runtime,
) -> tuple[float, float]:
    """Climb the ladder of ridges from the present one, for as long as the loss falls."""
    # Few cells could favour any ridge by this much.
    chance = 1 - 1 / trial.truth.size
    best = start = ridges.index(normal.ridge)
    for direction in (-1, 1):
        while 0 <= best + direction < len(ridges):
            posterior = normal.with_ridge(ridges[best + direction]).condition(trial.rows, None, run)
            if (
                not (tried := trial.loss(posterior.fills[trial.places], usual_error))
                < chance * loss
            ):
                break
            best, loss = best + direction, tried
        if best != start:
            break
    return ridges[best], loss
