"""Array types, and allocation for the kernels."""

import pickle
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]

CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike, make: Any = np.empty) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line, so that no vector load spans two."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = make(size + CACHE_LINE, np.uint8)
    start = -raw.__array_interface__["data"][0] % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """As `aligned_empty`. The system supplies large ones a page at a time, as they are used."""
    return aligned_empty(shape, dtype, np.zeros)


def highest(scores: Floats, count: int) -> Indexes:
    """The places of the `count` highest scores, descending, with ties to the lower index."""
    cut = len(scores) - min(count, len(scores))
    good = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
    return good[np.argsort(-scores[good], kind="stable")[:count]]


class KeepsAlignment:
    """Pickles as one string of bytes, so that its arrays come back aligned, as kernels need them.

    Dask would otherwise send them apart, and lay them at any offset of its message.
    """

    def __getstate__(self) -> bytes:
        return pickle.dumps(vars(self), protocol=4)

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))
