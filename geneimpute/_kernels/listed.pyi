import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Floats, Indexes, Singles

def average(
    given: Floats,
    genes: Indexes,
    lists: NDArray[np.int32],
    distances: Doubles,
    k: int,
    uniform: bool,
    out: Floats,
    threads: int,
) -> None: ...
def regress(
    completed: Doubles,
    genes: Indexes,
    lists: NDArray[np.int32],
    slopes: Singles,
    out: Doubles,
    threads: int,
    isa: int,
) -> None: ...
