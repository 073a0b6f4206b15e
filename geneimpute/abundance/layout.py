"""The design in the sparse form that the kernel takes, and whether it can answer a contrast."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr, solve_triangular

from ..arrays import Doubles, Indexes

# A column, scaled to a largest entry of 1, with less than this left depends on the others.
DEPENDENT = 1e-9


@dataclass(frozen=True)
class Basis:
    """A model's columns, rewritten so that each coefficient is the mean of one sample.

    Other samples' means are sums of a few of those. So `loadings`, samples x coefficients, is
    sparse and well scaled however the model was written. `spanning` has those samples' rows.
    """

    loadings: Doubles
    spanning: Doubles
    scales: Doubles

    @classmethod
    def of(cls, columns: Doubles) -> "Basis":
        scales = np.abs(columns).max(axis=0, initial=0)
        scales[scales == 0] = 1
        scaled = columns / scales
        triangle, order = qr(scaled.T, mode="r", pivoting=True)
        rank = np.count_nonzero(np.abs(triangle.diagonal()) > DEPENDENT)
        loadings = solve_triangular(triangle[:rank, :rank], triangle[:rank]).T[order.argsort()]
        loadings[np.abs(loadings) < DEPENDENT] = 0
        # Taking the rarest coefficients first keeps the Cholesky factor sparse.
        rarest = np.count_nonzero(loadings, axis=0).argsort(kind="stable")
        return cls(loadings[:, rarest], scaled[order[rarest]], scales)

    @property
    def rank(self) -> int:
        return len(self.spanning)

    @property
    def independent(self) -> Doubles:
        """Those rows, in the columns' own units."""
        return self.spanning * self.scales

    def rewritten(self, rows: Doubles) -> Doubles | None:
        """Combinations of the columns as those of the coefficients; None if they are no such."""
        wanted = rows / self.scales
        weights = np.asarray(np.linalg.lstsq(self.spanning.T, wanted.T, rcond=None)[0].T, float)
        errors = np.abs(weights @ self.spanning - wanted).max(axis=1)
        return weights if (errors <= 1e-6 * np.abs(wanted).max(axis=1)).all() else None


@dataclass(frozen=True)
class KernelLayout:
    """The fields of gi_design, in csrc/abundance.h."""

    starts: Indexes
    terms: Indexes
    loadings: Doubles
    columns: Indexes
    rows: Indexes
    places: NDArray[np.int32]
    sample_groups: Indexes
    subject_groups: Indexes

    @classmethod
    def of(cls, loadings: Doubles, groups: Indexes, subjects: Indexes | None) -> "KernelLayout":
        """A subject counts to the first group in which it has a sample."""
        members = indicators(subjects) if subjects is not None else loadings[:, :0]
        design = np.column_stack([members, loadings, indicators(groups), np.ones(groups.size)])
        samples, terms = np.nonzero(design)
        starts = samples.searchsorted(np.arange(groups.size + 1))
        pattern = np.eye(design.shape[1], dtype=bool)
        for row in np.split(terms, starts[1:-1]):
            pattern[row[:, None], row] = True
        # Eliminating a coefficient links all the later ones that it is linked to.
        for at in range(len(pattern)):
            later = at + np.flatnonzero(pattern[at, at:])
            pattern[later[:, None], later] = True
        columns, rows = np.nonzero(np.triu(pattern))
        places = np.zeros(pattern.shape, np.int32)
        places[columns, rows] = places[rows, columns] = np.arange(rows.size)
        return cls(
            starts,
            terms.copy(),
            design[samples, terms],
            columns.searchsorted(np.arange(len(pattern) + 1)),
            rows.copy(),
            places,
            groups,
            np.where(members, groups[:, None], groups.max()).min(axis=0),
        )

    def padded(self, rows: Doubles) -> Doubles:
        """Combinations of the basis' coefficients, as those of all coefficients."""
        before = self.subject_groups.size
        return np.pad(rows, ((0, 0), (before, len(self.places) - before - rows.shape[1])))


def indicators(numbers: Indexes) -> Doubles:
    """Samples x labels: 1 where the sample has the label."""
    return 1.0 * (numbers[:, None] == np.arange(numbers.max() + 1))
