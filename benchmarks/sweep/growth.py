"""Time and peak memory of a default call, in a process of its own. Linux only."""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from .analyses import JOBS
from .inputs import WARM_UP, Case
from .pacing import BUDGET, time_limit, whole

SIZES = {"5,000 x 30": (5000, 30), "50,000 x 30": (50_000, 30), "5,000 x 300": (5000, 300)}
MISSING, LIMIT = 0.02, 60


def time_and_memory(name: str, case: Case) -> list[float]:
    """Seconds, and the bytes that the call added to the resident memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_measure, name, case).result()


def _measure(name: str, case: Case) -> list[float]:
    job = JOBS[name]
    call = partial(job.function, job.matrix(case), threads=1)
    job.function(job.matrix(WARM_UP), threads=1, **job.options)
    # Memory that the allocator kept would be reused without showing.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _peak()
    with time_limit(LIMIT):
        first = whole(call, 0).value
    added = _peak() - before
    return [min(first, whole(call).value) if first < BUDGET else first, added]


def _peak() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
