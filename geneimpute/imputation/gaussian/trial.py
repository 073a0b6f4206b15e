"""Known cells hidden from the model, on which it tunes itself and measures its error."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Indexes, Mask, Singles
from ...core.holdout import Hidden, distinct
from ...core.runtime import Runtime
from ...missingness.summaries import Summaries
from .reading import Reading
from .rows import Gaps

WANTED_CELLS = 5000
# Low enough that a trial gene is hardly harder to fill than it really is.
RATE = 0.08
# With many samples, so that the trial still spans a few hundred genes.
MOST_PER_GENE = 16
# Fewer cells than this would choose worse than the defaults.
FEWEST_CELLS = 24
# Batches are hidden too if they hold this share of the gaps: in up to so many genes and cells.
LEAST_STRUCTURAL_SHARE = 0.1
BATCH_GENES, BATCH_CELLS = 600, 40_000


@dataclass(frozen=True)
class Trial:
    """The `hidden` cells, and the `genes` that hold them.

    structural: marks the cells that were hidden a batch at a time.
    places: their indexes among the gaps of `genes`.
    own_cells: their flat indexes in `values[genes]`.
    """

    hidden: Hidden
    structural: Mask
    genes: Indexes
    places: Indexes
    own_cells: Indexes

    @classmethod
    def choose(
        cls, values: Singles, order: Indexes, batches: Indexes, run: Runtime
    ) -> "Trial | None":
        """The flat cells `batches`, and others in the first genes of `order`. None if too few."""
        (n, m), rng = values.shape, run.random(1)
        rate = min(RATE, MOST_PER_GENE / m)
        genes = order[: min(3 * n // 4, int(WANTED_CELLS / (rate * m)) + 64)]
        seen = ~np.isnan(values[genes])
        # A gene of few samples thus loses one cell at most.
        counts = np.count_nonzero(seen, axis=1)
        wanted = (max(rate, 1 / m) * counts + rng.random(genes.size)).astype(np.intp)
        wanted[np.bincount(batches // m, minlength=n)[genes] > RATE * m] = 0
        draws = np.where(seen, rng.random(seen.shape, np.float32), np.float32(2))
        cutoffs = np.sort(draws, axis=1)[np.arange(genes.size), np.minimum(wanted, counts - 1)]
        at, columns = np.divmod(np.flatnonzero(draws < cutoffs[:, None]), m)
        if at.size < FEWEST_CELLS:
            return None
        cells = distinct(np.append(genes[at] * m + columns, batches))
        hidden = Hidden(cells, values.take(cells))
        starts = np.diff(cells // m, prepend=-1) > 0
        genes = cells[starts] // m
        own_cells = (starts.cumsum() - 1) * m + cells % m
        gaps = np.isnan(values[genes])
        gaps.put(own_cells, True)
        places = np.flatnonzero(gaps).searchsorted(own_cells)
        return cls(hidden, np.isin(cells, batches, kind="sort"), genes, places, own_cells)

    def among(self, gaps: Gaps) -> Indexes:
        """The hidden cells' places in the arrays by gap."""
        return gaps.places(self.genes)[self.places]


def like_structural_gaps(
    values: Singles, reading: Reading, summaries: Summaries, order: Indexes, run: Runtime
) -> Indexes:
    """Observed cells to hide as the batches lack them, if such gaps are many."""
    causes, structural = reading.causes, reading.evidence.structural
    if causes.batches is None or structural is None:
        return np.empty(0, np.intp)
    gaps = causes.parts.sizes - summaries.seen
    if (share := float(np.vdot(gaps, structural) / gaps.sum())) < LEAST_STRUCTURAL_SHARE:
        return np.empty(0, np.intp)
    draws = run.random(8).exponential(size=(len(gaps), len(causes.batches.sets)))
    draws = draws[order.argsort()] if reading.by_rows else draws
    genes, sets = causes.batches.genes_to_hide(summaries, draws, BATCH_CELLS)
    members = causes.batches.sets[:, causes.parts.part_of]
    at, samples = np.nonzero(members[sets[: round(BATCH_GENES * share)]])
    rows, columns = reading.oriented(genes[at], samples)
    cells = rows * values.shape[1] + columns
    return cells[~np.isnan(values.take(cells))]
