"""A matrix made ready for the search, and the blocks that it has yielded so far."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._kernels.bicluster import Space
from ..arrays import Doubles, Indexes
from ..options import option
from ..runtime import Runtime
from ..survey import survey

# A typical gene's variance over the delta that is chosen from it.
BACKGROUND_OVER_DELTA = 3
# Differences below this share of a typical value are rounding.
ROUNDING = 1e-12
CENTRING_GENES = 255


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


class Search:
    """`values` has the same residues as the matrix, divided by `unit`, and a background of 1.

    `fresh` is where to look next: there the cells of accepted blocks, `covered`, are gaps.
    """

    def __init__(
        self, values: Doubles, delta: float | None, options: SearchOptions, run: Runtime
    ) -> None:
        self.options, self.run = options, run
        self.values, self.typical_variance, rounding = _deviations(values, run)
        chosen = max(self.typical_variance / BACKGROUND_OVER_DELTA, rounding)
        self.delta = chosen if delta is None else delta
        self.unit = max(self.typical_variance, BACKGROUND_OVER_DELTA * self.delta, rounding)
        self.values *= 1 / math.sqrt(self.unit)
        # The margin keeps the residue within delta when it is scaled back.
        self.scaled_delta = max(self.delta / self.unit * (1 - 1e-12), 1e-30)
        self.observed = ~np.isnan(values)
        self.covered = np.zeros(values.shape, bool)
        self._whole: Space | None = None
        self.fresh = self._space()

    def by_deletion(self) -> Block:
        """Cheng and Church's deletion and addition, from all that is not covered."""
        genes, samples = self.values.shape
        everything = np.arange(genes), np.arange(samples)
        return Block(*self.fresh.prune(everything, self.options.alpha, adds=True))

    def accept(self, block: Block) -> Block:
        """Cover a block. Returns the part that is within delta when covered cells count too."""
        cells = np.ix_(block.rows, block.columns)
        overlaps = self.covered[cells].any()
        self.covered[cells] = True
        self.fresh.cover(block.rows, block.columns)
        if not overlaps:
            return block
        self._whole = self._whole or self._space()
        return Block(*self._whole.prune((block.rows, block.columns), math.inf, adds=False))

    def _space(self) -> Space:
        observed = self.observed
        in_use = np.count_nonzero(observed.any(axis=0)) * np.count_nonzero(observed.any(axis=1))
        occupancy = 0.5 * int(np.count_nonzero(observed)) / int(in_use)
        least = self.options.min_genes, self.options.min_samples
        run = self.run
        return Space(self.values, self.scaled_delta, occupancy, least, run.threads, run.isa)


def _deviations(values: Doubles, run: Runtime) -> tuple[Doubles, float, float]:
    """The matrix less its samples' and genes' levels, the median gene's variance, and rounding's.

    Medians keep an outlier from spreading to other cells, and from rounding them away.
    """
    found = survey(values, run)
    genes = np.flatnonzero(found.gene_counts)
    some = genes[:: 1 + len(genes) // CENTRING_GENES]
    levels = _medians((values[some] - _medians(values[some])[:, None]).T)
    deviations = values - levels
    deviations -= _medians(deviations)[:, None]

    centred = deviations - survey(deviations, run).gene_means[:, None]
    squares = survey(np.square(centred, out=centred), run).gene_means * found.gene_counts
    variances = (squares / np.maximum(found.gene_counts - 1, 1))[found.gene_counts > 1]
    size = float(np.median(np.nanmax(np.abs(values[some]), axis=1)))
    rounding = (ROUNDING * (size or max(-found.lowest, found.highest) or 1.0)) ** 2
    varying = variances[variances > rounding]
    return deviations, float(np.median(varying)) if varying.size else 0.0, rounding


def _medians(rows: Doubles) -> Doubles:
    """Each row's lower median, or 0 if it is empty. np.nanmedian is far slower."""
    counts = rows.shape[1] - np.count_nonzero(np.isnan(rows), axis=1)
    return np.nan_to_num(np.sort(rows, axis=1)[np.arange(len(rows)), (counts - 1) // 2])
