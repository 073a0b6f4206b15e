"""NumPy's work on the genes, shared among the threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ..core.runtime import Runtime

Result = TypeVar("Result")

# A thread takes so many cells at a time, which fit in its cache.
PIECE_CELLS = 1 << 17


def in_pieces(work: Callable[[slice], Result], rows: int, width: int, run: Runtime) -> list[Result]:
    """Call `work` on slices that cover the rows, on all threads: NumPy lets go of the GIL."""
    step = max(PIECE_CELLS // width, 1)
    pieces = [slice(start, start + step) for start in range(0, rows, step)]
    if run.threads == 1 or len(pieces) < 4:
        return list(map(work, pieces))
    with ThreadPoolExecutor(run.threads) as pool:
        return list(pool.map(work, pieces))
