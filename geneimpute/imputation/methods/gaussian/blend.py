"""Weigh the further estimates of each gap into one correction to its global fill."""

from dataclasses import dataclass

import numpy as np

from ...._kernels import linalg
from ....arrays import Doubles, Indexes, Singles
from ....core.runtime import Runtime

# The prior of the weights, which decides only when few cells are hidden: of csrc/local.h's
# estimates, of their slopes in the gene's log spread, and of csrc/adjacent.h's estimates.
USUAL_WEIGHTS = np.concatenate([[0.3, 0.9, 0.5, 0.3, 0.1, -0.6], np.zeros(12)])
WEIGHT_SPREADS = np.repeat([0.15, 0.07, 0.15], 6)
# They also rise and fall together, to nothing where one normal describes every gene.
PRIOR_PRECISION = np.linalg.inv(
    np.diag(WEIGHT_SPREADS**2) + 0.4**2 * np.outer(USUAL_WEIGHTS, USUAL_WEIGHTS)
)
# The same for the factors: of the partners' estimate, and of those of csrc/factors.h.
USUAL_PARTNER_WEIGHTS = np.array([1.0, 0.0, 0.0, 0.0])
PARTNER_PRECISION = np.diag(np.array([0.3, 1.5, 1.0, 0.8]) ** -2)
# No gap is promised more than this from its partners, whose correlations are estimates too.
MOST_EXPLAINED = 0.98


@dataclass(frozen=True)
class Candidates:
    """By gap: corrections to the global fill, and the log of its gene's spread."""

    local: Singles
    adjacent: Singles
    log_spreads: Singles

    def take(self, gaps: Indexes) -> "Candidates":
        return Candidates(self.local[gaps], self.adjacent[gaps], self.log_spreads[gaps])

    def blended(self, weights: Singles, run: Runtime) -> Singles:
        of_local, of_adjacent = np.ascontiguousarray(weights[:2].T), weights[2][:, None]
        level, slope = linalg.product(self.local, of_local, run.threads, run.isa).T
        total = linalg.product(self.adjacent, of_adjacent, run.threads, run.isa)[:, 0]
        total += level + slope * self.log_spreads
        return _finite(total)

    def fitted_weights(self, misses: Doubles, variances: Doubles, worth: float = 1.0) -> Singles:
        """Each hidden cell is `worth` so many independent ones."""
        slopes = self.local * self.log_spreads[:, None]
        design = np.hstack([self.local, slopes, self.adjacent])
        prior = USUAL_WEIGHTS, PRIOR_PRECISION / worth
        return _robust_weights(design, misses, variances, *prior).reshape(3, -1)

    def narrowing(self) -> float:
        """The calibration covers what these corrections take from the variance."""
        return 1.0


@dataclass(frozen=True)
class PartnerCandidates:
    """By gap: corrections to the factors' fill, and the share of its variance that they explain."""

    partners: Singles
    own: Singles
    explained: Singles

    def take(self, gaps: Indexes) -> "PartnerCandidates":
        return PartnerCandidates(self.partners[gaps], self.own[gaps], self.explained[gaps])

    def blended(self, weights: Singles, run: Runtime) -> Singles:
        total = linalg.product(self.own, weights[1:, None], run.threads, run.isa)[:, 0]
        total += weights[0] * self.partners
        return _finite(total)

    def fitted_weights(self, misses: Doubles, variances: Doubles, worth: float = 1.0) -> Singles:
        design = np.column_stack([self.partners, self.own])
        prior = USUAL_PARTNER_WEIGHTS, PARTNER_PRECISION / worth
        return _robust_weights(design, misses, variances, *prior)

    def narrowing(self) -> Singles:
        return 1 - self.explained.clip(0, MOST_EXPLAINED)


def _robust_weights(
    estimates: Singles, misses: Doubles, variances: Doubles, usual: Doubles, precision: Doubles
) -> Singles:
    """Robust least squares on hidden cells, whose global fills fell short by `misses`."""
    design = _finite(estimates).astype(np.float64)
    left = misses = misses - design @ usual
    for _ in range(2):
        # Halfway between equal weights, which the error measure has, and efficient ones.
        share = 1 / np.sqrt(variances + 0.1 * variances.mean() + 1e-30)
        share /= np.hypot(1, left / (6 * np.abs(left).mean() + 1e-30))
        weighted = design.T * share
        noise = np.sum((share * left) ** 2) / share.sum() + 1e-30
        system = weighted @ design + noise * precision
        changes = np.linalg.lstsq(system, weighted @ misses, rcond=None)[0]
        left = misses - design @ changes
    return (usual + changes).astype(np.float32)


def _finite(corrections: Singles) -> Singles:
    """A correction that overflowed float32 is dropped."""
    corrections[~np.isfinite(corrections)] = 0
    return corrections
