"""Express samples in metagenes that are already known. No sample's result depends on another."""

from typing import Any

import numpy as np

from .._kernels import linalg, nnls
from .._kernels import nmf as kernel
from ..arrays import Doubles, Floats, Mask
from ..core.runtime import Runtime
from .sparse import each_band, is_sparse, with_values

KL_ITERATIONS = 60
# Multiplicative updates cannot leave zero, so each metagene starts with this share of the mean.
KL_FOOTHOLD = 0.02


def project(w: Floats, values: Any, run: Runtime, divergence: bool = False) -> Doubles:
    """The H >= 0 for which W H is closest to the observed cells. W has columns of length 1 or 0."""
    basis = np.ascontiguousarray(w, np.float64)
    gaps = np.isnan(values) if not is_sparse(values) and np.isnan(values.max()) else None
    known = values if gaps is None else np.where(gaps, 0, values)
    h = least_squares(basis, crossed_with(known, basis, run), gaps, run)
    return _by_divergence(w, values, h, run) if divergence else h


def least_squares(basis: Doubles, crossed: Floats, gaps: Mask | None, run: Runtime) -> Doubles:
    """The best H >= 0, from `crossed`, which is X' basis with zeros at the gaps."""
    basis = np.ascontiguousarray(basis)
    return nnls.nnls(
        basis,
        linalg.cross(basis, basis, run.threads, run.isa, True),
        np.ascontiguousarray(crossed, np.float64),
        None if gaps is None else gaps.view(np.uint8).T,
        run.threads,
        run.isa,
    ).T


def crossed_with(values: Any, basis: Doubles, run: Runtime) -> Doubles:
    """X' basis, for dense or sparse X. It is in float64, since solving magnifies rounding."""

    def of_band(band: Any, samples: slice, run: Runtime) -> Floats:
        return kernel.Columns(band, run.threads, run.isa).cross(basis)

    if is_sparse(values):
        return np.concatenate([*each_band(of_band, values, run)])
    return linalg.cross(basis, values.astype(np.float64, copy=False), run.threads, run.isa).T


def _by_divergence(w: Floats, values: Any, start: Doubles, run: Runtime) -> Doubles:
    """Multiplicative updates with Nesterov's momentum, on a schedule that no sample can alter."""
    sizes = start.mean(axis=0)
    units = np.where(sizes > 0, sizes, 1)
    x: Floats | kernel.Columns
    weights = None
    if is_sparse(values):
        data = values.data / units.astype(values.dtype).repeat(np.diff(values.indptr))
        x = kernel.Columns(with_values(values, data), run.threads, run.isa)
    else:
        x = kernel.to_strips(values / units.astype(values.dtype), run.threads)
        if np.isnan(values.max()):
            nothing = np.zeros(len(values))
            weights = kernel.weigh_gaps(x, nothing, nothing, run.threads)
    h: Floats = np.maximum(start / units, KL_FOOTHOLD).astype(values.dtype)
    sweeps = kernel.Sweeps("kl", x, weights, w.astype(h.dtype), h, run.threads, run.isa)
    ahead = h
    for step in range(KL_ITERATIONS):
        previous, h = h, sweeps.improved(ahead)
        ahead = np.maximum(h + step / (step + 3) * (h - previous), h / 2)
    return np.multiply(h, units, dtype=np.float64)
