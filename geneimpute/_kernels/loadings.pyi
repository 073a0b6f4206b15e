from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Floats, Indexes, Mask, Singles

LARGEST_LOADING: int
PARTNER_COUNTS: range
LANES: int

def take(
    values: Floats, rows: Indexes | None, out: Floats, threads: int, isa: int
) -> tuple[NDArray[np.int32], Floats, Floats, Indexes]: ...

@final
class Cohort:
    loadings: NDArray[np.int16]
    def __init__(
        self,
        loadings: NDArray[np.int16],
        rank: int,
        means: Singles,
        weights: Singles,
        variances: Singles,
        scale: Any,
        farthest: float,
        partners: Any,
        limit: Any,
        threads: int,
        isa: int,
    ) -> None: ...
    def products(self, chosen: Mask, threads: int) -> Doubles: ...

@final
class Batch:
    own: Singles
    bounds: Doubles
    seen: NDArray[np.uint32]
    scores: Singles
    projections: Doubles
    def __init__(
        self,
        cohort: Cohort,
        values: Floats,
        errors: Floats | None,
        telling: Mask,
        wanted: Mask,
        threads: int,
    ) -> None: ...
    def read(self) -> None: ...
    def censor(self) -> Doubles: ...
    def subtract(self) -> Doubles: ...
    def try_partners(self) -> Doubles: ...
    def write(self) -> None: ...
    def solve(
        self, pattern_of: NDArray[np.int32], penalties: Doubles, completed: bool = False
    ) -> None: ...
