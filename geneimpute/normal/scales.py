"""The scale on which the data is most nearly normal, in units of its central range."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Doubles
from ..missingness.gaps import GapModel
from ..runtime import Runtime
from . import em
from .rows import Rows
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
# An extreme that this share of the cells equals, and at least so many, is a bound of the assay.
PILE_SHARE = 0.003
SMALLEST_PILE = 5
# The sd of the log of genes' sds at which they start to be put on one scale, and at which they
# wholly are. The public sets of log ratios have 0.3 to 0.5.
UNEVEN = (0.6, 1.0)
TRIAL_SHAPE = (1500, 48)


@dataclass(frozen=True)
class Scale:
    """y = (f(x) - centre) / unit. f is x itself or, given a `bend`, asinh(x / bend).

    That is a logarithm well above the bend, yet takes zeros and negative values.
    `walls` are the lowest and highest values if cells pile up there, and else infinite. Each gene
    is then divided by its root mean square, to the power `evenness`.
    """

    bend: float | None
    centre: float
    unit: float
    walls: tuple[float, float] = (-np.inf, np.inf)
    evenness: float = 0.0

    @classmethod
    def of(cls, cells: Doubles, bend: float | None) -> "Scale":
        """`cells` is a sorted sample of the observed values."""
        marks = _quantiles(cells, [0, 0.005, 0.5, 0.995, 1])
        lowest, low, middle, high, highest = marks if bend is None else np.arcsinh(marks / bend)
        unit = float(high - low or highest - lowest or abs(middle) or 1)
        pile = min(max(int(PILE_SHARE * cells.size), SMALLEST_PILE), cells.size)
        walls = (
            float(cells[0]) if cells[0] == cells[pile - 1] else -np.inf,
            float(cells[-1]) if cells[-1] == cells[-pile] else np.inf,
        )
        return cls(bend, float(middle), unit, walls)

    def evened(self, rows: Rows) -> tuple[Rows, Doubles | None]:
        """The rows, which are on this scale, each in a unit of its own; and those units."""
        if not self.evenness:
            return rows, None
        squares = np.nansum(rows.values**2, axis=1)
        units = (squares / np.maximum(rows.values.shape[1] - rows.gap_counts, 1)) ** 0.5
        # In all, the values again span about one unit.
        units = (6 * np.maximum(units, 1e-12)) ** self.evenness
        return Rows(rows.values / units[:, None]), units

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
        reach = OVERSHOOT * np.not_equal(self.walls, (lowest, highest))
        if self.bend is None:
            return low - reach[0], high + reach[1]
        # An overshoot would be a large multiple here, and positive data should stay positive.
        floor, ceiling = self.inward(
            np.array([lowest / 100 if lowest > 0 else -np.inf, 2 * highest])
        )
        return max(low - reach[0], floor), ceiling if reach[1] else high

    def slope(self, inner: Doubles) -> Doubles | float:
        """dx / dy."""
        if self.bend is None:
            return self.unit
        return self.unit * self.bend * np.cosh(inner * self.unit + self.centre)


def choose_scale(
    values: Doubles, logarithmic: bool | None, run: Runtime, by_gene: bool = False
) -> Scale:
    """Only strongly skewed data is tried on the log-like scale, and hidden cells then decide."""
    cells = sorted_cells(values, run)
    linear = Scale.of(cells, None)
    if by_gene and not logarithmic and cells[0] < 0 and (evenness := _evenness(values, linear)):
        return replace(linear, evenness=evenness)
    if logarithmic is False or cells[-1] <= 0 or (logarithmic is None and not is_skewed(cells)):
        return linear
    bent = Scale.of(cells, _bend(cells))
    if logarithmic:
        return bent
    presumed, other = (bent, linear) if cells[0] >= 0 else (linear, bent)
    return other if _predicts_better(other, presumed, values, run) else presumed


def _evenness(values: Doubles, scale: Scale) -> float:
    """For genes that scatter about one centre, as ratios and scores do, in very different units."""
    some = scale.inward(values[:: len(values) // 500 + 1])
    counts = np.count_nonzero(some == some, axis=1)
    some, counts = np.nan_to_num(some[counts > 2]), counts[counts > 2]
    squares, means = np.einsum("ij,ij->i", some, some) / counts, some.sum(axis=1) / counts
    varied = squares > (1 + 1e-9) * means**2
    if varied.sum() < 16:
        return 0.0
    squares, means = squares[varied], means[varied]
    # Intensities are left alone: their levels make up most of their size, or large ones have one sign.
    rising = np.mean(means[squares >= np.quantile(squares, 0.75)] > 0)
    if np.median(means**2 / squares) > (0.8 if 0.15 < rising < 0.85 else 0.25):
        return 0.0
    low, high = np.quantile(np.log(squares - means**2) / 2, [0.05, 0.95])
    # Chance alone gives the log of a root mean square of n values a variance of 1 / (2n - 2).
    excess = ((high - low) / 3.29) ** 2 - 1 / (2 * (counts.mean() - 1))
    return float(np.interp(max(excess, 0) ** 0.5, UNEVEN, (0, 1)))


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
        fit = em.fit(
            trial.whole,
            None,
            GapModel.blank(trial.whole.values),
            em.Settings(0.01, False, 2),
            run.quiet(),
        )
        truth = scale.outward(trial.truth)
        fills = np.clip(fit.found.fills[trial.whole_places], trial.truth.min(), trial.truth.max())
        fills = scale.outward(fills)
        errors.append([np.abs(on.inward(fills) - on.inward(truth)).mean() for on in scales])
    return bool(np.prod(errors[0]) < OVERTURNING_SHARE * np.prod(errors[1]))
