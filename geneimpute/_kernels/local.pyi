from typing import Any

from ..arrays import Indexes, Singles

class Estimator:
    def __init__(
        self,
        model: Any,
        rows: Any,
        deviations: Singles,
        features: Singles,
        inverse_length: Singles,
        in_pool: Indexes,
        threads: int,
        isa: int,
    ) -> None: ...
    @property
    def estimates(self) -> Singles: ...
    def run(self, genes: Indexes, tasks: Indexes) -> None: ...
