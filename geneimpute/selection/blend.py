"""How the ensemble's members are combined, from their scores of held-out samples."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Indexes
from .calibration import Calibration

# Members are weighted by their held-out likelihood to this power: 0 averages, and infinity chooses.
TILT = 0.3
# No member counts as leaving less than this share unexplained, or easy data would choose one.
LEAST_UNEXPLAINED = 0.02


@dataclass(frozen=True)
class Blend:
    """What is calibrated is (sum of shares * members' scores) @ mixing + shifts."""

    shares: Doubles
    mixing: Doubles
    shifts: Doubles
    calibration: Calibration

    @classmethod
    def even(cls, members: int, classes: int) -> "Blend":
        """For samples too few to hold any out."""
        none = np.zeros(classes)
        return cls(np.full(members, 1 / members), np.eye(classes), none, Calibration(1.0, none))

    @classmethod
    def learn(cls, each: Doubles, codes: Indexes, weights: Doubles) -> "Blend":
        """`each` is members x samples x classes.

        Regression never favours a class that lies between two others, as a middle grade does
        (masking). Going by the nearest class centroid of the scores mends that,
        and is used if it gains more log-likelihood than it has parameters (Akaike's criterion).
        """
        k = each.shape[2]
        truth = np.eye(k)[codes]
        shares = _shares(each, truth, weights)
        scores = np.tensordot(shares, each, 1)

        def calibrated(mixing: Doubles, shifts: Doubles) -> tuple[Blend, float]:
            mixed = scores @ mixing + shifts
            calibration = Calibration.learn(mixed, codes, weights, offsets=True)
            chances = calibration.probabilities(mixed)[np.arange(len(codes)), codes]
            likelihood = float(weights @ np.log(chances + 1e-300))
            return cls(shares, mixing, shifts, calibration), likelihood

        plain, likelihood = calibrated(np.eye(k), np.zeros(k))
        parameters = (k - 1) ** 2
        if k == 2 or -likelihood < parameters or not truth.any(axis=0).all():
            return plain
        # -|s - c|^2 / 2 = s'c - |c|^2 / 2, but for a term that all classes share.
        centroids = scores.T @ truth / truth.sum(axis=0)
        nearest, gained = calibrated(centroids, -(centroids**2).sum(axis=0) / 2)
        return nearest if gained - likelihood > parameters else plain


def _shares(each: Doubles, truth: Doubles, weights: Doubles) -> Doubles:
    prior, roots = weights @ truth / weights.sum(), np.sqrt(weights)[:, None]
    y, s = ((truth - prior) * roots).ravel(), ((each - prior) * roots).reshape(len(each), -1)
    # A member rescaled at best has the normal likelihood (1 - r^2)^(-n / 2).
    squares = np.maximum((s * s).sum(axis=1), 1e-100)
    explained = np.maximum(s @ y, 0) ** 2 / squares / max(y @ y, 1e-100)
    logs = -TILT * len(truth) / 2 * np.log(1 - explained + LEAST_UNEXPLAINED)
    # Members of many genes give smaller scores, which must not cost them their say.
    shares = np.exp(logs - logs.max()) / np.sqrt(np.maximum(squares, squares.max() / 100))
    return shares / shares.sum()
