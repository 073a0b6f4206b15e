from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Floats, Indexes, Mask, Singles

def scaled(
    values: Floats,
    rows: Indexes,
    columns: Indexes,
    scale: Any,
    farthest: float,
    threads: int,
    isa: int,
) -> Singles: ...
def gap_bits(
    values: Singles, weights: Doubles, threads: int
) -> tuple[NDArray[np.uint64], Indexes, Doubles]: ...
def gap_columns(
    missing: NDArray[np.uint64], rows: Indexes, starts: Indexes, threads: int
) -> NDArray[np.int32]: ...
def at_gaps(
    values: Singles, missing: NDArray[np.uint64], first: Indexes, threads: int
) -> Singles: ...
def put(out: Floats, rows: Indexes, columns: Indexes, fills: Doubles, threads: int) -> Mask: ...
def looked_up(table: Singles, places: NDArray[np.integer], threads: int) -> Singles: ...
