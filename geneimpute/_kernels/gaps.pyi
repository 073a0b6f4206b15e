import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Indexes, Mask, Singles

def shared_gaps(missing: Mask, samples: Indexes, threads: int, isa: int) -> Singles: ...
def summaries(
    values: Singles,
    offsets: Singles,
    part_of: Indexes,
    keys: NDArray[np.uint64],
    parts: int,
    farthest: float,
    threads: int,
    isa: int,
) -> tuple[Singles, Singles, Singles, NDArray[np.uint64], Singles, Singles, Singles]: ...
def score_curve(
    samples: NDArray[np.int32],
    means: Singles,
    variances: Singles,
    weights: Singles,
    limits: Doubles,
    softness: float,
    dropout: float,
    isa: int,
) -> tuple[Doubles, Doubles]: ...
