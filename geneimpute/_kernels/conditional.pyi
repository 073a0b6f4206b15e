from typing import Any

from typing_extensions import disjoint_base

from ..arrays import Doubles, Singles

@disjoint_base
class Conditioner:
    def __init__(
        self,
        normal: Any,
        rows: Any,
        detection: Any,
        out: Any,
        sums: Doubles,
        threads: int,
        isa: int,
    ) -> None: ...
    def run(self, start: int, stop: int, tile: int) -> None: ...

def tilt(
    detection: Any,
    limits: Doubles,
    censored: Singles,
    means: Doubles,
    variances: Doubles,
    threads: int,
    isa: int,
) -> None: ...
