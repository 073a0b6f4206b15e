"""Express samples in metagenes that are already known. No sample's result depends on another."""

import numpy as np

from .._kernels import linalg, nnls
from .._kernels import nmf as kernel
from ..arrays import Doubles, Floats
from ..runtime import Runtime

KL_ITERATIONS = 60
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
    return _by_divergence(w, values, h.T, run) if divergence else h.T


def _by_divergence(w: Floats, values: Floats, start: Doubles, run: Runtime) -> Doubles:
    """Multiplicative updates with Nesterov's momentum, on a schedule that no sample can alter."""
    sizes = start.mean(axis=0)
    units = np.where(sizes > 0, sizes, 1)
    strips = kernel.to_strips(values / units.astype(values.dtype), run.threads)
    weights = None
    if np.isnan(values.max()):
        nothing = np.zeros(len(values))
        weights = kernel.weigh_gaps(strips, nothing, nothing, run.threads)
    h: Floats = np.maximum(start / units, KL_FOOTHOLD).astype(values.dtype)
    sweeps = kernel.Sweeps("kl", strips, weights, w.astype(h.dtype), h, run.threads, run.isa)
    ahead = h
    for step in range(KL_ITERATIONS):
        previous, h = h, sweeps.improved(ahead)
        ahead = np.maximum(h + step / (step + 3) * (h - previous), h / 2)
    return np.multiply(h, units, dtype=np.float64)
