"""Summaries of held-out predictions."""

from math import sqrt

import numpy as np

from ..arrays import Doubles, Mask

Z_95 = 1.959964
# Few enough for the usual hundred samples to fill.
BINS = 5


def wilson_interval(share: float, trials: float) -> tuple[float, float]:
    """The 95% interval of a proportion, which stays sensible near 0 and 1."""
    pull = Z_95**2 / trials
    half = sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = ((share + pull / 2 + sign * half) / (1 + pull) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def roc_curve(scores: Doubles, positive: Mask) -> tuple[Doubles, Doubles]:
    """False and true positive rates, from (0, 0) through each distinct score to (1, 1)."""
    places = np.unique(-scores, return_inverse=True)[1]
    false, true = (np.r_[0, np.bincount(places, kind).cumsum()] for kind in (~positive, positive))
    return false / false[-1], true / true[-1]


def area_under(x: Doubles, y: Doubles) -> float:
    return float(np.diff(x) @ (y[1:] + y[:-1]) / 2)


def reliability(chances: Doubles, happened: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """For each bin of probability that has any: their mean, the share that came true, the count."""
    bins = np.minimum(chances * BINS, BINS - 1).astype(np.intp)
    counts, stated, true = (np.bincount(bins, w) for w in (np.ones(len(bins)), chances, happened))
    used = counts > 0
    return stated[used] / counts[used], true[used] / counts[used], counts[used].astype(float)
