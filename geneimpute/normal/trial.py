"""Known cells hidden from the model, on which it tunes itself and measures its error."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Indexes, Mask
from ..runtime import Runtime
from .rows import Rows

WANTED_CELLS = 4000
# Low enough that a trial gene is hardly harder to fill than it really is.
RATE = 0.08
# Fewer cells than this would choose worse than the defaults.
FEWEST_CELLS = 24


@dataclass(frozen=True)
class Trial:
    """`whole` holds every gene, and `rows` only `genes`, those that lost a cell.

    The hidden cells held `truth`. They are gaps `places` of `rows`, and `whole_places` of `whole`.
    `structural` marks those that were hidden a batch at a time.
    """

    whole: Rows
    genes: Indexes
    rows: Rows
    places: Indexes
    whole_places: Indexes
    truth: Doubles
    structural: Mask

    @classmethod
    def of(
        cls,
        values: Doubles,
        run: Runtime,
        batches: Mask | None = None,
        ranks: Indexes | None = None,
    ) -> "Trial | None":
        """Hide cells in up to half the genes, and `batches`. None if there are too few to spare.

        Given the columns' `ranks` by their values, the same cells are hidden in any order of them.
        """
        n, m = values.shape
        rng = run.random(1)
        genes = np.sort(rng.choice(n, min(n // 2, int(WANTED_CELLS / (RATE * m)) + 64), False))
        observed = ~np.isnan(values[genes])
        # Each gene loses the same share, and so one of few samples loses one cell at most.
        counts = observed.sum(axis=1)
        wanted = (max(RATE, 1 / m) * counts + rng.random(genes.size)).astype(np.intp)
        if batches is not None:
            wanted[batches[genes].sum(axis=1) > RATE * m] = 0
        wanted = np.minimum(wanted, counts - 1)
        draws = rng.random(observed.shape, np.float32)
        draws = np.where(observed, draws if ranks is None else draws[:, ranks], np.float32(2))
        cutoffs = np.sort(draws, axis=1)[np.arange(genes.size), wanted]
        at, columns = np.nonzero(draws < cutoffs[:, None])
        if at.size < FEWEST_CELLS:
            return None
        cells = genes[at] * m + columns
        structural = np.zeros(cells.size, bool)
        if batches is not None:
            cells = np.union1d(cells, np.flatnonzero(batches))
            structural = batches.take(cells)
        holed = values.copy()
        holed.put(cells, np.nan)
        whole = Rows(holed, values)
        genes, at = np.unique(cells // m, return_inverse=True)
        rows = whole.take(genes)
        places = rows.gaps.searchsorted(at * m + cells % m)
        whole_places = whole.gaps.searchsorted(cells)
        return cls(whole, genes, rows, places, whole_places, values.take(cells), structural)

    def loss(self, fills: Doubles, usual_error: float) -> float:
        """Squared error, but linear beyond a few usual errors, so that no outlier decides."""
        knee = 6 * usual_error + 1e-30
        return float(np.mean(knee * (np.hypot(fills - self.truth, knee) - knee)))
