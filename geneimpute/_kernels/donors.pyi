from typing_extensions import disjoint_base

from ..arrays import Doubles
from .correlated import CorrelatedGenes

@disjoint_base
class NearestGenes(CorrelatedGenes):
    def __init__(self, values: Doubles, filled: Doubles, threads: int, isa: int) -> None: ...

@disjoint_base
class CompleteDonors(CorrelatedGenes):
    def __init__(self, values: Doubles, threads: int, isa: int) -> None: ...
