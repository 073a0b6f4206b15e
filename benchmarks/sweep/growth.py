"""Time and peak memory of a default call, in a process of its own. Linux only."""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter

from .analyses import ANALYSES
from .imputers import IMPUTERS
from .inputs import WARM_UP, Case
from .pacing import time_limit

SIZES = {"5,000 x 30": (5000, 30), "50,000 x 30": (50_000, 30), "5,000 x 300": (5000, 300)}
MISSING, LIMIT = 0.02, 60


def time_and_memory(name: str, case: Case) -> list[float]:
    """Seconds on two threads, and the bytes that the call added to the resident memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_measure, name, case).result()


def _measure(name: str, case: Case) -> list[float]:
    job = (IMPUTERS | ANALYSES)[name]
    X = job.matrix(case)
    job.function(job.matrix(WARM_UP), threads=2, **job.options)
    # Memory that the allocator kept would be reused without showing.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, began = _peak(), perf_counter()
    with time_limit(LIMIT):
        job.function(X, threads=2)
    return [perf_counter() - began, _peak() - before]


def _peak() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
