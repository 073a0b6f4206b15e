"""The whole model: fitted on a sample of genes, it then fills any gene on its own."""

from dataclasses import dataclass, replace

import numpy as np

from ....arrays import Doubles, Floats, Indexes, Mask, Singles
from ....core.design import Design
from ....core.runtime import Runtime
from ....core.scale import Scale
from ....missingness.absence import lowering
from ....missingness.gaps import GapModel
from ....missingness.replicates import PRIOR_FREEDOM
from . import adjacent, cohort, em, partners
from .accuracy import Accuracy, Calibration
from .blend import Candidates, PartnerCandidates
from .covariance import Normal
from .factors import Factors
from .local import FEWEST_GENES, LocalModel
from .partners import Partners
from .rows import Conditional, Detection, Places, Rows
from .scales import choose_scale
from .trial import FEWEST_CELLS, HiddenCells

# An absent gene is filled at the limit, but under all save this share of the sample's values.
FLOOR_QUANTILE = 0.05
# The log odds, before its own values are seen, that a gene's groups differ as no other's do.
OWN_GROUPS_LOG_ODDS = -5.0
# With many samples, the gaps of so many genes give the expected error to about 3%.
ERROR_GENES = 192


@dataclass(frozen=True)
class Prediction:
    """By gap, on the model's scale: the fill, its variance, and the chances of three causes.

    `absent` is part of `censored`.
    """

    fills: Doubles
    variances: Doubles
    structural: Singles
    censored: Singles
    absent: Singles

    def counts(self, among: Mask | slice = slice(None)) -> Doubles:
        """The expected numbers of gaps: all, structural, censored and absent."""
        causes = self.structural[among], self.censored[among], self.absent[among]
        return np.array([causes[0].size, *(each.sum(dtype=np.float64) for each in causes)])


