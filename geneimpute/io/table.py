"""A matrix as a file holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..matrix import Matrix


@dataclass(frozen=True)
class Table(Matrix):
    """A matrix with its labels. `impute` returns a Table for a Table."""

    genes: Sequence[str] = ()
    samples: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "wrap", partial(Table, genes=self.genes, samples=self.samples))

    def to_frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.values, list(self.genes), list(self.samples), copy=False)
