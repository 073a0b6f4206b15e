from ..arrays import Doubles

def advance(
    x: Doubles,
    multiplier: Doubles,
    scores: Doubles,
    shrunk: Doubles,
    axes: Doubles,
    w: Doubles,
    h: Doubles,
    pulls: Doubles,
    penalty: float,
    next_penalty: float,
    threshold: float,
    threads: int,
    isa: int,
) -> tuple[float, Doubles]: ...
def huber(
    x: Doubles, w: Doubles, h: Doubles, threshold: float, threads: int, isa: int
) -> float: ...
def descend(
    factor: Doubles,
    target: Doubles,
    left: Doubles,
    right: Doubles,
    gram: Doubles,
    bounded: bool,
    threads: int,
    isa: int,
) -> None: ...
