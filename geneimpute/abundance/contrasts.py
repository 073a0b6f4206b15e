"""Contrasts as users give them, turned into combinations of the model's columns."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Doubles
from ..errors import OptionError, some_of
from .formula import LinearModel

REST = "rest"


@dataclass(frozen=True, eq=False)
class Contrast:
    """`words` are a group and its reference, or one term or expression. `rows` are tested for 0."""

    words: tuple[str, ...]
    rows: Doubles

    @property
    def name(self) -> str:
        return " vs ".join(self.words)


def labels_in(given: Any) -> list[str]:
    """All that a contrast, or a list of them, names."""
    if _is_sequence(given):
        return [label for each in given for label in labels_in(each)]
    return [f"{given:.15g}" if isinstance(given, float) else str(given)]


def contrasts_of(given: Any, model: LinearModel) -> tuple[list[Contrast], bool]:
    """The contrasts, and whether they were given as a list."""
    reader = _Reader(model)
    if given is None:
        return [reader.default()], False
    listed = (
        _is_sequence(given)
        and len(given) > 0
        and (
            any(map(_is_sequence, given))
            or (isinstance(given, list) and not any(map(reader.places.get, labels_in(given))))
        )
    )
    found = [reader.read(each) for each in (given if listed else [given])]
    return list({each.words: each for each in found}.values()), listed


def _is_sequence(given: Any) -> bool:
    return isinstance(given, list | tuple | np.ndarray | pd.Index) and getattr(given, "ndim", 1) > 0


class _Reader:
    """`places` has the factors and levels that a name may mean: 'treated', or 'drug[treated]'."""

    def __init__(self, model: LinearModel) -> None:
        self.model, self.mean_row = model, cache(model.mean_row)
        self.places: dict[str, list[tuple[str, Any]]] = {}
        self.factors = [name for name in model.factors if name in model.named]
        for factor in self.factors:
            for name, level in model.levels(factor).items():
                for spelling in name, f"{factor}[{name}]":
                    self.places.setdefault(spelling, []).append((factor, level))

    def default(self) -> Contrast:
        """Of a single factor with two levels, or a single number."""
        if len(self.model.named) == 1:
            if not self.factors:
                return self.read(next(iter(self.model.terms)))
            if len(levels := self.model.levels(self.factors[0])) == 2:
                return self.read(tuple(levels)[::-1])
        raise OptionError("contrast", f"is needed, to say what to test: {self._offered()}")

    def read(self, given: Any) -> Contrast:
        if isinstance(given, str):
            columns = self.model.spec.column_names
            if (term := self._term_named(given)) is not None:
                return Contrast((given,), self._term(term))
            if given in columns:
                return Contrast((given,), np.eye(len(columns))[[columns.index(given)]])
            if given not in self.places:
                return Contrast((given,), self._sum(given))
        words = labels_in(given)
        if not _is_sequence(given) or len(given) != 2 or len(set(words)) != 2:
            raise OptionError(
                "contrast",
                "must be two different groups, the reference last, or a term of the formula, or a "
                f"list of those, not {given!r:.80}",
            )
        return Contrast(tuple(words), self._difference(*words)[None])

    def _term_named(self, text: str) -> str | None:
        """Spaces, and the order of an interaction's factors, do not matter."""
        terms = {frozenset(term.replace(" ", "").split(":")): term for term in self.model.terms}
        return terms.get(frozenset(text.replace(" ", "").replace("`", "").split(":")))

    def _difference(self, name: str, reference: str) -> Doubles:
        factor, level = self._place(name)
        if reference == REST and REST not in self.places:
            others = [each for each in self.model.levels(factor).values() if each != level]
        elif (other := self._place(reference))[0] == factor:
            others = [other[1]]
        else:
            raise OptionError(
                "contrast", f"compares '{name}' of '{factor}' with '{reference}' of '{other[0]}'"
            )
        rows = [self.mean_row(factor, level) - self.mean_row(factor, each) for each in others]
        return np.mean(rows, axis=0)

    def _place(self, name: str) -> tuple[str, Any]:
        if not (places := self.places.get(name)):
            raise OptionError("contrast", f"names '{name}', but {self._offered()}")
        if len(places) > 1:
            spellings = " or ".join(f"'{factor}[{name}]'" for factor, _ in places)
            raise OptionError("contrast", f"names '{name}', which could be {spellings}")
        return places[0]

    def _term(self, term: str) -> Doubles:
        at = self.model.terms[term]
        rows = np.eye(self.model.columns.shape[1])[at]
        # Without an intercept, a factor has a column for every level: their differences are meant.
        every_level = len(at) > 1 and (self.model.columns[:, at].sum(axis=1) == 1).all()
        return rows[1:] - rows[0] if every_level else rows

    def _sum(self, text: str) -> Doubles:
        """Such as 'a - (b + c) / 2', of levels or columns. Commas part the rows of an F-test."""
        from formulaic.errors import FormulaicError
        from formulaic.utils.constraints import LinearConstraints

        columns = list(self.model.spec.column_names)
        levels = [name for name in self.places if name not in columns]
        try:
            parsed = LinearConstraints.from_spec(text, columns + levels)
        except (KeyError, FormulaicError, RuntimeError, ValueError, ZeroDivisionError) as error:
            unknown = error.args[0] if isinstance(error, KeyError) else text
            raise OptionError("contrast", f"names '{unknown}', but {self._offered()}") from None
        rows, weights = np.split(parsed.constraint_matrix, [len(columns)], axis=1)
        if parsed.constraint_values.any() or not np.allclose(weights.sum(axis=1), 0):
            raise OptionError(
                "contrast", f"must be a difference, whose groups' weights sum to 0, not '{text}'"
            )
        for at in np.flatnonzero(weights.any(axis=0)):
            rows = rows + weights[:, [at]] * self.mean_row(*self._place(levels[at]))
        return rows

    def _offered(self) -> str:
        levels = [f"'{name}'" for factor in self.factors for name in self.model.levels(factor)]
        terms = some_of([f"'{name}'" for name in self.model.terms], 12)
        groups = f"the groups are {some_of(levels, 12)}, and " if levels else ""
        return f"{groups}the terms are {terms}"
