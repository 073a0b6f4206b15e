from collections.abc import Sequence

from typing_extensions import disjoint_base

from ..arrays import Doubles, Indexes, Mask

ANCHOR_GROUP: int
NUCLEUS_ROWS: int

def is_fresh(covered: Mask, rows: Indexes, columns: Indexes) -> bool: ...
def mark(covered: Mask, rows: Indexes, columns: Indexes) -> None: ...
def gene_variances(values: Doubles, levels: Doubles, threads: int, isa: int) -> Doubles: ...

@disjoint_base
class Space:
    def __init__(
        self,
        values: Doubles,
        levels: Doubles,
        scale: float,
        delta: float,
        occupancy: float,
        least: tuple[int, int],
        threads: int,
        isa: int,
    ) -> None: ...
    @property
    def values(self) -> Doubles: ...
    def cover(self, rows: Indexes, columns: Indexes) -> None: ...
    def prune(
        self, block: tuple[Indexes, Indexes], alpha: float, adds: bool
    ) -> tuple[Indexes, Indexes, float, float]: ...
    def anneal(
        self,
        blocks: Sequence[tuple[Indexes, Indexes]],
        seed: int,
        first_stream: int,
        stages: int,
        temperature: float,
        cooling: float,
        generosity: float,
        correlation: float,
        roughly: bool,
    ) -> list[tuple[Indexes, Indexes, float, float]]: ...
    def walk(self, block: tuple[Indexes, Indexes], lines: Indexes) -> Doubles: ...

@disjoint_base
class Nucleator:
    def __init__(self, source: Space) -> None: ...
    def nuclei(self, anchors: Indexes, rows: Indexes, columns: Mask, scores: Doubles) -> None: ...
