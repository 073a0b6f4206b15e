"""Weigh the local estimates of each gap into one correction to its global fill."""

from dataclasses import dataclass

import numpy as np

from .._kernels import linalg
from ..arrays import Doubles, Singles
from ..runtime import Runtime

# What the weights are drawn toward when few cells are hidden, in csrc/local.h's order.
USUAL_WEIGHTS = np.array([0.2, 0.8, 0.4, 0.3, -0.05, -0.7])
# How far a matrix's weights may be expected to lie from those.
WEIGHT_SPREAD = 0.2


@dataclass(frozen=True)
class Candidates:
    """By gap: corrections to the global fill, and the log of its gene's spread."""

    corrections: Singles
    log_spreads: Singles

    @classmethod
    def of(cls, estimates: Singles, deviations: Singles, log_spreads: Singles) -> "Candidates":
        """`deviations` are the global fills less the mean. `estimates` is used up."""
        estimates[:, 0] -= deviations
        estimates[:, 1] -= deviations
        return cls(estimates, log_spreads)

    def blended(self, weights: Singles, run: Runtime) -> Singles:
        """Each weight is its first column, plus its second times the log spread."""
        both = linalg.product(self.corrections, weights, run.threads, run.isa)
        return np.nan_to_num(both[:, 0] + both[:, 1] * self.log_spreads, posinf=0, neginf=0)

    def fitted_weights(self, misses: Doubles, variances: Doubles) -> Singles:
        """Robust least squares on hidden cells, whose global fills fell short by `misses`."""
        design = np.hstack([self.corrections, self.corrections * self.log_spreads[:, None]])
        design = np.nan_to_num(design.astype(np.float64), posinf=0, neginf=0)
        usual = weights = np.append(USUAL_WEIGHTS, 0 * USUAL_WEIGHTS)
        misses = misses - design @ usual
        left = misses
        for _ in range(2):
            # Halfway between equal weights, which the error measure has, and efficient ones.
            share = 1 / np.sqrt(variances + 0.1 * variances.mean() + 1e-30)
            share /= np.hypot(1, left / (6 * np.abs(left).mean() + 1e-30))
            weighted = design.T * share
            noise = np.sum((share * left) ** 2) / share.sum() + 1e-30
            system = weighted @ design + noise / WEIGHT_SPREAD**2 * np.eye(usual.size)
            weights = np.linalg.lstsq(system, weighted @ misses)[0]
            left = misses - design @ weights
        return np.ascontiguousarray((usual + weights).reshape(2, -1).T, np.float32)
