"""The programmes that were found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Doubles, Indexes, highest
from ...options import Option
from ..result import annotate, genes_by_factor, labelled, strongest, top_gene_table


@dataclass(frozen=True, repr=False, eq=False)
class Programs:
    """Gene programmes, the most used first, and how much each cell uses them.

    Attributes
    ----------
    usages : ndarray
        Programmes x cells. A cell's usages sum to 1, or are all 0 if it has no variable gene.
        `H` is the same, as a DataFrame if the counts had labels.
    spectra : ndarray
        Genes x programmes: the counts per million of a cell that uses only that one. See `W`.
    scores : ndarray
        Genes x programmes: the rise in a gene's z-score with the usage. It ranks marker genes.
    variable_genes : ndarray
        The rows that were factorised.
    ranks, stability, error, kept : sequences
        For each rank that was tried: the silhouette of the restarts' factors, up to 1; the share
        of the scaled counts' sum of squares that the programmes leave; and the share of the
        factors that were no outliers.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((30, 5))) + np.random.default_rng(0).random((60, 10)) / 9
    >>> counts = np.random.default_rng(0).poisson(9 * X.repeat(5, axis=1))
    >>> gi.programs(counts, 2, runs=4).usages.size
    100
    """

    method: str
    parameters: dict[str, Any]
    usages: Doubles
    spectra: Doubles
    scores: Doubles
    variable_genes: Indexes
    ranks: tuple[int, ...]
    stability: Doubles
    error: Doubles
    kept: Doubles
    genes: Sequence[Any] | None
    samples: Sequence[Any] | None
    seed: int

    @property
    def rank(self) -> int:
        return len(self.usages)

    @property
    def names(self) -> list[str]:
        return [f"program_{number + 1}" for number in range(self.rank)]

    @property
    def W(self) -> Any:
        return labelled(self.spectra, self.genes, self.names)

    @property
    def H(self) -> Any:
        return labelled(self.usages, self.names, self.samples)

    @property
    def clusters(self) -> Indexes:
        """Each cell's most used programme, from 0, or -1 if it uses none."""
        return strongest(self.usages)

    def top_genes(self, count: int = 20) -> dict[str, list[Any]]:
        """The `count` genes (or row numbers) with the highest scores in each programme."""
        table = self.top_gene_columns(count)
        return genes_by_factor(self.names, table["program"], table["gene"])

    def top_gene_columns(self, count: int = 20) -> dict[str, list[Any]]:
        """`top_genes` as one table, with the scores."""
        count = Option("count", int, minimum=1).check(count)
        rows = (highest(scores, count) for scores in self.scores.T)
        return top_gene_table(("program", "score"), self.names, self.genes, self.scores, rows)

    def rank_columns(self) -> dict[str, list[Any]]:
        """A table with a row for each rank that was tried."""
        scores = {name: getattr(self, name).tolist() for name in ("stability", "error", "kept")}
        return {"rank": list(self.ranks), **scores}

    def annotate(self, data: Any, key: str = "programs") -> None:
        """Set an AnnData's obsm['X_' + key] (usages), varm[key] and varm[key + '_scores']."""
        annotate(data, key, self.spectra, self.usages.T, self.genes, self.samples)
        data.varm[f"{key}_scores"] = self.scores.copy()

    def to_dict(self, top: int = 20) -> dict[str, Any]:
        """The facts as JSON would hold them, without anything that has a row for each cell."""
        named: Any = int if self.genes is None else str
        return {
            "method": self.method,
            "rank": self.rank,
            "parameters": self.parameters,
            "seed": self.seed,
            "genes": len(self.spectra),
            "variable_genes": len(self.variable_genes),
            "cells": self.usages.shape[1],
            "cells_led": np.bincount(self.clusters + 1, minlength=self.rank + 1)[1:].tolist(),
            "by_rank": self.rank_columns(),
            "top_genes": {
                name: [*map(named, genes)] for name, genes in self.top_genes(top).items()
            },
        }

    def __repr__(self) -> str:
        rows = zip(*self.rank_columns().values(), strict=True)
        lines = ["{:4}  {:9.3f}  {:6.4f}  {:12.0%}".format(*row) for row in rows]
        summary = f"{self.rank} programmes in {self.usages.shape[1]:,} cells."
        return "\n".join(["rank  stability   error  factors kept", *lines, summary])
