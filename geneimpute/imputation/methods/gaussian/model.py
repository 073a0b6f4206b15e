"""The whole model: fitted on a sample of genes, it then fills any gene on its own."""

from dataclasses import dataclass

import numpy as np

from ....arrays import Doubles, Indexes, Mask, Singles
from ....core.runtime import Runtime
from ....core.scale import Scale
from ....missingness.absence import lowering
from ....missingness.gaps import GapModel
from ....missingness.replicates import PRIOR_FREEDOM
from . import adjacent, partners
from .accuracy import Accuracy
from .blend import Candidates, PartnerCandidates
from .covariance import Normal
from .factors import Factors
from .local import LocalModel
from .partners import Partners
from .rows import Conditional, Detection, Places, Rows

# The log odds, before its own values are seen, that a gene's groups differ as no other's do.
OWN_GROUPS_LOG_ODDS = -5.0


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
        rows, units = evened(rows, self.scale)
        rows = rows.with_evidence(self.gaps.evidence(rows.values, places.in_pool))
        posterior, candidates = self.conditioned(rows, places, run, noise)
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
        return sds * self.multiples("outer", prediction)

    def drawn(self, prediction: Prediction, noise: Doubles) -> Doubles:
        """On the user's scale."""
        draws = prediction.fills + self.multiples("inner", prediction) * noise
        return self.scale.inverse(np.clip(draws, *self.bounds))

    def multiples(self, which: str, prediction: Prediction) -> Singles | float:
        if self.accuracy is None:
            return 1.0
        return self.accuracy.multiples(which, prediction.structural, prediction.censored)

    def conditioned(
        self, rows: Rows, places: Places, run: Runtime, noise: Doubles | None = None
    ) -> tuple[Conditional, Candidates | PartnerCandidates | None]:
        """The gaps under the global normal, and the corrections to them."""
        if self.partners is not None and isinstance(self.normal, Factors):
            return self.partners.condition(self.normal, rows, self.detection, places, run, noise)
        posterior = self.normal.condition(rows, self.detection, run, noise)
        if self.local is None:
            return posterior, None
        beside = self.adjacent_estimates(rows, places.genes, posterior, run)
        return posterior, self.candidates(rows, posterior, places, beside, run)

    def adjacent_estimates(
        self, rows: Rows, genes: Indexes, posterior: Conditional, run: Runtime
    ) -> Singles:
        assert isinstance(self.normal, Normal)
        if not self.adjacent:
            return np.zeros((rows.gaps.size, 6), np.float32)
        return adjacent.adjacent_estimates(self.normal, rows, genes, posterior, run)

    def candidates(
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


def evened(rows: Rows, scale: Scale) -> tuple[Rows, Doubles | None]:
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
