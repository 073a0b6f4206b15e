from typing import Any

from typing_extensions import disjoint_base

from ..arrays import Doubles, Indexes, Singles

ESTIMATES: int

@disjoint_base
class Projector:
    @property
    def image(self) -> Singles: ...
    @property
    def squares(self) -> Doubles: ...
    def __init__(
        self,
        factors: Any,
        bluntness: float,
        tolerance: float,
        detection: Any,
        threads: int,
        isa: int,
    ) -> None: ...
    def condition(
        self,
        values: Singles,
        first_gap: Indexes,
        out: Any,
        residuals: Singles | None = None,
        estimates: Singles | None = None,
    ) -> None: ...
    def residuals(self, values: Singles) -> Singles: ...
    def add(
        self, values: Singles, first_gap: Indexes | None = None, censored: Singles | None = None
    ) -> tuple[Doubles, Doubles, Doubles]: ...
