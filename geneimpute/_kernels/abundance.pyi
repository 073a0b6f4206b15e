from ..arrays import Doubles, Indexes, Singles

NODES: int
PADDING: int

def detection_scores(
    odds: Doubles,
    seen: Doubles,
    cells: Doubles,
    ceilings: Doubles,
    effects: Doubles,
    weights: Doubles,
    isa: int,
) -> Doubles: ...
def least_squares(
    values: Doubles,
    weights: Singles | None,
    samples: Indexes,
    ends: Indexes,
    columns: Doubles,
    contrasts: Doubles,
    threads: int,
    isa: int,
) -> Doubles: ...
def join(
    evidence: Doubles,
    log_seen: Doubles,
    log_missed: Doubles,
    first: float,
    step: float,
    slope: float,
    spread: float,
    curves: Singles | None,
    threads: int,
    isa: int,
) -> Doubles: ...
