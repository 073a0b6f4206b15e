"""The whole model: fitted on a sample of genes, it then fills any gene on its own."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Doubles, Indexes, Singles
from ..runtime import Runtime
from . import em
from .absence import Absences, Stretches
from .adjacent import adjacent_estimates
from .blend import Candidates
from .covariance import Normal
from .factors import Factors
from .local import FEWEST_GENES, LocalModel
from .rows import Conditional, Detection, Rows
from .scales import Scale, choose_scale
from .trial import Trial

# A limit that is blurred over more of the central range than this is no place to put an absence.
SOFTEST_LIMIT = 0.25
NORMAL_95 = 1.959964


@dataclass(frozen=True)
class Accuracy:
    """What the hidden cells showed, on the model's scale.

    The widenings make the model's sd give 95% intervals, on that scale and on the user's.
    """

    cells: int
    rmse: float
    nrmse: float
    inner_widening: float
    outer_widening: float


@dataclass(frozen=True)
class Places:
    """Where some rows lie: in the user's matrix, and in the sample, or -1 if they are not in it.

    `groups` is a row of labels for the columns or, if the samples are the rows, a column for those.
    """

    genes: Indexes
    in_pool: Indexes
    groups: Indexes | None


@dataclass(frozen=True)
class Prediction:
    """By gap, on the model's scale."""

    fills: Doubles
    variances: Doubles
    absent_cells: int


@dataclass(frozen=True)
class Model:
    scale: Scale
    bounds: tuple[float, float]
    lowest_observed: float
    normal: Normal | Factors
    detection: Detection | None
    iterations: int
    converged: bool
    local: LocalModel | None = None
    weights: Singles | None = None
    absences: Absences | None = None
    accuracy: Accuracy | None = None
    # In censored data, the fills of a gene that was missed everywhere, on the user's scale.
    never_seen: Doubles | None = None

    def predict(
        self, rows: Rows, places: Places, run: Runtime, noise: Doubles | None = None
    ) -> Prediction:
        """`rows` is on the model's scale, and holds whole stretches.

        `noise`, standard normals by gap, is turned into random deviations from the fills.
        """
        found = self.normal.condition(rows, self.detection, run, noise)
        if self.local is not None and self.weights is not None:
            adjacent = self._adjacent(rows, places.genes, found, run)
            candidates, trust = self._candidates(rows, found, places.in_pool, adjacent, run)
            found.fills += trust * candidates.blended(self.weights, run)
        absent = 0
        if self.detection is not None and self.absences is not None:
            stretches = Stretches.of(rows, found, self.detection, places.groups)
            low = self._at_limit()[rows.gap_columns]
            absent = self.absences.lower(stretches, found, low)
        fills = np.clip(found.fills, *self.bounds, out=found.fills)
        return Prediction(fills, found.variances, absent)

    def standard_errors(self, prediction: Prediction) -> Doubles:
        """On the user's scale."""
        widening = 1.0 if self.accuracy is None else self.accuracy.outer_widening
        return widening * self.scale.slope(prediction.fills) * np.sqrt(prediction.variances)

    def drawn(self, fills: Doubles, noise: Doubles) -> Doubles:
        """On the user's scale."""
        widening = 1.0 if self.accuracy is None else self.accuracy.inner_widening
        return self.scale.outward(np.clip(fills + widening * noise, *self.bounds))

    def _at_limit(self) -> Doubles:
        assert self.detection is not None
        return np.maximum(np.minimum(self.detection.limit, self.normal.mean), self.lowest_observed)

    def _adjacent(self, rows: Rows, genes: Indexes, found: Conditional, run: Runtime) -> Singles:
        assert isinstance(self.normal, Normal)
        return adjacent_estimates(self.normal, rows, genes, found, run)

    def _candidates(
        self, rows: Rows, found: Conditional, in_pool: Indexes, adjacent: Singles, run: Runtime
    ) -> tuple[Candidates, Doubles | float]:
        """Also how far a correction counts: less where censoring already pins the value down."""
        assert self.local is not None
        estimates = self.local.estimate(rows, found.deviations, in_pool, run)
        plain = found
        trust: Doubles | float = 1.0
        if self.detection is not None:
            plain = self.normal.condition(rows, None, run)
            trust = np.minimum(found.variances / (plain.variances + 1e-30), 1)
        log_spreads = np.clip(np.log(found.spreads), -2, 2).astype(np.float32)
        deviations = plain.deviations.take(rows.gaps)
        # These two are whole deviations from the mean, and the rest are corrections already.
        estimates[:, 0] -= deviations
        estimates[:, 1] -= deviations
        return Candidates(estimates, adjacent, log_spreads.repeat(rows.gap_counts)), trust


