"""Run independent jobs, here or on a concurrent.futures-style executor."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Any, TypeVar

import numpy as np

from ..arrays import KeepsAlignment
from ..errors import OptionError
from .runtime import Runtime

Item = TypeVar("Item")
Result = TypeVar("Result")
# A band of this size and its temporaries stay in the cache.
BAND_CELLS, FEWEST_BAND_ROWS = 1 << 17, 16
# Threads take short jobs in so many shares each: waking one for each job would cost as much again.
SHARES_PER_THREAD = 4


@dataclass
class _Parcel(KeepsAlignment):
    content: Any


def outcomes(
    job: Callable[..., Result], calls: Iterable[tuple[Any, ...]], executor: Executor | None
) -> Generator[Callable[[], Result], None, None]:
    """For each tuple of arguments, in order, a function that returns the job's result or raises.

    Without an executor, that function does the work. With one, `job` and its arguments must
    pickle, and whatever has not started is cancelled when the iterator is closed.
    """
    if executor is None:
        yield from (partial(job, *arguments) for arguments in calls)
        return
    if not hasattr(executor, "submit"):
        raise OptionError("executor", f"must be a concurrent.futures.Executor, not {executor!r}")
    futures = []
    try:
        for arguments in _sending_once(job, calls, executor):
            futures.append(executor.submit(run_job, *arguments))
        while futures:
            yield futures[0].result
            del futures[0]
    finally:
        for future in futures:
            future.cancel()


def each_result(
    job: Callable[..., Result],
    shared: tuple[Any, ...],
    calls: Sequence[tuple[Any, ...]],
    run: Runtime,
    executor: Executor | None = None,
) -> Generator[Result, None, None]:
    """job(*shared, a runtime, *call) for each call, in order. Close it when done.

    Without an executor the calls run side by side, and share out this machine's threads.
    """
    abandoned = Event()

    def stop_if_abandoned(stage: str, done: int, total: int) -> None:
        if abandoned.is_set():
            raise InterruptedError

    workers = run.threads if executor else max(min(run.threads, len(calls)), 1)
    pool = ThreadPoolExecutor(workers) if executor is None and workers > 1 else None
    each = replace(
        run, threads=run.threads // workers, progress=stop_if_abandoned if pool else None
    )
    work = partial(_resuming, job, shared, each)
    try:
        with closing(outcomes(work, calls, pool or executor)) as results:
            for result in results:
                yield result()
    finally:
        abandoned.set()
        if pool:
            pool.shutdown()


def side_by_side(
    job: Callable[[Item], Result], items: Sequence[Item], run: Runtime
) -> list[Result]:
    """job(item) for each, in order, for short jobs of NumPy's, which lets go of the GIL."""
    # Starting threads takes longer than a few such jobs do.
    if run.threads == 1 or len(items) < SHARES_PER_THREAD:
        return list(map(job, items))
    size = -(-len(items) // (SHARES_PER_THREAD * run.threads))
    shares = [(items[at : at + size],) for at in range(0, len(items), size)]
    results = each_result(lambda _, share: list(map(job, share)), (), shares, run)
    return [result for share in results for result in share]


def in_bands(
    job: Callable[[slice], Result],
    shape: tuple[int, ...],
    run: Runtime,
    fewest: int = FEWEST_BAND_ROWS,
) -> list[Result]:
    """job(some rows), side by side, for NumPy's passes over a large matrix of that shape.

    The bands follow from the shape alone, so a sum over them is the same on any number of threads.
    Each has at least the `fewest` rows, which by default fill a transposed matrix's cache lines.
    """
    rows = max(BAND_CELLS // max(shape[1], 1), fewest)
    bands = [slice(top, top + rows) for top in range(0, max(shape[0], 1), rows)]
    return side_by_side(job, bands, run)


def _resuming(job: Callable[..., Any], shared: tuple[Any, ...], run: Runtime, *call: Any) -> Any:
    with run.resumed() as here:
        return job(*shared, here, *call)


def _sending_once(
    job: Callable[..., Any], calls: Iterable[tuple[Any, ...]], executor: Any
) -> Iterator[tuple[Any, ...]]:
    """An executor with a `share` method is sent the job, and each array, once for all the calls."""
    # Holding an object keeps its id from being reused.
    sent: dict[int, tuple[Any, Any]] = {}

    def shared(item: Any) -> Any:
        if not (isinstance(item, np.ndarray | partial) and hasattr(executor, "share")):
            return item
        if id(item) not in sent:
            sent[id(item)] = item, executor.share(_Parcel(item))
        return sent[id(item)][1]

    return (tuple(map(shared, (job, *arguments))) for arguments in calls)


def run_job(*call: Any) -> Any:
    """Taking the job as an argument lets it be shared, with any data that is bound to it."""
    job, *arguments = (item.content if isinstance(item, _Parcel) else item for item in call)
    return job(*arguments)
