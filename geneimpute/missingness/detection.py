"""The detection curve: whether there is a limit, and the chance that a value is missed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import gaps as kernels
from ..arrays import Doubles, Floats, Singles
from ..core.runtime import Runtime

# In sd of the values.
LEAST_SOFTNESS, FIRST_SOFTNESS, MOST_SOFTNESS = 0.01, 0.25, 1.0
FIRST_SPREAD, LEAST_SPREAD = 0.25, 0.02
DROPOUT_RANGE = (0.002, 0.9)
# The fit ends when a step gains less than this in log likelihood for each gap.
LEAST_GAIN, MOST_STEPS = 1e-3, 20
# A sample's limit lies under the median of its values, if it has so many.
FEWEST_VALUES = 20
# The information that holds a parameter still.
PINNED = 1e12
# No curve is tried unless the gaps are predicted so many standard errors under the other cells.
LEAST_Z = 1.5
# Chance gives a falling curve this gain in log likelihood in one matrix of a thousand.
LEAST_EVIDENCE = 6.2
# Where a limit is expected, one in ten will do, if the curve also gains so much for each gap.
EXPECTED_EVIDENCE, GAIN_PER_GAP = 1.6, 0.25
# A limit both misses many of the lowest values, this share of all, and is steep. Their chance of
# being missed, over the softness in sd, is 0.2 or more in label-free proteomics. It is at most 0.05
# on arrays, whose flagged spots lean low too.
LOWEST, LEAST_EDGE = 0.05, 0.1


@dataclass(frozen=True)
class CurveCells:
    """A weighted sample of a matrix's cells: first its gaps, as predicted, and then values."""

    samples: NDArray[np.int32]
    means: Singles
    variances: Singles
    # Positive for a gap, and negative for a value.
    weights: Singles
    gaps: int

    @classmethod
    def of(
        cls,
        gaps: tuple[NDArray[np.integer], Floats, Floats, Floats],
        values: tuple[NDArray[np.integer], Floats],
    ) -> "CurveCells":
        """`gaps` are their samples, means, variances and weights, where each value weighs 1."""
        seen = (*values, np.zeros(values[1].size), np.full(values[1].size, -1))
        kinds = np.int32, np.float32, np.float32, np.float32
        parts = (
            np.concatenate(both, dtype=kind, casting="unsafe")
            for *both, kind in zip(gaps, seen, kinds, strict=True)
        )
        return cls(*parts, gaps[0].size)  # type: ignore[call-arg, arg-type]

    @cached_property
    def values(self) -> Singles:
        """In order."""
        return np.sort(self.means[self.gaps :])

    @cached_property
    def sd(self) -> float:
        """Of the values, but for wild ones."""
        return float(self.values.clip(self.quantile(0.01), self.quantile(0.99)).std()) + 1e-9

    def quantile(self, share: float) -> float:
        return float(self.values[int(share * (self.values.size - 1))])

    def likelihood_at_random(self) -> float:
        """The log likelihood under a rate of gaps for each sample, less the overfit of those."""
        from scipy.special import xlogy

        missed, seen = (np.bincount(self.samples, (way * self.weights).clip(0)) for way in (1, -1))
        both, weights = missed + seen, self.weights[: self.gaps]
        likeliest = (xlogy(missed, missed) + xlogy(seen, seen) - xlogy(both, both)).sum()
        by_chance = (np.count_nonzero(missed) - 1) / 2 * (weights @ weights) / weights.sum()
        return float(likeliest - by_chance)

    def shortfall_z(self, clustering: float) -> float:
        """By how many standard errors the gaps are predicted under the rest of their samples.

        Gaps that come a gene at a time count as fewer, by the factor `clustering`.
        """
        scores = ((self.means - self.quantile(0.5)) / self.sd).clip(-4, 4)
        weights = np.abs(self.weights)
        totals = np.bincount(self.samples, weights) + 1e-9
        scores -= (np.bincount(self.samples, weights * scores) / totals)[self.samples]
        if not (missed := weights[: self.gaps].sum()):
            return 0.0
        # The gaps' mean less the values' is this multiple of their own, since all cells sum to 0.
        shortfall = -(weights * scores)[: self.gaps].sum() * (1 / missed + 1 / self.values.size)
        gaps = missed / weights[: self.gaps].max()
        return float(shortfall / np.sqrt(clustering / gaps + 1 / self.values.size))


