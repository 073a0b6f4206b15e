"""Censoring in a new sample, whose own limit is found from where its gaps fall."""

from dataclasses import dataclass
from math import log

import numpy as np

from ..._kernels import conditional
from ...arrays import Doubles, Mask
from ...core.model_file import storable
from ...core.runtime import Runtime
from ...core.scale import Scale
from ..methods.gaussian.rows import Detection
from ..model import Model

# Low fills pull the regression down, and it them: that has settled after so many rounds.
ROUNDS = 4
# The limit is sought among so many quantiles, on at most so many genes.
CANDIDATES, MOST_GENES = 24, 600


@storable
@dataclass(frozen=True, eq=False)
class Limit:
    """The cohort's detection curve, on the regression's scale.

    levels: each gene's mean.
    leverages: each gene's own share in its fitted value.
    spreads: each gene's variance about its prediction, as a multiple of the usual.
    floors: each gene's lowest observed value, if that is its limit.
    """

    softness: float
    dropout: float
    levels: Doubles
    leverages: Doubles
    spreads: Doubles
    floors: Doubles | None

    @classmethod
    def of(cls, model: Model, scale: Scale, values: Doubles, basis: Doubles) -> "Limit | None":
        details = model.report.details
        if not model.chosen.get("censored"):
            return None
        # A cohort without gaps shows no curve: a sharp one, with few dropouts, stands in.
        softness = details.get("detection_softness", 0) * (1 if scale.cofactor is None else log(2))
        observed = np.where(model.report.filled, np.nan, values)
        levels = values.mean(axis=1)
        centred = np.nan_to_num(observed - levels[:, None])
        squares, counts = np.einsum("ij,ij->i", centred, centred), np.isfinite(observed).sum(axis=1)
        spreads = (4 + squares * counts.sum() / (squares.sum() + 1e-30)) / (4 + counts)
        floors = None
        if details.get("limits") == "by gene":
            floors = np.where(counts > 0, np.fmin.reduce(observed, axis=1), values.min(axis=1))
        leverages = np.einsum("ij,ij->i", basis, basis).clip(max=0.99)
        dropout = max(details.get("dropout_rate", 0), 0.002)
        return cls(max(softness / scale.unit, 0.01), dropout, levels, leverages, spreads, floors)

    def fills(
        self, basis: Doubles, sample: Doubles, gaps: Mask, unmeasured: Mask, run: Runtime
    ) -> tuple[Doubles, Doubles]:
        """By gap: the fill, and the share of its variance that censoring leaves.

        `sample` comes completed, and gets the new fills.
        """
        known = np.where(unmeasured[gaps], 0, -self.dropout).astype(np.float32)
        curve = Detection(np.zeros(1), self.softness, self.dropout)
        # A regression on the seen values alone is too flat, so the gaps start from the cohort's
        # levels, which the brighter genes align with the sample's.
        bright = ~gaps & (self.levels >= np.median(self.levels[~gaps]))
        start = self.levels + np.mean((sample - self.levels)[bright])
        np.minimum(sample, start, out=sample, where=gaps & ~unmeasured)
        left = np.zeros(known.size)
        for _ in range(ROUNDS):
            # What the other genes predict of each.
            means = (basis @ (sample @ basis) - self.leverages * sample) / (1 - self.leverages)
            squares = (sample - means) ** 2
            squares[gaps] += left
            variances = self.spreads * np.mean((squares / self.spreads)[~unmeasured])
            limits = self.floors
            if limits is None:
                limit = self._limit(
                    np.where(gaps, means, sample), variances * gaps, gaps, unmeasured
                )
                limits = np.full(len(sample), limit)
            fills, left = means[gaps], variances[gaps]
            conditional.tilt(curve, limits[gaps], known.copy(), fills, left, 1, run.isa)
            sample[gaps] = fills
        return fills, (left / (variances[gaps] + 1e-30)).clip(0, 1)

    def _limit(self, means: Doubles, variances: Doubles, gaps: Mask, unmeasured: Mask) -> float:
        """The one under which the sample's gaps and values are likeliest."""
        from scipy.special import ndtr

        genes = np.flatnonzero(~unmeasured)
        genes = genes[:: genes.size // MOST_GENES + 1]
        means, gaps = means[genes], gaps[genes]
        top = np.sort(means)[min(int((1.5 * gaps.mean() + 0.02) * genes.size), genes.size - 1)]
        limits = np.linspace(means.min() - 2 * self.softness, top, CANDIDATES)[:, None]
        under = ndtr((limits - means) / np.sqrt(variances[genes] + self.softness**2))
        missed = self.dropout + (1 - self.dropout) * under
        return float(
            limits[np.log(np.where(gaps, missed, 1 + 1e-6 - missed)).sum(axis=1).argmax(), 0]
        )
