"""Weigh the local and adjacent estimates of each gap into one correction to its global fill."""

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
        """Robust least squares on hidden cells, whose global fills fell short by `misses`.

        Each is `worth` so many independent cells.
        """
        slopes = self.local * self.log_spreads[:, None]
        design = _finite(np.hstack([self.local, slopes, self.adjacent])).astype(np.float64)
        left = misses = misses - design @ USUAL_WEIGHTS
        for _ in range(2):
            # Halfway between equal weights, which the error measure has, and efficient ones.
            share = 1 / np.sqrt(variances + 0.1 * variances.mean() + 1e-30)
            share /= np.hypot(1, left / (6 * np.abs(left).mean() + 1e-30))
            weighted = design.T * share
            noise = np.sum((share * left) ** 2) / share.sum() + 1e-30
            system = weighted @ design + noise / worth * PRIOR_PRECISION
            changes = np.linalg.lstsq(system, weighted @ misses, rcond=None)[0]
            left = misses - design @ changes
        return (USUAL_WEIGHTS + changes).reshape(3, -1).astype(np.float32)


def _finite(corrections: Singles) -> Singles:
    """A correction that overflowed float32 is dropped."""
    corrections[~np.isfinite(corrections)] = 0
    return corrections
