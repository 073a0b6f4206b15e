"""From members' scores to probabilities: a vote, then softmax(slope * scores + offsets).

The slope and offsets are fitted to the scores of samples that the scoring model had not seen. On
its own training samples a model of many genes is always right, and would learn only certainty.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Indexes
from ..core.model_file import storable

# The classes' order is the scores' even when the scores are worthless.
LEAST_SLOPE = 1e-3
# The scale, in log odds, of the offsets' Cauchy prior. It holds them near 0 against noise, yet lets
# them grow where the evidence is strong.
OFFSET_SCALE = 0.7
# Samples of no particular class that are mixed into the targets, as in Platt scaling, so that
# classes which separate perfectly still give a finite slope.
DOUBT = 1.0
# Members are weighted by their held-out likelihood to this power: 0 averages, and infinity chooses.
TILT = 0.3
# No member counts as leaving less than this share unexplained, or easy data would choose one.
LEAST_UNEXPLAINED = 0.02


@storable("Calibration")
@dataclass(frozen=True, eq=False)
class PlattScaling:
    slope: float
    offsets: Doubles

    @classmethod
    def learn(
        cls, scores: Doubles, codes: Indexes, weights: Doubles, *, offsets: bool
    ) -> "PlattScaling":
        """Minimise the weighted cross-entropy. `scores` is samples x classes.

        Without `offsets`, the most probable class is always that of the highest score.
        """
        from scipy.optimize import minimize

        n, k = scores.shape
        targets = (n * np.eye(k)[codes] + DOUBT / k) / (n + DOUBT)
        scores = scores - scores.mean(axis=1, keepdims=True)

        def loss_and_gradient(point: Doubles) -> tuple[float, Doubles]:
            slope, shifts = point[0], point[1:]
            logs = _log_softmax(slope * scores + shifts)
            misses = weights[:, None] * (np.exp(logs) - targets)
            prior = np.log1p((shifts / OFFSET_SCALE) ** 2).sum()
            pulls = misses.sum(axis=0) + 2 * shifts / (OFFSET_SCALE**2 + shifts**2)
            loss = prior - weights @ (targets * logs).sum(axis=1)
            return loss, np.append(np.vdot(misses, scores), pulls)

        start = np.r_[1.0, np.zeros(k)]
        bounds = [(LEAST_SLOPE, None)] + [(None, None) if offsets else (0, 0)] * k
        best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-12).x
        return cls(float(best[0]), best[1:])

    def probabilities(self, scores: Doubles) -> Doubles:
        return np.exp(_log_softmax(self.slope * scores + self.offsets))


@dataclass(frozen=True)
class Vote:
    """What is calibrated is (sum of shares * members' scores) @ mixing + shifts."""

    shares: Doubles
    mixing: Doubles
    shifts: Doubles
    calibration: PlattScaling

    @classmethod
    def even(cls, members: int, classes: int) -> "Vote":
        """For samples too few to hold any out."""
        none = np.zeros(classes)
        return cls(np.full(members, 1 / members), np.eye(classes), none, PlattScaling(1.0, none))

    @classmethod
    def learn(cls, each: Doubles, codes: Indexes, weights: Doubles) -> "Vote":
        """`each` is members x samples x classes.

        Regression never favours a class that lies between two others, as a middle grade does
        (masking). Going by the nearest class centroid of the scores mends that,
        and is used if it gains more log-likelihood than it has parameters (Akaike's criterion).
        """
        k = each.shape[2]
        truth = np.eye(k)[codes]
        shares = _shares(each, truth, weights)
        scores = np.tensordot(shares, each, 1)

        def calibrated(mixing: Doubles, shifts: Doubles) -> tuple[Vote, float]:
            mixed = scores @ mixing + shifts
            calibration = PlattScaling.learn(mixed, codes, weights, offsets=True)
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


def _log_softmax(logits: Doubles) -> Doubles:
    """SciPy's takes several times as long at these sizes."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
