"""Look for a detection limit among the normal's predictions, and refit it as they improve."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Indexes, Singles
from ...core.runtime import Runtime
from ...missingness.causes import Places, Predicted
from ...missingness.detection import Bounds, mean_under
from ...missingness.summaries import Summaries
from .reading import Reading
from .rows import Rows

# The curve's likelihood is taken over about so many gaps, and twice as many cells of any kind.
SAMPLED_GAPS = 16_000
# An absent gene is filled at the limit, but no higher than this quantile of the values.
FLOOR_QUANTILE = 0.05
# EM stops once the mean fill lies so many central ranges under the lowest value.
DEEPEST = 0.25
# A normal's lowest tenth lies this share as deep as the longest log-concave tail would.
NORMAL_TAIL = 0.85


@dataclass
class LimitFit:
    """The detection curve, which EM refits in each pass to a sample of the gaps.

    watched: that sample, as indexes into the arrays by gap. shares: its weights in the fit.
    cells: the row and the column of every gap.
    """

    reading: Reading
    predicted: Predicted
    watched: Indexes
    shares: Singles
    cells: tuple[Places, Places]
    bounds: Bounds

    @classmethod
    def find(
        cls,
        rows: Rows,
        genes: Indexes,
        hidden: Indexes,
        reading: Reading,
        summaries: Summaries,
        censored: bool | None,
        run: Runtime,
    ) -> "LimitFit | None":
        """Test the fills of `genes` for a limit. If there is one, set `rows.censoring`.

        `genes` are in a random order. `hidden` indexes the gaps that are the trial's cells.
        """
        m, real = rows.values.shape[1], np.ones(rows.gaps.size, bool)
        real[hidden] = False
        places, (at, columns) = rows.gaps.places(genes), rows.gaps.cells(genes, run)
        kept = np.flatnonzero(real[places])
        step = kept.size // SAMPLED_GAPS + 1
        if not (kept := kept[::step]).size:
            return None
        places, at, columns = places[kept], at[kept], columns[kept]

        count = min(2 * SAMPLED_GAPS, genes.size * m)
        drawn = np.arange(count) * (genes.size * m) // count
        # Each gene's cells are shifted, so that the lattice favours no column.
        seen_rows, seen_columns = genes[drawn // m], (drawn + drawn // m * 7919) % m
        bits = rows.gaps.missing[seen_rows, seen_columns // 64] >> (seen_columns % 64).astype("u8")
        seen_rows, seen_columns = (
            each[bits & np.uint64(1) == 0] for each in (seen_rows, seen_columns)
        )
        if not seen_rows.size:
            return None
        values = reading.oriented(seen_rows, seen_columns)[1], rows.values[seen_rows, seen_columns]
        means, variances = rows.values[at, columns], rows.variances[places]
        share, (of_genes, samples) = count / (genes.size * m), reading.oriented(at, columns)
        sampled = max(share, 1 / step)
        predicted = Predicted(of_genes, samples, means, variances, step * share, values, sampled)
        causes = reading.causes.with_limit(summaries, predicted, censored, run)
        if causes.detection is None:
            return None
        reading = replace(reading, causes=causes, evidence=causes.evidence(summaries))
        cells = rows.gaps.cells(np.arange(len(rows.values)), run)
        rows.censoring = reading.censoring(*cells, run)
        rows.censoring.shares[hidden] = 0
        shares = reading.curve_shares(at, columns)
        bounds = Bounds.of(predicted.cells(shares), causes.detection.limits.size)
        return cls(reading, predicted, places, shares, cells, bounds)

    def refit(self, rows: Rows, run: Runtime) -> None:
        """Refit the curve to each gap's prediction before its own censoring (EP's cavity)."""
        causes, censoring = self.reading.causes, rows.censoring
        assert causes.detection is not None
        assert censoring is not None
        if causes.detection.by_gene:
            return
        means, variances = censoring.means[self.watched], censoring.variances[self.watched]
        cells = replace(self.predicted, means=means, variances=variances).cells(self.shares)
        curve = causes.detection.refitted(cells, run, 2, self.bounds)
        self.reading = replace(self.reading, causes=replace(causes, detection=curve))
        censoring.limits = self.reading.limits(*self.cells, run)
        censoring.softness, censoring.dropout = curve.softness, curve.dropout

    def has_run_away(self, rows: Rows) -> bool:
        """Whether the fills are sinking without end, as when a few genes lack most values."""
        fills = rows.values[self.cells[0][self.watched], self.cells[1][self.watched]]
        return bool(fills.mean() < self.predicted.values[1].min() - DEEPEST)

    def low_fills(self, rows: Rows) -> "LowFills":
        curve = self.reading.causes.detection
        assert curve is not None
        assert rows.censoring is not None
        cells, usual = self.predicted.cells(self.shares), float(curve.limits.mean())
        floor = max(min(usual, cells.quantile(FLOOR_QUANTILE)), cells.quantile(0))
        # A gene that was never seen lies in the normal tail, clear of the limit's blur.
        never_seen = mean_under(cells.quantile(0.5), cells.sd, floor - curve.softness)
        if curve.by_gene:
            return LowFills(floor - usual, never_seen, 1.0)
        fills = rows.values[self.cells[0][self.watched], self.cells[1][self.watched]]
        weights = self.predicted.weight * rows.censoring.chances[self.watched]
        depth = weights @ np.maximum(curve.limits[self.predicted.samples] - fills, 0)
        most = NORMAL_TAIL * curve.deepest_total(cells, float(weights.sum()))
        return LowFills(floor - usual, never_seen, min(most / (float(depth) + 1e-30), 1.0))


@dataclass(frozen=True)
class LowFills:
    """An absence is filled at its limit plus `floor`, and a gene with no value at `never_seen`.

    Other fills keep the share `depth` of their distance under the limit. That is less than 1 where
    the values' own lower tail is shorter than the normal's, as that of arrays is.
    """

    floor: float
    never_seen: float
    depth: float
