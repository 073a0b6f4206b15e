"""Where the iteration begins."""

from typing import Any

import numpy as np

from .._kernels import linalg
from .._kernels.nmf import Columns
from ..arrays import Doubles, Floats
from ..core.runtime import Runtime
from .sparse import is_sparse
from .target import Target

Factors = tuple[Floats, Floats]

OVERSAMPLING = 6
POWER_STEPS = 2
# The singular values of sparse counts fall slowly, so their vectors take longer to tell apart.
# With fewer steps, the seed decides which minimum the fit reaches.
SPARSE_POWER_STEPS = 5


def starting_factors(
    target: Target, rank: int, init: str, run: Runtime, restart: int = 0
) -> Factors:
    """W with columns of length 1, and the H for which W H is at the scale of the data."""
    values: Any = target.filled(run)
    w: Floats
    h: Floats
    if init == "random":
        rng = run.random(restart)
        w, h = rng.random((values.shape[0], rank)), rng.random((values.shape[1], rank)).T
        w /= column_lengths(w)
    else:
        w, h = with_unit_columns(*_nndsvd(values, rank, run, dense=init == "nndsvda"))
    w = w.astype(values.dtype, order="C", copy=False)
    if target.sparse:
        crossed = Columns(values, run.threads, run.isa).cross(w).T.astype(np.float64)
    else:
        crossed = linalg.cross(w, values, run.threads, run.isa)
    overlap = np.vdot(crossed, h)
    size = np.vdot(linalg.cross(w, w, run.threads, run.isa, True), h @ h.T)
    return w, (h * (overlap / size)).astype(values.dtype)


def column_lengths(w: Floats) -> Doubles:
    return np.sqrt(np.einsum("ik,ik->k", w, w, dtype=np.float64))


def with_unit_columns(w: Floats, h: Floats) -> Factors:
    """The same product. A metagene that adds nothing to it becomes zero in both factors."""
    lengths = column_lengths(w) * h.any(axis=1)
    inverse = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    return w * inverse.astype(w.dtype), h * lengths[:, None].astype(h.dtype)


def balanced(w: Floats, h: Floats) -> Factors:
    """The same product, with each metagene as long in W as in H, which is what penalties favour."""
    w, h = with_unit_columns(w, h)
    roots = np.sqrt(column_lengths(h.T)).astype(w.dtype)
    return w * roots, h / np.where(roots > 0, roots, 1)[:, None]


def isometry(w: Floats) -> Doubles:
    """A rank x rank R for which R h is always as long as W h."""
    squares, axes = np.linalg.eigh(w.T.astype(np.float64) @ w)
    return np.sqrt(np.maximum(squares, 0))[:, None] * axes.T


def larger_parts(left: Floats, right: Floats) -> Factors:
    """Boutsidis and Gallopoulos: the larger of each singular pair's positive and negative parts."""
    up, down = (
        column_lengths(np.maximum(sign * left, 0)) * column_lengths(np.maximum(sign * right, 0))
        for sign in (1, -1)
    )
    signs = np.where(up >= down, 1, -1).astype(left.dtype)
    return with_unit_columns(np.maximum(signs * left, 0), np.maximum(signs * right, 0).T)


def _nndsvd(values: Floats, rank: int, run: Runtime, dense: bool) -> Factors:
    """`dense` lifts the zeros, which multiplicative updates could never leave."""
    if is_sparse(values):
        w, h = larger_parts(*sparse_pairs(values, rank, run, run.random(0, 0)))
    else:
        w, h = larger_parts(*_singular_pairs(values, rank, run))
    if dense:
        w, h = np.maximum(w, 0.1 * w.mean()), np.maximum(h, 0.1 * h.mean())
    # Beyond the data's own rank a pair is empty. Flat loadings let such a metagene come to life.
    w[:, ~h.any(axis=1)] = 1
    return w, h


def _singular_pairs(values: Floats, rank: int, run: Runtime) -> Factors:
    """Leading left and right vectors, one side times the singular values: close enough to start."""
    if len(values) < values.shape[1]:
        return _singular_pairs(np.ascontiguousarray(values.T), rank, run)[::-1]

    def times(basis: Doubles) -> Floats:
        return linalg.product(values, basis.astype(values.dtype, order="C"), run.threads, run.isa)

    samples, width = values.shape[1], rank + OVERSAMPLING
    basis, reduced = None, values
    if samples > 8 * width:
        reduced = times(run.random(0, 0).standard_normal((samples, width)))
        for _ in range(POWER_STEPS):
            basis = np.linalg.qr(linalg.cross(reduced, values, run.threads, run.isa).T)[0]
            reduced = times(basis)
    right = np.linalg.eigh(linalg.cross(reduced, reduced, run.threads, run.isa, True))[1]
    right = right[:, ::-1][:, :rank]
    if basis is not None:
        right = basis @ right
    return times(right), right.astype(values.dtype)


def sparse_pairs(
    values: Any, rank: int, run: Runtime, rng: np.random.Generator, less: Factors | None = None
) -> Factors:
    """`_singular_pairs` of a sparse matrix, `less` any W H, by subspace iteration."""
    columns, width = Columns(values, run.threads, run.isa), rank + 2
    width += -width % 8  # the rest of a vector comes free

    def axes_of(basis: Floats) -> tuple[Doubles, Doubles]:
        squares, axes = np.linalg.eigh(linalg.cross(basis, basis, run.threads, run.isa, True))
        return squares[::-1], axes[:, ::-1]

    def turned(basis: Floats, turn: Doubles) -> Floats:
        return linalg.product(basis, turn.astype(basis.dtype, order="C"), run.threads, run.isa)

    right = rng.random((values.shape[1], width), values.dtype) - 0.5
    for _ in range(SPARSE_POWER_STEPS):
        left = np.ascontiguousarray(columns.times(right), np.float64)
        if less:
            left -= less[0] @ (less[1] @ right)
        squares, axes = axes_of(left)
        # Directions that are only rounding become zero, as beyond the matrix's own rank.
        real = squares > max(1e-14, float(np.finfo(values.dtype).eps) ** 2) * squares[0]
        left = turned(left, axes * real / np.sqrt(np.where(real, squares, 1))).astype(values.dtype)
        right = np.ascontiguousarray(columns.cross(left))
        if less:
            right -= less[1].T @ (less[0].T @ left)
    axes = axes_of(right)[1][:, :rank]
    return turned(left, axes), turned(right, axes)
