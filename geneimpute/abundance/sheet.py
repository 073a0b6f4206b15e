"""What is known of each sample, gathered from the arguments, a sample sheet and annotations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.design import Design
from ..core.matrix import Matrix
from ..errors import OptionError, renaming_option, some_of
from ..selection.annotations import annotated, sample_annotations


@dataclass(frozen=True)
class Sheet:
    """`columns` are those of the argument `design`; `data` may bring annotations of its own."""

    data: Any
    matrix: Matrix
    columns: dict[str, Any] | None

    @classmethod
    def of(cls, data: Any, matrix: Matrix, design: Any) -> "Sheet":
        """A frame's rows go by its index; if it has none, by a column of names, or in order."""
        if design is None and hasattr(data, "obs_names"):
            # As arrays, AnnData's columns keep their categories.
            return cls(data, matrix, {str(name): each.array for name, each in data.obs.items()})
        if design is None:
            return cls(data, matrix, None)
        if (columns := _columns_of(design)) is None:
            raise OptionError(
                "design",
                "must be a table with a row for each sample, such as read_design gives, not "
                f"{design!r:.60}",
            )
        if isinstance(getattr(design, "index", None), pd.RangeIndex):
            samples = set(() if matrix.samples is None else matrix.samples)
            names = next((each for each in columns.values() if set() < samples <= {*each}), None)
            columns = {
                name: pd.Series(each.array, names) if names is not None else each.array
                for name, each in columns.items()
            }
        return cls(data, matrix, columns)

    def headings(self) -> list[str]:
        annotations = (name for name, _ in sample_annotations(self.data))
        return list(dict.fromkeys([*(self.columns or ()), *annotations]))

    def labels(self, given: Any, option: str, keep_order: bool = False) -> pd.Series:
        """Categories, from a label for each sample or the name of a column.

        They are in the order of the alphabet or of their numbers. `keep_order` spares that of a
        categorical column.
        """
        given = self._looked_up(given, option)
        with renaming_option("groups", option):
            design = Design.of(self.matrix, given)
        assert design.groups is not None
        names = design.group_names
        codes = np.where(design.groups < len(names), design.groups, -1)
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
            return annotated(self.data, given, option)
        for same in str, str.lower:
            if found := [each for name, each in self.columns.items() if same(name) == same(given)]:
                return found[0]
        if sample_annotations(self.data):
            return annotated(self.data, given, option)
        offered = some_of([f"'{name}'" for name in self.columns], 12)
        has = f"the sheet's columns are {offered}" if offered else "the label file has no columns"
        raise OptionError(option, f"names '{given}', but {has}")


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
            numbered = {f"{unnamed} {at}": each for at, each in enumerate(series, 1)}
            return {name: name for name in names} | numbered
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
