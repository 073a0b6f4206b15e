"""Time a job in CPU seconds, or estimate a long one from a part of its work."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import thread_time
from typing import Any, NamedTuple

BUDGET = 0.06


class Seconds(NamedTuple):
    value: float
    estimated: bool = False

    def times(self, factor: float) -> "Seconds":
        return Seconds(self.value * factor, self.estimated or factor != 1)


def whole(call: Callable[[], Any], budget: float = BUDGET) -> Seconds:
    """The best of as many runs as fit in the budget. The call must keep to this thread.

    Under `time_limit`, Linux advances the clock of the whole process only in ticks.
    """
    best, spent = float("inf"), 0.0
    while not spent or spent + best < budget:
        began = thread_time()
        call()
        seconds = thread_time() - began
        best, spent = min(best, seconds), spent + seconds
    return Seconds(best)


def in_part(
    call: Callable[[Any], Any], part: Callable[[int], Any], total: int, least: int = 1
) -> Seconds:
    """Extend the line through the time of `least` units of work and that of enough to measure."""

    def seconds(units: int) -> float:
        return whole(partial(call, part(units)), BUDGET / 5).value

    fixed, units = seconds(least), least
    while units < total:
        units = min(total, 4 * units or 1)
        added = seconds(units) - fixed
        if units == total:
            return Seconds(fixed + added)
        if added > max(BUDGET, fixed):
            return Seconds(fixed + added * (total - least) / (units - least), True)
    return Seconds(fixed)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """In processor time, which a busy machine does not use up."""

    def stop(*place: Any) -> None:
        raise TimeoutError(f"over {seconds:g} s")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
