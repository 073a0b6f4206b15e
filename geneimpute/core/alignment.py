"""Line up the genes of a new matrix with those of a fitted model."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ..arrays import Floats, Indexes
from ..errors import FallbackWarning, InputError, some_of
from .matrix import Matrix, as_matrix
from .names import examples, gene_rows

# An imputer needs so many of its genes, or a tenth of them. Ids of two kinds share hardly any.
FEWEST_SHARED = 50


def with_genes(
    matrix: Matrix, genes: Sequence[Any] | None, count: int, used: Sequence[int] | None = None
) -> Matrix:
    """The matrix with the model's `count` genes as its rows: by name if both sides have names.

    Repeated names pair up in order. Absent genes become gaps, with a warning, so long as most of
    the rows that the model reads, `used`, are there.
    """
    if (rows := _rows_of(matrix, genes, count)) is None:
        return matrix
    assert genes is not None
    used = range(count) if used is None else used
    if absent := [f"'{genes[row]}'" for row in used if rows[row] < 0]:
        lack = f"the new matrix lacks {len(absent)} of the model's {len(used)} genes"
        if 2 * len(absent) > len(used):
            raise InputError(f"{lack} ({some_of(absent)}). {_both_kinds(genes, matrix)}")
        warnings.warn(f"{lack}, which count as missing: {some_of(absent)}", stacklevel=3)
    return Matrix(np.where(rows[:, None] < 0, np.nan, matrix.values[rows]), genes, matrix.samples)


def _rows_of(matrix: Matrix, genes: Sequence[Any] | None, count: int) -> Indexes | None:
    """Each of the model's genes' row in the matrix, or -1. None if they are the same."""
    if (
        genes is None
        or matrix.genes is None
        or (_are_numbers(genes) and _are_numbers(matrix.genes))
    ):
        if len(matrix.values) != count:
            raise InputError(
                f"the new matrix has {len(matrix.values)} genes (rows), but the model has {count}: "
                "give the same genes in the same order, or name them in both"
            )
        return None
    if genes is matrix.genes or (
        len(genes) == len(matrix.genes) and list(genes) == list(matrix.genes)
    ):
        return None
    return gene_rows(genes, matrix.genes)


def _both_kinds(genes: Sequence[Any], new: Matrix) -> str:
    assert new.genes is not None
    return (
        f"The model has {examples(genes)}, and they {examples(new.genes)}: give both the same "
        "identifiers, in rows"
    )


def _are_numbers(names: Sequence[Any]) -> bool:
    """Whether these are only the rows' numbers, as in a frame that was given no index."""
    return all(isinstance(name, Integral) and name == row for row, name in enumerate(names))


@dataclass(frozen=True)
class Aligned:
    """New samples, as `given`. A model's `genes` are its `rows`, with -1 for those that it lacks.

    Without `rows` they are the model's genes already.
    """

    given: Matrix
    genes: Sequence[Any] | None = None
    rows: Indexes | None = None

    @cached_property
    def others(self) -> Indexes:
        """The rows that the model does not know."""
        if self.rows is None:
            return np.empty(0, np.intp)
        unknown = np.ones(len(self.given.values) + 1, bool)
        unknown[self.rows] = False
        return np.flatnonzero(unknown[:-1])

    def restored(self, values: Floats, layer: str | None = None) -> Any:
        """The user's kind of object, from `values` for the model's genes and then the others."""
        given, rows, others = self.given, self.rows, self.others
        if rows is None:
            return given.wrap(values)
        assert given.genes is not None
        assert self.genes is not None
        genes = [*self.genes, *(given.genes[row] for row in others)]
        if (unfilled := others[np.isnan(values[rows.size :]).any(axis=1)]).size:
            names = some_of([given.gene(row) for row in unfilled])
            message = f"the model lacks {unfilled.size} gene(s) with gaps, which are left: {names}"
            warnings.warn(message, FallbackWarning, stacklevel=3)
        return given.regrown(values, genes, np.append(rows, others), layer)


def align_samples(given: Matrix, genes: Sequence[Any] | None, count: int) -> Aligned:
    if (rows := _rows_of(given, genes, count)) is None:
        return Aligned(given)
    assert genes is not None
    if (shared := np.count_nonzero(rows >= 0)) < min(FEWEST_SHARED, count / 10):
        raise InputError(
            f"the new samples share too few genes with the model: {shared:,} of its {count:,}. "
            + _both_kinds(genes, given)
        )
    return Aligned(given, genes, rows)


def as_samples(X: Any, layer: str | None = None, threads: int | None = 1) -> Matrix:
    """A Series or a one-dimensional array is one sample, and comes back as one."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(X, pandas.Series):
        column = as_matrix(X.to_frame(), layer)
        return _Column(
            column.values, X.index, column.samples, lambda values: _series(X, values, X.index)
        )
    if isinstance(X, np.ndarray | list) and len(X) and np.ndim(X[0]) == 0:
        return replace(as_matrix(np.asanyarray(X)[:, None], layer), wrap=np.ravel)
    return as_matrix(X, layer, threads)


class _Column(Matrix):
    def regrown(self, values: Floats, genes: list[Any], rows: Indexes, layer: str | None) -> Any:
        like = self.wrap(self.values)
        return _series(like, values, sys.modules["pandas"].Index(genes).set_names(like.index.names))


def _series(like: Any, values: Floats, genes: Any) -> Any:
    return sys.modules["pandas"].Series(values[:, 0], genes, name=like.name)


def names_or_numbers(names: Sequence[Any] | None, count: int) -> list[Any]:
    """For reports: the names as text, or positions where there are none."""
    return list(range(count)) if names is None else [str(name) for name in names]
