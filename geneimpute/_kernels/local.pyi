from typing import Any

from typing_extensions import disjoint_base

from ..arrays import Indexes, Singles

@disjoint_base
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