def fit_model(
    sample: Doubles,
    places: Places,
    extremes: tuple[float, float],
    settings: em.Settings,
    logarithmic: bool | None,
    local: bool,
    run: Runtime,
) -> tuple[Model, Rows]:
    """The model, and the sample on its scale, in its place. `extremes` are the whole matrix's."""
    scale = choose_scale(sample, logarithmic, run)
    rows = Rows(scale.inward(sample, out=sample))
    trial = Trial.of(rows.values, run)
    fit = em.fit(rows if trial is None else trial.whole, trial, settings, run)
    lowest = float(scale.inward(np.array(extremes))[0])
    model = Model(
        scale,
        scale.bounds(*extremes),
        lowest,
        fit.normal,
        fit.detection,
        fit.iterations,
        fit.converged,
    )
    if trial is not None:
        if local and isinstance(fit.normal, Normal) and len(sample) >= FEWEST_GENES:
            model = replace(model, local=LocalModel.of(fit.normal, fit.found, run))
        model = _tuned(model, trial, places, fit.found, run)
        del trial, fit
        model = _refitted(model, rows, run)
    if model.detection is not None and model.detection.softness < SOFTEST_LIMIT:
        found = model.normal.condition(rows, model.detection, run)
        absences = Absences.fit(Stretches.of(rows, found, model.detection, places.groups))
        model = replace(model, absences=absences)
    if model.detection is not None:
        empty = Rows(np.full((1, sample.shape[1]), np.nan))
        fills = model.normal.with_ridge(0.0).condition(empty, model.detection, run).fills
        fills = np.clip(fills, model.bounds[0], model._at_limit())
        model = replace(model, never_seen=scale.outward(fills))
    return model, rows


def _tuned(model: Model, trial: Trial, places: Places, whole: Conditional, run: Runtime) -> Model:
    """Fit the blend to the hidden cells, and measure the errors that are left."""
    found = model.normal.condition(trial.rows, model.detection, run)
    fills, variances = found.fills[trial.places], found.variances[trial.places]
    if model.local is not None:
        adjacent = model._adjacent(trial.whole, places.genes, whole, run)
        adjacent = adjacent[np.isin(trial.whole.gap_genes, trial.genes, kind="table")]
        every = model._candidates(trial.rows, found, trial.genes, adjacent, run.quiet())[0]
        hidden = every.take(trial.places)
        model = replace(model, weights=hidden.fitted_weights(trial.truth - fills, variances))
        assert model.weights is not None
        fills += hidden.blended(model.weights, run)
    fills = np.clip(fills, *model.bounds)
    scale, sd = model.scale, np.sqrt(variances) + 1e-30
    inner = np.abs(fills - trial.truth)
    outer = np.abs(scale.outward(fills) - scale.outward(trial.truth)) / scale.slope(fills)
    # The quantile that the next error, not those at hand, stays under 19 times in 20.
    level = min((0.95 * (fills.size + 1) - 1) / (fills.size - 1), 1)
    widenings = np.quantile([inner / sd, outer / sd], level, axis=1) / NORMAL_95
    rmse = float(np.sqrt(np.mean(inner**2)))
    nrmse = rmse / float(trial.truth.std() or 1)
    return replace(model, accuracy=Accuracy(fills.size, rmse, nrmse, *map(float, widenings)))


def _refitted(model: Model, rows: Rows, run: Runtime) -> Model:
    """One more step of EM, with the hidden cells put back."""
    found, normal = model.normal.step(rows, model.detection, model.normal.ridge, 1, run)
    if model.local is None or not isinstance(normal, Normal):
        return replace(model, normal=normal)
    found.deviations -= (normal.mean - model.normal.mean).astype(np.float32)
    return replace(model, normal=normal, local=model.local.refreshed(normal, found, run))
