from typing import Any

from typing_extensions import disjoint_base

from ..arrays import Doubles, Indexes, Singles

@disjoint_base
class Pass:
    def __init__(
        self, precision: Any, rows: Any, genes: int, rough: bool, threads: int, isa: int
    ) -> None: ...
    def gather(self, band: int, stride: float, tail: float) -> None: ...
    def run(self, genes: Indexes) -> None: ...
    def outcome(self) -> tuple[float, int]: ...
    def sums(self) -> tuple[Singles, Doubles, Singles]: ...

def respond(
    precision: Any,
    gaps: Any,
    sites: Singles | None,
    genes: Indexes,
    starts: Indexes,
    pulls: Singles,
    reduction: float,
    threads: int,
    isa: int,
) -> None: ...
