"""Timing, and tables of results."""

from collections.abc import Callable, Iterable, Mapping
from time import perf_counter
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")


def timed(
    call: Callable[[], Result], threads: int = 1, budget: float = 0.5
) -> tuple[Result, float]:
    """The result and the best time of as many runs as fit in `budget` seconds, at least one."""
    best, spent = float("inf"), 0.0
    with threadpool_limits(threads):
        while True:
            began = perf_counter()
            result = call()
            seconds = perf_counter() - began
            best, spent = min(best, seconds), spent + seconds
            if spent + best > budget:
                return result, best


def print_table(rows: Iterable[Mapping[str, Any]], digits: int = 3) -> None:
    """Print Markdown as the rows arrive. None, a figure that was not measured, shows as a dash."""

    def show(cell: Any) -> str:
        if isinstance(cell, float):
            return f"{cell:.0f}" if abs(cell) >= 10**digits else f"{cell:.{digits}g}"
        return "-" if cell is None else str(cell)

    for number, row in enumerate(rows):
        if number == 0:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(show, row.values())) + " |", flush=True)
    print()
