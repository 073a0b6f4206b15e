"""The linear model of a study, from a formula or from the arguments that are short for one."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Doubles, Indexes
from ..errors import InputError, OptionError, some_of
from .sheet import Sheet, as_number, several

# A name between backticks, or a bare one that is no function, keyword or part of a text.
WORD = re.compile(r"""`([^`]*)`|'[^']*'|"[^"]*"|(?<![\w.])(\w+)\b(?!\s*[(.=])""")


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
        numbers = self.frame.groupby(factors, observed=True).ngroup().to_numpy(np.intp)
        firsts = self.frame[factors].iloc[np.unique(numbers, return_index=True)[1]]
        names = [{value: name for name, value in self.levels(each).items()} for each in factors]
        cells = firsts.itertuples(index=False)
        return numbers, [".".join(map(dict.__getitem__, names, cell)) for cell in cells]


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
