"""How to read a file."""

import csv
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.units import UNITS
from ..errors import InputError, OptionError, some_of
from ..options import checked_options, option

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "space": " "}
GAP_MARKS = ("NA", "NaN", "-NaN", "null", "N/A", "#N/A", "#NA", "<NA>")
LISTS = ("columns", "annotations", "id_column", "sample_column", "missing")


@dataclass(frozen=True)
class ReadOptions:
    """Each is an argument of `read`, and a flag of every subcommand."""

    columns: str | None = option(
        None, "The data columns, as names or patterns: 'ctrl_*,T0'. Others become annotations."
    )
    annotations: str | None = option(None, "Columns that are not data, written the same way.")
    id_column: str | None = option(None, "The column of row labels, or several, or 'none'.")
    sample_column: str | None = option(
        None, "In a long table, the column that names each line's sample, or several; or 'none'."
    )
    transpose: bool = option(False, "The file has samples in rows.")
    units: str | None = option(None, UNITS.help, choices=UNITS.choices)
    missing: str | None = option(
        None, "Further marks for a gap: 'n.d.,-999'. 'none': every number is a value."
    )
    zero_missing: bool | None = option(
        None, "Whether zero is a gap. By default, as its format has it."
    )
    drop_flagged: bool | None = option(
        None, "Leave out decoys, contaminants and doubtful rows. By default, in long reports only."
    )
    sheet: str | None = option(None, "The workbook's sheet, by name or by number from 1.")
    layer: str | None = option(None, "The h5ad layer to use in place of X.")
    header: bool | None = option(None, "Whether the table's first row names its columns.")
    skip_lines: int = option(0, "Lines to ignore at the top.", minimum=0)
    separator: str | None = option(None, "What lies between fields.", choices=tuple(SEPARATORS))
    decimal: str | None = option(None, "The decimal mark.", choices=(".", ","))
    encoding: str | None = option(None, "The text's encoding, if not UTF-8: cp1252, utf-16...")
    max_gb: float = option(4.0, "Refuse a file, unpacked, or a matrix larger than this.", above=0)

    def gap_marks(self) -> list[str]:
        return [*GAP_MARKS, *listed(self.missing)]

    def gap_numbers(self, zero_is_gap: bool) -> list[float]:
        """The marks that are numbers. `zero_is_gap` is the format's own custom."""
        numbers = [0.0] if (zero_is_gap if self.zero_missing is None else self.zero_missing) else []
        for mark in listed(self.missing):
            with suppress(ValueError):
                numbers.append(float(mark))
        return numbers

    def codes_to_find(self) -> list[float] | None:
        """`impute`'s argument `missing`: none, if the user has said that the numbers are meant."""
        return [] if self.zero_missing is False or (self.missing or "").lower() == "none" else None

    def check_size(self, size: float, what: str) -> None:
        if size > self.max_gb * 1e9:
            raise InputError(
                f"{what} takes {size / 1e9:.3g} GB or more, past the limit of {self.max_gb:g} GB: "
                "raise max_gb"
            )

    def check_cells(self, rows: int, columns: int) -> None:
        self.check_size(8 * rows * columns, f"a matrix of {rows:,} x {columns:,}")


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    """Check the options. Python callers may also give lists, numbers and literal separators."""
    plain = dict(given)
    for name, value in given.items():
        if name in LISTS and not isinstance(value, str | None):
            items = value if hasattr(value, "__iter__") else [value]
            plain[name] = ",".join('"' + str(item).replace('"', '""') + '"' for item in items)
        elif name == "sheet" and isinstance(value, int):
            plain[name] = str(value)
        elif name == "separator" and isinstance(value, str):
            words = {mark: word for word, mark in SEPARATORS.items()} | {"\\t": "tab"}
            plain[name] = words.get(value, value)
    return checked_options(ReadOptions, plain, "the reader")


def listed(text: str | None) -> list[str]:
    """Comma-separated items; one that holds a comma goes in quotes."""
    rows = csv.reader((text or "").splitlines(), skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


def matching(option: str, patterns: Sequence[str], names: Sequence[str]) -> list[int]:
    """The columns that the patterns pick. Only * is special, and case counts only if it must."""
    chosen: dict[int, None] = {}
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names if patterns else ()):
        places.setdefault(name, []).append(place)
    for pattern in patterns:
        found = places.get(pattern)
        for flags in (re.DOTALL, re.DOTALL | re.IGNORECASE):
            if not found:
                shape = re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))), flags)
                found = [place for place, name in enumerate(names) if shape.fullmatch(name)]
        if not found:
            offered = some_of([f"'{name}'" for name in names], 8)
            raise OptionError(option, f"names no column with '{pattern}': there are {offered}")
        chosen |= dict.fromkeys(found[:1] if option.endswith("_column") else found)
    return list(chosen)


def means_none(text: str | None, names: Sequence[str]) -> bool:
    return text is not None and text.lower() == "none" and text not in names


class ChosenColumns(NamedTuple):
    """The columns that the user named."""

    data: list[int]
    annotations: list[int]
    ids: list[int]
    samples: list[int]


def chosen_columns(options: ReadOptions, names: Sequence[str]) -> ChosenColumns:
    def picked(option: str) -> list[int]:
        text = getattr(options, option)
        if not text or (option.endswith("_column") and means_none(text, names)):
            return []
        return matching(option, [text] if text in names else listed(text), names)

    return ChosenColumns(
        sorted(picked("columns")), *map(picked, ("annotations", "id_column", "sample_column"))
    )