@dataclass(frozen=True)
class Bounds:
    """The highest limit of each sample, and the greatest softness."""

    limits: Doubles | float
    softness: float

    @classmethod
    def of(cls, cells: CurveCells, samples: int) -> "Bounds":
        """For a curve that is fitted to its own fills. Where a sample lacks most genes, a flat
        curve and high fills would otherwise confirm each other."""
        of_values, values = cells.samples[cells.gaps :], cells.means[cells.gaps :]
        counts = np.bincount(of_values, minlength=samples)
        middles = (counts.cumsum() - (counts + 1) // 2).clip(max=values.size - 1)
        medians = values[np.lexsort((values, of_values))[middles]].astype(np.float64)
        return cls(np.where(counts >= FEWEST_VALUES, medians, np.inf), MOST_SOFTNESS * cells.sd)


UNBOUNDED = Bounds(np.inf, np.inf)


@dataclass(frozen=True)
class Detection:
    """A value y in sample j is missed with probability

        dropout + (1 - dropout) Phi((limits[j] - y) / softness).

    spread: the sd of the samples' limits about their mean.
    by_gene: the limit is each gene's lowest value instead, and `limits` only if it has none.
    """

    limits: Doubles
    softness: float
    dropout: float
    spread: float
    by_gene: bool = False

    @classmethod
    def fit(cls, cells: CurveCells, samples: int, run: Runtime) -> "Detection":
        """The likeliest curve for so many samples."""
        missed = float(cells.weights[: cells.gaps].sum())
        rate = missed / (missed + cells.values.size)
        limits, dropout = np.full(samples, cells.quantile(rate / 2)), rate / 4 + DROPOUT_RANGE[0]
        start = cls(limits, FIRST_SOFTNESS * cells.sd, dropout, FIRST_SPREAD * cells.sd)
        return start.refitted(cells, run)

    @classmethod
    def evident(
        cls, cells: CurveCells, samples: int, clustering: float, run: Runtime, expected: bool
    ) -> "Detection | None":
        """The curve, if the gaps show a limit. `clustering` is as for `CurveCells.shortfall_z`."""
        if cells.shortfall_z(clustering) < LEAST_Z:
            return None
        # Predictions are taken as exact, or any floor to the values would pass for a limit.
        exact = replace(cells, variances=np.zeros_like(cells.variances))
        likelihood = cls.fit(exact, samples, run)._scored(exact, run)[1][-1]
        gain, least = likelihood - cells.likelihood_at_random(), LEAST_EVIDENCE
        if expected and gain > GAIN_PER_GAP * cells.weights[: cells.gaps].sum():
            least = EXPECTED_EVIDENCE
        if gain < least * clustering:
            return None
        curve = cls.fit(cells, samples, run)
        return curve if curve._is_steep(cells) else None

    @classmethod
    def at_lowest_values(cls, cells: CurveCells, samples: int) -> "Detection":
        """Each gene has a sharp limit of its own, and no gap has another cause."""
        return cls(np.full(samples, cells.quantile(0)), LEAST_SOFTNESS * cells.sd, 0, 0, True)

    def _is_steep(self, cells: CurveCells) -> bool:
        """Whether it rises steeply enough, within the range of the values."""
        from scipy.special import ndtr

        lowest = cells.values[: int(LOWEST * cells.values.size) + 1]
        missed = ndtr((self.limits.mean() - lowest) / self.softness).mean()
        return bool(missed * cells.sd > LEAST_EDGE * self.softness)

    def deepest_total(self, cells: CurveCells, censored: float) -> float:
        """The most by which so many censored cells can lie under their limits, all together.

        If the values' lower tail is log-concave, their mean depth is at most the mass under the
        limit over the density there.
        """
        from scipy.special import ndtr

        heights = np.sort(cells.means[cells.gaps :] - self.limits[cells.samples[cells.gaps :]])
        under = int(heights.searchsorted(0))
        # Each value stands for itself and for those like it that were missed.
        counts = 1 / ndtr(heights[under:] / self.softness)
        mass = max(censored + under - (counts - 1).sum(), 0)
        if not (window := min(int(counts.cumsum().searchsorted(mass / 4)) + 16, counts.size)):
            return np.inf
        return float(mass**2 * heights[under + window - 1] / counts[:window].sum())

    def refitted(
        self, cells: CurveCells, run: Runtime, steps: int = MOST_STEPS, bounds: Bounds = UNBOUNDED
    ) -> "Detection":
        """By Fisher scoring in the limits, the log softness and the log dropout."""
        curve = self._moved(np.zeros(self.limits.size + 2), cells.sd, bounds)
        sums = curve._scored(cells, run)
        least = LEAST_GAIN * cells.weights[: cells.gaps].sum()
        for _ in range(steps):
            step, spread = curve._step(*sums, cells.sd, bounds)
            before = curve._objective(sums[1])
            for length in 0.5 ** np.arange(6) / max(1, *np.abs(step[-2:])):
                moved = curve._moved(length * step, cells.sd, bounds)
                if (gain := moved._objective((sums := moved._scored(cells, run))[1]) - before) > 0:
                    break
            else:
                break
            # As in EM, each limit's own doubt counts toward their spread.
            spread = np.sqrt(moved.limits.var() + spread)
            curve = replace(moved, spread=max(float(spread), LEAST_SPREAD * cells.sd))
            if gain < least:
                break
        return curve

    def _scored(self, cells: CurveCells, run: Runtime) -> tuple[Doubles, Doubles]:
        arrays = cells.samples, cells.means, cells.variances, cells.weights
        return kernels.score_curve(*arrays, self.limits, self.softness, self.dropout, run.isa)

    def _objective(self, shared: Doubles) -> float:
        return float(shared[-1] - self.limits.size * self.limits.var() / (2 * self.spread**2))

    def _moved(self, step: Doubles, sd: float, bounds: Bounds) -> "Detection":
        softness = min(max(self.softness * np.exp(step[-2]), LEAST_SOFTNESS * sd), bounds.softness)
        dropout = min(max(self.dropout * np.exp(step[-1]), DROPOUT_RANGE[0]), DROPOUT_RANGE[1])
        limits = np.minimum(self.limits + step[:-2], bounds.limits)
        return Detection(limits, float(softness), float(dropout), self.spread)

    def _step(
        self, by_sample: Doubles, shared: Doubles, sd: float, bounds: Bounds
    ) -> tuple[Doubles, float]:
        """From the sums of csrc/detection.h; and the mean variance of a limit."""
        prior, count = self.spread**-2, self.limits.size
        of_limits = by_sample[:, 0] - prior * (self.limits - self.limits.mean())
        # A parameter that is pressed against a bound stays out of the step.
        pressed = (self.limits >= bounds.limits) & (of_limits > 0)
        own = by_sample[:, 1] + prior + sd**-2 + PINNED * pressed
        # With the limits' mean as a third shared parameter, their information is diagonal, and
        # they are eliminated first.
        border = np.vstack([by_sample[:, 2:].T, np.full(count, -prior)])
        gradient, corner = np.append(shared[:2], 0), np.diag([1.0, 1.0, count * prior])
        corner[:2, :2] += shared[[[2, 3], [3, 4]]]
        at_floor = self.softness <= LEAST_SOFTNESS * sd, self.dropout <= DROPOUT_RANGE[0]
        corner[[0, 1], [0, 1]] += PINNED * (at_floor & (gradient[:2] < 0))
        corner[0, 0] += PINNED * (self.softness >= bounds.softness and gradient[0] > 0)
        scaled = border / own
        rest = np.linalg.solve(corner - scaled @ border.T, gradient - scaled @ of_limits)
        return np.append((of_limits - rest @ border) / own, rest[:2]), float(np.mean(1 / own))


def given_seen(means: Doubles, variances: Floats, limits: Floats, softness: float) -> Doubles:
    """The means of cells, given that they were seen."""
    width = np.sqrt(variances + softness**2)
    return means + variances / width * _hazard((means - limits) / width)


def mean_under(mean: float, sd: float, limit: float) -> float:
    """Of a normal's values under a sharp limit."""
    return float(mean - sd * _hazard((limit - mean) / sd))


def _hazard(z: Any) -> Any:
    """phi(z) / Phi(z): the inverse Mills ratio, which is the normal's hazard at -z."""
    from scipy.special import erfcx

    return np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
