"""What is known of each sample, gathered from the arguments, a sample sheet and annotations."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..core.design import looked_up, numbered
from ..core.matrix import Matrix
from ..core.names import as_text, match_samples
from ..errors import OptionError, some_of


@dataclass(frozen=True)
class Sheet:
    """`columns` are those of the argument `design`. The matrix may bring annotations of its own."""

    matrix: Matrix
    columns: dict[str, Any] | None

    @classmethod
    def of(cls, matrix: Matrix, design: Any) -> "Sheet":
        """A frame's rows go by its index; if it has none, by a column of names, or in order."""
        if design is None:
            return cls(matrix, None)
        if (columns := _columns_of(design)) is None:
            raise OptionError(
                "design",
                "must be a table with a row for each sample, such as read_design gives, not "
                f"{design!r:.60}",
            )
        if isinstance(getattr(design, "index", None), pd.RangeIndex):
            names = _column_of_names(list(columns.values()), matrix.samples)
            columns = {
                name: pd.Series(each.array, names) if names is not None else each.array
                for name, each in columns.items()
            }
        return cls(matrix, columns)

    def headings(self) -> list[str]:
        annotations = (name for name, _ in self.matrix.sample_notes())
        return list(dict.fromkeys([*(self.columns or ()), *annotations]))

    def labels(self, given: Any, option: str, keep_order: bool = False) -> pd.Series:
        """Categories, from a label for each sample or the name of a column.

        They are in the order of the alphabet or of their numbers. `keep_order` spares that of a
        categorical column.
        """
        given = self._looked_up(given, option)
        names, numbers = numbered(given, self.matrix, option)
        codes = np.where(numbers < len(names), numbers, -1)
        if isinstance(getattr(given, "dtype", None), pd.CategoricalDtype) and keep_order:
            order = [name for name in map(str, given.dtype.categories) if name in names]
        elif np.isnan([*map(as_number, names)]).any():
            order = sorted(names, key=str.casefold)
        else:
            order = sorted(names, key=float)
        return pd.Series(pd.Categorical.from_codes(codes, names)).cat.reorder_categories(order)

    def variable(self, given: Any, option: str) -> pd.Series:
        """Numbers, if all labels are numbers and were not given as categories; else `labels`."""
        labels = self.labels(given := self._looked_up(given, option), option, True)
        numbers = np.array([*map(as_number, labels.cat.categories), np.nan])
        if np.isnan(numbers[:-1]).any() or str(getattr(given, "dtype", "")) == "category":
            return labels
        return pd.Series(numbers[labels.cat.codes])

    def _looked_up(self, given: Any, option: str) -> Any:
        if not isinstance(given, str) or self.columns is None:
            return looked_up(given, self.matrix, option)
        for same in str, str.lower:
            if found := [each for name, each in self.columns.items() if same(name) == same(given)]:
                return found[0]
        if self.matrix.sample_notes():
            return looked_up(given, self.matrix, option)
        offered = some_of([f"'{name}'" for name in self.columns], 12)
        has = f"the sheet's columns are {offered}" if offered else "the label file has no columns"
        raise OptionError(option, f"names '{given}', but {has}")


def _column_of_names(columns: list[pd.Series], samples: Any) -> pd.Series | None:
    """One that has the very names, or else text that matches them all."""
    wanted = set(() if samples is None else samples)
    texts = set(map(as_text, wanted))
    exact = (each for each in columns if wanted <= {*each})
    worded = (each for each in columns if each.dtype.kind == "O")
    loose = (each for each in worded if len(match_samples(texts, map(str, each))) == len(texts))
    return next(chain(exact, loose), None) if wanted else None


def several(given: Any, unnamed: str) -> dict[str, Any]:
    """By name, the columns or names of columns in an argument that may hold several.

    Texts that repeat, or are numbers, are no names: they are one column's labels.
    """
    if given is None:
        return {}
    parts = [given] if isinstance(given, str) else given
    if isinstance(parts, list | tuple):
        names = [each for each in parts if isinstance(each, str) and np.isnan(as_number(each))]
        series = [each for each in parts if isinstance(each, pd.Series)]
        if len(set(names)) + len(series) == len(parts):
            nameless = {f"{unnamed} {at}": each for at, each in enumerate(series, 1)}
            return {name: name for name in names} | nameless
    if (columns := _columns_of(given)) is not None:
        return columns
    if (cells := np.asarray(given, object)).ndim == 2:
        return {f"{unnamed} {at}": each for at, each in enumerate(cells.T, 1)}
    return {str(getattr(given, "name", None) or unnamed): given}


def _columns_of(given: Any) -> dict[str, Any] | None:
    """Of a data frame, or of a mapping of names to columns."""
    if hasattr(given, "columns"):
        return {str(name): given[name] for name in given.columns}
    if isinstance(given, Mapping) and not any(map(pd.api.types.is_scalar, given.values())):
        return {str(name): each for name, each in given.items()}
    return None


def as_number(label: Any) -> float:
    """NaN if it is none."""
    try:
        return float(label)
    except (TypeError, ValueError):
        return np.nan
