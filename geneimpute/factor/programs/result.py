"""The programmes that were found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Doubles, Indexes
from ...core.codes import Missing
from ...core.model_file import Saveable, expect, expect_array, expect_rows, storable
from ...core.runtime import running
from ...core.units import Units
from ...errors import OptionError
from ..rank import at_end
from ..result import (
    annotate,
    for_genes_of,
    gene_lists,
    gene_table,
    labelled,
    plain_names,
    strongest,
)
from .counts import checked_counts, usages_of


@storable("RankResult")
@dataclass(frozen=True, eq=False)
class RankResult:
    """What `Programs` holds of each rank. The arrays are empty if no factor came back."""

    usages: Doubles
    spectra: Doubles
    scores: Doubles
    stability: float
    error: float
    kept: float


def _of_chosen_rank(name: str) -> Any:
    return property(lambda self: getattr(self.by_rank[self.chosen_rank], name))


def _of_each_rank(name: str) -> Any:
    return property(lambda self: np.array([getattr(each, name) for each in self.by_rank.values()]))


@storable("Programs")
@dataclass(frozen=True, repr=False, eq=False)
class Programs(Saveable):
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
    ranks, held_out_error, stability, error, kept : sequences
        For each rank that was tried: the RMSE on hidden cells over their sd; the silhouette of the
        restarts' factors, up to 1; the share of the scaled counts' sum of squares that the
        programmes leave; and the share of the factors that were no outliers.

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
    by_rank: dict[int, RankResult]
    chosen_rank: int
    held_out_error: Doubles
    variable_genes: Indexes
    gene_weights: Doubles
    genes: Sequence[Any] | None
    samples: Sequence[Any] | None
    seed: int

    usages, spectra, scores = map(_of_chosen_rank, ["usages", "spectra", "scores"])
    stability, error, kept = map(_of_each_rank, ["stability", "error", "kept"])

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(self.by_rank)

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

    @property
    def cautions(self) -> list[str]:
        """A sentence, if the rank lies at an end of those that were tried."""
        return at_end(self.chosen_rank, self.ranks, "programmes")

    def at_rank(self, rank: int) -> "Programs":
        """The result at another of the `ranks`. Nothing is fitted again."""
        usable = [tried for tried, found in self.by_rank.items() if len(found.usages)]
        if rank not in usable:
            raise OptionError("rank", f"must be one that gave programmes, {usable}, not {rank!r}")
        return replace(self, chosen_rank=rank)

    def project(
        self,
        X: Any,
        *,
        missing: Missing = None,
        layer: str | None = None,
        units: str | None = None,
        threads: int | None = None,
    ) -> Any:
        """The usages of new cells, as `H`, from their raw counts. Each cell is fitted alone.

        Genes are matched by name if both matrices have names. The arguments are as for `programs`.
        """
        matrix, rows = checked_counts(X, missing, layer, units), self.variable_genes
        by_gene = np.zeros((len(self.spectra), 1))
        by_gene[rows, 0] = 1 + np.arange(len(rows))
        numbers = for_genes_of(matrix, by_gene, self.genes, rows.tolist())[:, 0]
        # The matrix's rows that hold variable genes, and which of those genes each is.
        places = np.flatnonzero(numbers > 0)
        which = numbers[places].astype(np.intp) - 1
        weights = self.gene_weights[which, None].astype(np.float64)
        with running(threads) as run:
            spectra = self.spectra[rows[which]] * weights
            usages = usages_of(matrix.values[places], spectra, weights, run)
        return labelled(usages, self.names, matrix.samples)

    def top_genes(self, count: int = 20) -> dict[str, list[Any]]:
        """The `count` genes (or row numbers) with the highest scores in each programme."""
        return gene_lists(self.gene_table(count), self.names)

    def gene_table(self, count: int = 20) -> pd.DataFrame:
        """`top_genes` as one table, with the scores."""
        return gene_table("program", self.genes, self.scores, count, score=self.scores)

    def table(self) -> pd.DataFrame:
        """A row for each rank that was tried."""
        names = ["stability", "error", "kept", *["held_out_error"] * (len(self.ranks) > 1)]
        return pd.DataFrame({n: getattr(self, n) for n in names}, pd.Index(self.ranks, name="rank"))

    def annotate(self, data: Any, key: str = "programs") -> None:
        """Put the usages in an AnnData's obs, as program_1 and so on, where scanpy's `color` looks.

        It also sets obsm['X_' + key], varm[key] and varm[key + '_scores']. With another `key`, the
        columns of obs are named after that.
        """
        stem = "program" if key == "programs" else key
        annotate(data, key, stem, self, self.spectra, self.usages)
        data.varm[f"{key}_scores"] = self.scores.copy()

    def without_cohort(self) -> "Programs":
        """Without the usages and the cells' names. `project` needs neither."""
        bare = {rank: replace(r, usages=r.usages[:, :0]) for rank, r in self.by_rank.items()}
        parameters = dict(self.parameters)
        if units := parameters.get("units"):
            parameters["units"] = Units(**units).without_cohort().to_dict()
        return replace(self, by_rank=bare, samples=None, parameters=parameters)

    def check(self) -> None:
        expect(self.chosen_rank in self.by_rank and self.rank, "the chosen rank")
        genes, cells = len(self.spectra), self.usages.shape[1]
        for found in filter(lambda each: len(each.usages), self.by_rank.values()):
            expect_array(found.usages, "the usages", (None, cells), np.floating)
            for array in found.spectra, found.scores:
                expect_array(array, "the programmes", (genes, len(found.usages)), np.floating)
        expect_rows(self.variable_genes, "the variable genes", genes)
        expect_array(self.gene_weights, "their weights", self.variable_genes.shape, np.floating)
        expect(self.genes is None or len(self.genes) == genes, "the genes' names")
        expect(self.samples is None or len(self.samples) == cells, "the cells' names")

    def to_dict(self, top: int = 20) -> dict[str, Any]:
        """The facts as JSON would hold them, without anything that has a row for each cell."""
        return {
            "method": self.method,
            "rank": self.rank,
            "parameters": self.parameters,
            "seed": self.seed,
            "genes": len(self.spectra),
            "variable_genes": len(self.variable_genes),
            "cells": self.usages.shape[1],
            "cells_led": np.bincount(self.clusters + 1, minlength=self.rank + 1)[1:].tolist(),
            "by_rank": self.table().reset_index().to_dict("list"),
            "top_genes": plain_names(self.top_genes(top)),
        }

    def __repr__(self) -> str:
        table = self.table().reset_index().to_string(index=False, float_format="{:.4f}".format)
        summary = f"{self.rank} programmes in {self.usages.shape[1]:,} cells."
        return "\n".join([table, summary, *self.cautions])
