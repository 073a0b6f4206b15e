import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Floats, Indexes

BATCH: int

def trim(
    values: Floats,
    members: Indexes,
    batches: Indexes,
    gappy: bool,
    share: float,
    summary: Doubles,
    kept: NDArray[np.uint8] | None,
    threads: int,
    isa: int,
) -> None: ...
