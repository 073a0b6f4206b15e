"""Fits from random starts, on this machine's threads or on an executor."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any, TypeVar

from ..core.jobs import outcomes
from ..core.runtime import Runtime
from ..errors import OptionError
from ..options import Option
from .method import FitOptions, Solution, Solver
from .start import starting_factors
from .target import Target

Result = TypeVar("Result")

_ALWAYS_AGREES = "the runs would always agree, which would say nothing of their stability"


def restart_settings(solver: Solver[Any], options: dict[str, Any], runs: int) -> Any:
    if Option("runs", int, minimum=1).check(runs) == 1:
        raise OptionError("runs", f"must be at least 2: with one, {_ALWAYS_AGREES}")
    if "start" in options:
        raise OptionError("start", f"cannot be fixed: {_ALWAYS_AGREES}")
    settings = solver.settings({"init": "random"} | options)
    if settings.init != "random":
        raise OptionError("init", f"must be random: from a fixed start, {_ALWAYS_AGREES}")
    return settings


def restart(
    target: Target, solver: Solver[Any], settings: FitOptions, run: Runtime, rank: int, number: int
) -> Solution:
    """One fit. It and its arguments pickle, and a random start follows from the seed and number."""
    with run.resumed() as here:
        start = starting_factors(target, rank, settings.init, here, number)
        return solver.solve(target, start, settings, here)


def each_result(
    job: Callable[..., Result],
    shared: tuple[Any, ...],
    calls: Iterable[tuple[Any, ...]],
    run: Runtime,
    executor: Executor | None,
) -> Generator[Result, None, None]:
    """job(*shared, a runtime of one thread, *call) for each call, in order. Close it when done."""
    abandoned = Event()

    def stop_if_abandoned(stage: str, done: int, total: int) -> None:
        if abandoned.is_set():
            raise InterruptedError

    pool = ThreadPoolExecutor(run.threads) if executor is None and run.threads > 1 else None
    each = replace(run, threads=1, progress=stop_if_abandoned if pool else None)
    try:
        with closing(outcomes(partial(job, *shared, each), calls, pool or executor)) as results:
            for result in results:
                yield result()
    finally:
        abandoned.set()
        if pool:
            pool.shutdown()
