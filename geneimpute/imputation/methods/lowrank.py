"""A matrix whose gaps are refilled, again and again, from a low-rank model: for svd and bpca."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ..._kernels import cells, linalg, lowrank
from ...arrays import Doubles, Indexes
from ..method import Problem

# Past this many samples, tables of samples x samples cost more than they save.
LONGEST_TABLE = 320
# Directions followed beyond those wanted, and passes from a cold start, in subspace iteration.
SPARE_AXES = 10
COLD_PASSES = 4
# The least noise, as a share of a component's variance, that keeps every system positive definite.
LEAST_RIDGE = 1e-10
# Two for each of 64 threads.
MOST_PARTS = 128


class Completion:
    """Holds `values`: centred, scaled to a mean square of 1, with the genes sorted by their gaps.

    The model is d = W x + noise. `loadings` is W, and `gram` is W'W plus the ridge on x.
    `to_scores` is W times the inverse of `gram`.
    """

    def __init__(self, problem: Problem, center: str = "samples") -> None:
        self.run, found = problem.run, problem.survey
        self._given, self._on = problem.values, (self.run.threads, self.run.isa)
        self.genes, self.samples = problem.values.shape
        self._gene_centres = found.gene_means * (center == "genes")
        self._sample_centres = found.sample_means * (center == "samples")
        counts = self.samples - found.gene_counts
        self._order = np.argsort(counts.astype(np.min_scalar_type(self.samples)), kind="stable")
        self._counts = counts[self._order]
        self._offsets = np.append(0, self._counts.cumsum())
        centres, axis = (found.gene_means, 1) if center == "genes" else (found.sample_means, 0)
        squares = cells.squares(problem.values, centres, axis, *self._on).sum()
        self.scale = float(np.sqrt(squares / problem.values.size)) or 1.0
        self.values, self._gaps = lowrank.deviations(
            *(self._given, self._order, self._offsets, self._gene_centres, self._sample_centres),
            *(1 / self.scale, self.run.threads),
        )
        self._batches = _batches(self._counts, self._offsets)
        self._subspace = np.empty((self.samples, 0))
        self._observed_scatter: Doubles | None = None

    def axes(self, rank: int) -> tuple[Doubles, Doubles, float]:
        """The leading variances and right singular vectors, and the variance left over."""
        values = self.values
        if min(values.shape) > LONGEST_TABLE and rank + SPARE_AXES < min(values.shape) // 2:
            squares, vectors = self._followed_axes(rank + SPARE_AXES)
            total = self._sum_of_squares(values)
        else:
            tall = values if self.samples <= self.genes else np.ascontiguousarray(values.T)
            scatter = linalg.cross(tall, tall, *self._on, True)
            (squares, vectors), total = _descending_eigen(scatter), scatter.trace()
            if tall is not values:
                vectors = linalg.orthonormal(self.times(tall, vectors[:, :rank]), *self._on)
        rest = max(float(total - squares[:rank].sum()), 0.0)
        return squares[:rank] / self.genes, vectors[:, :rank], rest / self.genes

    def refill(self, loadings: Doubles, gram: Doubles) -> float:
        """Refill the gaps, where `gram` is a diagonal. Returns the RMS of their changes."""
        return self._refill(loadings, np.diag(gram), loadings / gram, None)[0]

    def expect(
        self, loadings: Doubles, gram: Doubles, to_scores: Doubles, noise: float
    ) -> tuple[float, Doubles, float]:
        """Refill the gaps, and also return the expected d x' and d'd, averaged over the genes.

        It is called at one rank throughout, and in place of `refill`.
        """
        change, cross, square = self._refill(loadings, gram, to_scores, noise)
        return change, cross / self.genes, square / self.genes

    def at(self, places: Indexes) -> Doubles:
        """Those flat cells as they are now filled, on the scale of the input."""
        (rows, columns), position = np.divmod(places, self.samples), np.empty_like(self._order)
        position[self._order] = np.arange(self.genes)
        centres = self._gene_centres[rows] + self._sample_centres[columns]
        return self.values[position[rows], columns] * self.scale + centres

    def fitted(self, to_scores: Doubles, loadings: Doubles) -> Doubles:
        """The input, with the model's values in its gaps."""
        return lowrank.fitted(
            *(self._given, self._order, self._offsets, self._gaps),
            *(self._gene_centres, self._sample_centres, self.times(self.values, to_scores)),
            *(np.ascontiguousarray(loadings * self.scale), *self._on),
        )

    def times(self, a: Doubles, b: Doubles) -> Doubles:
        return linalg.product(np.ascontiguousarray(a), np.ascontiguousarray(b), *self._on)

    def _refill(
        self, loadings: Doubles, gram: Doubles, to_scores: Doubles, noise: float | None
    ) -> tuple[float, Doubles, float]:
        loadings = np.ascontiguousarray(loadings)
        samples, rank = loadings.shape
        # Genes with few gaps solve for them directly, and the rest for their scores.
        most_gaps = 16 + 3 * rank // 2 if samples <= LONGEST_TABLE else -1
        split = int(np.searchsorted(self._counts, most_gaps, side="right"))
        few, many = np.split(self._batches, [np.searchsorted(self._batches[:, 0], split)])
        change, cross, square = 0.0, np.zeros_like(loadings), 0.0

        if split:
            if noise is not None and self._observed_scatter is None:
                rows = self.values[:split]  # whose gaps still hold zeros
                self._observed_scatter = linalg.cross(rows, rows, *self._on, True)
            change, added = self._solve(
                lowrank.solve_for_gaps,
                few[few[:, 2] > 0],
                (np.eye(samples) - self.times(to_scores, loadings.T),),
                noise,
                samples,
            )
            if noise is not None:
                scatter = self._observed_scatter + added + added.T
                cross, square = self.times(scatter, to_scores), float(scatter.trace())
        if split < self.genes:
            rows = self.values[split:]
            scores = self.times(rows, loadings)
            more, added = self._solve(
                lowrank.solve_for_scores, many, (loadings, gram, scores), noise, rank
            )
            change += more
            if noise is not None:
                cross += linalg.cross(rows, scores, *self._on) + added
                square += self._sum_of_squares(rows) + float(np.vdot(added, loadings))
                square += noise * int(self._offsets[-1] - self._offsets[split])
        return float(np.sqrt(change / self._offsets[-1])), cross, square

    def _solve(
        self,
        kernel: Callable[..., None],
        batches: Indexes,
        model: tuple[Doubles, ...],
        noise: float | None,
        width: int,
    ) -> tuple[float, Any]:
        """Run a kernel in parts whose sums are, together, no larger than the genes themselves."""
        run = self.run.quiet()
        genes_each = 64 if noise is None else 2 * width + 64
        parts = int(np.clip(batches[:, 1].sum() // genes_each // 2 * 2, 2, MOST_PARTS))
        changes = np.zeros(parts)
        moments = None if noise is None else np.zeros((parts, self.samples, width))
        for start, stop in run.slabs("", parts if len(batches) else 0, 2 * run.threads):
            kernel(
                *(self.values, self._gaps, batches, *model, noise or 0.0, moments, changes),
                *(start, stop, run.threads, run.isa),
            )
        if moments is None:
            return float(changes.sum()), None
        total = linalg.summed(moments.reshape(parts, -1), run.threads)
        return float(changes.sum()), total.reshape(-1, width)

    def _sum_of_squares(self, rows: Doubles) -> float:
        return float(cells.squares(rows, np.zeros(len(rows)), 1, *self._on).sum())

    def _followed_axes(self, count: int) -> tuple[Doubles, Doubles]:
        """Subspace iteration. The fills change little between calls, so one pass then keeps up."""
        basis = self._subspace[:, :count]
        lacking = count - basis.shape[1]
        basis = np.hstack([basis, self.run.random(count).normal(size=(self.samples, lacking))])
        for _ in range(COLD_PASSES if lacking else 1):
            left = linalg.orthonormal(self.times(self.values, basis), *self._on)
            image = linalg.cross(self.values, left, *self._on)
            basis = linalg.orthonormal(image, *self._on)
        turn, lengths, _ = np.linalg.svd(linalg.cross(basis, image, *self._on))
        self._subspace = self.times(basis, turn)
        return lengths**2, self._subspace


def _batches(counts: Indexes, offsets: Indexes) -> Indexes:
    """Runs of genes with equal gap counts, as the kernels want them."""
    bounds = np.searchsorted(counts, np.arange(counts[0], counts[-1] + 2))
    firsts = np.concatenate([np.arange(*run, lowrank.BATCH) for run in pairwise(bounds)])
    sizes = np.diff(firsts, append=len(counts))
    return np.stack([firsts, sizes, counts[firsts], offsets[firsts]], axis=1)


def _descending_eigen(scatter: Doubles) -> tuple[Doubles, Doubles]:
    squares, vectors = np.linalg.eigh(scatter)
    return np.maximum(squares[::-1], 0), vectors[:, ::-1]
