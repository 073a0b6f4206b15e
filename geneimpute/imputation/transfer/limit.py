"""Censoring in a new sample, whose own limit is found from where its gaps fall."""

from dataclasses import dataclass
from math import log

import numpy as np

from ...arrays import Doubles, Mask
from ...core.model_file import storable
from ...core.runtime import Runtime
from ...core.scale import Scale
from ...missingness.detection import given_missed
from ..model import Model

# Low fills pull the regression down, and it them: that has settled after so many rounds.
ROUNDS = 4
# The limit is sought among so many quantiles, on at most so many genes.
CANDIDATES, MOST_GENES = 24, 600
# A new sample may lack more genes at random than the cohort did.
FURTHER_DROPOUTS = np.array([0, 0.05, 0.15, 0.3, 0.5])


@storable("Limit")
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
        # A regression on the seen values alone is too flat, so the gaps start from the cohort's
        # levels, which the brighter genes align with the sample's.
        bright = ~gaps & (self.levels >= np.median(self.levels[~gaps]))
        start = self.levels + np.mean((sample - self.levels)[bright])
        np.minimum(sample, start, out=sample, where=gaps & ~unmeasured)
        left = np.zeros(np.count_nonzero(gaps))
        for _ in range(ROUNDS):
            # What the other genes predict of each.
            means = (basis @ (sample @ basis) - self.leverages * sample) / (1 - self.leverages)
            squares = (sample - means) ** 2
            squares[gaps] += left
            variances = self.spreads * np.mean((squares / self.spreads)[~unmeasured])
            guesses = np.where(gaps, means, sample), variances * gaps
            limits, dropout = self._curve(*guesses, gaps, unmeasured)
            curve = limits[gaps], self.softness, dropout
            fills, left = given_missed(means[gaps], variances[gaps], ~unmeasured[gaps], *curve)
            sample[gaps] = fills
        return fills, (left / (variances[gaps] + 1e-30)).clip(0, 1)

    def _curve(
        self, means: Doubles, variances: Doubles, gaps: Mask, unmeasured: Mask
    ) -> tuple[Doubles, float]:
        """The limits, by gene, and the dropout rate under which the sample is likeliest."""
        from scipy.special import ndtr

        floors = np.zeros(len(means)) if self.floors is None else self.floors
        genes = np.flatnonzero(~unmeasured)
        genes = genes[:: genes.size // MOST_GENES + 1]
        means, gaps, shifts = (means - floors)[genes], gaps[genes], np.zeros(1)
        if self.floors is None:
            # From under every value to well past the quantile that the gaps' share implies.
            top = np.sort(means)[min(int((1.5 * gaps.mean() + 0.02) * genes.size), genes.size - 1)]
            shifts = np.linspace(means.min() - 2 * self.softness, top, CANDIDATES)
        under = ndtr((shifts[:, None] - means) / np.sqrt(variances[genes] + self.softness**2))
        dropouts = 1 - (1 - self.dropout) * (1 - FURTHER_DROPOUTS)
        rates = dropouts[:, None, None]
        missed = np.log(rates + (1 - rates) * under[:, gaps]).sum(axis=2)
        seen = np.log(1 + 1e-6 - under[:, ~gaps]).sum(axis=1)
        scores = missed + seen + np.count_nonzero(~gaps) * np.log1p(-rates[:, 0])
        rate, shift = np.unravel_index(scores.argmax(), scores.shape)
        return floors + shifts[shift], float(dropouts[rate])
