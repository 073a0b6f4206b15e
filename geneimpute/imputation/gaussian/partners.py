"""Correct the normal's fills from other genes' residuals; csrc/partners.h has the method."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._kernels import linalg, partners
from ...arrays import Indexes, Singles
from ...core.runtime import Runtime
from .precision import Precision
from .rows import Gaps, Rows, segment_edges

FEWEST_GENES = 64
# A sketch of this many cells finds correlations from about 0.2 up; more gain under 0.3%. Gaps
# weaken a correlation by the share observed, which a longer sketch makes up for.
SKETCH_CELLS = 320
# Sketches are scaled to so many steps for each sd of a cell, within what their products can hold.
STEPS_PER_SD, LENGTHS = 16, (63, 172)
# Each sketch gets one constant entry of this many sd, so that flat genes resemble each other.
CONSTANT_CELL = 3
# The likeness-weighted means use about so many cells of the pool: with more columns they cost more
# for each gene and gain less. Computing a gene's weight costs as much as so many further columns.
MEAN_CELLS, WEIGHING_COLUMNS = 1_100_000, 60
# Columns are compared over so many genes, or fewer to stay within so many products.
TWIN_GENES, TWIN_WORK = 512, 1 << 28
# The largest squared z score among m columns is about 2 log m by chance; this leaves a margin.
TWIN_CHANCE = 3
# A gene counts as at most so many times as variable as the usual one.
LONGEST = 7
# The closest matches of a row are this share of all rows.
CLOSEST_SHARE = 0.005
# Rows sorted by clustering leak the hidden cells, but hardly past so many columns: on public sets,
# trusting that order costs 9% at 24 columns, 3% at 105 and 0.2% at 173. With that many, genomic
# order would be mistaken for clustering, and trusting it gains 2%.
MOST_LEAKING_COLUMNS = 128


@dataclass(frozen=True)
class Packed:
    """Genes' whitened rows and residuals, in a byte each: csrc/pool.h's `gi_packed`.

    `pulls` are the estimates of each gap's residual that come from its own gene.
    """

    gaps: Gaps
    whitened: NDArray[np.uint8]
    totals: NDArray[np.int32]
    norms: Singles
    lengths: Singles
    residuals: NDArray[np.int8]
    steps: Singles
    sizes: Singles
    pulls: Singles

    @classmethod
    def of(cls, shrunk: Precision, rows: Rows, fills: Singles, run: Runtime) -> "Packed":
        (n, m), forces = rows.values.shape, None
        if (censoring := rows.censoring) is not None:
            forces = censoring.pulls - censoring.precisions * fills
        packed = cls(
            rows.gaps,
            np.empty((n, -(-m // 64) * 64), np.uint8),
            np.empty(n, np.int32),
            np.empty(n, np.float32),
            np.empty(n, np.float32),
            np.zeros((m, _in_blocks(n)), np.int8),
            np.empty(n, np.float32),
            np.empty(n, np.float32),
            np.empty((rows.gaps.size, partners.OWN_PULLS), np.float32),
        )
        for start, stop in run.slabs("residuals", n, 64 * run.threads):
            partners.pack(shrunk, rows.values, forces, packed, start, stop, run.threads, run.isa)
        return packed

    def scores(self, genes: Indexes) -> Singles:
        """Columns x genes: their residuals, each in its own sd."""
        return self.residuals.take(genes, axis=1) * (self.steps[genes] / self.sizes[genes])

    def column_spreads(self, genes: Indexes, run: Runtime) -> Singles:
        """Each column's mean squared score among those genes, shrunk toward 1."""
        scores = self.scores(genes)
        seen = genes.size - np.bincount(self.gaps.columns(genes, run), minlength=len(scores))
        return ((np.einsum("ij,ij->i", scores, scores) + 8) / (seen + 8)).astype(np.float32)


