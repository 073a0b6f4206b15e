"""What a matrix's numbers are. docs/intake.md has these rules in words."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Doubles, Floats
from ..errors import OptionError
from ..options import Option
from .model_file import storable
from .scale import sorted_cells, wants_logs

UNITS = Option(
    "units",
    str,
    help="What the values are. By default the file's format says, or else the values.",
    optional=True,
    choices=("counts", "linear", "log2", "ln", "log10", "proportion"),
)
# The log2 of one unit of each kind of log.
BITS = {"log2": 1.0, "ln": 1 / np.log(2), "log10": 1 / np.log10(2)}
GIVEN, FROM_FILE = "as given", "as the file says"
# Log2 intensities lie between these, and no logs span more than the second.
LOG_INTENSITIES = (5, 64)
# Skewed ratios span at least this factor. Logs that are as skewed lie far closer together.
LEAST_RATIO_SPAN = 8
# Counts start at the first of these or under it, and whole intensities at the second or over it.
LOWEST_WHOLE = (10, 1000)
# A lowest value that this share of the cells equals is a floor, which filtered counts do not have.
FLOOR_SHARE = 0.02
# Values under 1 whose median is below this are amounts as shares of their total.
TINY = 0.01
WITNESSES = 32


@storable("Units")
@dataclass(frozen=True)
class Units:
    """`name` is one of the choices of `UNITS`, and `reason` says how that is known.

    `rival` names other units that fit as well, and would change a test or a log.
    """

    name: str
    reason: str
    rival: str = ""

    @classmethod
    def given(cls, name: str | None) -> "Units | None":
        return None if (name := UNITS.check(name)) is None else cls(name, GIVEN)

    @classmethod
    def of_values(cls, values: Floats, lowest: float, highest: float) -> "Units":
        """The last resort. A constant added to logs changes nothing, short of an absurd one."""
        cells = sorted_cells(values)
        if cells.size and 0 < lowest <= highest <= 1 and cells[cells.size // 2] < TINY:
            return cls("linear", "the values are positive, and most are tiny")
        if not cells.size or 0 <= lowest <= highest <= 1:
            return cls("proportion", "the values lie from 0 to 1")
        whole = lowest >= 0 and np.array_equal(cells, np.rint(cells))
        low, middle, high = cells[[cells.size // 1000, cells.size // 2, -1 - cells.size // 1000]]
        wide, skewed = high - low > LOG_INTENSITIES[1], wants_logs(cells[cells > cells[0]])
        amounts = wide or (skewed and 0 < LEAST_RATIO_SPAN * lowest < high)
        if whole and (lowest == 0 or (amounts and lowest <= LOWEST_WHOLE[0])):
            return cls("counts", f"the values are whole numbers from {lowest:g} up")
        if not amounts and middle > 2 * LOG_INTENSITIES[1]:
            return cls("linear", "the values are large for logs, yet close together", "log2")
        if not amounts:
            return cls("log2", "assumed, since the values look like logs")
        if not skewed and 0 <= lowest <= highest <= 100:
            return cls("linear", "the values lie from 0 to 100, as percentages do", "proportion")
        floored = np.mean(cells == cells[0]) > FLOOR_SHARE
        if whole and lowest < LOWEST_WHOLE[1] and not (floored or np.isnan(values).any()):
            return cls("linear", f"the values are whole numbers from {lowest:g} up", "counts")
        return cls("linear", "the values are too spread out or too skewed for logs")

    @property
    def is_log(self) -> bool:
        return self.name in BITS

    @property
    def is_amount(self) -> bool:
        """Whether logs are what a model wants of them."""
        return self.name in ("counts", "linear") and self.rival != "proportion"

    @property
    def is_stated(self) -> bool:
        """By the user or by the file."""
        return self.reason in (GIVEN, FROM_FILE)

    def have_a_floor(self, lowest: float) -> bool:
        """Whether fills may be clipped at 0. Not for stated logs, unless their lowest is 0."""
        return not (self.is_log and self.is_stated) or lowest == 0

    def certain(self, *rivals: str) -> "Units":
        """Return self, but raise if there is a `rival`. Given `rivals`, only those count."""
        if not self.rival or (rivals and self.rival not in rivals):
            return self
        first = "divide them by 100 and " * (self.rival == "proportion")
        raise OptionError(
            "units",
            f"is needed: the values could be {self.name} ({self.reason}), but also {self.rival}, "
            f"and the result depends on which. Pass `units={self.name}`, or {first}pass "
            f"`units={self.rival}`",
        )

    def without_cohort(self) -> "Units":
        """For a model file: a reason may quote the lowest value."""
        quotes = any(map(str.isdigit, self.reason))
        return replace(self, reason="as the training values showed") if quotes else self

    def to_dict(self) -> dict[str, str]:
        return {"name": self.name, "reason": self.reason}

    def __str__(self) -> str:
        return f"The values were taken for {self.name} ({self.reason})."


@dataclass(frozen=True)
class Declared:
    """Units that travel with a table or a frame, for as long as its values are the same ones.

    pandas hands a frame's `attrs` on to its logarithm. So a few of the larger values go along as
    `witnesses`, out of so many `cells`, and the units hold only while those are still there.
    """

    units: Units
    witnesses: tuple[float, ...] = ()
    cells: int = 0

    @classmethod
    def by_file(cls, name: str | None) -> "Declared | None":
        return None if name is None else cls(Units(name, FROM_FILE))

    @classmethod
    def from_attrs(cls, attrs: Any) -> "Declared | None":
        """A bare name is the user's word. Another library's `units` are none of ours."""
        given = attrs.get("units")
        if isinstance(given, str) and given.lower() in UNITS.choices:
            return cls(Units(given.lower(), GIVEN))
        if not (isinstance(given, dict) and "witnesses" in given):
            return None
        units = Units(given["name"], given["reason"])
        return cls(units, tuple(given["witnesses"]), given["cells"])

    def attrs(self) -> dict[str, Any]:
        """Plain, so that pandas can write them to Parquet."""
        evidence = {"witnesses": list(self.witnesses), "cells": self.cells}
        return {"units": self.units.to_dict() | evidence}

    def witnessed(self, values: Floats) -> "Declared":
        distinct = np.unique(_single(sorted_cells(values)))
        larger = distinct[distinct.size // 2 :]
        witnesses = larger[:: larger.size // WITNESSES + 1]
        return replace(self, witnesses=tuple(witnesses.tolist()), cells=values.size)

    def holds_for(self, values: Floats) -> bool:
        """Rows and columns may have been dropped, moved or renamed, and gaps filled."""
        if not self.witnesses:
            return True
        witnesses = np.array(self.witnesses, np.float32)
        # A quarter of those expected; rounded values can bring back one or two by chance.
        needed = max(witnesses.size * min(values.size / self.cells, 1) / 4, 1)
        for cells in map(_single, (sorted_cells(values), values)):
            if np.unique(cells[np.isin(cells, witnesses)]).size >= needed:
                return True
        return False


def _single(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)


def log_counts(counts: Floats, depths: Doubles) -> Doubles:
    """Log2 counts per million, as voom takes them. `depths` are the samples' library sizes."""
    return np.log2((counts + 0.5) * (1e6 / (depths + 1)))
