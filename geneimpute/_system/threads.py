"""Decide the thread count, and keep BLAS and forks from interfering with it."""

import math
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from .._kernels import cpu
from ..options import Option
from .cgroups import cgroup_folders, words

THREADS = Option("threads", int, optional=True, minimum=1, maximum=1024)


def thread_count(threads: int | None = None) -> int:
    """The number of threads that a call will use.

    An explicit count wins. Otherwise it is OpenMP's (which follows OMP_NUM_THREADS), capped by
    CPU affinity, the cgroup quota and SLURM_CPUS_PER_TASK. A build without OpenMP uses one.

    Examples
    --------
    >>> import geneimpute as gi
    >>> gi.thread_count(1)
    1
    """
    threads = THREADS.check(threads)
    if not cpu.has_openmp():
        if threads is not None and threads > 1:
            warnings.warn(
                "geneimpute was built without OpenMP, so it uses one thread", stacklevel=2
            )
        return 1
    if threads is not None:
        return threads
    limits = [cpu.openmp_threads(), _cgroup_quota()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"):
        count = os.environ.get(name, "").split(",")[0].strip()
        if count.isdecimal():
            limits.append(int(count))
    return min(limit for limit in limits if limit)


@cache
def _cgroup_quota(*place: Path) -> int | None:
    """The tightest CPU quota, in whole cores, on this process's cgroups and their ancestors."""
    quotas = []
    for folder in cgroup_folders("cpu", *place):
        quota = words(folder / "cpu.max") or (
            words(folder / "cpu.cfs_quota_us") + words(folder / "cpu.cfs_period_us")
        )
        if len(quota) == 2 and quota[0].isdecimal():
            quotas.append(math.ceil(int(quota[0]) / int(quota[1])))
    return min(quotas, default=None)


@cache
def _blas_libraries(scipy_is_loaded: bool) -> list[Any]:
    """Finding them takes milliseconds, so it is redone only when SciPy adds its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(settings: list[tuple[Any, int]]) -> None:
    """Give each library its count.

    threadpoolctl 3.8 lets the first thread that sets OpenBLAS own it, and ignores the others.
    Calls come from any thread, so it is left with no owner: the host's next setting then holds.
    """
    disown: Any = None
    for library, count in settings:
        if not disown and (disown := getattr(library, "clear_controlling_thread", None)):
            disown(force=True)
        library.set_num_threads(count)
    if disown:
        disown()


def _is_set_per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


class _BlasHold:
    """Counts the calls under way, so that the last to end restores BLAS's own setting."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers: list[int] = []
        # By the thread whose setting it is (None for the whole process) and the library's path.
        self.original: dict[tuple[int | None, str], tuple[Any, int]] = {}

    def take(self, caller: int) -> None:
        with self.lock:
            self.callers.append(caller)
            settings = []
            for library in _blas_libraries("scipy.linalg" in sys.modules):
                if (count := library.num_threads) != 1:
                    owner = caller if _is_set_per_thread(library) else None
                    self.original.setdefault((owner, library.filepath), (library, count))
                    settings.append((library, 1))
            _set_threads(settings)

    def release(self, caller: int) -> None:
        with self.lock:
            self.callers.remove(caller)
            self._restore_if_idle(caller)

    def before_fork(self) -> None:
        """A child must not inherit threadpoolctl's lock from a thread that is setting BLAS."""
        self.lock.acquire()

    def after_fork(self) -> None:
        self.lock.release()

    def forget_other_threads(self) -> None:
        """Only the thread that forked lives on in a child, so the others' calls will never end."""
        self.lock = threading.Lock()
        self.callers = [caller for caller in self.callers if caller == threading.get_ident()]
        self._restore_if_idle(threading.get_ident())

    def _restore_if_idle(self, caller: int) -> None:
        if caller not in self.callers:
            owners = (caller,) if self.callers else (caller, None)
            due = [key for key in self.original if key[0] in owners]
            _set_threads([self.original.pop(key) for key in due])


_blas_hold = _BlasHold()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its rounding varies with its thread count, and ours must not."""
    caller = threading.get_ident()
    _blas_hold.take(caller)
    try:
        yield
    finally:
        _blas_hold.release(caller)


if hasattr(os, "register_at_fork"):
    # libgomp hangs in a child whose parent still owned a pool of threads.
    os.register_at_fork(before=cpu.release_threads)
    os.register_at_fork(
        before=_blas_hold.before_fork,
        after_in_parent=_blas_hold.after_fork,
        after_in_child=_blas_hold.forget_other_threads,
    )
