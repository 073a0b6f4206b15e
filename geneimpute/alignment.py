"""Match labels to samples, and the genes of a new matrix to those of a fitted model."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from .errors import InputError, OptionError, some_of
from .matrix import Matrix


def labels_by_sample(labels: Any, matrix: Matrix, option: str) -> list[Any]:
    """A Series or a mapping is matched by sample name; any other sequence by position."""
    if (
        isinstance(labels, str)
        or not hasattr(labels, "__iter__")
        or getattr(labels, "ndim", 1) != 1
    ):
        raise OptionError(option, f"must hold one label for each sample, not be {labels!r:.60}")
    if hasattr(labels, "keys") and matrix.samples is not None:
        by_name: dict[Any, Any] = {}
        for name, label in labels.items():
            if by_name.setdefault(name, label) is not label and by_name[name] != label:
                raise OptionError(option, f"has two labels for sample '{name}'")
        if unknown := [f"'{name}'" for name in matrix.samples if name not in by_name]:
            raise OptionError(
                option,
                f"has no label for sample {some_of(unknown)}: name the labels as the samples "
                "are named, or give a plain list in their order",
            )
        return [by_name[name] for name in matrix.samples]
    in_order = [label for _, label in labels.items()] if hasattr(labels, "keys") else list(labels)
    samples = matrix.values.shape[1]
    if len(in_order) != samples:
        raise OptionError(
            option, f"has {len(in_order)} labels for {samples} samples: give one for each column"
        )
    return in_order


def with_genes(
    matrix: Matrix, genes: Sequence[Any] | None, count: int, used: Sequence[int] | None = None
) -> Matrix:
    """The matrix with the model's `count` genes as its rows: by name if both sides have names.

    Repeated names pair up in order. Absent genes become gaps, with a warning, so long as most of
    the rows that the model reads, `used`, are there.
    """
    if genes is None or matrix.genes is None:
        if len(matrix.values) != count:
            raise InputError(
                f"the new matrix has {len(matrix.values)} genes (rows), but the model has {count}: "
                "give the same genes in the same order, or name them in both"
            )
        return matrix
    if list(genes) == list(matrix.genes):
        return matrix
    places = {key: row for row, key in enumerate(_numbered(matrix.genes))}
    rows = np.array([places.get(key, -1) for key in _numbered(genes)])
    used = range(count) if used is None else used
    if absent := [f"'{genes[row]}'" for row in used if rows[row] < 0]:
        lack = f"the new matrix lacks {len(absent)} of the model's {len(used)} genes"
        if 2 * len(absent) > len(used):
            raise InputError(f"{lack} ({some_of(absent)}): give it the same identifiers, in rows")
        warnings.warn(f"{lack}, which count as missing: {some_of(absent)}", stacklevel=3)
    return Matrix(np.where(rows[:, None] < 0, np.nan, matrix.values[rows]), genes, matrix.samples)


def _numbered(names: Sequence[Any]) -> list[tuple[str, int]]:
    seen: Counter[str] = Counter()
    keys = []
    for name in map(str, names):
        keys.append((name, seen[name]))
        seen[name] += 1
    return keys


def names_or_numbers(names: Sequence[Any] | None, count: int) -> list[Any]:
    """For reports: the names as text, or positions where there are none."""
    return list(range(count)) if names is None else [str(name) for name in names]
