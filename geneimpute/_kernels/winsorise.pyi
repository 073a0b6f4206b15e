from ..arrays import Doubles, Floats, Indexes, Singles

def standardise(
    values: Floats, columns: Indexes, limit: float, threads: int, isa: int
) -> tuple[Singles, Doubles]: ...
