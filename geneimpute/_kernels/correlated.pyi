from typing_extensions import disjoint_base

from ..arrays import Doubles, Indexes

@disjoint_base
class CorrelatedGenes:
    def __init__(self, values: Doubles, by_magnitude: bool, threads: int, isa: int) -> None: ...
    def most_correlated(self, genes: Indexes, wanted: int, ordered: bool = True) -> Indexes: ...
