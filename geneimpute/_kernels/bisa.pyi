from typing_extensions import disjoint_base

from ..arrays import Doubles, Indexes

@disjoint_base
class Annealer:
    def __init__(
        self,
        values: Doubles,
        filled: Doubles,
        seed: int,
        threads: int,
        isa: int,
        *,
        pool: tuple[int, int],
        seeds: tuple[int, int],
        stages: int,
        temperature: float | None,
        cooling: float | None,
        anchored: bool,
    ) -> None: ...
    def fill(
        self, genes: Indexes, nearest: Indexes, places: Indexes, samples: Indexes
    ) -> Doubles: ...
    def trace(
        self, gene: int, sample: int, nearest: Indexes
    ) -> tuple[float, float, Doubles, Doubles]: ...
