"""Leave a poor local minimum: add metagenes where the fit is worst, then merge the most alike.

Sparse counts hold many small groups of cells that compete for the last metagenes, and descent
keeps whichever it started with.
"""

import numpy as np

from ..arrays import Floats
from ..core.runtime import Runtime
from .start import Factors, larger_parts, sparse_pairs, with_unit_columns
from .target import Target


def widened(target: Target, w: Floats, h: Floats, extra: int, run: Runtime, number: int) -> Factors:
    """With `extra` more metagenes, from the leading singular vectors of X - W H."""
    pairs = sparse_pairs(target.values, extra, run, run.random(6, number), less=(w, h))
    new_w, new_h = larger_parts(*pairs)
    return np.hstack([w, new_w]), np.vstack([h, new_h])


def merged(w: Floats, h: Floats, rank: int) -> Factors:
    """Down to `rank`, each time replacing the pair that one metagene can best stand for.

    With A = W'W and B = H H' of a pair, the squared singular values of its product are the
    eigenvalues of B A. The smaller is what merging loses, and the larger's vector mixes the two.
    """
    w, h = with_unit_columns(w, h)
    a, b = (w.T @ w).astype(np.float64), (h @ h.T).astype(np.float64)
    # The metagenes that are left are W @ into_w and into_h @ H.
    into_w, into_h = np.eye(len(h)), np.eye(len(h))
    while len(into_h) > rank:
        left, right = into_w.T @ a @ into_w, into_h @ b @ into_h.T
        sizes = right.diagonal()
        half_trace = (sizes[:, None] + sizes) / 2 + left * right
        determinant = (1 - left**2) * (np.outer(sizes, sizes) - right**2)
        costs = half_trace - np.sqrt(np.maximum(half_trace**2 - determinant, 0))
        np.fill_diagonal(costs, np.inf)
        pair = list(divmod(int(costs.argmin()), len(costs)))
        cells = np.ix_(pair, pair)
        squares, vectors = np.linalg.eig(right[cells] @ left[cells])
        mix = np.abs(vectors[:, squares.real.argmax()])
        mix /= np.sqrt(mix @ left[cells] @ mix) or 1
        into_w[:, pair[0]] = into_w[:, pair] @ mix
        into_h[pair[0]] = np.abs(left[cells] @ mix) @ into_h[pair]
        into_w, into_h = np.delete(into_w, pair[1], 1), np.delete(into_h, pair[1], 0)
    return w @ into_w.astype(w.dtype), into_h.astype(h.dtype) @ h
