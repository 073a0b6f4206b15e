"""NumPy's work on the genes, shared among the threads. NumPy lets go of the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from ..arrays import Doubles, Indexes, Mask
from ..core.runtime import Runtime

Result = TypeVar("Result")

# A thread takes so many cells at a time, which fit in its cache.
PIECE_CELLS = 1 << 17
# Keys are sorted in bands of about so many, whose bounds come from every so many keys.
BAND_KEYS, BOUND_STEP = 1 << 15, 101


def on_threads(work: Callable[[Any], Result], items: Sequence[Any], run: Runtime) -> list[Result]:
    if run.threads == 1 or len(items) < 4:
        return list(map(work, items))
    # Waking this thread for each item would cost as much as a small one does.
    size = -(-len(items) // (8 * run.threads))
    with ThreadPoolExecutor(run.threads) as pool:
        shares: list[Any] = [map(work, items[at : at + size]) for at in range(0, len(items), size)]
        return list(chain.from_iterable(pool.map(list, shares)))


def in_pieces(work: Callable[[slice], Result], rows: int, width: int, run: Runtime) -> list[Result]:
    """Call `work` on slices that cover the rows, each of which has `width` cells."""
    step = max(PIECE_CELLS // width, 1)
    # No rows still make one piece, so that callers have a result to join.
    return on_threads(work, [slice(at, at + step) for at in range(0, rows or 1, step)], run)


def sorted_bands(keys: Doubles, among: Mask, run: Runtime) -> list[Indexes]:
    """The places `among` in the order of their keys, in consecutive bands: a sample sort."""
    step = BAND_KEYS // BOUND_STEP
    bounds = np.sort(keys[::BOUND_STEP][among[::BOUND_STEP]])[step::step]

    def deal(part: slice) -> list[Indexes]:
        rows = part.start + np.flatnonzero(among[part])
        bands = bounds.searchsorted(keys[rows]).astype(np.min_scalar_type(bounds.size))
        ends = np.bincount(bands, minlength=bounds.size + 1).cumsum()
        return np.split(rows[bands.argsort(kind="stable")], ends[:-1])

    def sort(parts: Sequence[Indexes]) -> Indexes:
        rows = np.concatenate(parts)
        return rows[keys[rows].argsort()]

    return on_threads(sort, list(zip(*in_pieces(deal, keys.size, 4, run), strict=True)), run)
