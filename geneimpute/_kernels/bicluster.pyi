from collections.abc import Sequence

from typing_extensions import disjoint_base

from ..arrays import Doubles, Indexes, Mask

ANCHOR_GROUP: int
NUCLEUS_ROWS: int

@disjoint_base
class Space:
    def __init__(
        self,
        values: Doubles,
        delta: float,
        occupancy: float,
        least: tuple[int, int],
        threads: int,
        isa: int,
    ) -> None: ...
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
    ) -> list[tuple[Indexes, Indexes, float, float]]: ...
    def walk(self, block: tuple[Indexes, Indexes], lines: Indexes) -> Doubles: ...

@disjoint_base
class Nucleator:
    def __init__(
        self,
        values: Doubles,
        delta: float,
        least_columns: int,
        threads: int,
        isa: int,
    ) -> None: ...
    def nuclei(self, anchors: Indexes, rows: Indexes, columns: Mask, scores: Doubles) -> None: ...
