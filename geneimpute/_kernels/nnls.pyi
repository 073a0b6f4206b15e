import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles

def nnls(
    basis: Doubles,
    gram: Doubles,
    targets: Doubles,
    gaps: NDArray[np.uint8] | None,
    threads: int,
    isa: int,
) -> Doubles: ...
