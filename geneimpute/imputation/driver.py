"""The one flow for a matrix in chunks: survey it, and fit on a sample of its genes.

The fitted `ChunkModel` then fills the chunks in any order. An array in memory is one chunk;
`sources` has those on disk and in Dask arrays. Here "genes" are rows along the long axis, so a
source transposes a wide matrix.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..arrays import Floats, Indexes
from ..core.codes import find_codes, with_gaps_for
from ..core.design import Design
from ..core.matrix import Matrix, as_floats, as_matrix, dense_cells
from ..core.runtime import Runtime
from ..core.survey import Survey
from .methods.gaussian.chunks import ChunkModel, GaussianOptions, sampled_genes
from .problem import Fill, Problem
from .rules import check_fillable


class Source(Protocol):
    @property
    def transposed(self) -> bool: ...

    def survey(self, run: Runtime) -> Survey: ...

    def most_fitted(self, survey: Survey) -> int | None:
        """How many genes a fit may hold, if memory limits that. Raises if it cannot fit."""

    def apply(
        self, function: Callable[[Floats, Runtime], Any], genes: Indexes, run: Runtime
    ) -> Any:
        """Call it on a fresh copy of those rows, wherever they are best gathered."""


def fit_on(
    source: Source, design: Design, options: GaussianOptions, clip: bool, run: Runtime
) -> tuple[Survey, Any]:
    """The survey, and a `ChunkModel` as `source.apply` returns it."""
    survey = source.survey(run)
    check_fillable(survey)
    genes, samples = np.flatnonzero(survey.gene_counts), np.count_nonzero(survey.sample_counts)
    genes = genes[sampled_genes(genes, int(samples), source.most_fitted(survey))]
    transposed = source.transposed

    def fit(sample: Floats, run: Runtime) -> ChunkModel:
        return ChunkModel.fit(sample, genes, survey, design, transposed, options, clip, run)

    return survey, source.apply(fit, genes, run)


@dataclass(frozen=True)
class InMemory:
    """A `Source` of one chunk, from which so many `results` of its size will be made."""

    problem: Problem
    results: int = 1

    @property
    def transposed(self) -> bool:
        return self.problem.values.shape[0] < self.problem.values.shape[1]

    @property
    def values(self) -> Floats:
        return self.problem.values.T if self.transposed else self.problem.values

    def survey(self, run: Runtime) -> Survey:
        return self.problem.survey.transposed() if self.transposed else self.problem.survey

    def most_fitted(self, survey: Survey) -> None:
        ChunkModel.require_memory(
            survey, self.values.itemsize, self.results, self.transposed, self.problem.run.threads
        )

    def apply(
        self, function: Callable[[Floats, Runtime], Any], genes: Indexes, run: Runtime
    ) -> Any:
        return function(np.ascontiguousarray(self.values[genes]), run)

    def fitted(self, options: GaussianOptions, clip: bool) -> ChunkModel:
        design = self.problem.design or Design(np.arange(self.problem.values.shape[1]))
        return fit_on(self, design, options, clip, self.problem.run)[1]

    def chunk(self) -> tuple[Floats, int, Runtime, Survey]:
        """The arguments of `ChunkModel.fill`."""
        run = self.problem.run
        return self.values, 0, run, self.survey(run)

    def restored(self, fill: Fill) -> Fill:
        """The user's way round."""
        return fill.transposed() if self.transposed else fill


def checked_chunk(cells: Any, start: int, transposed: bool, codes: list[float] | None) -> Floats:
    """Rows from `start` on, or columns if `transposed`, as genes, in float32 or float64.

    The numbers `codes` are gaps. With None, a chunk that seems to hold a code is refused: the
    others could not be made to agree.
    """
    places = [range(start, start + cells.shape[transposed]), range(cells.shape[not transposed])]
    genes, samples = places[::-1] if transposed else places
    matrix = as_matrix(Matrix(as_floats(dense_cells(cells), genes, samples), genes, samples))
    values = matrix.values
    if codes is None:
        find_codes(values, refuse=True, extremes=matrix.extremes)
    elif codes:
        values = with_gaps_for(values, codes)
    return np.ascontiguousarray(values.T if transposed else values)


def joined_surveys(parts: Sequence[Survey]) -> Survey:
    """The survey of a matrix, from those of its blocks in order."""
    counts = np.sum([part.sample_counts for part in parts], axis=0)
    sums = np.sum([part.sample_means * part.sample_counts for part in parts], axis=0)
    overall = sums.sum() / max(counts.sum(), 1)
    gene_counts = np.concatenate([part.gene_counts for part in parts])
    return Survey(
        gene_counts,
        np.where(gene_counts > 0, np.concatenate([part.gene_means for part in parts]), overall),
        counts,
        np.where(counts > 0, sums / np.maximum(counts, 1), overall),
        min(part.lowest for part in parts),
        max(part.highest for part in parts),
    )
