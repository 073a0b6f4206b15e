"""A matrix made ready for the search, and the blocks that it has yielded so far."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._kernels.bicluster import Space, gene_variances
from ..arrays import Doubles, Indexes
from ..core.runtime import Runtime
from ..core.survey import Survey
from ..options import option

# A typical gene's variance over the delta that is chosen from it.
BACKGROUND_OVER_DELTA = 3
# Differences below this share of a typical value are rounding.
ROUNDING = 1e-12
# The samples' levels are means over this many genes, without this share at either end. A median
# would take the whole pattern out of a block that holds most of the genes.
CENTRING_GENES, TRIMMED = 255, 0.1
# A block that is not correlated enough loses this share of its genes at a time.
SHED = 0.02
# Deviations below this share of a gene's mean are rounding.
FLAT = 1e-14


@dataclass(frozen=True)
class SearchOptions:
    min_genes: int = option(3, "Fewest genes in a bicluster.", minimum=2)
    min_samples: int = option(3, "Fewest samples in a bicluster.", minimum=2)
    alpha: float = option(
        1.2, "Lines whose residue exceeds the block's by this factor are deleted together.", above=1
    )


class Block(NamedTuple):
    """As csrc/bicluster.h's outcome, on the search's scale."""

    rows: Indexes
    columns: Indexes
    residue: float
    score: float

    @property
    def exists(self) -> bool:
        return self.score > -math.inf

    @property
    def volume(self) -> int:
        return len(self.rows) * len(self.columns)


class BlockSearch:
    """`fresh` is where to look next: there the cells of accepted blocks are gaps.

    Its residues are those of `values` divided by `unit`. A typical gene's variance is 1 or less.
    """

    def __init__(
        self,
        values: Doubles,
        facts: Survey,
        delta: float | None,
        options: SearchOptions,
        run: Runtime,
    ) -> None:
        self.values, self.options, self.run = np.ascontiguousarray(values), options, run
        genes = np.flatnonzero(facts.gene_counts)
        some = self.values[genes[:: 1 + len(genes) // CENTRING_GENES]]
        self.levels, size = _sample_levels(some)
        rounding = (ROUNDING * (size or max(-facts.lowest, facts.highest) or 1.0)) ** 2
        variances = gene_variances(self.values, self.levels, run.threads, run.isa)
        varying = variances[variances > rounding]
        self.typical_variance = float(np.median(varying)) if varying.size else 0.0
        chosen = max(self.typical_variance / BACKGROUND_OVER_DELTA, rounding)
        self.delta = chosen if delta is None else delta
        self.unit = max(self.typical_variance, BACKGROUND_OVER_DELTA * self.delta, rounding)
        # The margin keeps the residue within delta when it is scaled back.
        self.scaled_delta = max(self.delta / self.unit * (1 - 1e-12), 1e-30)
        in_use = len(genes) * int(np.count_nonzero(facts.sample_counts))
        self._occupancy = 0.5 * int(facts.gene_counts.sum()) / in_use
        self.fresh = self._space()

    def by_deletion(self) -> Block:
        """Cheng and Church's deletion and addition, from all that is not covered."""
        genes, samples = self.values.shape
        everything = np.arange(genes), np.arange(samples)
        return Block(*self.fresh.prune(everything, self.options.alpha, adds=True))

    def cells(self, block: Block) -> Doubles:
        """A copy of the block's part of the matrix."""
        return self.values.take(block.rows, axis=0).take(block.columns, axis=1)

    def trimmed(self, block: Block, min_correlation: float = 0) -> Block:
        """The part that is within delta, and correlated enough, when covered cells count too.

        They cannot raise its score: it would take credit for an earlier block.
        """
        rows, columns, _, fresh_score = block
        while (block := Block(*self._whole.prune((rows, columns), math.inf, adds=False))).exists:
            # A matrix that is one exact block is returned as that, even if it is constant.
            if not (min_correlation and self.typical_variance):
                break
            if (genes := agreement(self.cells(block))).correlation > min_correlation:
                break
            worst = np.argsort(genes.by_gene, kind="stable")[: math.ceil(SHED * len(block.rows))]
            rows, columns = np.delete(block.rows, worst), block.columns
        return block._replace(score=min(block.score, fresh_score))

    @cached_property
    def _whole(self) -> Space:
        return self._space()

    def _space(self) -> Space:
        return Space(
            self.values,
            self.levels,
            1 / math.sqrt(self.unit),
            self.scaled_delta,
            self._occupancy,
            (self.options.min_genes, self.options.min_samples),
            self.run.threads,
            self.run.isa,
        )


def by_deletion(search: BlockSearch, options: SearchOptions) -> Iterator[Block]:
    """The next block of what is not yet covered, until there is none."""
    rows, columns = (np.zeros(lines, bool) for lines in search.values.shape)
    while (block := search.by_deletion()).exists:
        may_overlap = rows[block.rows].any() and columns[block.columns].any()
        yield search.trimmed(block) if may_overlap else block
        rows[block.rows] = columns[block.columns] = True
        search.fresh.cover(block.rows, block.columns)


def _sample_levels(genes: Doubles) -> tuple[Doubles, float]:
    """Each sample's level about the genes' medians, and the size of a typical gene's values.

    Medians and trimming keep an outlier from spreading to other cells. np.nanmedian is far slower.
    """
    ordered, counts = _sorted_rows(genes.copy())
    places = np.arange(len(genes))
    size = np.median(np.maximum(-ordered[:, 0], ordered[places, counts - 1]))
    medians = ordered[places, (counts - 1) // 2]
    ordered, counts = _sorted_rows(np.subtract(genes.T, medians, order="C"))
    cut = np.minimum(np.ceil(TRIMMED * counts), (counts - 1) // 2).clip(0)
    kept = (places >= cut[:, None]) & (places < (counts - cut)[:, None])
    return ordered.sum(axis=1, where=kept) / np.maximum(counts - 2 * cut, 1), float(size)


def _sorted_rows(rows: Doubles) -> tuple[Doubles, Indexes]:
    """Sorts in place, with gaps last, and counts the values in each row."""
    rows.sort(axis=1)
    return rows, np.count_nonzero(~np.isnan(rows), axis=1)


@dataclass(frozen=True)
class Agreement:
    """`by_gene` ranks the genes by their part in `correlation`."""

    gaps: int
    variance: float
    correlation: float
    by_gene: Doubles


def agreement(cells: Doubles) -> Agreement:
    """The mean correlation between rows, in time linear in the cells, which are overwritten.

    With z the rows standardised over their observed cells, it is the mean of z[i, j] * z[k, j]
    over all i != k and j where both are observed. Without gaps, that is the mean of Pearson's r
    over the pairs of rows. A constant row counts as uncorrelated.
    """
    missing = np.isnan(cells)
    counts, heights = cells.shape[1] - missing.sum(axis=1), len(cells) - missing.sum(axis=0)
    cells[missing] = 0
    means = cells.sum(axis=1) / counts
    cells -= means[:, None]
    cells[missing] = 0
    squares = np.einsum("ij,ij->i", cells, cells)
    deviations = np.sqrt(squares / counts)
    varies = deviations > FLAT * np.abs(means)
    scales = varies / np.where(varies, deviations, 1)
    # sum_j z[i, j] * (sum_k z[k, j] - z[i, j])
    products = scales * (cells @ (scales @ cells)) - varies * counts
    correlation = products.sum() / (heights @ (heights - 1))
    variance = float(squares.sum() / counts.sum())
    return Agreement(
        int(missing.sum()), variance, float(correlation.clip(-1, 1)), products / counts
    )
