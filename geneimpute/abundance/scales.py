"""Bring values of any units to the log2 scale."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..arrays import Doubles, Floats
from ..core.codes import Missing
from ..core.intake import intake
from ..core.matrix import Matrix, check_scale
from ..core.runtime import Runtime
from ..core.units import BITS, UNITS, Units
from ..errors import OptionError
from ..options import Option

Result = TypeVar("Result")

LOG = Option("log", bool, optional=True)
# Added to a proportion and to its complement, so that 0 and 1 have finite odds.
PROPORTION_OFFSET = 0.001
# A thread takes so many cells at a time, which fit in its cache.
PIECE_CELLS = 1 << 17


def units_by_log(units: str | None, log: bool | None) -> str | None:
    """`log` is short for two `units`."""
    units, log = UNITS.check(units), LOG.check(log)
    if log is not None and units is not None and log == (units in BITS):
        raise OptionError("log", f"contradicts `units={units}`: give only `units`")
    return units if units or log is None else "linear" if log else "log2"


@dataclass(frozen=True)
class LogScale:
    """`offset` is added to linear values before their logs are taken."""

    units: Units
    offset: float = 0.0

    @classmethod
    def of(
        cls, X: Any, units: str | None, log: bool | None, missing: Missing, layer: str | None
    ) -> tuple["LogScale", Matrix]:
        """The scale, and the matrix as taken in."""
        matrix = intake(X, units_by_log(units, log), missing, layer)
        known, (lowest, highest, _) = matrix.units.certain(), matrix.extremes
        check_scale(max(-lowest, highest, 0))
        too_high = known.name == "proportion" and highest > 1
        if too_high or (known.name not in BITS and lowest < 0):
            row, column = np.argwhere(matrix.values == (highest if too_high else lowest))[0]
            raise OptionError(
                "log" if log else "units",
                f"cannot take these values for {known.name}, as {matrix.cell(row, column)} is "
                f"{matrix.values[row, column]:g}: mend such values or mark them as missing. For "
                "values that are logs already, pass `units=log2`",
            )
        return cls(known, float(lowest == 0 and known.name in ("linear", "counts"))), matrix

    @property
    def sentence(self) -> str:
        return f"{self.units}" + f" They were tested as {self.formula}." * (self.formula != "x")

    @property
    def formula(self) -> str:
        """What a test makes of a value x."""
        if self.units.name == "counts":
            return "log2 counts per million"
        if self.units.name == "proportion":
            return f"log2((x + {PROPORTION_OFFSET}) / (1 - x + {PROPORTION_OFFSET}))"
        if self.units.name in BITS:
            return "x" if self.units.name == "log2" else f"{BITS[self.units.name]:.4g} x"
        return "log2(x + 1)" if self.offset else "log2(x)"

    def logs(self, values: Floats) -> Doubles:
        values = values.astype(np.float64, copy=False)
        if self.units.name == "proportion":
            return np.log2((values + PROPORTION_OFFSET) / (1 - values + PROPORTION_OFFSET))
        if self.units.name in BITS:
            return values * BITS[self.units.name]
        return np.log2(values + self.offset)

    def slopes(self, values: Floats) -> Doubles | float:
        """The derivative of `logs`."""
        if self.units.name == "proportion":
            return BITS["ln"] * sum(
                1 / (x.clip(0) + PROPORTION_OFFSET) for x in (values, 1 - values)
            )
        return BITS.get(self.units.name) or BITS["ln"] / (values + self.offset).clip(1e-30)

    def shifted(self, values: Floats, shifts: Doubles) -> Floats:
        """The values, in their units, after their logs have risen by `shifts`. Zeros stay zero."""
        if self.units.name in BITS:
            return values + shifts / BITS[self.units.name]
        scaled = values * np.exp2(shifts)
        return scaled / (scaled + 1 - values) if self.units.name == "proportion" else scaled


def in_pieces(work: Callable[[slice], Result], rows: int, width: int, run: Runtime) -> list[Result]:
    """Call `work` on slices that cover the rows, on all threads: NumPy lets go of the GIL."""
    step = max(PIECE_CELLS // width, 1)
    pieces = [slice(start, start + step) for start in range(0, rows, step)]
    if run.threads == 1 or len(pieces) < 4:
        return list(map(work, pieces))
    with ThreadPoolExecutor(run.threads) as pool:
        return list(pool.map(work, pieces))
