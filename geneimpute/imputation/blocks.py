"""Fill a matrix that is held in blocks: survey each, fit on a sample of genes, and fill each.

`streaming` does that on disk, and `dask_arrays` on a cluster. Here "genes" are rows
along the long axis; a caller turns a wide matrix first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Doubles, Indexes, KeepsAlignment
from ..design import Design
from ..matrix import Matrix, as_floats, as_matrix, dense_cells
from ..normal.adjacent import STRETCH
from ..runtime import Runtime
from ..survey import Survey, survey
from .filler import Filler, GaussianOptions, sampled_genes
from .method import Fill, Problem
from .rules import check_fillable, finished, has_inner_gaps, on_observed_part


def checked_block(cells: Any, start: int, turned: bool = False) -> Doubles:
    """Rows from `start` on, or columns if `turned`, as float64 genes; errors name the true cell."""
    places = [range(start, start + cells.shape[turned]), range(cells.shape[not turned])]
    genes, samples = places[::-1] if turned else places
    values = as_matrix(Matrix(as_floats(dense_cells(cells), genes, samples), genes, samples)).values
    return np.ascontiguousarray(values.T if turned else values, np.float64)


def joined_surveys(parts: Sequence[Survey]) -> Survey:
    """The survey of a matrix, from those of its blocks in order, if it can be filled."""
    counts = np.sum([part.sample_counts for part in parts], axis=0)
    sums = np.sum([part.sample_means * part.sample_counts for part in parts], axis=0)
    overall = sums.sum() / max(counts.sum(), 1)
    gene_counts = np.concatenate([part.gene_counts for part in parts])
    found = Survey(
        gene_counts,
        np.where(gene_counts > 0, np.concatenate([part.gene_means for part in parts]), overall),
        counts,
        np.where(counts > 0, sums / np.maximum(counts, 1), overall),
        min(part.lowest for part in parts),
        max(part.highest for part in parts),
    )
    check_fillable(found)
    return found


def genes_to_fit(found: Survey, run: Runtime, most: int | None = None) -> Indexes:
    """The rows, ascending, that `BlockModel.fit` wants: by default, those of a run in memory."""
    genes = np.flatnonzero(found.gene_counts)
    return genes[sampled_genes(genes, int(np.count_nonzero(found.sample_counts)), run, most)]


@dataclass(frozen=True)
class BlockModel(KeepsAlignment):
    """It pickles, and fills blocks in any order and of any `whole_stretches` size alike."""

    found: Survey
    filler: Filler | None
    options: GaussianOptions
    clip: bool

    @classmethod
    def fit(
        cls,
        sample: Doubles,
        genes: Indexes,
        found: Survey,
        design: Design,
        turned: bool,
        options: GaussianOptions,
        clip: bool,
        run: Runtime,
    ) -> "BlockModel":
        """`sample` holds the rows `genes`, and is used up."""
        samples = np.flatnonzero(found.sample_counts)
        fillable = has_inner_gaps(found)
        # Every worker of a cluster gets the model, so it holds nothing for each gene.
        found = replace(found, gene_counts=np.empty(0, np.intp), gene_means=np.empty(0))
        if not fillable:
            return cls(found, None, options, clip)
        if samples.size < sample.shape[1]:
            sample = sample.take(samples, axis=1)
        design, extremes = design.take(genes if turned else samples), (found.lowest, found.highest)
        filler = Filler.fit(sample, genes, extremes, design, turned, options, run)[0]
        return cls(found, filler, options, clip)

    def fill(self, block: Doubles, start: int, run: Runtime) -> Fill:
        """`block` holds the rows from `start` on."""
        assert start % STRETCH == 0
        own, whole = survey(block, run), self.found
        overall = np.average(whole.sample_means, weights=whole.sample_counts)
        means = np.where(own.gene_counts > 0, own.gene_means, overall)
        found = replace(whole, gene_counts=own.gene_counts, gene_means=means)
        genes = start + np.flatnonzero(found.gene_counts)

        def fill_part(part: Problem) -> Fill:
            assert self.filler is not None
            blocks = self.filler.blocks(part.values, genes, run)
            return self.filler.fill(blocks, part.values.shape, False, self.options, run)

        if self.filler is None:
            fill = Fill(block.copy())
        else:
            fill = on_observed_part(fill_part, Problem(block, run), found)
        return finished(fill, block, found, None, self.clip, run)

    def summary(self, turned: bool, counts: Doubles | None) -> Fill:
        """What the report says of the model, with no values."""
        nothing = np.empty((0, 0))
        if self.filler is None:
            return Fill(nothing)
        return self.filler.answer(nothing, turned, counts)
