"""A matrix whose gaps are refilled, again and again, from a low-rank model: for svd and bpca."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._kernels import linalg, lowrank
from ...arrays import Doubles, Indexes
from ..method import Problem

# Past this many samples, tables of samples x samples cost more than they save.
LONGEST_TABLE = 320
# Directions followed beyond those wanted, and passes from a cold start, in subspace iteration.
SPARE_AXES = 10
COLD_PASSES = 4
# The least noise, as a share of a component's variance, that keeps every system positive definite.
LEAST_RIDGE = 1e-10


class Completion:
    """Holds `values`: centred, scaled to a mean square of 1, with the genes sorted by their gaps.

    The model is d = W x + noise. `loadings` is W, and `gram` is W'W plus the ridge on x.
    """

    def __init__(self, problem: Problem, center: str = "samples") -> None:
        self.run, found = problem.run, problem.survey
        self.genes, self.samples = problem.values.shape
        self._gene_centres = found.gene_means * (center == "genes")
        self._sample_centres = found.sample_means * (center == "samples")
        counts = self.samples - found.gene_counts
        self._order = np.argsort(counts.astype(np.min_scalar_type(self.samples)), kind="stable")
        self._counts = counts[self._order]
        self.gap_count = int(counts.sum())
        self.values, self._gaps = lowrank.deviations(
            problem.values, self._order, self._gene_centres, self._sample_centres, self.gap_count
        )
        self.scale = float(np.sqrt(np.vdot(self.values, self.values) / self.values.size)) or 1.0
        self.values *= 1 / self.scale
        self._batches = _batches(self._counts)
        self._subspace = np.empty((self.samples, 0))
        self._observed_scatters: dict[int, Doubles] = {}

    def axes(self, rank: int) -> tuple[Doubles, Doubles, float]:
        """The leading variances and right singular vectors, and the variance left over."""
        values, threads, isa = self.values, self.run.threads, self.run.isa
        if min(values.shape) > LONGEST_TABLE and rank + SPARE_AXES < min(values.shape) // 2:
            squares, vectors = self._followed_axes(rank + SPARE_AXES)
        elif self.samples <= self.genes:
            squares, vectors = _descending_eigen(linalg.cross(values, values, threads, isa, True))
        else:
            tall = np.ascontiguousarray(values.T)
            squares, left = _descending_eigen(linalg.cross(tall, tall, threads, isa, True))
            vectors = np.linalg.qr(self._times(tall, left[:, :rank]))[0]
        rest = max(float(np.vdot(values, values) - squares[:rank].sum()), 0.0)
        return squares[:rank] / self.genes, vectors[:, :rank], rest / self.genes

    def refill(self, loadings: Doubles, gram: Doubles) -> float:
        """Refill the gaps. Returns the root mean square of their changes."""
        return self._refill(loadings, gram, None)[0]

    def expect(
        self, loadings: Doubles, gram: Doubles, noise: float
    ) -> tuple[float, Doubles, float]:
        """`refill`, which also returns the expected d x' and d'd, averaged over the genes."""
        change, cross, square = self._refill(loadings, gram, noise)
        return change, cross / self.genes, square / self.genes

    def at(self, rows: Indexes, columns: Indexes) -> Doubles:
        """Those cells as they are now filled, on the scale of the input."""
        position = np.empty_like(self._order)
        position[self._order] = np.arange(self.genes)
        centres = self._gene_centres[rows] + self._sample_centres[columns]
        return self.values[position[rows], columns] * self.scale + centres

    def fitted(self, to_scores: Doubles, loadings: Doubles) -> Doubles:
        """The model's value for every cell, in the order and on the scale of the input."""
        scores = np.empty((self.genes, loadings.shape[1]))
        scores[self._order] = self._times(self.values, to_scores)
        fitted = self._times(scores, loadings.T * self.scale)
        fitted += self._sample_centres
        if self._gene_centres.any():
            fitted += self._gene_centres[:, None]
        return fitted

    def _refill(
        self, loadings: Doubles, gram: Doubles, noise: float | None
    ) -> tuple[float, Doubles, float]:
        loadings = np.ascontiguousarray(loadings)
        samples, rank = loadings.shape
        # Genes with few gaps solve for them directly, and the rest for their scores.
        most_gaps = 16 + 3 * rank // 2 if samples <= LONGEST_TABLE else -1
        split = int(np.searchsorted(self._counts, most_gaps, side="right"))
        few, many = np.split(self._batches, [np.searchsorted(self._batches[:, 0], split)])
        change, cross, square = 0.0, np.zeros_like(loadings), 0.0

        if split:
            to_scores = np.linalg.solve(gram, loadings.T).T
            change, added = self._solve(
                lowrank.solve_for_gaps,
                few[few[:, 2] > 0],
                (np.eye(samples) - to_scores @ loadings.T,),
                noise,
                samples,
            )
            if noise is not None:
                scatter = self._observed_scatter(split) + added + added.T
                cross, square = scatter @ to_scores, float(scatter.trace())
        if split < self.genes:
            rows = self.values[split:]
            scores = self._times(rows, loadings)
            more, added = self._solve(
                lowrank.solve_for_scores, many, (loadings, gram, scores), noise, rank
            )
            change += more
            if noise is not None:
                cross += linalg.cross(rows, scores, self.run.threads, self.run.isa) + added
                square += float(np.vdot(rows, rows) + np.vdot(added, loadings))
                square += noise * int(self._counts[split:].sum())
        return float(np.sqrt(change / self.gap_count)), cross, square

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
        parts = int(np.clip(batches[:, 1].sum() // (4 * width + 64) // 2 * 2, 2, 64))
        changes = np.zeros(parts)
        moments = None if noise is None else np.zeros((parts, self.samples, width))
        for start, stop in run.slabs("", parts if len(batches) else 0, 2 * run.threads):
            kernel(
                *(self.values, self._gaps, batches, *model, noise or 0.0, moments, changes),
                *(start, stop, run.threads, run.isa),
            )
        return float(changes.sum()), None if moments is None else moments.sum(axis=0)

    def _observed_scatter(self, genes: int) -> Doubles:
        """The sum of d d' over the first genes, with zeros in the gaps."""
        if genes not in self._observed_scatters:
            rows = self.values[:genes].copy()
            owners = np.repeat(np.arange(genes), self._counts[:genes])
            rows[owners, self._gaps[: len(owners)]] = 0
            self._observed_scatters[genes] = linalg.cross(
                rows, rows, self.run.threads, self.run.isa, True
            )
        return self._observed_scatters[genes]

    def _followed_axes(self, count: int) -> tuple[Doubles, Doubles]:
        """Subspace iteration. The fills change little between calls, so one pass then keeps up."""
        basis = self._subspace[:, :count]
        lacking = count - basis.shape[1]
        basis = np.hstack([basis, self.run.random(count).normal(size=(self.samples, lacking))])
        for _ in range(COLD_PASSES if lacking else 1):
            left = np.linalg.qr(self._times(self.values, basis))[0]
            image = linalg.cross(
                self.values, np.ascontiguousarray(left), self.run.threads, self.run.isa
            )
            basis, lengths, _ = np.linalg.svd(image, full_matrices=False)
        self._subspace = basis
        return lengths**2, basis

    def _times(self, a: Doubles, b: Doubles) -> Doubles:
        return linalg.product(a, np.ascontiguousarray(b), self.run.threads, self.run.isa)


def _batches(counts: Indexes) -> Indexes:
    """Runs of genes with equal gap counts, as the kernels want them."""
    genes = np.arange(len(counts))
    firsts = np.flatnonzero((genes - np.searchsorted(counts, counts)) % lowrank.BATCH == 0)
    sizes = np.diff(firsts, append=len(counts))
    return np.stack([firsts, sizes, counts[firsts], (counts.cumsum() - counts)[firsts]], axis=1)


def _descending_eigen(scatter: Doubles) -> tuple[Doubles, Doubles]:
    squares, vectors = np.linalg.eigh(scatter)
    return np.maximum(squares[::-1], 0), vectors[:, ::-1]
