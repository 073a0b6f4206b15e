"""Refuse a job that cannot fit, before it starts: past the limit, the system would kill it."""

import ctypes
import math
import os
import sys
from itertools import pairwise
from pathlib import Path

from .cgroups import cgroup_folders, words

# Asking the system costs more than a job of this size can.
SMALL_JOB = 64 << 20
# From a job of this size on, handing memory back is worth the cost of asking for it again.
LARGE_JOB = 1 << 27


def require_memory(needed: float, job: str, remedy: str, limit: float = math.inf) -> None:
    """Raise MemoryError if `needed` further bytes exceed `limit`, or what the process may take."""
    if needed > SMALL_JOB and needed > (available := min(available_memory(), limit)):
        raise MemoryError(
            f"{job} needs about {size_in_words(needed)}, "
            f"and {size_in_words(available)} is available: {remedy}"
        )


def available_memory() -> float:
    """The bytes left by the machine, the cgroup (as SLURM and containers set it) and ulimit."""
    return max(min(_left_by_machine(), _left_by_cgroups(), _left_by_ulimit()), 0)


def _left_by_machine() -> float:
    sizes = _table(Path("/proc/meminfo"))
    if "MemAvailable" in sizes:
        return 1024 * (sizes["MemAvailable"] + sizes.get("SwapFree", 0))
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return math.inf


def _left_by_cgroups(*place: Path) -> float:
    left = math.inf
    for folder in cgroup_folders("memory", *place):
        limit = words(folder / "memory.max") or words(folder / "memory.limit_in_bytes")
        if limit and limit[0].isdecimal():
            # Cached files count toward the limit too, but are dropped on demand. Shared memory,
            # such as files in /dev/shm, is listed with them and is not.
            held = _table(folder / "memory.stat")
            kinds = ("anon", "shmem") if "anon" in held else ("total_rss", "total_shmem")
            left = min(left, int(limit[0]) - sum(held.get(kind, 0) for kind in kinds))
    return left


def _left_by_ulimit() -> float:
    if sys.platform != "linux":
        return math.inf
    import resource

    used, left = _table(Path("/proc/self/status")), math.inf
    for kind, name in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            left = min(left, limit - 1024 * used.get(name, 0))
    return left


def _table(path: Path) -> dict[str, int]:
    """The numbers in one of the kernel's files of names and values."""
    pairs = pairwise(words(path))
    return {name.rstrip(":"): int(value) for name, value in pairs if value.isdecimal()}


def size_in_words(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def release_freed_memory(job: int) -> None:
    """glibc keeps freed arrays of up to 32 MB, so one stage of a job would add to the next."""
    if job >= LARGE_JOB and sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)(ctypes.c_size_t(0))
