from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Indexes, Singles

TILE: int
REACH: int

def pack(
    values: Singles, residuals: Singles, packed: Any, top: int, threads: int, isa: int
) -> Singles: ...
def sketches(packed: Any, depth: int, threads: int, isa: int) -> NDArray[np.uint8]: ...
def estimate(
    partners: Any,
    own: Any,
    rows: Any,
    in_pool: Indexes,
    wanted: Indexes,
    estimates: Singles,
    explained: Singles,
    threads: int,
    isa: int,
) -> None: ...
