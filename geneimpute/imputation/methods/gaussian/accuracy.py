"""What the hidden cells show of the model's errors."""

from dataclasses import dataclass

import numpy as np

from ....arrays import Doubles, Singles
from ....core.scale import Scale

NORMAL_95 = 1.959964
# No hidden cell can check a censored fill, and faint values are noisier than the seen ones. In
# benchmarks/gaps.py censored errors are 1.1 to 1.8 times what the hidden cells would promise.
CENSORED_WIDENING = 1.4


@dataclass(frozen=True)
class Calibration:
    """Multiples of the model's sd, for one kind of gap.

    `rms` gives the root mean squared error. `inner` and `outer` give 95% intervals, on the model's
    scale and on the user's.
    """

    rms: float = 1.0
    inner: float = 1.0
    outer: float = 1.0

    @classmethod
    def of(
        cls, fills: Doubles, variances: Doubles, truth: Doubles, scale: Scale, independent: int
    ) -> "Calibration":
        """The cells count as so many `independent` ones, since those of one batch err together."""
        sd, inner = np.sqrt(variances) + 1e-30, np.abs(fills - truth)
        outer = np.abs(scale.inverse(fills) - scale.inverse(truth)) / scale.slope(fills)
        # The quantile that the next error, not those at hand, stays under 19 times in 20.
        level = min((0.95 * (independent + 1) - 1) / max(independent - 1, 1), 1)
        multiples = np.quantile([inner / sd, outer / sd], max(level, 0.95), axis=1) / NORMAL_95
        return cls(float(np.sqrt(inner @ inner / (sd @ sd))), *map(float, multiples))


@dataclass(frozen=True)
class Accuracy:
    """`rmse` is that expected of the real gaps, and `sd` the values', on the model's scale."""

    cells: int
    lone: Calibration
    structural: Calibration
    sd: float
    rmse: float = np.nan

    def multiples(self, which: str, structural: Singles, censored: Singles | float) -> Singles:
        """By gap, given the chances of its causes."""
        lone, batch = getattr(self.lone, which), getattr(self.structural, which)
        return lone + structural * (batch - lone) + censored * ((CENSORED_WIDENING - 1) * lone)
