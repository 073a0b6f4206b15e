import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Indexes

BATCH: int

def deviations(
    values: Doubles,
    order: Indexes,
    offsets: Indexes,
    gene_centres: Doubles,
    sample_centres: Doubles,
    factor: float,
    threads: int,
) -> tuple[Doubles, NDArray[np.int32]]: ...
def fitted(
    values: Doubles,
    order: Indexes,
    offsets: Indexes,
    gaps: NDArray[np.int32],
    gene_centres: Doubles,
    sample_centres: Doubles,
    scores: Doubles,
    loadings: Doubles,
    threads: int,
    isa: int,
) -> Doubles: ...
def solve_for_gaps(
    values: Doubles,
    gaps: NDArray[np.int32],
    batches: Indexes,
    p: Doubles,
    noise: float,
    moments: Doubles | None,
    changes: Doubles,
    start: int,
    stop: int,
    threads: int,
    isa: int,
) -> None: ...
def solve_for_scores(
    values: Doubles,
    gaps: NDArray[np.int32],
    batches: Indexes,
    w: Doubles,
    k: Doubles,
    scores: Doubles,
    noise: float,
    moments: Doubles | None,
    changes: Doubles,
    start: int,
    stop: int,
    threads: int,
    isa: int,
) -> None: ...
