from ..arrays import Doubles

def shrink(
    work: Doubles, multiplier: Doubles, shrinker: Doubles, threads: int, isa: int
) -> None: ...
def advance(
    x: Doubles,
    work: Doubles,
    multiplier: Doubles,
    left: Doubles,
    right: Doubles,
    penalty: float,
    next_penalty: float,
    threshold: float,
    gram: bool,
    threads: int,
    isa: int,
) -> tuple[float, Doubles]: ...
def descend_rows(
    factor: Doubles, target: Doubles, gram: Doubles, bounded: bool, isa: int
) -> None: ...
