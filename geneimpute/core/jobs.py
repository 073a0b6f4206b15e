"""Run independent jobs, here or on a concurrent.futures-style executor."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..arrays import KeepsAlignment
from ..errors import OptionError

Result = TypeVar("Result")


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
