"""The scale on which values are most nearly normal."""

from dataclasses import dataclass
from math import log

import numpy as np

from ..arrays import Doubles, Floats, Indexes
from .model_file import storable, stored_as

SAMPLED_CELLS = 10_000
# So many sd on either side of its mean hold 95% of a normal.
NORMAL_95 = 1.959964
# In central ranges. Clipping here keeps squares within float32.
FARTHEST = 1e6
# Logged matrices have a skewness under 1.5, and raw ones over 3. Proportions pile up at 0.
LEAST_SKEW = 2.0
LEAST_SKEW_OF_PROPORTIONS = 3.0
# Positive values that span this factor, up to at least this size, are raw without their long tail.
RAW_SPAN = (100, 1e4)
# In central ranges: how far a fill may lie beyond the observed values.
OVERSHOOT = 0.25
# An extreme that this share of the cells equals, and at least so many, is a bound of the assay.
PILE_SHARE = 0.003
SMALLEST_PILE = 5


@storable("Scale")
@dataclass(frozen=True)
class Scale:
    """y = (f(x) - centre) / unit. f is x itself or, given a `cofactor`, asinh(x / cofactor).

    That is a logarithm well above the cofactor, yet takes zeros and negative values.

    assay_bounds: the lowest and highest values if cells pile up there, and else infinite.
    scaling_power: each gene's y is divided by its root mean square to this power. It is 0 for no
        scaling, a half for Pareto scaling and 1 for unit variance.
    """

    cofactor: float | None
    centre: float
    unit: float
    assay_bounds: tuple[float, float] = stored_as("walls", (-np.inf, np.inf))
    scaling_power: float = stored_as("evenness", 0.0)

    @classmethod
    def of(cls, cells: Doubles, cofactor: float | None) -> "Scale":
        """`cells` is a sorted sample of the observed values."""
        marks = _quantiles(cells, [0, 0.005, 0.5, 0.995, 1])
        lowest, low, middle, high, highest = (
            marks if cofactor is None else np.arcsinh(marks / cofactor)
        )
        unit = float(high - low or highest - lowest or abs(middle) or 1)
        pile = min(max(int(PILE_SHARE * cells.size), SMALLEST_PILE), cells.size)
        assay_bounds = (
            float(cells[0]) if cells[0] == cells[pile - 1] else -np.inf,
            float(cells[-1]) if cells[-1] == cells[-pile] else np.inf,
        )
        return cls(cofactor, float(middle), unit, assay_bounds)

    @classmethod
    def logarithmic(cls, cells: Doubles) -> "Scale":
        return cls.of(cells, _cofactor(cells))

    def divisors(self, values: Floats) -> Doubles | None:
        """What to divide each row by, which is on this scale, so that all span about one unit."""
        if not self.scaling_power:
            return None
        counts = np.maximum(np.count_nonzero(values == values, axis=1), 1)
        squares = np.nansum(np.square(values, dtype=np.float64), axis=1) / counts
        # Nearly all of a normal's values lie within six sd.
        return (6 * np.sqrt(squares).clip(1e-12)) ** self.scaling_power

    @property
    def name(self) -> str:
        """As the option `scale` has it."""
        return "linear" if self.cofactor is None else "log"

    @property
    def report_unit(self) -> float:
        """What 1 stands for in a report, which gives lengths on the log-like scale in log2."""
        return self.unit / (1 if self.cofactor is None else log(2))

    def transform(self, values: Doubles) -> Doubles:
        inner = values if self.cofactor is None else np.arcsinh(values / self.cofactor)
        inner = inner - self.centre
        inner *= 1 / self.unit
        return np.clip(inner, -FARTHEST, FARTHEST, out=inner)

    def inverse(self, inner: Doubles) -> Doubles:
        values = inner * self.unit + self.centre
        return values if self.cofactor is None else self.cofactor * np.sinh(values)

    def bounds(self, lowest: float, highest: float) -> tuple[float, float]:
        """Of fills, on this scale, given the extremes of the observed values."""
        low, high = self.transform(np.array([lowest, highest]))
        reach = OVERSHOOT * np.not_equal(self.assay_bounds, (lowest, highest))
        if self.cofactor is None:
            return low - reach[0], high + reach[1]
        # An overshoot would be a large multiple here, and positive data should stay positive.
        floor, ceiling = self.transform(
            np.array([lowest / 100 if lowest > 0 else -np.inf, 2 * highest])
        )
        return max(low - reach[0], floor), ceiling if reach[1] else high

    def slope(self, inner: Doubles) -> Doubles | float:
        """dx / dy."""
        if self.cofactor is None:
            return self.unit
        return self.unit * self.cofactor * np.cosh(inner * self.unit + self.centre)


def sorted_cells(
    values: Floats, rows: Indexes | None = None, columns: Indexes | None = None
) -> Doubles:
    """A sample of the observed values, from all of the matrix or from those rows and columns."""
    rows = np.arange(len(values)) if rows is None else rows
    columns = np.arange(values.shape[1]) if columns is None else columns
    cells = np.empty(0, values.dtype)
    if (size := rows.size * columns.size) > SAMPLED_CELLS:
        drawn = np.random.default_rng([0, 2, 5]).integers(size, size=SAMPLED_CELLS)
        cells = values[rows[drawn // columns.size], columns[drawn % columns.size]]
    if np.count_nonzero(cells == cells) <= SAMPLED_CELLS // 20:
        cells = values[np.ix_(rows, columns)]
    return np.sort(cells[cells == cells]).astype(np.float64, copy=False)


def _quantiles(cells: Doubles, shares: list[float]) -> Doubles:
    return cells[np.rint(np.multiply(shares, cells.size - 1)).astype(np.intp)]


def wants_logs(cells: Doubles) -> bool:
    """Whether sorted cells are skewed enough to want a logarithm, as intensities are."""
    if cells.size == 0 or cells[-1] <= 0:
        return False
    low, high = _quantiles(cells, [0.05, 0.95])
    if cells[0] > 0 and high > RAW_SPAN[0] * low and high > RAW_SPAN[1]:
        return True
    deviations = np.clip(cells, *_quantiles(cells, [0.001, 0.999]))
    deviations -= deviations.mean()
    if not deviations.any():
        return False
    deviations /= np.abs(deviations).max()
    skew = np.mean(deviations**2 * deviations) / np.mean(deviations**2) ** 1.5
    proportions = cells[0] >= 0 and cells[-1] <= 1
    return bool(skew > (LEAST_SKEW_OF_PROPORTIONS if proportions else LEAST_SKEW))


def _cofactor(cells: Doubles) -> float:
    """Where noise takes over: among the negative values, the smallest counts, or below them all."""
    positive, negative = cells[cells > 0], cells[cells < 0]
    if cells[0] > 0:
        return float(_quantiles(positive, [0.001])[0] / 1000)
    cofactor = 1.5 * _quantiles(positive, [0.05])[0]
    if negative.size:
        cofactor = max(cofactor, -4 * _quantiles(negative, [0.5])[0])
    return float(cofactor)
