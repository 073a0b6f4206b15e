from collections.abc import Sequence
from typing import Any

from ..arrays import Doubles, Indexes, Singles

LANES: int
SCATTER_FIELDS: int
TEST_FIELDS: int

def fit(
    layout: Any,
    priors: Sequence[Any],
    detection: Any,
    rows: Doubles,
    starts: Indexes,
    threshold: float,
    values: Doubles,
    weights: Singles | None,
    typical: Doubles,
    genes: Indexes,
    scatter: Doubles,
    results: Doubles,
    predictions: Doubles | None,
    threads: int,
    isa: int,
) -> None: ...
