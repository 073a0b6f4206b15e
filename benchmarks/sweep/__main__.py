"""Time every method on tiny, usual, tall and wide matrices, and through every interface."""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from geneimpute.imputation.table import METHODS

from ..figures import record, write_pages
from ..measure import print_table, timed
from .analyses import ANALYSES, JOBS, ON_GAPS
from .growth import MISSING, SIZES, time_and_memory
from .imputers import IMPUTERS
from .inputs import SHAPES, WITH_GAPS, Case
from .interfaces import interface_times, other_subcommands
from .pacing import Seconds, time_limit

Rows = Iterator[dict[str, Any]]
LIMIT, WORST = 15, 5
USUAL = Case(*SHAPES["usual"], 0.01)
INTERFACES = ("kernel", "array", "float32", "frame", "fit", "transform", "command", "batch")
THREADED = ("auto", "knn", "sknn", "lls")
case_of = cache(Case)


@dataclass
class Sweep:
    jobs: list[str]
    shapes: list[str]
    keep: Path | None

    def __post_init__(self) -> None:
        self.found = json.loads(self.keep.read_text()) if self.keep and self.keep.exists() else {}

    def measured(self, key: str, measure: Callable[[], Any]) -> Any:
        """None if it ran past its time limit."""
        if key not in self.found:
            try:
                self.found[key] = measure()
            except TimeoutError:
                self.found[key] = None
            if self.keep:
                self.keep.write_text(json.dumps(self.found, indent=0))
        return self.found[key]

    def seconds(self, key: str, measure: Callable[[], Seconds]) -> Seconds | None:
        found = self.measured(key, time_limit(LIMIT)(measure))
        return None if found is None else Seconds(*found)

    def cells(self, name: str) -> Iterator[tuple[str, Seconds | None, str, Seconds | None]]:
        """Each input's label, our time, and the fastest peer with its time."""
        job = JOBS[name]
        for shape, rate in WITH_GAPS if job.gaps else [(shape, 0) for shape in SHAPES]:
            if shape not in self.shapes:
                continue
            case, label = case_of(*SHAPES[shape], rate), f"{shape} {rate:.0%}" if rate else shape
            ours = self.seconds(f"{name}: {label}: ours", partial(job.ours, case))
            peers = {
                peer: self.seconds(f"{name}: {label}: {peer}", partial(measure, case))
                for peer, measure in job.peers.items()
            }
            ran = {peer: time for peer, time in peers.items() if time and time.value < float("inf")}
            fastest = min(ran, key=ran.__getitem__, default="")
            yield label, ours, fastest, ran.get(fastest)

    def ratios(self, names: Any) -> Rows:
        for name in (name for name in self.jobs if name in names):
            row: dict[str, Any] = {"method": name, "peer": ", ".join(JOBS[name].peers) or None}
            for label, ours, _, peer in self.cells(name):
                ratio = (
                    f"{'~' * peer.estimated}{short(peer.value / ours.value)}x"
                    if peer and ours
                    else "-"
                )
                row[label] = f"{ratio} ({shown(ours)})"
            yield row

    def worst(self) -> Rows:
        """Each method's lowest ratio, leaving out the tiny input, where fixed costs decide."""
        rows = []
        for name in self.jobs:
            ratios = [
                (peer.value / ours.value, label, fastest)
                for label, ours, fastest, peer in self.cells(name)
                if ours and peer and not label.startswith("tiny")
            ]
            if ratios:
                ratio, label, fastest = min(ratios)
                rows.append({"x": ratio, "method": name, "input": label, "peer": fastest})
        yield from sorted(rows, key=lambda row: row["x"])[:WORST]

    def threads(self) -> Rows:
        """By the clock, so this part alone needs an idle machine."""
        for name in (name for name in self.jobs if name in THREADED):
            job, row = JOBS[name], {"method": name}
            for shape, rate in ("usual", 0.01), ("usual", 0.4), ("tall", 0.01):
                X = job.matrix(case_of(*SHAPES[shape], rate))
                calls = [partial(job.function, X, threads=n, **job.options) for n in (1, 2)]
                label = f"{shape} {rate:.0%}"
                one, two = self.measured(
                    f"{name}: {label}: threads", lambda calls=calls: [timed(f)[1] for f in calls]
                )
                row[label] = f"{one / two:.2f}x"
            yield row

    def interfaces(self) -> Rows:
        for name in (name for name in self.jobs if not JOBS[name].given):
            times = self.measured(
                f"{name}: interfaces", partial(interface_times, name, JOBS[name], USUAL)
            )
            row = {"method": name}
            for label in INTERFACES:
                files = times["files"] if label in ("command", "batch") else 0
                row[label] = 1e3 * (times[label] - files) if label in times else None
            yield row

    def subcommands(self) -> Rows:
        for name, (command, calls) in self.measured(
            "others", partial(other_subcommands, USUAL)
        ).items():
            yield {"subcommand": name, "ms": 1e3 * command, "its calls alone, ms": 1e3 * calls}

    def growth(self) -> Rows:
        for name in (name for name in self.jobs if not JOBS[name].given):
            row = {"method": name}
            for label, size in SIZES.items():
                measure = partial(time_and_memory, name, Case(*size, MISSING))
                found = self.measured(f"{name}: {label}", measure)
                row[label] = (
                    f"{shown(Seconds(found[0]))}, {found[1] / 1e6:.0f} MB" if found else "too slow"
                )
            yield row


def short(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"


def shown(time: Seconds | None) -> str:
    if time is None:
        return f"over {LIMIT} s"
    text = f"{short(time.value)} s" if time.value >= 1 else f"{short(1e3 * time.value)} ms"
    return "~" * time.estimated + text


PARTS: dict[str, Callable[[Sweep], Rows]] = {
    "imputers": lambda sweep: sweep.ratios(IMPUTERS | ON_GAPS),
    "analyses": lambda sweep: sweep.ratios(ANALYSES),
    "worst": Sweep.worst,
    "interfaces": Sweep.interfaces,
    "subcommands": Sweep.subcommands,
    "growth": Sweep.growth,
    "threads": Sweep.threads,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS)[:-2], choices=list(PARTS))
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=list(JOBS))
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=list(SHAPES))
    parser.add_argument("--keep", type=Path, help="a JSON file of times so far, to resume from")
    parser.add_argument("--record", action="store_true", help="Put the tables into the docs.")
    arguments = parser.parse_args()
    if arguments.record and (arguments.jobs, arguments.shapes) != (list(JOBS), list(SHAPES)):
        parser.error("--record needs all jobs and shapes")
    if absent := set(METHODS) - set(IMPUTERS):
        parser.error(f"the sweep lacks {', '.join(sorted(absent))}")
    warnings.simplefilter("ignore")
    sweep = Sweep(arguments.jobs, arguments.shapes, arguments.keep)
    with threadpool_limits(1):
        for part in arguments.parts:
            print(f"{part}\n")
            rows = print_table(PARTS[part](sweep), digits=2)
            if arguments.record:
                record(f"sweep.{part}", rows)
    if arguments.record:
        write_pages()


if __name__ == "__main__":
    main()
