"""NMF for predicting gaps: each gene's loadings are drawn toward those of all genes.

A plain fit reproduces the noise in a gene's observed cells, the more so the fewer they are. Here
the rows of W have a Gaussian prior. Its mean and covariance and the noise are learned along with
the factors, by variational EM, and W stays at the posterior's non-negative mode.
"""

import numpy as np

from .._kernels import linalg
from ..arrays import Doubles
from ..runtime import Runtime
from ..survey import Survey
from .descent import advance, hals_passes
from .method import Solution
from .start import starting_factors
from .target import Target

LEARN_EVERY = 4
# Noise, as a share of the mean square, below which the fit counts as exact.
EXACT = 1e-11


class _Prior:
    def __init__(self, found: Survey, rank: int, run: Runtime) -> None:
        self.run, self.sample_counts = run, found.sample_counts
        self.counts, self.genes_with_count = np.unique(found.gene_counts, return_counts=True)
        self.pairs = np.tril_indices(rank)
        self.cells = int(found.sample_counts.sum())
        self.uncertainty, self.unexplained = np.zeros((rank, rank)), 0.0

    def learn(self, w: Doubles, h: Doubles, noise: float) -> tuple[Doubles, Doubles]:
        """The terms to add to the genes' normal equations, and to the samples'."""
        mean = w.mean(axis=0)
        centred = w - mean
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


def complete(
    target: Target, found: Survey, rank: int, max_iter: int, tol: float, run: Runtime
) -> Solution:
    """`target` is float64 and not anchored. The losses are the noise variance."""
    start = starting_factors(target, rank, "nndsvda", run)
    sweeps = target.sweeps("hals", *start, run)
    sweeps.set_passes(*hals_passes(target, rank))
    prior, filled = _Prior(found, rank, run), target.filled(run)
    exact = EXACT * float(np.vdot(filled, filled)) / filled.size
    noise = max(sweeps.loss() / prior.cells, exact)
    losses, converged = {0: noise}, False
    for done in range(0, max_iter, LEARN_EVERY):
        sweeps.set_priors(*prior.learn(np.asarray(sweeps.w()), np.asarray(sweeps.h()), noise))
        steps = min(LEARN_EVERY, max_iter - done)
        advance(sweeps, steps, filled.size * rank * rank)
        previous, noise = noise, max(sweeps.loss() / prior.cells + prior.unexplained, exact)
        losses[done + steps] = noise
        converged = noise == exact or abs(previous - noise) < tol * steps * noise
        run.tick("factorising", max_iter if converged else done + steps, max_iter)
        if converged:
            break
    return Solution(sweeps.w(), sweeps.h(), losses, converged)
