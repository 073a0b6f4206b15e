"""The linear model of a study, from its sample sheet and a formula or the arguments for one."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Doubles, Indexes
from ..core.design import annotation_named, numbered
from ..core.matrix import Matrix
from ..core.names import as_text, match_samples
from ..errors import InputError, OptionError, some_of

# A name between backticks, or a bare one that is no function, keyword or part of a text.
WORD = re.compile(r"""`([^`]*)`|'[^']*'|"[^"]*"|(?<![\w.])(\w+)\b(?!\s*[(.=])""")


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
        return pd.Series(pd.Categorical.from_codes(codes, names).reorder_categories(order))

    def variable(self, given: Any, option: str) -> pd.Series:
        """Numbers, if all labels are numbers and were not given as categories; else `labels`."""
        labels = self.labels(given := self._looked_up(given, option), option, True)
        numbers = np.array([*map(as_number, labels.cat.categories), np.nan])
        if np.isnan(numbers[:-1]).any() or str(getattr(given, "dtype", "")) == "category":
            return labels
        return pd.Series(numbers[labels.cat.codes])

    def _looked_up(self, given: Any, option: str) -> Any:
        if not isinstance(given, str) or self.columns is None:
            return annotation_named(given, self.matrix, option)
        for same in str, str.lower:
            if found := [each for name, each in self.columns.items() if same(name) == same(given)]:
                return found[0]
        if self.matrix.sample_notes():
            return annotation_named(given, self.matrix, option)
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


@dataclass(frozen=True)
class LinearModel:
    """`samples` are the matrix's columns that take part, and the rows of `frame` and `columns`.

    frame: the variables. `spec` is formulaic's recipe for turning them into `columns`.
    grouping: the variable that holds the argument `groups`, if that was given.
    named: the variables of the formula, as opposed to the `batches` and `covariates`.
    left_out: by reason, the names of the samples that do not take part.
    """

    samples: Indexes
    frame: pd.DataFrame
    spec: Any
    columns: Doubles
    grouping: str | None
    named: list[str]
    left_out: dict[str, list[str]]

    @classmethod
    def of(
        cls,
        sheet: Sheet,
        formula: str | None,
        groups: Any,
        batches: Any,
        covariates: Any,
        compared: Collection[str],
    ) -> "LinearModel":
        """A group of one sample is left out, unless it is among the labels `compared`."""
        grouping = None if groups is None else groups if isinstance(groups, str) else "group"
        variables = {} if grouping is None else {grouping: sheet.labels(groups, "groups")}
        if formula is not None:
            variables = _variables_of(formula, sheet, variables)
        elif grouping is None:
            raise OptionError("groups", "is needed: give a label for each sample, or a `formula`")
        named, terms = list(variables), [formula or f"~ {_quoted(grouping or '')}"]
        for name, given in several(batches, "batches").items():
            terms.append(_added(variables, name, sheet.labels(given, "batches")))
        for name, given in several(covariates, "covariate").items():
            terms.append(_added(variables, name, _numbers(sheet, name, given)))
        frame = pd.DataFrame(variables, range(sheet.matrix.values.shape[1]))
        frame, left_out = _usable(frame, sheet, grouping if formula is None else None, compared)
        with _formula_errors():
            from formulaic import model_matrix

            built = model_matrix(
                " + ".join(terms), frame, context={}, output="numpy", na_action="raise"
            )
        columns = np.array(built, np.float64)
        if not (columns.size and np.isfinite(columns).all()):
            raise OptionError("formula", "must have terms, and give each sample finite numbers")
        samples = frame.index.to_numpy()
        return cls(samples, frame, built.model_spec, columns, grouping, named, left_out)

    @property
    def terms(self) -> dict[str, list[int]]:
        """Each term's columns, but for the intercept."""
        return {str(term): at for term, at in self.spec.term_indices.items() if term != "1"}

    @property
    def factors(self) -> list[str]:
        """The variables that the formula takes for categories."""
        found = {
            name
            for factor, names in self.spec.factor_variables.items()
            if factor in self.spec.factor_contrasts
            for name in names
        }
        return [name for name in self.frame if name in found]

    def levels(self, factor: str) -> dict[str, Any]:
        """By name, the reference first."""
        values = self.frame[factor].drop_duplicates().sort_values()
        return {value if isinstance(value, str) else f"{value:.15g}": value for value in values}

    def mean_row(self, factor: str, level: Any) -> Doubles:
        """The mean of `columns`, had all samples been at that level of the factor."""
        terms = [term for term, names in self.spec.term_variables.items() if factor in names]
        if all(self.spec.term_variables[term] & {*self.frame} == {factor} for term in terms):
            # Terms of the factor alone can be read off a sample, which spares evaluating them.
            own = [at for term in terms for at in self.spec.term_indices[term]]
            row = self.columns.mean(axis=0)
            row[own] = self.columns[np.argmax(self.frame[factor] == level), own]
            return row
        frame = self.frame.copy()
        frame.loc[:, factor] = level
        return np.array(self.spec.get_model_matrix(frame), np.float64).mean(axis=0)

    def groups(self, rows: Doubles) -> tuple[Indexes, list[str]]:
        """Each sample's group, and the groups' names, for tests of these combinations of columns.

        Groups are the cells of the factors that are tested, and of those that interact with them.
        """
        variables = [set(self.spec.term_variables[term]) for term in self.spec.terms]
        used = [rows[:, at].any() for at in self.spec.term_indices.values()]
        tested = set().union(*(names for names, some in zip(variables, used, strict=True) if some))
        linked = set().union(*(names for names in variables if names & tested))
        if not (factors := [name for name in self.factors if name in linked]):
            return np.zeros(len(self.frame), np.intp), ["samples"]
        codes = [pd.factorize(self.frame[name], sort=True)[0] for name in factors]
        cells, numbers = np.unique(codes, axis=1, return_inverse=True)
        names = [np.take([*self.levels(name)], cells[at]) for at, name in enumerate(factors)]
        return numbers.ravel(), [*map(".".join, zip(*names, strict=True))]


def _variables_of(formula: Any, sheet: Sheet, given: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """The columns that the formula names. `given` holds the groups, if there are any."""
    if not isinstance(formula, str) or "|" in formula or "~" in formula.strip()[1:] or not formula:
        raise OptionError(
            "formula",
            f"must be a text such as '~ bait * drug + plate', not {formula!r:.60}. Nothing stands "
            "before the ~, and a random effect is given as `subjects`",
        )
    with _formula_errors():
        from formulaic import Formula

        required = Formula(formula).required_variables
    # The library passes over a column in a spline, or one named like a function, such as 'center'.
    words = {quoted or bare for quoted, bare in WORD.findall(formula)}
    names = sorted(required | (words & {*sheet.headings(), *given}), key=formula.find)
    if unused := [name for name in given if name not in names]:
        raise OptionError("formula", f"must use the `groups`, under the name '{unused[0]}'")
    return {
        str(name): given[name] if name in given else sheet.variable(str(name), "formula")
        for name in names
    }


@contextmanager
def _formula_errors() -> Iterator[None]:
    from formulaic.errors import FormulaicError

    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError) as error:
        raise OptionError("formula", f"cannot be used: {str(error).splitlines()[0]}") from None


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) else f"`{name}`"


def _added(variables: dict[str, pd.Series], name: str, column: pd.Series) -> str:
    """Returns the term, whose name is not yet taken."""
    while name in variables:
        name += "'"
    variables[name] = column
    return _quoted(name)


def _numbers(sheet: Sheet, name: str, given: Any) -> pd.Series:
    labels = sheet.labels(given, "covariates")
    numbers = labels.astype(object).map(as_number)
    for sample in labels.index[labels.notna() & numbers.isna()]:
        raise OptionError(
            "covariates",
            f"must be numbers, but '{name}' is '{labels[sample]}' for sample "
            f"{sheet.matrix.sample(sample)}: give categories as `batches`",
        )
    return numbers


def _usable(
    frame: pd.DataFrame, sheet: Sheet, grouping: str | None, compared: Collection[str]
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The rows of the samples that take part, and the others' names by reason."""
    left_out = {}

    def without(dropped: pd.Series, reason: str) -> pd.DataFrame:
        if dropped.any():
            left_out[reason] = [sheet.matrix.sample(at) for at in frame.index[dropped]]
        return frame[~dropped]

    factors = list(frame.select_dtypes("category"))
    for name in factors:
        frame = without(frame[name].isna(), f"with no label for '{name}'")
    if grouping is not None:
        sizes = frame[grouping].value_counts(sort=False)
        lone, others = sizes.index[sizes == 1], sizes.index[sizes > 1]
        if needed := [f"'{name}'" for name in lone if name in compared or others.size < 2]:
            raise OptionError(
                "groups",
                f"has only one sample in {some_of(needed)}: a test needs two in each group",
            )
        if others.size < 2:
            raise OptionError("groups", f"must name two groups or more, not {list(others)}")
        frame = without(frame[grouping].isin(lone), "alone in a group")
    for name in frame.columns.difference(factors):
        if lacking := [sheet.matrix.sample(at) for at in frame.index[~np.isfinite(frame[name])]]:
            raise InputError(
                f"'{name}' has no number for sample {some_of(lacking)}: give one, or leave the "
                "sample out by giving it no group"
            )
    kept = {name: frame[name].cat.remove_unused_categories() for name in factors}
    return frame.assign(**kept), left_out
