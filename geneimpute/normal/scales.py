"""The scale on which the data is most nearly normal, in units of its central range."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles
from ..runtime import Runtime
from . import em
from .trial import Trial

SAMPLED_CELLS = 10_000
# In central ranges. Clipping here keeps squares within float32.
FARTHEST = 1e6
LEAST_SKEW = 2.0
LEAST_SKEW_OF_PROPORTIONS = 3.0
# Skewed data is presumed to need the log-like scale, unless it has negative values. To overturn
# that, the other's errors on hidden cells, multiplied over both scales, must be below this share.
OVERTURNING_SHARE = 0.85
# In central ranges: how far a fill may lie beyond the observed values.
OVERSHOOT = 0.25
TRIAL_SHAPE = (1500, 48)


@dataclass(frozen=True)
class Scale:
    """y = (f(x) - centre) / unit. f is x itself or, given a `bend`, asinh(x / bend).

    That is a logarithm well above the bend, yet takes zeros and negative values.
    """

    bend: float | None
    centre: float
    unit: float

    @classmethod
    def of(cls, cells: Doubles, bend: float | None) -> "Scale":
        """`cells` is a sorted sample of the observed values."""
        marks = _quantiles(cells, [0, 0.005, 0.5, 0.995, 1])
        lowest, low, middle, high, highest = marks if bend is None else np.arcsinh(marks / bend)
        return cls(bend, float(middle), float(high - low or highest - lowest or abs(middle) or 1))

    def inward(self, values: Doubles, out: Doubles | None = None) -> Doubles:
        if self.bend is None:
            inner = np.subtract(values, self.centre, out, order="C")
        else:
            inner = np.divide(values, self.bend, out, order="C")
            np.arcsinh(inner, out=inner)
            inner -= self.centre
        inner *= 1 / self.unit
        return np.clip(inner, -FARTHEST, FARTHEST, out=inner)

    def outward(self, inner: Doubles) -> Doubles:
        values = inner * self.unit + self.centre
        return values if self.bend is None else self.bend * np.sinh(values)

    def bounds(self, lowest: float, highest: float) -> tuple[float, float]:
        """Of fills, on this scale, given the extremes of the observed values."""
        low, high = self.inward(np.array([lowest, highest]))
        if self.bend is None:
            return low - OVERSHOOT, high + OVERSHOOT
        # An overshoot would be a large multiple here, and positive data should stay positive.
        floor, ceiling = self.inward(
            np.array([lowest / 100 if lowest > 0 else -np.inf, 2 * highest])
        )
        return max(low - OVERSHOOT, floor), ceiling

    def slope(self, inner: Doubles) -> Doubles | float:
        """dx / dy."""
        if self.bend is None:
            return self.unit
        return self.unit * self.bend * np.cosh(inner * self.unit + self.centre)


def choose_scale(values: Doubles, logarithmic: bool | None, run: Runtime) -> Scale:
    """Only strongly skewed data is tried on the log-like scale, and hidden cells then decide."""
    cells = sorted_cells(values, run)
    linear = Scale.of(cells, None)
    if logarithmic is False or cells[-1] <= 0 or (logarithmic is None and not is_skewed(cells)):
        return linear
    bent = Scale.of(cells, _bend(cells))
    if logarithmic:
        return bent
    presumed, other = (bent, linear) if cells[0] >= 0 else (linear, bent)
    return other if _predicts_better(other, presumed, values, run) else presumed


def sorted_cells(values: Doubles, run: Runtime) -> Doubles:
    """A sample of the observed values."""
    if values.size > SAMPLED_CELLS:
        drawn = values.flat[run.random(5).integers(values.size, size=SAMPLED_CELLS)]
        values = drawn if np.count_nonzero(drawn == drawn) > SAMPLED_CELLS // 20 else values
    return np.sort(values[values == values])


def _quantiles(cells: Doubles, shares: list[float]) -> Doubles:
    return cells[np.rint(np.multiply(shares, cells.size - 1)).astype(np.intp)]


def is_skewed(cells: Doubles) -> bool:
    deviations = np.clip(cells, *_quantiles(cells, [0.001, 0.999]))
    deviations -= deviations.mean()
    if not deviations.any():
        return False
    deviations /= np.abs(deviations).max()
    skew = np.mean(deviations**2 * deviations) / np.mean(deviations**2) ** 1.5
    proportions = cells[0] >= 0 and cells[-1] <= 1
    return bool(skew > (LEAST_SKEW_OF_PROPORTIONS if proportions else LEAST_SKEW))


def _bend(cells: Doubles) -> float:
    """Where noise takes over: among the negative values, the smallest counts, or below them all."""
    positive, negative = cells[cells > 0], cells[cells < 0]
    if cells[0] > 0:
        return float(_quantiles(positive, [0.001])[0] / 1000)
    bend = 1.5 * _quantiles(positive, [0.05])[0]
    if negative.size:
        bend = max(bend, -4 * _quantiles(negative, [0.5])[0])
    return float(bend)


def _predicts_better(other: Scale, presumed: Scale, values: Doubles, run: Runtime) -> bool:
    rng = run.random(6)
    genes, columns = (
        np.sort(rng.choice(size, min(size, most), replace=False))
        for size, most in zip(values.shape, TRIAL_SHAPE, strict=True)
    )
    part = values[np.ix_(genes, columns)]
    errors = []
    scales = other, presumed
    for scale in scales:
        if (trial := Trial.of(scale.inward(part), run)) is None:
            return False
        fit = em.fit(trial.whole, None, em.Settings(0.01, False, 2), run.quiet())
        truth = scale.outward(trial.truth)
        fills = np.clip(fit.found.fills[trial.whole_places], trial.truth.min(), trial.truth.max())
        fills = scale.outward(fills)
        errors.append([np.abs(on.inward(fills) - on.inward(truth)).mean() for on in scales])
    return bool(np.prod(errors[0]) < OVERTURNING_SHARE * np.prod(errors[1]))
