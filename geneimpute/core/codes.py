"""Numbers that stand for a gap: -999 among log values, or zeros far below all intensities."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from .._kernels.cells import column_ranges
from .._system.isa import isa_code
from ..arrays import Floats, Mask
from ..errors import MissingCodeWarning, OptionError, warn_caller
from .matrix import Extremes, Matrix, float_type
from .model_file import expect, storable
from .units import LOG_INTENSITIES, Units

Missing = float | Iterable[float] | None

CUSTOMARY = [sign * (10.0**digits - 1) for sign in (-1, 1) for digits in range(2, 8)]
CUSTOMARY += [-888.0, -8888.0, -1000.0, -10000.0, -99.9, -999.9, -999.99, -9999.9, -9999.99]
# The thresholds below are rules of thumb, checked on the matrices of tests/core/test_entry.py.
# So many cells show the range and the sd of the other values, at a fixed cost.
SAMPLED_CELLS = 4096
# Fewer distinct values than this are classes or genotypes, among which only a customary
# code is far: if it is so many times their size, and is no percentage, as 99 could be.
FEWEST_DISTINCT = 20
FAR_FROM_CLASSES = 20
HIGHEST_PERCENTAGE = 100
# A code lies this many times the range of the other values away from them.
FAR = 3
# More different numbers than this on one side are the tail of a skewed distribution.
MOST_CODES = 3
# A number that could be a value must stand in so many genes, or it is one.
FEWEST_CODED = 3
# Zero lies so many sd under nearly all log intensities, and half as far under all of them.
# "Nearly" spares the lowest of so many cells, as a low outlier must not hide the distance.
FAR_ZERO = 3
CELLS_PER_OUTLIER = 500
# Zeros that stand for gaps lie in at least this share of the genes. A few may be knocked out.
LEAST_ZERO_SHARE = 0.02
# Counts and their multiples start near 1. Raw intensities start above the first of these, and
# above the second nothing else does.
RAW_INTENSITIES = (20, 1000)
# Normalised counts repeat each sample's smallest value, which is one read. Rounding is taken to
# explain so many ties with it, or one in so many genes.
TIES_BY_ROUNDING, GENES_PER_TIE = 2, 200


@storable("Codes")
@dataclass(frozen=True)
class Codes:
    """The numbers that marked a matrix's gaps, and whether the user named them.

    zeros_kept: the lowest value was a real zero, as in counts, so new samples keep their zeros.
    """

    numbers: tuple[float, ...] = ()
    named: bool = False
    zeros_kept: bool = False

    @classmethod
    def of(cls, matrix: Matrix, missing: Missing, units: Units | None = None) -> "Codes":
        """The numbers `missing` or, by default, the plain codes that the matrix holds.

        In the `units` of counts and proportions, only a number that they cannot have is one.
        """
        if missing is not None:
            if (numbers := checked_codes(missing)) and matrix.sparse:
                raise OptionError("missing", "applies to dense data only: store NaN in its gaps")
            return cls(tuple(numbers), named=True)
        if matrix.sparse:
            return cls()
        lowest, name = matrix.extremes.lowest, units and units.name
        numbers = []
        if name != "counts" or lowest < 0:
            numbers = _codes_in(matrix.values, matrix.extremes, name in ("counts", "proportion"))
        _warn_of(numbers)
        return cls(tuple(numbers), zeros_kept=lowest == 0 and 0 not in numbers)

    def along_with(self, numbers: Iterable[float]) -> "Codes":
        return replace(self, numbers=(*self.numbers, *numbers))

    def check(self) -> None:
        """Of those that a model file held."""
        expect(all(isinstance(number, int | float) for number in self.numbers), "the codes")

    def as_gaps(self, matrix: Matrix) -> Matrix:
        """The matrix with NaN for these numbers."""
        if not self.numbers or matrix.sparse:
            return matrix
        return replace(matrix, values=with_gaps_for(matrix.values, list(self.numbers)))

    def in_new_samples(self, matrix: Matrix, missing: Missing = None) -> Matrix:
        """With NaN for `missing` or, by default, for these and (unless named) for plain codes.

        Each sample is judged alone, so that its batch cannot change its result.
        """
        if missing is not None:
            return self.of(matrix, missing).as_gaps(matrix)
        matrix = self.as_gaps(matrix)
        if self.named or matrix.sparse:
            return matrix
        values, found = matrix.values, dict[float, None]()
        for column in np.flatnonzero(_suspect_samples(values, self.zeros_kept)).tolist():
            sample = values[:, [column]]
            if codes := _codes_in(sample, Extremes.of(sample), self.zeros_kept):
                values = values if found else values.copy()
                values[:, [column]] = with_gaps_for(sample, codes)
                found |= dict.fromkeys(codes)
        _warn_of(found)
        return replace(matrix, values=values) if found else matrix


NO_CODES = Codes()


def with_gaps_for(values: Floats, codes: list[float]) -> Floats:
    # A code is rounded as the values were.
    return np.where(np.isin(values, np.array(codes, values.dtype)), np.nan, values)


def checked_codes(missing: float | Iterable[float]) -> list[float]:
    several = isinstance(missing, Iterable) and getattr(missing, "ndim", 1) > 0
    codes = np.ravel(list(missing) if several else missing)  # type: ignore[arg-type]
    if codes.dtype.kind not in "fiu":
        raise OptionError("missing", f"must be a number or a list of numbers, not {missing!r}")
    return codes[codes == codes].astype(np.float64).tolist()


def refuse_codes(matrix: Matrix) -> None:
    """For a part of a matrix, whose other parts could not be made to agree."""
    if codes := _codes_in(matrix.values, matrix.extremes):
        raise _doubt(codes[0], int(np.count_nonzero(matrix.values == codes[0])))


@cache
def _customary(dtype: np.dtype[Any]) -> Floats:
    """In order, and rounded as the values were."""
    return np.sort(np.array(CUSTOMARY, dtype))


def _may_be_code(numbers: Floats) -> Mask:
    """Whole and customary numbers, and the infinite extremes of no cells."""
    customary = _customary(numbers.dtype)
    nearest = customary.take(customary.searchsorted(numbers), mode="clip")
    return np.asarray((np.rint(numbers) == numbers) | (numbers == nearest))


def _suspect_samples(values: Floats, zeros_kept: bool) -> Mask:
    """Those that are worth a search, which would take far longer than projecting a single cell."""
    cells = np.require(values, float_type(values.dtype), ["C", "A"])
    lowest, highest, holds_one = column_ranges(cells, isa_code())
    low, high = _may_be_code(lowest), _may_be_code(highest)
    if zeros_kept:
        low &= lowest != 0
        # Among whole counts, a whole number says nothing.
        high &= ~holds_one | np.isin(highest, CUSTOMARY)
    return low | high


def _codes_in(values: Floats, extremes: Extremes, zeros_kept: bool = False) -> list[float]:
    ends = np.array([extremes.lowest, extremes.highest], values.dtype)
    if extremes.lowest > extremes.highest or not _may_be_code(ends).any():
        return []
    customary = _customary(values.dtype)
    cells = values.ravel()[:: values.size // SAMPLED_CELLS | 1].copy()
    others = (ends[0] < cells) & (cells < ends[1]) & (cells != 0)
    for number in customary[(ends[0] < customary) & (customary < ends[1])]:
        others &= cells != number
    rest = cells[others]
    rest.sort()
    if np.count_nonzero(rest[1:] != rest[:-1]) < FEWEST_DISTINCT:
        size = np.abs(cells[(cells == cells) & ~np.isin(cells, customary)]).max(initial=0)
        far = [end for end in ends if end in customary and abs(end) > FAR_FROM_CLASSES * size > 0]
        codes = [float(end) for end in far if end < 0 or end > HIGHEST_PERCENTAGE]
    else:
        codes = _far_codes(values, ends, rest)
        zeros = not zeros_kept and (ends[0] == 0 or (codes and rest[0] > 0))
        if zeros and _zeros_are_gaps(values, rest):
            codes.append(0.0)
    return [code for code in codes if not _is_a_lone_value(code, values, rest)]


def _is_a_lone_value(number: float, values: Floats, rest: Floats) -> bool:
    """As 99 is among percentages, and 999 among counts or ratios."""
    if number <= 0 or np.count_nonzero((values == number).any(axis=1)) >= FEWEST_CODED:
        return False
    if number <= HIGHEST_PERCENTAGE or not np.any(rest % 1):
        return True
    return Units.of_values(rest[None], rest[0], rest[-1]).name == "linear"


def _warn_of(codes: Iterable[float]) -> None:
    for code in codes:
        warn_caller(
            MissingCodeWarning(
                f"cells that hold {code:g} were taken for gaps, since it lies far from all other "
                f"values; {_TO_KEEP}"
            )
        )


_TO_KEEP = "to keep them, pass missing=[] (on the command line, --missing none)"


def _far_codes(values: Floats, ends: Floats, rest: Floats) -> list[float]:
    reach = FAR * (rest[-1] - rest[0])
    # No intensity or count is negative, however wide their range.
    low = 0 if rest[0] > 0 and rest[-1] > LOG_INTENSITIES[1] else rest[0] - reach
    if low <= ends[0] and ends[1] <= rest[-1] + reach:
        return []
    codes = []
    for side in values[values < low], values[values > rest[-1] + reach]:
        numbers, counts = np.unique(side, return_counts=True)
        known = np.isin(numbers, _customary(values.dtype))
        if numbers.size > MOST_CODES or np.any(numbers[~known] % 1):
            continue
        for number, count, is_customary in zip(numbers.tolist(), counts, known, strict=True):
            plausible = number < 0 or rest[-1] < LOG_INTENSITIES[1]
            if plausible and is_customary:
                codes.append(number)
            elif plausible and np.count_nonzero((values == number).any(axis=1)) >= FEWEST_CODED:
                raise _doubt(number, count)
    return codes


def _zeros_are_gaps(values: Floats, rest: Floats) -> bool:
    low, sd = rest[rest.size // CELLS_PER_OUTLIER], rest.std()
    raw = rest[-1] > LOG_INTENSITIES[1] and rest[0] >= RAW_INTENSITIES[0]
    if not raw and low <= FAR_ZERO * sd:
        return False
    positive = np.where(values > 0, values, np.inf)
    least = positive.min(axis=0)
    ties = np.median(np.count_nonzero(positive == least, axis=0))
    counted = ties > max(TIES_BY_ROUNDING, len(values) / GENES_PER_TIE)
    # A gene of nothing but zeros says little, unless there is only one sample to go by.
    zeros = values[(values > 0).any(axis=1) | (values.shape[1] == 1)] == 0
    count, scattered = int(zeros.sum()), zeros.any(axis=1).sum() >= LEAST_ZERO_SHARE * len(values)
    if (
        counted
        or count < FEWEST_CODED
        or least.min() < (RAW_INTENSITIES[0] if raw else FAR_ZERO / 2 * sd)
    ):
        return False
    logged = LOG_INTENSITIES[0] <= low and rest[-1] <= LOG_INTENSITIES[1]
    if logged and _are_logs_of_counts(rest):
        return False
    # A matrix that marks gaps in another way may mean its zeros.
    if scattered and (logged or least.min() >= RAW_INTENSITIES[1]) and not np.isnan(values).any():
        return True
    raise _doubt(0, count)


def _are_logs_of_counts(rest: Floats) -> bool:
    """Whether the lowest values are those of whole numbers, to a base of 2 or e."""
    lowest = np.unique(rest)[:FEWEST_DISTINCT].astype(np.float64)
    amounts = np.exp2(lowest), np.exp(lowest)
    # Past a million, floats and rounded logs no longer resolve a count.
    return any(each[-1] < 1e6 and np.abs(each - each.round()).max() < 0.1 for each in amounts)


def _doubt(number: float, count: int) -> OptionError:
    return OptionError(
        "missing",
        f"is needed: {count:,} cells hold {number:g}, far from all other values. If they are gaps, "
        f"pass missing={number:g} (on the command line, --missing={number:g}); {_TO_KEEP}",
    )
