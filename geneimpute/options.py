"""Declare a method's options once; validation, flags and estimator parameters derive from that.

    @dataclass(frozen=True)
    class KnnOptions:
        k: int = option(10, "Number of donor genes.", minimum=1)

A field is a bool, int, float or str, or one of those `| None`, where None means that the value
is chosen from the data.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

from .errors import OptionError

Options = TypeVar("Options")

# Kernels take counts as C ints.
LARGEST_COUNT = 2**31 - 1


@dataclass(frozen=True)
class Option:
    """One option and its valid values. `above` and `below` are exclusive bounds."""

    name: str
    kind: type
    default: Any = None
    help: str = ""
    optional: bool = False
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    below: float | None = None

    def check(self, value: Any) -> Any:
        """Return the value as a plain Python object, or raise OptionError."""
        if value is None and self.optional:
            return None
        if self.choices and isinstance(value, str):
            value = value.lower()
        if self.kind is int and isinstance(value, float | np.floating) and value % 1 == 0:
            value = int(value)  # R has no other numbers
        if not self._accepts(value):
            raise OptionError(self.name, f"must be {self.valid_values()}, not {value!r}")
        if self.kind is int and self.maximum is None and value > LARGEST_COUNT:
            raise OptionError(self.name, f"must be at most {LARGEST_COUNT}, not {value!r}")
        return self.kind(value)

    def valid_values(self) -> str:
        if self.choices:
            return "one of " + ", ".join(self.choices)
        noun = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}
        bounds = {
            "at least": self.minimum,
            "above": self.above,
            "at most": self.maximum,
            "below": self.below,
        }
        limits = " and ".join(f"{word} {at}" for word, at in bounds.items() if at is not None)
        return noun[self.kind] + (f", {limits}" if limits else "")

    def _accepts(self, value: Any) -> bool:
        if self.kind is str:
            return isinstance(value, str) and (not self.choices or value in self.choices)
        is_bool = isinstance(value, bool | np.bool_)
        if self.kind is bool or is_bool:
            return self.kind is bool and is_bool
        if not isinstance(value, Integral if self.kind is int else Real):
            return False
        number: Any = value
        return bool(
            -math.inf < number < math.inf
            and (self.minimum is None or number >= self.minimum)
            and (self.maximum is None or number <= self.maximum)
            and (self.above is None or number > self.above)
            and (self.below is None or number < self.below)
        )


def option(default: Any, help: str, **limits: Any) -> Any:
    """A dataclass field. `limits` are Option's choices, minimum, maximum, above and below."""
    return field(default=default, metadata={"help": help, **limits})


@cache
def declared_options(declaration: Any) -> dict[str, Option]:
    """The options of a dataclass whose fields were made with `option`."""
    hints = get_type_hints(declaration)
    found = {}
    for item in fields(declaration):
        kinds = get_args(hints[item.name]) or (hints[item.name],)
        found[item.name] = Option(
            item.name, kinds[0], item.default, optional=type(None) in kinds, **item.metadata
        )
    return found


def checked_options(declaration: type[Options], given: Mapping[str, Any], owner: str) -> Options:
    """Validate what the user gave, and fill in the defaults."""
    known = declared_options(declaration)  # type: ignore[arg-type]
    for name in given:
        if name not in known:
            offered = f"its options are `{'`, `'.join(known)}`" if known else "it has none"
            raise OptionError(name, f"is not an option of {owner}: {offered}")
    return declaration(**{name: known[name].check(value) for name, value in given.items()})
