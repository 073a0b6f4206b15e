"""From class scores to probabilities: softmax(slope * scores + offsets).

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
MOST_STEPS = 50


@storable("Calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    slope: float
    offsets: Doubles

    @classmethod
    def learn(
        cls, scores: Doubles, codes: Indexes, weights: Doubles, *, offsets: bool
    ) -> "Calibration":
        """Newton's method on the weighted cross-entropy. `scores` is samples x classes.

        Without `offsets`, the most probable class is always that of the highest score.
        """
        n, k = scores.shape
        if n == 0:
            return cls(1.0, np.zeros(k))
        targets = (n * np.eye(k)[codes] + DOUBT / k) / (n + DOUBT)
        scores = scores - scores.mean(axis=1, keepdims=True)
        free = slice(0, 1 + k * offsets)

        def loss_at(point: Doubles) -> tuple[float, Doubles]:
            logs = _log_softmax(point[0] * scores + point[1:])
            prior = np.log1p((point[1:] / OFFSET_SCALE) ** 2).sum()
            return prior - weights @ (targets * logs).sum(axis=1), np.exp(logs)

        point = np.r_[1.0, np.zeros(k)]
        loss, p = loss_at(point)
        for _ in range(MOST_STEPS):
            # That of the normal prior with the same gradient here; the slope's is all but flat.
            precision = 2 / (OFFSET_SCALE**2 + point**2)
            precision[0] = 1e-9
            # With d = s - E_p[s]: d2/dslope2 = sum w p d^2, and d2/dslope doffset = sum w p d.
            wp, misses = weights[:, None] * p, weights[:, None] * (p - targets)
            d = scores - (p * scores).sum(axis=1, keepdims=True)
            hessian = np.diag(precision + np.append((wp * d * d).sum(), wp.sum(axis=0)))
            hessian[1:, 1:] -= wp.T @ p
            hessian[0, 1:] = hessian[1:, 0] = (wp * d).sum(axis=0)
            gradient = precision * point + np.append((misses * scores).sum(), misses.sum(axis=0))
            step = np.zeros(1 + k)
            step[free] = np.linalg.solve(hessian[free, free], gradient[free])
            if point[0] - step[0] < LEAST_SLOPE:
                step[0], rest = point[0] - LEAST_SLOPE, slice(1, free.stop)
                pull = gradient[rest] - hessian[rest, 0] * step[0]
                step[rest] = np.linalg.solve(hessian[rest, rest], pull)
            if gradient @ step < 1e-5:
                break
            while (trial := loss_at(point - step))[0] > loss and np.abs(step).max() > 1e-9:
                step /= 2
            point, (loss, p) = point - step, trial
        return cls(float(point[0]), point[1:])

    def log_odds(self, scores: Doubles) -> Doubles:
        return self.slope * scores + self.offsets

    def probabilities(self, scores: Doubles) -> Doubles:
        return np.exp(_log_softmax(self.log_odds(scores)))


def _log_softmax(logits: Doubles) -> Doubles:
    """SciPy's takes several times as long at these sizes."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
