"""The fitted model, which fills any chunk of whole segments on its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, pairwise
from typing import Any, cast

import numpy as np

from ..._kernels import rows as kernels
from ..._kernels.cells import copied
from ...arrays import Doubles, Floats, Indexes, KeepsAlignment, Mask, Singles
from ...core.jobs import each_result
from ...core.runtime import Runtime
from ...core.scale import Scale
from ...core.survey import Survey, survey
from ...core.units import Units
from ..problem import Fill
from .limit import LowFills
from .partners import Search
from .plan import GENES_PER_THREAD, GaussianOptions, block_genes
from .precision import Precision
from .predict import Accuracy, Conditioned, Prediction, multiples
from .rows import SEGMENT, Rows, on_scale, segment_edges

# So many gaps are corrected at a time.
SLAB_GAPS = 1 << 16


@dataclass(frozen=True)
class Fitted:
    """The model's columns are the matrix's `columns`. `pool` holds the genes it was fitted on.

    shrunk: the precision under a larger ridge, which leaves more in the residuals for the partners.
    weights: a row for each pull (estimate of a gap's residual). The columns are its weights for
        lone, structural and censored gaps, and then their slopes in the share explained.
    """

    columns: Indexes
    scale: Scale
    bounds: tuple[float, float]
    ridge: float
    precision: Precision
    shrunk: Precision | None
    pool: Conditioned
    column_spreads: Singles | None = None
    search: Search | None = None
    weights: Singles | None = None
    accuracy: Accuracy | None = None
    low: LowFills | None = None

    def condition(self, chunk: Floats, rows: Indexes, start: int, run: Runtime) -> Conditioned:
        """Rows outside the pool, of a chunk that begins at row `start` of the matrix."""
        values, divisors = on_scale(chunk, rows, self.columns, self.scale, run)
        reading, own = self.pool.reading.for_other_rows(values, run), Rows.of(values, run)
        if reading.causes.detection is not None:
            own.censoring = reading.censoring(*own.gaps.cells(np.arange(rows.size), run), run)
        known = Conditioned.of(
            own, start + rows, divisors, reading, self.precision, self.shrunk, run
        )
        if self.search is None or known.packed is None:
            return known
        return replace(known, targets=self.search.targets(known.packed, known.genes, run))

    def predict(self, known: Conditioned, rows: Indexes, errors: bool, run: Runtime) -> Prediction:
        """For those rows, each of which has a gap. Without `errors`, variances are rough."""
        found, explained = Prediction.of(known, rows, run), None
        if self.search is not None and self.shrunk is not None and self.weights is not None:
            explained = found.correct(known, rows, self.search, self.shrunk, self.weights, run)
        if errors and self.accuracy is not None and self.column_spreads is not None:
            clues = found.clues(known, explained, self.column_spreads)
            found.variances *= np.exp((self.accuracy.powers[:, None] * clues).sum(axis=0))
        found.follow_groups(known, self.precision.spread_prior, self.columns.size)
        if self.low is not None:
            found.apply_limit(known, self.low.floor, self.low.depth)
        if known.divisors is not None:
            found.fills *= known.divisors[found.rows]
            found.variances *= known.divisors[found.rows] ** 2
        return found

    def restored(self, fills: Floats) -> Doubles:
        """On the user's scale."""
        return self.scale.inverse(fills.astype(np.float64).clip(*self.bounds))

    def standard_errors(self, found: Prediction) -> Doubles:
        """On the user's scale."""
        slopes = self.scale.slope(found.fills.astype(np.float64).clip(*self.bounds))
        sds = slopes * np.sqrt(found.variances, dtype=np.float64)
        if self.accuracy is None:
            return sds
        return sds * multiples(self.accuracy.on_user_scale, found.structural, found.censored)

    def drawn(
        self, known: Conditioned, found: Prediction, rng: np.random.Generator, run: Runtime
    ) -> Doubles:
        """On the user's scale. Corrections move the centres, and the normal gives the scatter."""
        rows, at = np.unique(found.rows, return_inverse=True)
        pulls = self.precision.random_pulls(rows.size, rng, run)[at, found.columns]
        if (sites := known.sites) is not None:
            pulls += np.sqrt(sites[found.places]) * rng.standard_normal(at.size, np.float32)
        moves = self.precision.respond(known.gaps, sites, rows, pulls[:, None], run, 1e-4)[:, 0]
        unit = known.spreads[found.rows] * self.precision.usual_distance
        moves *= np.sqrt(unit * found.variances / (known.variances[found.places] + 1e-30))
        if self.accuracy is not None:
            moves *= multiples(self.accuracy.on_model_scale, found.structural, found.censored)
        return self.restored(found.fills + moves)


@dataclass(frozen=True)
class GaussianModel(KeepsAlignment):
    """`whole` surveys the matrix as the model takes it. `fitted` is None if it needed no fit."""

    whole: Survey
    options: GaussianOptions
    clip: bool
    units: Units
    fitted: Fitted | None = None
    iterations: int | None = None
    converged: bool = True

    def fill(
        self,
        chunk: Floats,
        start: int,
        run: Runtime,
        own: Survey | None = None,
        named: Mask | None = None,
    ) -> Fill:
        """`chunk` holds the rows from `start` on, and `own` is its survey, if that is at hand.

        Given `named`, a column or a row that broadcasts over the chunk, only its cells are filled.
        The results have the chunk's type and layout.
        """
        own, counts, unsettled = own or survey(chunk, run), np.zeros(4), 0
        filled, errors, fitted = _laid_out_like(chunk, chunk, run), None, self.fitted
        if self.options.standard_errors:
            errors = _laid_out_like(chunk, chunk.dtype.type(np.nan), run)
        for known, found in self._predictions(chunk, start, own, named, errors is not None, run):
            assert fitted is not None
            cells = known.genes.take(found.rows) - start, fitted.columns.take(found.columns)
            fills = self._in_range(fitted.restored(found.fills))
            if named is not None:
                fills[~np.broadcast_to(named, chunk.shape)[cells]] = np.nan
            # `real` leaves out the trial's hidden cells, which the pool may still list as gaps.
            real = kernels.put(filled, *cells, fills, run.threads)
            if errors is not None:
                sds = np.where(real, fitted.standard_errors(found), np.nan)
                kernels.put(errors, *cells, sds, run.threads)
            causes = found.structural, found.censored, found.absent
            counts += real.sum(), *(each.sum(dtype=np.float64, where=real) for each in causes)
            unsettled += known.unsettled
        return replace(
            self.summary(counts, unsettled),
            values=cast(Doubles, filled),
            fallback=self._fill_empty_lines(filled, own, named),
            per_cell={} if errors is None else {"standard_error": cast(Doubles, errors)},
        )

    def draws(self, chunk: Floats, run: Runtime, own: Survey) -> Iterator[Fill]:
        """Random completions of a whole matrix, without end."""
        # Each segment has a random stream of its own, so that slabs and threads change nothing.
        parts = [
            (known, found.between(*span))
            for known, found in self._predictions(chunk, 0, own, None, True, run.quiet())
            for span in pairwise(segment_edges(known.genes[found.rows]))
        ]

        def draw(
            turn: int, filled: Floats, run: Runtime, known: Conditioned, found: Prediction
        ) -> None:
            assert self.fitted is not None
            cells = known.genes[found.rows], self.fitted.columns[found.columns]
            rng = run.random(7, turn, cells[0][0] // SEGMENT)
            values = self._in_range(self.fitted.drawn(known, found, rng, run))
            kernels.put(filled, *cells, values, run.threads)

        for turn in count():
            filled = _laid_out_like(chunk, chunk, run)
            list(each_result(draw, (turn, filled), parts, run))
            fallback = self._fill_empty_lines(filled, own, None)
            yield replace(self.summary(None), values=cast(Doubles, filled), fallback=fallback)

    def _predictions(
        self, chunk: Floats, start: int, own: Survey, named: Mask | None, errors: bool, run: Runtime
    ) -> Iterator[tuple[Conditioned, Prediction]]:
        """In slabs of whole segments."""
        if (fitted := self.fitted) is None:
            return
        assert start % SEGMENT == 0
        wanted = (own.gene_counts > 0) & (own.gene_counts < fitted.columns.size)
        if named is not None:
            wanted &= (
                named[:, 0] if named.shape[1] == 1 else np.isnan(chunk[:, named[0]]).any(axis=1)
            )
        done, total = 0, int(np.count_nonzero(wanted))
        for known in self._conditioned(chunk, start, own, wanted, run.quiet()):
            rows = np.arange(*known.genes.searchsorted([start, start + len(chunk)]))
            rows = rows[wanted[known.genes[rows] - start]]
            gaps = int(known.gaps.counts[rows].sum())
            size = max(SLAB_GAPS * rows.size // (gaps + 1), GENES_PER_THREAD * run.threads)
            edges = segment_edges(known.genes[rows])
            cuts = np.unique(edges[edges.searchsorted([*range(0, rows.size, size), rows.size])])
            for top, stop in pairwise(cuts.tolist()):
                yield known, fitted.predict(known, rows[top:stop], errors, run)
                run.tick("filling", done := done + stop - top, total)

    def _conditioned(
        self, chunk: Floats, start: int, own: Survey, wanted: Mask, run: Runtime
    ) -> Iterator[Conditioned]:
        """The pool, and then the other segments that hold a `wanted` row, a block at a time."""
        fitted = self.fitted
        assert fitted is not None
        yield fitted.pool
        needed = np.zeros(-(-len(chunk) // SEGMENT), bool)
        needed[np.flatnonzero(wanted) // SEGMENT] = True
        pooled = (fitted.pool.genes - start) // SEGMENT
        needed[pooled[(pooled >= 0) & (pooled < needed.size)]] = False
        segments = np.flatnonzero(needed)
        size = block_genes(fitted.columns.size, run.threads) // SEGMENT
        for top in range(0, segments.size, size):
            rows = (segments[top : top + size, None] * SEGMENT + np.arange(SEGMENT)).ravel()
            rows = rows[rows < len(chunk)]
            yield fitted.condition(chunk, rows[own.gene_counts[rows] > 0], start, run)

    def _in_range(self, fills: Doubles) -> Doubles:
        return fills.clip(*self.whole.evident_range(), out=fills) if self.clip else fills

    def _fill_empty_lines(self, filled: Floats, own: Survey, named: Mask | None) -> Mask | None:
        """Give rows and columns that have no value the means of the others, and mark them."""
        rows, columns = own.gene_counts == 0, self.whole.sample_counts == 0
        if not (rows.any() or columns.any()):
            return None
        overall = np.average(self.whole.sample_means, weights=self.whole.sample_counts)
        fallback = (rows[:, None] | columns) & (True if named is None else named)
        at, across = np.nonzero(fallback)
        means = np.where(rows, overall, own.gene_means)[at]
        means = np.where(columns[across], means, self.whole.sample_means[across])
        if (fitted := self.fitted) is not None and fitted.low is not None:
            genes, samples = fitted.pool.reading.oriented(rows[at], columns[across])
            means[genes & ~samples] = fitted.restored(np.array(fitted.low.never_seen))
        filled[at, across] = self._in_range(means)
        return fallback

    def summary(self, counts: Doubles | None, unsettled: int = 0) -> Fill:
        """What the report says of the model, with no values. `counts` are those of all chunks."""
        if (fitted := self.fitted) is None:
            return Fill(units=self.units)
        reading, never_seen = fitted.pool.reading, None
        if fitted.low is not None:
            never_seen = fitted.restored(
                np.full((1, 2) if reading.by_rows else (2, 1), fitted.low.never_seen)
            )
        chosen = {
            "ridge": fitted.ridge,
            "scale": fitted.scale.name,
            "censored": reading.causes.detection is not None,
        }
        return Fill(
            chosen=chosen,
            converged=self.converged and not (unsettled or fitted.pool.unsettled),
            iterations=self.iterations,
            details=_details(fitted, counts),
            never_seen=never_seen,
            counts=counts,
            units=self.units,
        )


def _laid_out_like(chunk: Floats, cells: Floats | np.floating[Any], run: Runtime) -> Floats:
    """A new array of those cells, by columns if the chunk is a transposed matrix."""
    whole = np.broadcast_to(cells, chunk.shape)
    if chunk.strides[0] < chunk.strides[1]:
        return copied(whole.T, run.threads).T
    return copied(whole, run.threads)


def _details(fitted: Fitted, counts: Doubles | None) -> dict[str, Any]:
    scale, reading = fitted.scale, fitted.pool.reading
    details: dict[str, Any] = {
        "covariance": "full" if fitted.precision.noise is None else "low-rank",
        "local": fitted.search is not None,
        "fitted_genes": fitted.pool.genes.size,
        "groups": list(reading.causes.design.group_names),
        "declared_batches": list(reading.causes.design.batch_names),
        "batches": reading.causes.batch_columns() if reading.as_given else [],
    }
    if counts is not None:
        gaps, structural, censored, absent = map(round, counts.tolist())
        censored = min(censored, gaps - structural)
        details["random_cells"] = gaps - structural - censored
        details["structural_cells"], details["censored_cells"] = structural, censored
        details["absent_cells"] = absent
    if fitted.accuracy is not None:
        details["hidden_cells"] = fitted.accuracy.cells
        details["estimated_rmse"] = fitted.accuracy.rmse * scale.report_unit
        details["estimated_nrmse"] = fitted.accuracy.rmse / fitted.accuracy.sd
    if (curve := reading.causes.detection) is not None:
        details["limits"] = "by sample" if curve.by_gene != reading.as_given else "by gene"
        limits = reading.evidence.lowest if curve.by_gene else curve.limits
        details["detection_limit"] = float(scale.inverse(np.array(np.median(limits), np.float64)))
        details["detection_softness"] = float(curve.softness * scale.report_unit)
        details["dropout_rate"] = curve.dropout
    return details
