"""The samples' classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Indexes
from ..core.alignment import labels_by_sample
from ..core.matrix import Matrix
from ..errors import InputError, some_of


@dataclass(frozen=True)
class Classes:
    """`names` are sorted, and `codes` gives each sample's place among them."""

    names: list[Any]
    codes: Indexes

    @classmethod
    def of(cls, labels: Any, matrix: Matrix) -> "Classes":
        """At least two classes, each of at least two samples."""
        given = one_for_each_sample(labels, matrix, "label")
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
        return cls(names, codes)


def one_for_each_sample(labels: Any, matrix: Matrix, noun: str) -> list[Any]:
    """Plain Python values, none of them blank. The option at fault is the plural of `noun`."""
    if isinstance(labels, np.ndarray) and labels.ndim == 1:
        labels = labels.tolist()
    given = [
        label.item() if isinstance(label, np.generic) else label
        for label in labels_by_sample(labels, matrix, f"{noun}s")
    ]
    if blank := [matrix.sample(j) for j, label in enumerate(given) if _is_blank(label)]:
        raise InputError(f"the {noun} of sample {some_of(blank)} is missing: label or drop it")
    return given


def _is_blank(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    return str(label) in ("None", "nan", "<NA>", "NaT")
