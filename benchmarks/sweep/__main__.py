"""Time every method on tiny, usual, tall and wide matrices, through every interface,
and on two cores.
"""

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
from ..measure import print_table
from .analyses import ANALYSES, JOBS, ON_GAPS
from .cores import LARGE_JOBS, on_two_cores
from .imputers import IMPUTERS
from .inputs import SHAPES, WITH_GAPS, Case
from .interfaces import interface_times
from .pacing import Seconds, time_limit

Rows = Iterator[dict[str, Any]]
LIMIT, WORST = 15, 5
USUAL = Case(*SHAPES["usual"], 0.01)
INTERFACES = ("array", "float32", "frame", "fit", "transform", "command", "batch")
# They only copy the matrix, so there is no race to win.
UNTIMED = {"zero", "halfmin"}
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
            cells = list(self.cells(name))
            peers = dict.fromkeys(fastest for _, _, fastest, _ in cells if fastest)
            row: dict[str, Any] = {"method": name, "peer": ", ".join(peers) or None}
            for label, ours, _, peer in cells:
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

    def interfaces(self) -> Rows:
        for name in self.jobs:
            times = self.measured(
                f"{name}: interfaces", partial(interface_times, name, JOBS[name], USUAL)
            )
            yield {"method": name} | {
                label: 1e3 * times[label] if label in times else None for label in INTERFACES
            }

    def cores(self) -> Rows:
        """Its gain goes by the clock, so this part alone needs an idle machine."""
        for name, (case, _) in LARGE_JOBS.items():
            found = self.measured(f"{name}: cores", partial(on_two_cores, name))
            serial = found["serial"]
            yield {
                "job": name,
                "genes x samples": f"{case.genes:,} x {case.samples:,}",
                "CPU s": found["seconds"],
                "two threads": f"{found['gain']:.2f}x",
                "serial": f"{serial:.1%}",
                "ceiling on 16 cores": f"{1 / (serial + (1 - serial) / 16):.1f}x",
            }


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
    "cores": Sweep.cores,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=list(JOBS))
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=list(SHAPES))
    parser.add_argument("--keep", type=Path, help="a JSON file of times so far, to resume from")
    parser.add_argument("--record", action="store_true", help="Put the tables into the docs.")
    arguments = parser.parse_args()
    if arguments.record and (arguments.jobs, arguments.shapes) != (list(JOBS), list(SHAPES)):
        parser.error("--record needs all jobs and shapes")
    if absent := set(METHODS) - set(IMPUTERS) - UNTIMED:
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