@dataclass(frozen=True)
class GaussianModel:
    scale: Scale
    bounds: tuple[float, float]
    normal: Normal | Factors
    gaps: GapModel
    detection: Detection | None
    iterations: int
    converged: bool
    local: LocalModel | None = None
    adjacent: bool = False
    partners: Partners | None = None
    # Of the blend, for lone gaps and for structural ones.
    weights: Singles | None = None
    accuracy: Accuracy | None = None
    # In censored data, by column: the fill of an absence and, on the user's scale, that of a gene
    # that was missed everywhere.
    floor: Doubles | None = None
    never_seen: Doubles | None = None

    def reach(self, in_pool: Mask) -> Indexes:
        """How many rows to each side of a gene its fills depend on."""
        if self.partners is not None:
            return np.where(in_pool, 0, partners.REACH)
        return np.full(in_pool.size, adjacent.REACH * self.adjacent)

    def predict(
        self, rows: Rows, places: Places, run: Runtime, noise: Doubles | None = None
    ) -> Prediction:
        """`rows` is on the model's scale, and holds whole segments.

        `noise`, standard normals by gap, is turned into random deviations from the fills.
        """
        rows, units = _evened(rows, self.scale)
        rows = rows.with_evidence(self.gaps.evidence(rows.values, places.in_pool))
        posterior, candidates = self._conditioned(rows, places, run, noise)
        structural = rows.by_gap(rows.evidence.structural)
        plain = posterior.uncensored()
        # A correction counts less where censoring already pins the value down.
        trust = (
            1.0 if self.detection is None else (posterior.variances / (plain[1] + 1e-30)).clip(0, 1)
        )
        if candidates is not None and self.weights is not None:
            posterior.fills += trust * self._blended(candidates, structural, run)
            if self.partners is not None:
                _widen(posterior, np.asarray(1 + trust * (candidates.narrowing() - 1)))
        if rows.evidence.replicate_means is not None:
            _follow_groups(rows, posterior, plain, trust, self.normal.spread_prior)
        absent = np.zeros_like(structural)
        if self.detection is not None and self.floor is not None:
            chances = self.detection.strength * rows.by_gap(rows.evidence.absent)
            absent = _lower(posterior, chances, self.floor[rows.gap_columns])
        if self.detection is not None and not self.detection.dropout:
            np.minimum(
                posterior.fills,
                self.detection.limits(rows),
                out=posterior.fills,
                where=structural == 0,
            )
        censored = absent if posterior.censored is None else np.maximum(posterior.censored, absent)
        if units is not None:
            posterior.fills *= units[rows.gap_genes]
            _widen(posterior, units[rows.gap_genes] ** 2)
        fills = np.clip(posterior.fills, *self.bounds, out=posterior.fills)
        censored = np.minimum(censored, 1 - structural)
        return Prediction(fills, posterior.variances, structural, censored, absent)

    def standard_errors(self, prediction: Prediction) -> Doubles:
        """On the user's scale."""
        sds = self.scale.slope(prediction.fills) * np.sqrt(prediction.variances)
        return sds * self._multiples("outer", prediction)

    def drawn(self, prediction: Prediction, noise: Doubles) -> Doubles:
        """On the user's scale."""
        draws = prediction.fills + self._multiples("inner", prediction) * noise
        return self.scale.inverse(np.clip(draws, *self.bounds))

    def _multiples(self, which: str, prediction: Prediction) -> Singles | float:
        if self.accuracy is None:
            return 1.0
        return self.accuracy.multiples(which, prediction.structural, prediction.censored)

    def _conditioned(
        self, rows: Rows, places: Places, run: Runtime, noise: Doubles | None = None
    ) -> tuple[Conditional, Candidates | PartnerCandidates | None]:
        """The gaps under the global normal, and the corrections to them."""
        if self.partners is not None and isinstance(self.normal, Factors):
            return self.partners.condition(self.normal, rows, self.detection, places, run, noise)
        posterior = self.normal.condition(rows, self.detection, run, noise)
        if self.local is None:
            return posterior, None
        beside = self._adjacent(rows, places.genes, posterior, run)
        return posterior, self._candidates(rows, posterior, places, beside, run)

    def _adjacent(
        self, rows: Rows, genes: Indexes, posterior: Conditional, run: Runtime
    ) -> Singles:
        assert isinstance(self.normal, Normal)
        if not self.adjacent:
            return np.zeros((rows.gaps.size, 6), np.float32)
        return adjacent.adjacent_estimates(self.normal, rows, genes, posterior, run)

    def _candidates(
        self,
        rows: Rows,
        posterior: Conditional,
        places: Places,
        beside: Singles,
        run: Runtime,
    ) -> Candidates:
        assert self.local is not None
        estimates = self.local.estimate(rows, posterior.deviations, places, run)
        log_spreads = np.clip(np.log(posterior.spreads), -2, 2).astype(np.float32)
        deviations = posterior.deviations.take(rows.gaps)
        if posterior.before_tilt is not None:
            deviations += posterior.before_tilt[:, 0] - posterior.fills
        # These two are whole deviations from the mean, and the rest are corrections already.
        estimates[:, 0] -= deviations
        estimates[:, 1] -= deviations
        return Candidates(estimates, beside, log_spreads.repeat(rows.gap_counts))

    def _blended(
        self, candidates: Candidates | PartnerCandidates, structural: Singles, run: Runtime
    ) -> Singles:
        assert self.weights is not None
        corrections = candidates.blended(self.weights[0], run)
        if len(self.weights) > 1:
            corrections += structural * (candidates.blended(self.weights[1], run) - corrections)
        return corrections


def _evened(rows: Rows, scale: Scale) -> tuple[Rows, Doubles | None]:
    units = scale.gene_units(rows.values)
    return rows if units is None else Rows(rows.values / units[:, None]), units


def _follow_groups(
    rows: Rows,
    posterior: Conditional,
    plain: tuple[Doubles, Doubles],
    trust: Doubles | float,
    prior: float,
) -> None:
    """Move toward the group's mean where that predicts the gene far better than the normal does.

    On f degrees of freedom, the Bayes factor is (the normal's variance / the group's) ^ (f / 2).
    """
    evidence = rows.evidence
    means, variances = map(rows.by_gap, (evidence.replicate_means, evidence.replicate_variances))
    # The gene's spread under the normal, with a prior as weak as that of its variance in groups.
    cells = rows.values.shape[1] - rows.gap_counts
    own = (PRIOR_FREEDOM + posterior.spreads * (prior + cells) - prior) / (PRIOR_FREEDOM + cells)
    ratios = np.log((plain[1] * (own / posterior.spreads)[rows.gap_genes] + 1e-30) / variances)
    log_odds = OWN_GROUPS_LOG_ODDS + rows.by_gap(evidence.replicate_freedom) / 2 * ratios
    shares = trust * (1 + np.tanh(log_odds / 2)) / 2
    moves = means - plain[0]
    posterior.fills += shares * moves
    after = variances.clip(max=posterior.variances) + (1 - shares) * moves**2
    _widen(posterior, 1 + shares * (after / (posterior.variances + 1e-30) - 1))


