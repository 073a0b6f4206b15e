"""NMF for predicting gaps: each gene's loadings are drawn toward those of all genes.

A plain fit reproduces the noise in a gene's observed cells, the more so the fewer they are. Here
the rows of W have a Gaussian prior. Its mean and covariance and the noise are learned along with
the factors, by variational EM, and W stays at the posterior's non-negative mode.
"""

import math

import numpy as np

from .._kernels import cells, linalg
from .._kernels.nmf import singles
from ..arrays import Doubles, Floats
from ..core.runtime import Runtime
from ..core.survey import Survey, survey
from .solvers import Solution, advance
from .start import starting_factors
from .target import Target

LEARN_EVERY = 4
# Noise, as a share of the mean square, below which rounding in float32 would hide an iteration's
# gain, and below which the fit counts as exact.
TOO_FINE_FOR_FLOAT32, EXACT = 5e-4, 1e-11


class _Prior:
    def __init__(self, found: Survey, rank: int, run: Runtime) -> None:
        self.run, self.sample_counts = run, found.sample_counts
        self.counts, self.genes_with_count = np.unique(found.gene_counts, return_counts=True)
        self.pairs = np.tril_indices(rank)
        self.cells = int(found.sample_counts.sum())
        self.uncertainty, self.unexplained = np.zeros((rank, rank)), 0.0

    def learn(self, w: Floats, h: Doubles, noise: float) -> tuple[Doubles, Doubles]:
        """The terms to add to the genes' normal equations, and to the samples'."""
        mean = np.einsum("ik->k", w, dtype=np.float64) / len(w)
        centred = w - mean.astype(w.dtype)
        scatter = linalg.cross(centred, centred, self.run.threads, self.run.isa, True) / len(w)
        variances, axes = np.linalg.eigh(scatter + self.uncertainty)
        variances = np.maximum(variances, 1e-12 * (variances[-1] + mean @ mean))
        precision = (axes * (noise / variances)) @ axes.T

        # Genes with equally many values are taken to be equally uncertain. In the basis that
        # diagonalises both the prior and H H', that is a share of the prior for each direction.
        root = axes * np.sqrt(variances)
        strengths, turn = np.linalg.eigh(root.T @ (h @ h.T) @ root / h.shape[1])
        basis, strengths = root @ turn, np.maximum(strengths, 0)
        unknown = noise / (noise + np.outer(self.counts, strengths))
        per_cell = (self.genes_with_count * self.counts) @ unknown / self.cells
        self.uncertainty = (basis * (self.genes_with_count @ unknown / len(w))) @ basis.T
        self.unexplained = float(per_cell @ strengths)
        return (
            np.concatenate([precision[self.pairs], precision @ mean]),
            np.outer(((basis * per_cell) @ basis.T)[self.pairs], self.sample_counts),
        )


def floor_between(lowest: float, highest: float) -> float:
    """What to take from every value first, which costs the fit only one metagene.

    Log ratios must be raised. An offset that dwarfs the differences would stall the descent.
    """
    return lowest if lowest < 0 or 2 * lowest > highest else 0.0


class GapCompletion:
    """A non-negative matrix with gaps and a value above zero, to be fitted at any rank."""

    def __init__(self, values: Doubles, run: Runtime) -> None:
        self.values, self.found = values, survey(values, run)
        self.exponent = math.frexp(self.found.highest)[1]
        self.rough = Target(singles(values, 2.0**-self.exponent, run.threads), run, anchored=False)
        assert self.rough.has_gaps, "the kernel has room for priors only if there are gaps"
        squares = cells.squares(values, np.zeros(len(values)), 1, run.threads, run.isa).sum()
        self.mean_square = math.ldexp(squares / self.found.gene_counts.sum(), -2 * self.exponent)

    def fit(self, rank: int, max_iter: int, tol: float, run: Runtime) -> Solution:
        """The losses are the scaled noise variance. Work starts in float32, at twice the speed."""
        target, prior = self.rough, _Prior(self.found, rank, run)
        sweeps = target.sweeps("hals", *starting_factors(target, rank, "nndsvda", run), run)
        exact = EXACT * self.mean_square
        noise = max(sweeps.loss() / prior.cells, exact)
        losses, converged = {0: noise}, False
        for done in range(0, max_iter, LEARN_EVERY):
            w, h = sweeps.w(), sweeps.h().astype(np.float64)
            if target is self.rough and noise < TOO_FINE_FOR_FLOAT32 * self.mean_square:
                target = Target(np.ldexp(self.values, -self.exponent), run, anchored=False)
                sweeps = target.sweeps("hals", w, h, run)
            sweeps.set_priors(*prior.learn(w, h, noise))
            steps = min(LEARN_EVERY, max_iter - done)
            advance(sweeps, steps, self.values.size * rank * rank)
            previous, noise = noise, max(sweeps.loss() / prior.cells + prior.unexplained, exact)
            losses[done + steps] = noise
            converged = noise == exact or abs(previous - noise) < tol * steps * noise
            run.tick("factorising", max_iter if converged else done + steps, max_iter)
            if converged:
                break
        w, h = sweeps.w().astype(np.float64), sweeps.h().astype(np.float64)
        return Solution(w, np.ldexp(h, self.exponent), losses, converged)
