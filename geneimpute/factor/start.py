"""Where the iteration begins, and where it begins again to leave a poor local minimum.

Sparse counts hold many small groups of cells that compete for the last metagenes, and descent keeps
whichever it started with. So metagenes are added where the fit is worst, and the most alike merged.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels import linalg
from .._kernels.nmf import Columns
from ..arrays import Doubles, Floats
from ..core.runtime import Runtime
from .sparse import is_sparse, with_values
from .target import Target

Factors = tuple[Floats, Floats]

OVERSAMPLING = 6
POWER_STEPS = 2
# The singular values of sparse counts fall slowly, so their vectors take longer to tell apart.
# With fewer steps, chance decides which minimum the fit reaches.
SPARSE_POWER_STEPS = 5
# A squared singular value this many times the next stands out after POWER_STEPS.
CLEAR_GAP = 4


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
        w, h = larger_parts(*singular_pairs(values, rank, run))
        if init == "nndsvda":
            w, h = without_zeros(w, h, 0.1)
        # Beyond the data's own rank a pair is empty. Flat loadings let its metagene come to life.
        w[:, ~h.any(axis=1)] = 1
        w, h = with_unit_columns(w, h)
    w = w.astype(values.dtype, order="C", copy=False)
    if target.sparse and init == "nndsvd":
        return w, h.astype(w.dtype)  # near enough to that scale, which saves a pass
    if target.sparse:
        crossed = Columns(values, run.threads, run.isa).cross(w).T.astype(np.float64)
    else:
        crossed = linalg.cross(w, values, run.threads, run.isa)
    size = np.vdot(linalg.cross(w, w, run.threads, run.isa, True), h @ h.T)
    return w, (h * (np.vdot(crossed, h) / size)).astype(values.dtype)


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


def without_zeros(w: Floats, h: Floats, share: float = 0.01) -> Factors:
    """Lifted to this share of their means, since multiplicative updates never leave zero."""
    return np.maximum(w, share * w.mean()), np.maximum(h, share * h.mean())


def singular_pairs(values: Any, rank: int, run: Runtime) -> Factors:
    """Leading left and right vectors, one side times the singular values: close enough to start.

    They do not follow the seed, and so neither does a fit that starts from them.
    """
    if is_sparse(values):
        for step, (squares, pairs) in enumerate(subspace_iteration(values, rank, run), 1):
            if step >= POWER_STEPS and squares[rank - 1] > CLEAR_GAP * squares[rank]:
                return pairs
        return pairs
    if len(values) < values.shape[1]:
        return singular_pairs(np.ascontiguousarray(values.T), rank, run)[::-1]
    samples, width = values.shape[1], rank + OVERSAMPLING
    basis, reduced = np.eye(0), values
    if samples > 8 * width:
        reduced = _times(values, np.random.default_rng(0).standard_normal((samples, width)), run)
        for _ in range(POWER_STEPS):
            basis = np.linalg.qr(linalg.cross(reduced, values, run.threads, run.isa).T)[0]
            reduced = _times(values, basis, run)
    right = _axes_of(reduced, run)[1][:, :rank]
    if basis.size:
        right = basis @ right
    return _times(values, right, run), right.astype(values.dtype)


def subspace_iteration(
    values: Any, rank: int, run: Runtime, less: Factors | None = None, stream: int = 0
) -> Iterator[tuple[Doubles, Factors]]:
    """Ever better squared singular values of a sparse matrix, `less` any W H.

    Each comes with the `singular_pairs` of that step.
    """
    values = with_values(values, values.data.astype("f4", copy=False))  # precise enough to start
    columns, width, on = Columns(values, run.threads, run.isa), rank + 2, (run.threads, run.isa)
    width += -width % 8  # the rest of a vector comes free
    w, ht = (np.ascontiguousarray(f, "f4") for f in (less[0], less[1].T)) if less else (None, None)
    right = np.random.default_rng(stream).random((values.shape[1], width), values.dtype) - 0.5
    for _ in range(SPARSE_POWER_STEPS):
        left: Floats = np.ascontiguousarray(columns.times(right), np.float64)
        if w is not None and ht is not None:
            left -= _times(w, linalg.cross(ht, right, *on), run)
        squares, axes = _axes_of(left, run)
        # Directions that are only rounding become zero, as beyond the matrix's own rank.
        real = squares > 1e-14 * squares[0]
        left = _times(left, axes * real / np.sqrt(np.where(real, squares, 1)), run)
        left = left.astype("f4")
        right = np.ascontiguousarray(columns.cross(left))
        if w is not None and ht is not None:
            right -= _times(ht, linalg.cross(w, left, *on), run)
        squares, axes = _axes_of(right, run)
        yield squares, (_times(left, axes[:, :rank], run), _times(right, axes[:, :rank], run))


def _times(tall: Floats, small: Doubles, run: Runtime) -> Floats:
    return linalg.product(tall, small.astype(tall.dtype, order="C"), run.threads, run.isa)


def _axes_of(tall: Floats, run: Runtime) -> tuple[Doubles, Doubles]:
    """The squared singular values, descending, and the right vectors."""
    squares, axes = np.linalg.eigh(linalg.cross(tall, tall, run.threads, run.isa, True))
    return squares[::-1], axes[:, ::-1]


def widened(
    target: Target, w: Floats, h: Floats, extra: int, run: Runtime, number: int
) -> Factors | None:
    """With `extra` more metagenes, from the leading singular vectors of X - W H.

    None if the best of them would gain far less than any merger would lose.
    """
    unit_w, unit_h = with_unit_columns(w, h)
    least_cost = _merging_costs(unit_w.T @ unit_w, unit_h @ unit_h.T).min()
    steps = subspace_iteration(target.values, extra, run, (w, h), number)
    for step, (squares, pairs) in enumerate(steps, 1):  # noqa: B007
        if step == POWER_STEPS and CLEAR_GAP * squares[0] < least_cost:
            return None
    new_w, new_h = larger_parts(*pairs)
    return np.hstack([w, new_w]), np.vstack([h, new_h])


def _merging_costs(a: Floats, b: Floats) -> Doubles:
    """What the loss rises by if one metagene stands for two, for each pair.

    With A = W'W and B = H H' of a pair, the squared singular values of its product are the
    eigenvalues of B A. The smaller is what merging loses, and the larger's vector mixes the two.
    """
    a, b = a.astype(np.float64), b.astype(np.float64)
    sizes = b.diagonal()
    half_trace = (sizes[:, None] + sizes) / 2 + a * b
    determinant = (1 - a**2) * (np.outer(sizes, sizes) - b**2)
    costs = half_trace - np.sqrt(np.maximum(half_trace**2 - determinant, 0))
    np.fill_diagonal(costs, np.inf)
    return costs


def merged(w: Floats, h: Floats, rank: int) -> Factors:
    """Down to `rank`, each time replacing the pair that one metagene can best stand for."""
    w, h = with_unit_columns(w, h)
    a, b = w.T @ w, h @ h.T
    # The metagenes that are left are W @ into_w and into_h @ H.
    into_w, into_h = np.eye(len(h)), np.eye(len(h))
    while len(into_h) > rank:
        left, right = into_w.T @ a @ into_w, into_h @ b @ into_h.T
        pair = list(divmod(int(_merging_costs(left, right).argmin()), len(left)))
        cells = np.ix_(pair, pair)
        squares, vectors = np.linalg.eig(right[cells] @ left[cells])
        mix = np.abs(vectors[:, squares.real.argmax()])
        mix /= np.sqrt(mix @ left[cells] @ mix) or 1
        into_w[:, pair[0]] = into_w[:, pair] @ mix
        into_h[pair[0]] = np.abs(left[cells] @ mix) @ into_h[pair]
        into_w, into_h = np.delete(into_w, pair[1], 1), np.delete(into_h, pair[1], 0)
    return w @ into_w.astype(w.dtype), into_h.astype(h.dtype) @ h
