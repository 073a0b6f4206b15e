"""Biclusters that were found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..arrays import Indexes
from ..core.normalisation import Normalisation
from ..factor.result import plain_names


@dataclass(frozen=True, repr=False, eq=False)
class Bicluster:
    """Genes that move together in some samples: an item of what `biclusters` returns.

    Attributes
    ----------
    rows, columns : array of int
        Positions in the matrix.
    genes, samples : list
        Their names, or the positions if the matrix has none.
    residue : float
        The mean squared residue of the observed cells.
    gaps : int
        The cells that are missing.
    variance : float
        The mean squared deviation from each gene's mean in the block.
    score : float
        The log of the odds against unrelated genes. At or below 0, chance explains the block.
    correlation : float
        The mean correlation between its genes, over its samples; 0 if none of them varies.
    normalisation : Normalisation
        What was done to the values first. The figures are of its result.
    """

    rows: Indexes
    columns: Indexes
    genes: list[Any]
    samples: list[Any]
    residue: float
    gaps: int
    variance: float
    score: float
    correlation: float
    normalisation: Normalisation

    @property
    def volume(self) -> int:
        return len(self.rows) * len(self.columns)

    def figures(self) -> dict[str, Any]:
        names = "volume", "gaps", "residue", "variance", "score", "correlation"
        sizes = {"genes": len(self.rows), "samples": len(self.columns)}
        return sizes | {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return (
            f"Bicluster({len(self.rows)} genes x {len(self.columns)} samples, "
            f"residue={self.residue:.4g}, score={self.score:.0f}, "
            f"correlation={self.correlation:.2f})"
        )


@dataclass(frozen=True, repr=False, eq=False)
class Biclusters(Sequence[Bicluster]):
    """A sequence of at least one Bicluster, the best first. `shape` is that of the matrix."""

    blocks: tuple[Bicluster, ...]
    method: str
    delta: float
    parameters: dict[str, Any]
    shape: tuple[int, int]
    warnings: tuple[str, ...]
    seed: int

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: Any) -> Any:
        return self.blocks[index]

    def summary(self) -> pd.DataFrame:
        """A row of figures for each bicluster, numbered from 1."""
        numbers = pd.RangeIndex(1, len(self) + 1, name="bicluster")
        return pd.DataFrame([block.figures() for block in self], numbers)

    def members(self) -> pd.DataFrame:
        """A row for each gene and each sample of each bicluster."""
        rows = [
            (number, kind, name, block.residue, block.volume)
            for number, block in enumerate(self, 1)
            for kind, names in (("gene", block.genes), ("sample", block.samples))
            for name in names
        ]
        return pd.DataFrame(rows, columns=["bicluster", "kind", "name", "residue", "volume"])

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON would hold them."""
        return {
            "method": self.method,
            "delta": self.delta,
            "parameters": self.parameters,
            "genes": self.shape[0],
            "samples": self.shape[1],
            **self[0].normalisation.to_dict(),
            "seed": self.seed,
            "biclusters": [
                block.figures()
                | plain_names({"genes": block.genes, "samples": block.samples})
                | {"rows": block.rows.tolist(), "columns": block.columns.tolist()}
                for block in self
            ],
        }

    def __repr__(self) -> str:
        title = f"{len(self)} bicluster(s) by {self.method}, with delta = {self.delta:.4g}"
        table = self.summary().reset_index().to_string(index=False, float_format=_shown)
        return "\n".join([str(self[0].normalisation), title, table])


def _shown(figure: float) -> str:
    return f"{figure:.0f}" if 1000 <= abs(figure) < 1e12 else f"{figure:.4g}"
