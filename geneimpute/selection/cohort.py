"""The labelled samples that a classifier learns from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Doubles, Floats, Indexes
from ..core.matrix import Matrix
from ..core.runtime import Runtime
from ..errors import InputError, OptionError, some_of
from ..options import Option
from .classes import Classes, one_for_each_sample
from .folds import draw_folds
from .ranking import check_magnitude

# Inner folds stop once they have scored this many samples: they settle only a handful of numbers.
ENOUGH_SCORED = 200
WEIGHT = Option("class_weight", float, minimum=1e-6, maximum=1e6)


@dataclass(frozen=True)
class Cohort:
    """Only the `columns` of `values` may be read. `codes` and `patients` have one for each.

    class_weights: for each class, or None for equal ones. With `balanced`, they follow from the
        classes' sizes.
    """

    values: Floats
    columns: Indexes
    classes: list[Any]
    codes: Indexes
    patients: Indexes | None = None
    class_weights: Doubles | None = None
    balanced: bool = False

    @classmethod
    def of(cls, matrix: Matrix, labels: Any, patients: Any, class_weight: Any) -> "Cohort":
        classes = Classes.of(labels, matrix)
        check_magnitude(matrix.values)
        empty = np.flatnonzero(np.isnan(np.fmax.reduce(matrix.values, axis=0))).tolist()
        if empty:
            names = some_of([matrix.sample(j) for j in empty])
            raise InputError(f"sample {names} has no observed value: drop it")
        balanced = isinstance(class_weight, str) and class_weight.lower() == "balanced"
        return cls(
            matrix.values,
            np.arange(len(classes.codes)),
            classes.names,
            classes.codes,
            None if patients is None else _patient_codes(patients, matrix, classes),
            None if balanced or class_weight is None else _weights(class_weight, classes.names),
            balanced,
        )

    @property
    def weights(self) -> Doubles:
        """Of each sample, with a mean of 1."""
        if self.balanced:
            weights = 1 / np.bincount(self.codes)[self.codes]
        elif self.class_weights is not None:
            weights = self.class_weights[self.codes]
        else:
            return np.ones(len(self.codes))
        return weights / weights.mean()

    @property
    def weighting(self) -> dict[str, Any]:
        """`class_weight` for a report, if one was given."""
        if self.class_weights is None:
            return {"class_weight": "balanced"} if self.balanced else {}
        pairs = zip(map(str, self.classes), self.class_weights.tolist(), strict=True)
        return {"class_weight": dict(pairs)}

    @property
    def members(self) -> list[Indexes]:
        """The columns of each class that has any."""
        return [self.columns[self.codes == code] for code in np.unique(self.codes)]

    def only(self, places: Indexes) -> "Cohort":
        """The samples at these places in `columns`."""
        patients = None if self.patients is None else self.patients[places]
        return replace(
            self, columns=self.columns[places], codes=self.codes[places], patients=patients
        )

    def splits(self, folds: int, run: Runtime) -> Iterator[tuple[Indexes, Indexes]]:
        """The places to learn from, which hold two classes or more, and those to score."""
        fold_of, scored = draw_folds(self.codes, self.patients, folds, run.random(3, 0)), 0
        for fold in range(fold_of.max() + 1):
            known, held = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
            if scored < ENOUGH_SCORED and known.size and np.ptp(self.codes[known]) > 0:
                scored += len(held)
                yield known, held


def _patient_codes(patients: Any, matrix: Matrix, classes: Classes) -> Indexes:
    places: dict[Any, int] = {}
    given = one_for_each_sample(patients, matrix, "patient")
    codes = np.array([places.setdefault(name, len(places)) for name in given], np.intp)
    if lone := [
        f"'{name}'"
        for code, name in enumerate(classes.names)
        if np.ptp(codes[classes.codes == code]) == 0
    ]:
        raise InputError(
            f"class {some_of(lone)} comes from only one patient, so it cannot be validated on "
            "another: drop its samples, or merge it with another class"
        )
    return codes


def _weights(given: Any, classes: list[Any]) -> Doubles:
    if not isinstance(given, Mapping):
        raise OptionError(
            "class_weight", f"must be 'balanced' or a weight for each class, not {given!r:.60}"
        )
    # A command line gives names as text, whatever the labels are.
    places = {str(name): code for code, name in enumerate(classes)}
    weights = np.ones(len(classes))
    for name, weight in given.items():
        code = classes.index(name) if name in classes else places.get(str(name))
        if code is None:
            names = some_of([f"'{known}'" for known in classes])
            raise OptionError("class_weight", f"names '{name}', which is not a class ({names})")
        weights[code] = WEIGHT.check(weight)
    return weights
