"""Express samples in metagenes that are already known. No sample's result depends on another."""

import numpy as np

from .._kernels import linalg, nnls
from .._kernels import nmf as kernel
from ..arrays import Doubles, Floats
from ..runtime import Runtime
from .descent import advance

KL_ITERATIONS = 200
# Multiplicative updates cannot leave zero, so each metagene starts with this share of the mean.
KL_FOOTHOLD = 0.02


def project(w: Floats, values: Floats, run: Runtime, divergence: bool = False) -> Doubles:
    """The H >= 0 for which W H is closest to the observed cells. W has columns of length 1 or 0."""
    basis = np.ascontiguousarray(w, np.float64)
    x = values.astype(np.float64, copy=False)
    gaps = np.isnan(x) if np.isnan(x.max()) else None
    known = x if gaps is None else np.where(gaps, 0.0, x)
    h = nnls.nnls(
        basis,
        linalg.cross(basis, basis, run.threads, run.isa, True),
        np.ascontiguousarray(linalg.cross(basis, known, run.threads, run.isa).T),
        None if gaps is None else gaps.view(np.uint8).T,
        run.threads,
        run.isa,
    )
    return (_by_divergence(basis, x, h, run) if divergence else h).T


def _by_divergence(basis: Doubles, x: Doubles, start: Doubles, run: Runtime) -> Doubles:
    """The KL kernel on the transposed problem, with the samples along its lanes."""
    sizes = start.mean(axis=1, keepdims=True)
    units = np.where(sizes > 0, sizes, 1)
    strips, weights = kernel.to_strips(x.T / units, run.threads), None
    if np.isnan(x.max()):
        nothing = np.zeros(len(start))
        weights = kernel.weigh_gaps(strips, nothing, nothing, run.threads)
    start = np.maximum(start / units, KL_FOOTHOLD)
    sweeps = kernel.Sweeps("kl", strips, weights, start, basis.T, run.threads, run.isa)
    advance(sweeps, KL_ITERATIONS, 2 * strips.size * basis.shape[1], fix_h=True)
    return np.multiply(sweeps.w(), units, dtype=np.float64)