@dataclass(frozen=True)
class Twins:
    """For each column, from `first` on: the `columns` whose residuals match its own past chance.

    A ridge or a low rank shrinks such single ties as much as all others. They are to the columns
    what partners are to the rows, so that it matters little which axis is which.
    """

    first: Indexes
    columns: Indexes
    slopes: Singles

    @classmethod
    def of(cls, packed: Packed, order: Indexes, run: Runtime) -> "Twins":
        m = len(packed.residuals)
        genes = np.sort(order[: min(TWIN_GENES, TWIN_WORK // m**2)])
        if genes.size < FEWEST_GENES:
            return cls(np.zeros(m + 1, np.intp), genes[:0], np.empty(0, np.float32))
        scores = packed.scores(genes)
        scores /= np.sqrt(np.einsum("ij,ij->i", scores, scores) + 1e-9)[:, None]
        correlations = linalg.product(scores, np.ascontiguousarray(scores.T), run.threads, run.isa)
        np.fill_diagonal(correlations, 0)
        chance = TWIN_CHANCE * np.log(m) / genes.size
        pairs = np.flatnonzero(np.abs(correlations) > chance**0.5)
        (own, others), r = np.divmod(pairs, m), correlations.take(pairs)
        slopes = (r - chance / r).astype(np.float32)
        return cls(own.searchsorted(np.arange(m + 1)), others, slopes)


@dataclass(frozen=True)
class Targets:
    """Genes to correct: the fields of csrc/partners.h's `gi_targets`."""

    packed: Packed
    sketches: NDArray[np.int8]
    scales: Singles
    to_scores: Singles
    segments: NDArray[np.int32]


@dataclass(frozen=True)
class Search:
    """The pool: the fields of csrc/partners.h's `gi_search`."""

    packed: Packed
    depth: int
    length: float
    constant: float
    adjacent: bool
    roots: Singles
    panels: NDArray[np.uint8]
    centre: float
    sd: float
    cells: NDArray[np.int16]
    unit: float
    twins: Twins
    block_step: int

    @classmethod
    def of(
        cls,
        packed: Packed,
        genes: Indexes,
        order: Indexes,
        shrunk: Precision,
        adjacent: bool,
        run: Runtime,
    ) -> tuple["Search", Targets]:
        """The search, and the pool's own genes as its targets. `adjacent`: use the rows' order."""
        n, m = packed.lengths.size, shrunk.diagonal.size
        wanted = SKETCH_CELLS / (1 - packed.gaps.size / (n * m)) ** 2
        depth = min(m + 1, round(wanted), partners.DEEPEST_SKETCH - 1)
        depth += depth % 2
        length = float(np.clip(STEPS_PER_SD * depth**0.5, *LENGTHS))
        usual = float(np.partition(packed.lengths, n // 2)[n // 2]) + 1e-20
        constant = CONSTANT_CELL * usual / m**0.5
        targets = _targets(packed, genes, constant, length, depth, adjacent, run)
        some = targets.sketches[order[:128]].astype(np.float32)
        products = (some @ some.T)[~np.eye(len(some), dtype=bool)]
        lengths, weights = targets.scales**2, np.zeros(_in_blocks(n), np.float32)
        weights[:n] = packed.steps / lengths * np.sqrt(lengths.clip(max=LONGEST * usual)) + 1e-30
        step = max(round(n * (m + WEIGHING_COLUMNS) / MEAN_CELLS), 1)
        search = cls(
            packed,
            depth,
            length,
            constant,
            adjacent,
            np.sqrt(shrunk.diagonal),
            partners.panels(targets.sketches, run.threads),
            float(products.mean()),
            float(products.std()) + 1,
            *partners.weighted_cells(packed, weights, step, run.threads, run.isa),
            Twins.of(packed, order, run),
            step,
        )
        return search, targets

    def targets(self, packed: Packed, genes: Indexes, run: Runtime) -> Targets:
        """For rows outside the pool."""
        return _targets(packed, genes, self.constant, self.length, self.depth, self.adjacent, run)

    def pulls(self, targets: Targets, rows: Indexes, run: Runtime) -> tuple[Singles, Singles]:
        """For those rows' gaps: every pull, and the share of variance that partners explain."""
        starts = targets.packed.gaps.starts(rows)
        return partners.estimate(self, targets, rows, starts, run.threads, run.isa)


def _in_blocks(genes: int) -> int:
    """Room for whole blocks, and an odd number of cache lines."""
    return -(-genes // partners.BLOCK) * partners.BLOCK + 64


def _targets(
    packed: Packed,
    genes: Indexes,
    constant: float,
    length: float,
    depth: int,
    adjacent: bool,
    run: Runtime,
) -> Targets:
    edges = segment_edges(genes) if adjacent else np.arange(genes.size + 1)
    segments = np.column_stack([edges[:-1], edges[1:]]).astype(np.int32).repeat(np.diff(edges), 0)
    to_scores = np.zeros(_in_blocks(genes.size), np.float32)
    to_scores[: genes.size] = packed.steps / (packed.sizes + 1e-20)
    sketches = partners.sketches(packed, constant, length, depth, run.threads, run.isa)
    return Targets(packed, sketches, (packed.lengths**2 + constant**2) ** 0.25, to_scores, segments)


def is_sorted_by_values(values: Singles, mean: Singles) -> bool:
    """Whether most rows lie next to one of their closest matches, as after clustering.

    Such an order has seen the hidden cells but not the real gaps, so a trial would overrate it. It
    also tells nothing that the search for similar genes does not find.
    """
    n, m = values.shape
    if m > MOST_LEAKING_COLUMNS:
        return False
    probes = np.arange(1, n - 1, n // 64 + 1)
    others = values[:: n // 512 + 1] - mean
    rows = [values[probes + step] - mean for step in (0, -1, 1)]
    ranks = []
    for prepare in (lambda cells: cells), _standardised:
        own, before, after, rest = map(prepare, (*rows, others))
        nearest = np.minimum(*(((own - side) ** 2).sum(axis=1) for side in (before, after)))
        # |a - b|^2 = |a|^2 - 2 a.b + |b|^2
        farther = np.einsum("ij,ij->i", rest, rest) - 2 * own @ rest.T
        nearest -= np.einsum("ij,ij->i", own, own)
        ranks.append(np.count_nonzero(farther < nearest[:, None], axis=1))
    # One of the others may be the row itself.
    return bool(min(map(np.median, ranks)) <= 1 + CLOSEST_SHARE * len(others))


def _standardised(rows: Singles) -> Singles:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / (np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None] + 1e-20)
