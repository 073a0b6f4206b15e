from typing import Any

from ..arrays import Indexes, Singles

def estimate(
    rows: Any, found: Any, residuals: Singles, edges: Indexes, threads: int, isa: int
) -> Singles: ...
