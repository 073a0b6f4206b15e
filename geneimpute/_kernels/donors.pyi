from ..arrays import Doubles
from .correlated import CorrelatedGenes

class NearestGenes(CorrelatedGenes):
    def __init__(self, values: Doubles, filled: Doubles, threads: int, isa: int) -> None: ...

class CompleteDonors(CorrelatedGenes):
    def __init__(self, values: Doubles, threads: int, isa: int) -> None: ...
