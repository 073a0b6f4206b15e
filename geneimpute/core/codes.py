"""Numbers that stand for a gap: -999 among log values, or zeros far below all intensities."""

import warnings
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..errors import MissingCodeWarning, OptionError
from .matrix import Extremes, Matrix

Missing = float | Iterable[float] | None

CUSTOMARY = [sign * (10.0**digits - 1) for sign in (-1, 1) for digits in range(2, 8)]
CUSTOMARY += [-888.0, -8888.0, -1000.0, -10000.0, -99.9, -999.9, -999.99, -9999.9, -9999.99]
SAMPLED_CELLS = 4096
# Fewer distinct values than this are classes or genotypes, among which only a customary
# code is far.
FEWEST_DISTINCT = 20
# A code lies this many times the range of the other values away from them.
FAR = 3
# A number that is no customary code must stand in so many genes, or it is one wild value.
FEWEST_CODED = 3
# Zero lies so many sd under nearly all log intensities, which are between these bounds.
FAR_ZERO = 3
LOG_INTENSITIES = (5, 64)
# Counts and their multiples start near 1. Raw intensities start above the first of these, and
# above the second nothing else does.
RAW_INTENSITIES = (20, 1000)


def without_codes(matrix: Matrix, missing: Missing) -> Matrix:
    """The matrix with NaN for the numbers `missing` or, by default, for plain codes."""
    if missing is None:
        codes = find_codes(matrix.values, extremes=matrix.extremes)
    else:
        codes = checked_codes(missing)
    return replace(matrix, values=with_gaps_for(matrix.values, codes)) if codes else matrix


def with_gaps_for(values: Floats, codes: list[float]) -> Floats:
    # A code is rounded as the values were.
    return np.where(np.isin(values, np.array(codes, values.dtype)), np.nan, values)


def checked_codes(missing: float | Iterable[float]) -> list[float]:
    several = isinstance(missing, Iterable) and getattr(missing, "ndim", 1) > 0
    codes = np.ravel(list(missing) if several else missing)  # type: ignore[arg-type]
    if codes.dtype.kind not in "fiu":
        raise OptionError("missing", f"must be a number or a list of numbers, not {missing!r}")
    return codes[codes == codes].astype(np.float64).tolist()


def find_codes(
    values: Floats, refuse: bool = False, extremes: Extremes | None = None
) -> list[float]:
    """Warn of each code that is certain, unless told to `refuse` it, and refuse one that is not."""
    lowest, highest, _ = extremes or Extremes.of(values)
    if lowest > highest:
        return []
    ends = np.array([lowest, highest], values.dtype)
    customary = np.array(CUSTOMARY, values.dtype)
    if not any(end % 1 == 0 or end in customary for end in ends):
        return []
    cells = values.ravel()[:: values.size // SAMPLED_CELLS | 1]
    rest = np.sort(cells[(cells == cells) & ~np.isin(cells, [*customary, *ends, 0])])
    if np.count_nonzero(np.diff(rest)) < FEWEST_DISTINCT:
        size = np.abs(cells[(cells == cells) & ~np.isin(cells, customary)]).max(initial=0)
        far = [end for end in ends if end in customary and abs(end) > FEWEST_DISTINCT * size > 0]
        codes = [float(end) for end in far if end < 0 or end > 100]
    else:
        codes = _far_codes(values, ends, rest)
        if (ends[0] == 0 or (codes and rest[0] > 0)) and _zeros_are_gaps(values, rest):
            codes.append(0.0)
    for code in codes:
        if refuse:
            raise _doubt(code, int(np.count_nonzero(values == code)))
        warnings.warn(
            MissingCodeWarning(
                f"cells that hold {code:g} were taken for gaps, since it lies far from all other "
                f"values; {_TO_KEEP}"
            ),
            stacklevel=4,
        )
    return codes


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
        # The tail of a skewed distribution holds many different numbers.
        known = np.isin(numbers, np.array(CUSTOMARY, values.dtype))
        if numbers.size > 3 or np.any(numbers[~known] % 1):
            continue
        for number, count, is_customary in zip(numbers.tolist(), counts, known, strict=True):
            plausible = number < 0 or rest[-1] < LOG_INTENSITIES[1]
            if plausible and is_customary:
                codes.append(number)
            elif plausible and np.count_nonzero((values == number).any(axis=1)) >= FEWEST_CODED:
                raise _doubt(number, count)
    return codes


def _zeros_are_gaps(values: Floats, rest: Floats) -> bool:
    # A stray low value or two must not hide the distance.
    low, sd = rest[rest.size // 500], rest.std()
    raw = rest[-1] > LOG_INTENSITIES[1] and rest[0] >= RAW_INTENSITIES[0]
    if not raw and low <= FAR_ZERO * sd:
        return False
    positive = np.where(values > 0, values, np.inf)
    least = positive.min(axis=0)
    # Normalised counts repeat each sample's smallest value, which is one read, more often than
    # rounding would.
    counted = np.median(np.count_nonzero(positive == least, axis=0)) > max(2, len(values) / 200)
    count = int(np.count_nonzero(values[(values > 0).any(axis=1)] == 0))
    if (
        counted
        or count < FEWEST_CODED
        or least.min() < (RAW_INTENSITIES[0] if raw else FAR_ZERO / 2 * sd)
    ):
        return False
    logged = LOG_INTENSITIES[0] <= low and rest[-1] <= LOG_INTENSITIES[1]
    # A matrix that marks gaps in another way may mean its zeros.
    if (logged or least.min() >= RAW_INTENSITIES[1]) and not np.isnan(values).any():
        return True
    raise _doubt(0, count)


def _doubt(number: float, count: int) -> OptionError:
    return OptionError(
        "missing",
        f"is needed: {count:,} cells hold {number:g}, far from all other values. If they are gaps, "
        f"pass missing={number:g} (on the command line, --missing={number:g}); {_TO_KEEP}",
    )
