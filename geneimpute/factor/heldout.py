"""How well a factorisation predicts values that it was not shown.

A prediction is cut to the range that its gene was seen to take. A metagene that rests on a few
cells is almost free elsewhere, and one wild prediction would otherwise outweigh all the others.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels.nmf import Columns
from ..arrays import Doubles, Floats, Indexes
from ..core.holdout import count_at_rate, hide_at_random, without
from ..core.runtime import Runtime
from ..core.survey import survey
from .method import Solution
from .projection import least_squares
from .sparse import sum_of_squares
from .start import with_unit_columns

FOLDS = 10
GENE_FOLDS = 4
# Samples of a sparse matrix that one trial scores, and cells of their model that are held at once.
MOST_SCORED, BAND_CELLS = 1000, 1 << 20


class HeldOut:
    """A dense matrix less some cells, given as flat indexes."""

    def __init__(self, values: Floats, cells: Indexes) -> None:
        rest: Any = values
        self.rest: Any = without(rest, cells)
        self.truth = values.take(cells).astype(np.float64)
        self.rows, self.columns = np.divmod(cells, values.shape[1])
        self.count = len(cells)
        self.spread = float(self.truth.std()) if self.count else 0.0
        self.ceilings = np.nan_to_num(np.fmax.reduce(self.rest, axis=1))[self.rows]

    @classmethod
    def at_random(cls, values: Doubles, run: Runtime) -> "HeldOut":
        """One cell in FOLDS, and no gene's or sample's last."""
        found = survey(values, run)
        count = count_at_rate(found, 1 / FOLDS)
        return cls(values, hide_at_random(values, found, count, run.random(1, 0)))

    def squared_errors(self, solution: Solution, exponent: int, run: Runtime) -> Doubles:
        """Each sample's sum, for a fit to `rest` over 2^exponent."""
        model = np.einsum(
            "ik,ik->i", solution.w[self.rows], solution.h.T[self.columns], dtype=float
        )
        miss = np.minimum(np.ldexp(model, exponent), self.ceilings) - self.truth
        return np.bincount(self.columns, miss**2, self.rest.shape[1]).astype(np.float64)


class HeldOutSamples:
    """A sparse matrix less some samples, which stays sparse where scattered gaps would not.

    Each quarter of such a sample's genes is predicted from its other three quarters.
    """

    def __init__(self, values: Any, left_out: Indexes, gene_folds: Indexes) -> None:
        self.samples, self.gene_folds = values.shape[1], gene_folds
        self.columns = left_out[:MOST_SCORED]
        self.rest = values[:, np.setdiff1d(np.arange(self.samples), left_out)]
        self.truth = values[:, self.columns].astype(np.float64)
        self.count = values.shape[0] * len(self.columns)
        mean, square = self.truth.sum() / self.count, sum_of_squares(self.truth) / self.count
        self.spread = float(np.sqrt(max(square - mean**2, 0)))
        self.ceilings = np.zeros(values.shape[0], values.dtype)
        np.maximum.at(self.ceilings, self.rest.indices, self.rest.data)

    def squared_errors(self, solution: Solution, exponent: int, run: Runtime) -> Doubles:
        w = with_unit_columns(solution.w, solution.h)[0].astype(np.float64)
        columns, sums = Columns(self.truth, run.threads, run.isa), np.zeros(self.samples)
        for fold in range(GENE_FOLDS):
            hidden = self.gene_folds == fold
            shown = w * ~hidden[:, None]
            h = least_squares(shown, columns.cross(shown), None, run)
            truth, basis, ceilings = self.truth[hidden], w[hidden], self.ceilings[hidden]
            step = max(1, BAND_CELLS // max(len(basis), 1))
            for band in (slice(at, at + step) for at in range(0, len(self.columns), step)):
                miss = np.minimum(h.T[band] @ basis.T, ceilings) - truth[:, band].T.toarray()
                sums[self.columns[band]] += np.einsum("ij,ij->i", miss, miss)
        return sums


def trials(
    values: Any, count: int, split: bool, run: Runtime
) -> Iterator[HeldOut | HeldOutSamples]:
    """Each leaves out a tenth, and every ten of them leave out everything once.

    Both halves of a `split` value go together, as each betrays the other.
    """
    genes, samples = values.shape
    for number in range(count):
        cycle, fold = divmod(number, FOLDS)
        rng = run.random(1, cycle)
        if not isinstance(values, np.ndarray):
            left_out = rng.permutation(samples)[fold % samples :: FOLDS]
            yield HeldOutSamples(values, left_out, rng.permutation(genes) % GENE_FOLDS)
            continue
        if fold == 0:
            # Each gene's cells are dealt evenly, so that no trial takes most of a gene.
            rows = genes // 2 if split else genes
            firsts = rng.integers(FOLDS, size=(rows, 1), dtype=np.uint8)
            folds = (firsts + (np.arange(samples) % FOLDS).astype(np.uint8)) % FOLDS
            folds = np.tile(rng.permuted(folds, axis=1), (1 + split, 1))
        yield HeldOut(values, np.flatnonzero((folds == fold) & ~np.isnan(values)))