def _lower(posterior: Conditional, chances: Singles, floor: Doubles) -> Singles:
    """Move the fills of absences down to the floor, and return how far, as shares."""
    drops = np.maximum(posterior.fills - floor, 0)
    shares = lowering(chances)
    posterior.fills -= shares * drops
    squares = chances * (1 - shares) ** 2 + (1 - chances) * shares**2
    _widen(posterior, 1 + squares * drops**2 / (posterior.variances + 1e-30))
    return shares * (drops > 0)


def _widen(posterior: Conditional, factors: Doubles) -> None:
    posterior.variances *= factors
    if posterior.noise is not None:
        posterior.noise *= np.sqrt(factors)


def fit_model(
    sample: Floats,
    places: Places,
    extremes: tuple[float, float],
    design: Design,
    transposed: bool,
    settings: em.Settings,
    logarithmic: bool | None,
    local: bool,
    run: Runtime,
) -> GaussianModel:
    """`sample` is used up. `extremes` are the whole matrix's."""
    large, subset = cohort.needs_factors(sample), np.arange(len(sample))
    values = sample[subset := cohort.subset_of(sample.shape)] if large else sample
    values = values.astype(np.float64, copy=False)
    scale = choose_scale(values, logarithmic, run, by_gene=not settings.censored)
    given = Rows(scale.transform(values, out=values))
    rows, units = _evened(given, scale)
    if units is not None:
        settings = replace(settings, censored=False)
    gaps = None
    if large and transposed and GapModel.may_lie_along_rows(design, len(sample)):
        # Batches of rows leave evidence only in the rows that were fitted, so those must be many.
        wider = cohort.subset_of(sample.shape, cohort.WIDER_SUBSET_CELLS)
        whole = Rows(scale.transform(sample[wider].astype(np.float64, copy=False)))
        evened = _evened(whole, scale)
        found = GapModel.fit(evened[0].values, design.take(wider), transposed)
        if found.along_rows:
            subset, given, (rows, units) = wider, whole, evened
            gaps = found.fitted_on(subset, len(sample))
        del whole, evened, found
    if gaps is None:
        design = design.take(subset) if transposed and large else design
        gaps = GapModel.fit(rows.values, design, transposed, rows_too=not large)
    batches = gaps.like_structural_gaps(rows.values, run.random(8))
    most_hidden = cohort.HIDDEN_PER_GENE if large else np.inf
    trial = HiddenCells.of(rows.values, run, batches, gaps.ranks, most_hidden)
    holed = rows if trial is None else trial.whole
    if large:
        singles = cohort.in_singles(sample, scale)
        fit = cohort.fit(singles, subset, holed, trial, gaps, settings, run)
    else:
        fit = em.fit(holed, trial, gaps, settings, run)
    bounds = scale.bounds(*extremes)
    model = GaussianModel(
        scale, bounds, fit.normal, fit.gaps, fit.detection, fit.iterations, fit.converged
    )
    if trial is not None:
        if local and isinstance(fit.normal, Factors):
            model = replace(model, partners=Partners.of(fit.normal, singles, places.genes, run))
        elif local and isinstance(fit.normal, Normal) and len(sample) >= FEWEST_GENES:
            model = replace(
                model,
                local=LocalModel.of(fit.normal, fit.posterior, run),
                adjacent=not adjacent.is_sorted_by_values(fit.posterior.deviations),
            )
        rows, places = rows.with_evidence(fit.rows.evidence), places.take(subset)
        model = _tuned(model, trial, fit, places, units, run)
        del trial, fit, holed
        if large:
            model = _with_expected_error(model, given, places, run)
        else:
            model = _refitted(model, rows, units, run)
    if model.detection is not None:
        model = _with_low_fills(model, rows, run)
    return model


