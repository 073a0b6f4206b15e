"""The labelled samples that a classifier learns from, and their folds for cross-validation."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._kernels import winsorise
from ..arrays import Doubles, Floats, Indexes
from ..core.design import labels_of
from ..core.matrix import Matrix, check_scale
from ..core.normalisation import Normalisation
from ..core.runtime import Runtime
from ..errors import InputError, OptionError, StudyWarning, require, some_of, warn_caller
from ..factor.regularised import nearest_samples
from ..options import Option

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
MOST_COPIES = 10
# Copies share more than half of what sets them apart from the nearest other sample.
COPY_DISTANCE = 0.5
_FILTERS = Lock()


class Classes(NamedTuple):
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
    genes: Sequence[Any] | None
    samples: Sequence[Any] | None

    @classmethod
    def of(
        cls,
        matrix: Matrix,
        labels: Any,
        patients: Any,
        class_weight: Any,
        normalise: str,
        run: Runtime,
    ) -> "Cohort":
        matrix, labels, patients = only_labelled(matrix, labels, patients)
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
        names = matrix.genes, matrix.samples
        return cls(values, columns, *classes, groups, weights, normalisation, *names)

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
    patients_of = pd.Series(codes).groupby(classes.codes).nunique()
    if lone := [f"'{classes.names[code]}'" for code in patients_of.index[patients_of == 1]]:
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


def draw_folds(
    codes: Indexes, patients: Indexes | None, folds: int, rng: np.random.Generator
) -> Indexes:
    """Each sample's fold, from 0 up, with the classes spread evenly and each patient in one fold.

    The patients are dealt out, each counting for the smallest class that it has a sample of.
    StratifiedGroupKFold is slower, and before scikit-learn 1.8 does not stratify if it shuffles.
    As many folds as patients, or as samples, leave one out at a time.
    """
    units = np.arange(len(codes)) if patients is None else patients
    by_size = np.argsort(np.bincount(codes)[codes], kind="stable")
    strata = codes[by_size[np.unique(units[by_size], return_index=True)[1]]]
    units, largest = np.unique(units, return_inverse=True)[1], int(np.bincount(strata).max())
    if folds >= len(strata) or largest == 1:
        return units
    splitter = require("sklearn.model_selection", "sklearn").StratifiedKFold
    splits = splitter(min(folds, largest), shuffle=True, random_state=int(rng.integers(2**32)))
    fold_of = np.empty(len(strata), np.intp)
    # A class smaller than the number of folds is simply absent from some, and needs no warning.
    # The lock is because the warnings' filters belong to the whole process.
    with _FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held) in enumerate(splits.split(strata, strata)):
            fold_of[held] = fold
    return fold_of[units]


def near_copies(values: Floats, codes: Indexes, run: Runtime) -> Indexes:
    """A number for each sample, which it shares with its near-copies, such as technical repeats.

    Those are a few samples that all lie far nearer to each other than to any other. More than half
    of a class is never taken for copies, since that is how a distinct class looks.
    """
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import connected_components

    genes, samples = values.shape
    z, summary = winsorise.standardise(values, np.arange(samples), 1e9, run.threads, run.isa)
    if not (sds := summary[3]).any():
        return np.arange(samples)
    z *= (sds / (sds + np.median(sds[sds > 0]))).astype(np.float32)[:, None]
    nearest, squares = nearest_samples(z, min(MOST_COPIES, samples - 1), run)
    # Among few genes, such gaps come by chance: a ratio r for one sample in r^(-genes / 2).
    ratio = min(COPY_DISTANCE, (0.01 / samples) ** (2 / genes))
    sizes = 2 + np.arange(nearest.shape[1] - 1)
    gaps = squares[:, :-1] < ratio * squares[:, 1:]
    gaps &= 2 * sizes <= np.bincount(codes)[codes, None]
    rows, places = np.nonzero(sizes <= (gaps * sizes).max(axis=1, keepdims=True))
    chosen = csr_matrix((np.ones(len(rows)), (rows, nearest[rows, places])), (samples, samples))
    return connected_components(chosen.multiply(chosen.T), directed=False)[1].astype(np.intp)
