"""The labelled samples that a classifier learns from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Doubles, Floats, Indexes
from ..core.design import labels_of
from ..core.matrix import Matrix, check_scale
from ..core.normalisation import Normalisation
from ..core.runtime import Runtime
from ..errors import InputError, OptionError, StudyWarning, some_of, warn_caller
from ..options import Option
from .folds import draw_folds, near_copies

# Inner folds stop once they have scored this many samples: they settle only a handful of numbers.
ENOUGH_SCORED = 200
WEIGHT = Option("class_weight", float, minimum=1e-6, maximum=1e6)
# A small class is weighted up until it counts for this share of the largest.
LEAST_SHARES = {"auto": 0.5, "balanced": 1.0, "none": 0.0}
# The mean and sd of fewer values would give those samples' values away in a model file.
FEWEST_VALUES = 3
NORMALISE = Option(
    "normalise",
    str,
    "auto",
    "'auto' turns counts into logs that allow for depth, and 'log' logs intensities too. Ranks "
    "within each sample suit a classifier for other studies.",
    choices=("auto", "log", "ranks", "none"),
)


@dataclass(frozen=True)
class Classes:
    """`names` are sorted, and `codes` gives each sample's place among them."""

    names: list[Any]
    codes: Indexes

    @classmethod
    def of(cls, given: list[Any], matrix: Matrix) -> "Classes":
        """At least two classes, each of at least two samples, and values to tell them by."""
        try:
            names = sorted(set(given))
        except TypeError:
            raise InputError("the labels must be all text or all numbers") from None
        if len(names) < 2:
            raise InputError(f"there is only one class, '{names[0]}': at least two are needed")
        places = {name: code for code, name in enumerate(names)}
        codes = np.array([places[label] for label in given], np.intp)
        sizes = np.bincount(codes)
        if lone := [
            f"'{given[j]}' ({matrix.sample(j)})" for j in np.flatnonzero(sizes[codes] == 1).tolist()
        ]:
            raise InputError(
                f"class {some_of(lone)} has only one sample, so its spread is unknown: "
                "drop that sample, or merge its class with another"
            )
        lowest, highest, _ = matrix.extremes
        if lowest > highest:
            raise InputError("every value is missing")
        check_scale(max(highest, -lowest))
        return cls(names, codes)


def only_labelled(
    matrix: Matrix, labels: Any, patients: Any = None, quietly: bool = False
) -> tuple[Matrix, list[Any], list[Any] | None]:
    """The samples that have a label, with their labels and patients."""
    labels = labels_of(labels, matrix, "labels")
    patients = None if patients is None else labels_of(patients, matrix, "patients")
    kept = [j for j, label in enumerate(labels) if label is not None]
    if len(kept) == len(labels):
        return matrix, labels, patients
    if not kept:
        raise OptionError("labels", "has no label for any sample")
    if not quietly:
        blank = [matrix.sample(j) for j, label in enumerate(labels) if label is None]
        warn_caller(
            StudyWarning(f"{len(blank)} sample(s) without a label left out: {some_of(blank)}")
        )
    samples = kept if matrix.samples is None else [matrix.samples[j] for j in kept]
    part = Matrix(matrix.values.take(kept, axis=1), matrix.genes, samples, known=matrix.known)
    return part, [labels[j] for j in kept], patients and [patients[j] for j in kept]


@dataclass(frozen=True)
class Cohort:
    """Only the `columns` of `values` may be read. `codes` and `patients` have one for each.

    class_weight: a weight for each class, or a key of LEAST_SHARES.
    """

    values: Floats
    columns: Indexes
    classes: list[Any]
    codes: Indexes
    patients: Indexes | None
    class_weight: Doubles | str
    normalisation: Normalisation

    @classmethod
    def of(
        cls,
        matrix: Matrix,
        labels: list[Any],
        patients: list[Any] | None,
        class_weight: Any,
        normalise: str,
        run: Runtime,
    ) -> "Cohort":
        classes = Classes.of(labels, matrix)
        weights, normalise = _weights(class_weight, classes.names), NORMALISE.check(normalise)
        gaps = np.isnan(matrix.values)
        if empty := [matrix.sample(j) for j in np.flatnonzero(gaps.all(axis=0)).tolist()]:
            raise InputError(f"sample {some_of(empty)} has no observed value: drop it")
        if (rare := gaps.shape[1] - gaps.sum(axis=1) < FEWEST_VALUES).any():
            matrix = replace(matrix, values=np.where(rare[:, None], np.nan, matrix.values))
        normalisation = Normalisation.learn(matrix, normalise)
        values, columns = normalisation.apply(matrix, run).values, np.arange(len(classes.codes))
        if patients is None:
            groups = _groups_of_copies(near_copies(values, classes.codes, run), matrix)
        else:
            groups = _patient_codes(patients, matrix, classes)
        return cls(values, columns, classes.names, classes.codes, groups, weights, normalisation)

    @property
    def weights(self) -> Doubles:
        """Of each sample, with a mean of 1."""
        if isinstance(self.class_weight, str):
            sizes = np.bincount(self.codes)[self.codes]
            weights = np.maximum(LEAST_SHARES[self.class_weight] * sizes.max() / sizes, 1)
        else:
            weights = self.class_weight[self.codes]
        return weights / weights.mean()

    @property
    def parameters(self) -> dict[str, Any]:
        """For a report."""
        weights: Any = self.class_weight
        if not isinstance(weights, str):
            weights = dict(zip(map(str, self.classes), weights.tolist(), strict=True))
        return {"class_weight": weights} | self.normalisation.to_dict()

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


def _groups_of_copies(groups: Indexes, matrix: Matrix) -> Indexes | None:
    if not (shared := np.flatnonzero(np.bincount(groups) > 1)).size:
        return None
    names = [" = ".join(map(matrix.sample, np.flatnonzero(groups == n).tolist())) for n in shared]
    message = (
        f"{len(names)} set(s) of samples are near-copies, as technical repeats are, so each set is "
        f"kept in one fold: {some_of(names, 3)}. Give `patients` to say which belong together"
    )
    warn_caller(UserWarning(message))
    return groups


def _patient_codes(patients: list[Any], matrix: Matrix, classes: Classes) -> Indexes:
    if blank := [matrix.sample(j) for j, patient in enumerate(patients) if patient is None]:
        raise InputError(f"the patient of sample {some_of(blank)} is missing: label or drop it")
    codes = pd.Series(patients).factorize()[0]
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


def _weights(given: Any, classes: list[Any]) -> Doubles | str:
    if given is None or (isinstance(given, str) and given.lower() in LEAST_SHARES):
        return (given or "auto").lower()
    if not isinstance(given, Mapping):
        wanted = "'balanced', 'auto', 'none' or a weight for each class"
        raise OptionError("class_weight", f"must be {wanted}, not {given!r:.60}")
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
