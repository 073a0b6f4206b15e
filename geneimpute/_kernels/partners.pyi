from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Indexes, Singles

OWN_PULLS: int
PULLS: int
BLOCK: int
TILE: int
DEEPEST_SKETCH: int

def pack(
    precision: Any,
    values: Singles,
    forces: Singles | None,
    packed: Any,
    start: int,
    stop: int,
    threads: int,
    isa: int,
) -> None: ...
def sketches(
    packed: Any, constant: float, length: float, depth: int, threads: int, isa: int
) -> NDArray[np.int8]: ...
def panels(sketches: NDArray[np.int8], threads: int) -> NDArray[np.uint8]: ...
def weighted_cells(
    packed: Any, weights: Singles, step: int, threads: int, isa: int
) -> tuple[NDArray[np.int16], float]: ...
def estimate(
    search: Any, targets: Any, wanted: Indexes, starts: Indexes, threads: int, isa: int
) -> tuple[Singles, Singles]: ...
def blended(
    sums: Singles, explained: Singles, structural: Singles, censored: Singles, threads: int
) -> Singles: ...
