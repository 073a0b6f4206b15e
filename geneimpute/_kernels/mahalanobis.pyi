import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from ..arrays import Doubles, Indexes
from ..imputation.mknn_axes import SharedAxes

def scratch_bytes(
    columns: int, candidates: int, covariance_rows: int, axes: int, k: int, isa: int
) -> int: ...

@disjoint_base
class Filler:
    def __init__(
        self,
        values: Doubles,
        current: Doubles,
        threads: int,
        isa: int,
        *,
        candidates: int,
        covariance_rows: int,
        covariance_groups: int,
        k: int,
        shrinkage: float,
        observed_only: bool,
        correct: bool,
        shared: SharedAxes | None,
    ) -> None: ...
    def fill(self, genes: Indexes, rows: Doubles, singular: NDArray[np.uint8]) -> None: ...
    def publish(self, genes: Indexes, rows: Doubles) -> None: ...