def _tuned(
    model: GaussianModel,
    trial: HiddenCells,
    fit: em.Fit,
    places: Places,
    units: Doubles | None,
    run: Runtime,
) -> GaussianModel:
    """Fit the blend to the hidden cells, and measure the errors that are left."""
    rows = trial.rows.with_evidence(fit.rows.evidence.map(lambda cells: cells[trial.genes]))
    own_places = places.take(trial.genes)
    posterior, every = replace(model, local=None)._conditioned(rows, own_places, run.quiet())
    if model.local is not None:
        # The rows beside these are not among them.
        beside = model._adjacent(trial.whole, places.genes, fit.posterior, run)
        beside = beside[np.isin(trial.whole.gap_genes, trial.genes, kind="table")]
        every = model._candidates(rows, posterior, own_places, beside, run.quiet())
    fills, variances = posterior.fills[trial.places], posterior.variances[trial.places]
    kinds = [np.flatnonzero(~trial.structural), np.flatnonzero(trial.structural)]
    kinds = kinds if min(map(len, kinds)) >= FEWEST_CELLS else [np.arange(fills.size)]
    genes = rows.gap_genes[trial.places]
    if every is not None:
        misses = trial.truth - fills
        weights: list[Singles] = []
        for kind in kinds:
            hidden = every.take(trial.places[kind])
            variances[kind] *= hidden.narrowing()
            # A gene's cells in one batch err together, and so are worth about two.
            worth = min(2 * np.unique(genes[kind]).size / kind.size, 1) if weights else 1
            weights.append(hidden.fitted_weights(misses[kind], variances[kind], worth))
            fills[kind] += hidden.blended(weights[-1], run)
        model = replace(model, weights=np.stack(weights))
    fills, truth = np.clip(fills, *model.bounds) if units is None else fills, trial.truth
    counts = kinds[0].size, np.unique(genes[kinds[-1]]).size
    calibrations = [
        Calibration.of(fills[kind], variances[kind], truth[kind], model.scale, count)
        for kind, count in zip(kinds, counts, strict=False)
    ]
    sd = float((truth if units is None else truth * units[trial.genes][genes]).std() or 1)
    return replace(model, accuracy=Accuracy(fills.size, calibrations[0], calibrations[-1], sd))


def _with_expected_error(
    model: GaussianModel, rows: Rows, places: Places, run: Runtime
) -> GaussianModel:
    """From the gaps of a few of the rows."""
    assert model.accuracy is not None
    genes = np.flatnonzero(rows.gap_counts)
    if not (genes := genes[:: genes.size // ERROR_GENES + 1]).size:
        return model
    prediction = model.predict(rows.take(genes), places.take(genes), run.quiet())
    squares = model._multiples("rms", prediction) ** 2 * prediction.variances
    return replace(model, accuracy=replace(model.accuracy, rmse=float(np.sqrt(squares.mean()))))


def _refitted(
    model: GaussianModel, rows: Rows, units: Doubles | None, run: Runtime
) -> GaussianModel:
    """One more step of EM, with the hidden cells put back; and the error to expect in the gaps."""
    assert isinstance(model.normal, Normal)
    posterior, normal = model.normal.step(rows, model.detection, model.normal.ridge, 1, run)
    assert model.accuracy is not None
    causes = rows.by_gap(rows.evidence.structural), posterior.censored
    multiples = model.accuracy.multiples("rms", causes[0], 0 if causes[1] is None else causes[1])
    squares = (
        multiples**2 * posterior.variances * (1 if units is None else units[rows.gap_genes] ** 2)
    )
    rmse = float(np.sqrt(squares.mean())) if squares.size else np.nan
    local = model.local
    if local is not None:
        posterior.deviations -= (normal.mean - model.normal.mean).astype(np.float32)
        local = local.refreshed(normal, posterior, run)
    return replace(model, normal=normal, local=local, accuracy=replace(model.accuracy, rmse=rmse))


def _with_low_fills(model: GaussianModel, rows: Rows, run: Runtime) -> GaussianModel:
    assert model.detection is not None
    # NaN sorts last, so each column's observed values lead it.
    some = np.sort(rows.values[:: len(rows.values) // 2000 + 1].T, axis=1)
    places = (FLOOR_QUANTILE * np.count_nonzero(some == some, axis=1)).astype(np.intp)
    floor = np.fmin(model.detection.limit, some[np.arange(len(some)), places])
    floor = np.maximum(floor, np.nanmin(some[:, 0]))
    empty = Rows(np.full((1, len(some)), np.nan))
    fills = model.normal.with_ridge(0.0).condition(empty, model.detection, run).fills
    fills = np.clip(fills, model.bounds[0], floor)
    return replace(model, floor=floor, never_seen=model.scale.inverse(fills))
