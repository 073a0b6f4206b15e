from ..arrays import Doubles, Indexes

def survey(
    values: Doubles, threads: int, isa: int
) -> tuple[Doubles, Indexes, Doubles, Indexes, float, float]: ...
def finish(
    values: Doubles, filled: Doubles, lowest: float, highest: float, threads: int, isa: int
) -> int: ...
