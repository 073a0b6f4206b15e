"""What the hidden cells show of the model's errors."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Doubles, Singles
from ...core.scale import Scale

NORMAL_95 = 1.959964
# No hidden cell can check a censored fill, and faint values are noisier than the seen ones. In
# benchmarks/gaps.py censored errors are 1.1 to 1.8 times what the hidden cells would promise.
CENSORED_WIDENING = 1.4
# A gap's variance is multiplied by powers of four clues: the share that partners leave, its
# column's residuals, its row's residuals over its spread, and that spread. This is their prior.
USUAL_POWERS, POWER_SD = np.array([1.0, 1.0, 0.5, 0.0]), 0.25


def fitted_powers(clues: Singles, misses: Doubles, variances: Singles) -> Singles:
    """`clues` are logs. Absolute errors are taken as exponential, which bears heavy tails."""
    design = np.column_stack([clues - clues.mean(axis=0), np.ones(misses.size)]) / 2
    scores = np.abs(misses) / np.sqrt(variances + 1e-30) + 1e-6
    usual = np.append(USUAL_POWERS, 2 * np.log(np.median(scores) / np.log(2)))
    prior = np.append(np.full(USUAL_POWERS.size, POWER_SD**-2), 1e-6)
    information, powers = design.T @ design + np.diag(prior), usual
    for _ in range(4):
        excess = np.minimum(scores * np.exp(-design @ powers), 8) - 1
        powers = powers + np.linalg.solve(information, excess @ design - prior * (powers - usual))
    return powers[:-1].astype(np.float32)


def interval_multiples(
    fills: Doubles, variances: Singles, truth: Doubles, scale: Scale, independent: int
) -> list[float]:
    """Of a gap's sd, to give 95% intervals on the model's scale and on the user's.

    The cells count as so many `independent` ones, since those of one batch err together.
    """
    sd, inner = np.sqrt(variances) + 1e-30, np.abs(fills - truth)
    outer = np.abs(scale.inverse(fills) - scale.inverse(truth)) / scale.slope(fills)
    # The quantile that the next error, not those at hand, stays under 19 times in 20.
    level = min(max((0.95 * (independent + 1) - 1) / max(independent - 1, 1), 0.95), 1)
    place = round(level * (sd.size - 1))
    return (np.partition([inner / sd, outer / sd], place)[:, place] / NORMAL_95).tolist()


@dataclass(frozen=True)
class Accuracy:
    """`rmse` is that expected of the real gaps, and `sd` the values', on the model's scale.

    Each pair holds multiples of a gap's sd, for lone gaps and for structural ones. `inner` and
    `outer` give intervals, and `rms` the root mean squared error before `powers` are applied.
    """

    cells: int
    powers: Singles
    inner: tuple[float, float]
    outer: tuple[float, float]
    rms: tuple[float, float]
    sd: float
    rmse: float = np.nan


def multiples(pair: tuple[float, float], structural: Singles, censored: Singles) -> Singles:
    """Of each gap's sd, given the chances of its causes."""
    lone, batch = pair
    return lone + structural * (batch - lone) + censored * ((CENSORED_WIDENING - 1) * lone)
