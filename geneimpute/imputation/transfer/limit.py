"""The fitted detection curve, and how a new sample's own limit is found under it."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Doubles, Singles
from ...core.model_file import expect, expect_array, storable
from ...core.scale import Scale
from ...missingness.detection import DROPOUT_RANGE, Detection

# In central ranges of the values. A new sample may differ more than the cohort's samples did.
LEAST_SPREAD = 0.02
# The most that a sample's limit moves in one step, in the same unit.
LONGEST_STEP = 0.1
# The cohort's rate of dropouts counts as so many of a sample's own genes.
DROPOUT_PRIOR = 50


@storable("DetectionCurve")
@dataclass(frozen=True, eq=False)
class Limit:
    """`Detection` without the samples' own limits: they lie about `level`, with sd `spread`.

    depth: the share of its distance under the limit that a fill keeps, as in `LowFills`.
    floors: each gene's own limit, which is added to the sample's, if it is `by_gene`.
    missed: the share of the cohort that lacked each gene. Its loadings rest on fills that far.
    """

    level: float
    spread: float
    softness: float
    dropout: float
    depth: float = 1.0
    by_gene: bool = False
    floors: Singles | None = None
    missed: Singles | None = None

    @classmethod
    def of(cls, curve: Detection, by_gene: bool, depth: float) -> "Limit":
        level = float(curve.limits.mean())
        return cls(level, curve.spread, curve.softness, curve.dropout, depth, by_gene)

    @classmethod
    def unknown(cls, lowest: float) -> "Limit":
        """For a cohort that is said to be censored, but has no gaps: each sample shows its own."""
        return cls(lowest, spread=0.25, softness=0.01, dropout=DROPOUT_RANGE[0])

    def rescaled(self, old: Scale, new: Scale) -> "Limit":
        """The level is rounded, since a sharp limit lies at some sample's lowest value."""
        level = round(float(new.transform(old.inverse(np.array([self.level])))[0]), 3)
        ratio = old.unit / new.unit
        return replace(
            self,
            level=0.0 if self.by_gene else level,
            spread=max(self.spread * ratio, LEAST_SPREAD),
            softness=self.softness * ratio,
            dropout=max(self.dropout, DROPOUT_RANGE[0]),
        )

    def first_limits(self, lowest: Doubles) -> Doubles:
        """For samples with these lowest values."""
        return np.zeros_like(lowest) if self.by_gene else np.maximum(lowest, self.level)

    def better_limits(self, limits: Singles, gradient: Doubles, information: Doubles) -> Doubles:
        """One step of Fisher scoring, under the cohort's prior."""
        prior = self.spread**-2
        step = (gradient - prior * (limits - self.level)) / (information + prior)
        return limits + (not self.by_gene) * step.clip(-LONGEST_STEP, LONGEST_STEP)

    def dropouts(self, expected: Doubles, genes: int) -> Doubles:
        """Each sample's rate, if so many of its gaps among so many genes are dropouts."""
        rates = (expected + DROPOUT_PRIOR * self.dropout) / (genes + DROPOUT_PRIOR)
        return rates.clip(DROPOUT_RANGE[0], 0.999)

    def check(self, genes: int) -> None:
        expect(np.isfinite([self.level, self.spread, self.softness]).all(), "the detection curve")
        expect(self.spread > 0 and self.softness > 0, "the detection curve")
        expect(0 < self.dropout < 1 and 0 <= self.depth <= 1, "the detection curve")
        expect_array(self.missed, "the shares missed", (genes,), np.float32, above=-1e-9)
        if self.by_gene or self.floors is not None:
            expect_array(self.floors, "the genes' limits", (genes,), np.float32)
