"""Put a matrix on the log2 scale, unless it is there already."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Floats
from ..errors import OptionError
from ..options import Option
from .codes import LOG_INTENSITIES
from .matrix import Matrix, check_scale
from .scale import is_raw, sorted_cells

LOG = Option("log", bool, optional=True)


@dataclass(frozen=True)
class Logs:
    """`values` is log2(x + offset) or, if `offset` is None, the matrix as it came."""

    values: Doubles
    offset: float | None

    @classmethod
    def of(cls, matrix: Matrix, log: bool | None) -> "Logs":
        values, log = matrix.values.astype(np.float64, copy=False), LOG.check(log)
        lowest, highest = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
        if np.isnan(lowest):
            return cls(values, None)
        check_scale(max(-lowest, highest))
        if not (looks_raw(values) if log is None else log):
            return cls(values, None)
        if lowest < 0:
            row, column = np.argwhere(values == lowest)[0]
            raise OptionError(
                "log",
                f"cannot be taken of these raw intensities, as {matrix.cell(row, column)} is "
                f"{lowest:g}: mark such values as missing or raise them to a floor. To take the "
                "values as they are, pass log=False (on the command line, --no-log)",
            )
        offset = float(lowest == 0)
        return cls(np.log2(values + offset if offset else values), offset)


def looks_raw(values: Floats) -> bool:
    """Whether the values are too large for logs, or skewed as intensities and ratios are.

    Logs of counts are skewed too, but are small and hold zeros.
    """
    cells, large = sorted_cells(values), LOG_INTENSITIES[1]
    if not cells.size:
        return False
    # Percentages are not too large.
    too_large = np.median(cells) > 2 * large
    return bool(too_large or ((cells[0] > 0 or cells[-1] > large) and is_raw(cells)))
