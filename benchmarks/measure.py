"""Timing, tables of results, and the command line that the benchmarks share."""

import argparse
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

import geneimpute as gi

Result = TypeVar("Result")
Rows = Iterator[dict[str, Any]]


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


def run_parts(
    about: str, parts: Sequence[Callable[[list[str]], Rows]], sets: Sequence[str]
) -> None:
    """Print a table from each part that the command line names, on the sets that it names."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--sets", nargs="+", default=list(sets), choices=sets)
    parser.add_argument("--parts", nargs="+", default=list(named), choices=list(named))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", gi.FallbackWarning)
    for name in arguments.parts:
        print(f"{name}\n")
        print_table(named[name](arguments.sets))
