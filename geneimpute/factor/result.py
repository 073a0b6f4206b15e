"""A fitted factorisation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Doubles, Floats, Indexes, highest
from ..core.alignment import names_or_numbers, with_genes
from ..core.codes import NO_CODES, Codes, Missing
from ..core.containers import library_of
from ..core.matrix import Matrix
from ..core.model_file import Saveable, storable
from ..core.runtime import running
from ..errors import InputError
from ..options import Option
from .negatives import NonNegative, needing_dense
from .projection import project
from .sparse import SparseMatrix, intake, new_without_codes, staying_sparse

NO_CLUSTER = -1
_COUNT = Option("count", int, minimum=1)
_BY = Option("by", str, choices=("specificity", "loading"))


def labelled(values: Floats, rows: Sequence[Any] | None, columns: Sequence[Any] | None) -> Any:
    """A DataFrame if both sides have names, or else the array."""
    if rows is None or columns is None:
        return values
    import pandas as pd

    return pd.DataFrame(values, rows, columns, copy=False)


def strongest(h: Floats) -> Indexes:
    return np.where(h.any(axis=0), h.argmax(axis=0), NO_CLUSTER)


def top_gene_table(
    headings: tuple[str, str],
    factors: list[str],
    genes: Sequence[Any] | None,
    values: Floats,
    top_rows: Iterable[Indexes],
) -> dict[str, list[Any]]:
    """Each factor's top rows of `values`. `headings` say what the factors and the values are."""
    factor, value = headings
    names = range(len(values)) if genes is None else genes
    table: dict[str, list[Any]] = {factor: [], "rank": [], "gene": [], value: []}
    for name, column, rows in zip(factors, values.T, top_rows, strict=True):
        table[factor] += [name] * len(rows)
        table["rank"] += range(1, len(rows) + 1)
        table["gene"] += [names[row] for row in rows.tolist()]
        table[value] += column[rows].tolist()
    return table


def genes_by_factor(
    factors: list[str], owners: list[str], genes: list[Any]
) -> dict[str, list[Any]]:
    """From two columns of `top_gene_table`."""
    lists: dict[str, list[Any]] = {name: [] for name in factors}
    for owner, gene in zip(owners, genes, strict=True):
        lists[owner].append(gene)
    return lists


def annotate(
    data: Any, key: str, by_gene: Floats, by_sample: Floats, genes: Any, samples: Any
) -> None:
    """Set varm[key] and obsm['X_' + key], if the AnnData has these genes and samples."""
    if library_of(data) != "anndata":
        raise InputError(f"results go into an AnnData, not a {type(data).__name__}")
    for kind, theirs, ours, count in (
        ("genes", data.var_names, genes, len(by_gene)),
        ("cells", data.obs_names, samples, len(by_sample)),
    ):
        if len(theirs) != count or (ours is not None and [*map(str, ours)] != list(theirs)):
            raise InputError(f"the AnnData must have the {count} {kind} of the fit, in their order")
    data.varm[key], data.obsm[f"X_{key}"] = by_gene.copy(), by_sample.copy()


@storable("Factorisation")
@dataclass(frozen=True, repr=False, eq=False)
class Factorisation(Saveable):
    """X ~ W @ H. `W`, `H` and `outliers` are DataFrames if X had labels, and arrays if not.

    Attributes
    ----------
    loadings, coefficients, outlier_values : ndarray
        Those three, always as arrays.
    loss_history : ndarray
        The loss, with any penalties, after each of `loss_iterations`.
    noise : float or None
        mrcnmf's robust sd of the residuals. Rank cells by abs(outliers) / noise.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((30, 5))) + np.random.default_rng(0).random((60, 10)) / 9
    >>> gi.nmf(X, 2).W.shape
    (60, 2)
    """

    method: str
    parameters: dict[str, Any]
    loadings: Floats
    coefficients: Floats
    loss_history: Doubles
    loss_iterations: Indexes
    converged: bool
    outlier_values: Floats | None
    noise: float | None
    details: dict[str, float]
    genes: Sequence[Any] | None
    samples: Sequence[Any] | None
    non_negative: NonNegative
    seed: int
    codes: Codes = NO_CODES

    @property
    def rank(self) -> int:
        return len(self.coefficients)

    @property
    def loss(self) -> float:
        return float(self.loss_history[-1])

    @property
    def iterations(self) -> int:
        return int(self.loss_iterations[-1])

    @property
    def metagenes(self) -> list[str]:
        return [f"metagene_{number + 1}" for number in range(self.rank)]

    @cached_property
    def rows(self) -> Sequence[Any] | None:
        """The names of W's rows: the genes or, if they were split, each with + and then with -."""
        if self.genes is None or self.non_negative.rule != "split":
            return self.genes
        return [f"{gene}{sign}" for sign in "+-" for gene in self.genes]

    @property
    def W(self) -> Any:
        """Genes x metagenes. Each column has length 1."""
        return labelled(self.loadings, self.rows, self.metagenes)

    @property
    def H(self) -> Any:
        """Metagenes x samples."""
        return labelled(self.coefficients, self.metagenes, self.samples)

    @property
    def outliers(self) -> Any:
        """mrcnmf's E: the part of each residual beyond the cut. None for other methods."""
        if self.outlier_values is None:
            return None
        return labelled(self.outlier_values, self.rows, self.samples)

    @property
    def clusters(self) -> Indexes:
        """Each sample's strongest metagene, from 0, or -1 for an all-zero sample."""
        return strongest(self.coefficients)

    def annotate(self, data: Any, key: str = "nmf") -> None:
        """Put W in an AnnData's varm[key], and H, with cells in rows, in obsm['X_' + key]."""
        annotate(data, key, self.loadings, self.coefficients.T, self.genes, self.samples)

    def top_genes(self, count: int = 20, by: str = "specificity") -> dict[str, list[Any]]:
        """Up to `count` genes (or row numbers) that load on each metagene, best first.

        by: 'specificity' is the loading less the gene's largest on any other metagene, so genes
            that are high everywhere do not crowd the lists; 'loading' is the loading itself.
        """
        table = self.top_gene_columns(count, by)
        return genes_by_factor(self.metagenes, table["metagene"], table["gene"])

    def top_gene_columns(self, count: int = 20, by: str = "specificity") -> dict[str, list[Any]]:
        """`top_genes` as one table, with the loadings."""
        rows = self._top_rows(count, by)
        return top_gene_table(
            ("metagene", "loading"), self.metagenes, self.rows, self.loadings, rows
        )

    def _top_rows(self, count: int, by: str) -> Iterator[Indexes]:
        count, w = _COUNT.check(count), self.loadings
        scores = w
        if _BY.check(by) == "specificity" and self.rank > 1:
            second, first = np.sort(w, axis=1)[:, -2:].T[:, :, None]
            scores = w - np.where(w == first, second, first)
        for score, loading in zip(scores.T, w.T, strict=True):
            rows = highest(np.where(loading > 0, score, -np.inf), count)
            yield rows[loading[rows] > 0]

    def project(
        self,
        X: Any,
        *,
        missing: Missing = None,
        layer: str | None = None,
        threads: int | None = None,
    ) -> Any:
        """H for new samples (genes x samples), from the genes observed in each.

        Genes are matched by name if both matrices have names. `kl` minimises its divergence; the
        other methods use non-negative least squares, without their regularisers. `missing` is as
        for `nmf`; by default, the numbers that marked gaps there do so here.
        """
        matrix = new_without_codes(intake(X, layer), self.codes, missing)
        return labelled(self.coefficients_of(matrix, threads), self.metagenes, matrix.samples)

    def coefficients_of(self, matrix: Matrix, threads: int | None = None) -> Floats:
        """`project`, always as an array, of a matrix whose gaps are all NaN."""
        matrix = staying_sparse(matrix, needing_dense(self.non_negative.rule), 3)
        w, halves = self.loadings, 2 if self.non_negative.rule == "split" else 1
        if isinstance(matrix, SparseMatrix):
            w = self._loadings_for(matrix)
        else:
            matrix = with_genes(matrix, self.genes, len(w) // halves)
            if (empty := np.isnan(np.fmax.reduce(matrix.values, axis=0))).any():
                name = matrix.sample(int(empty.argmax()))
                raise InputError(f"sample {name} has no observed value: drop it")
        with running(threads) as run:
            h = project(w, self.non_negative.apply(matrix), run, self.method == "kl")
        return h.astype(matrix.values.dtype, order="C")

    def _loadings_for(self, matrix: Matrix) -> Floats:
        """W with the matrix's genes as its rows, which is cheaper than reordering sparse data."""
        numbers = Matrix(np.arange(matrix.values.shape[0], dtype=float)[:, None], matrix.genes)
        rows = with_genes(numbers, self.genes, len(self.loadings)).values[:, 0]
        present = ~np.isnan(rows)
        w = np.zeros((matrix.values.shape[0], self.rank), self.loadings.dtype)
        w[rows[present].astype(np.intp)] = self.loadings[present]
        return w

    def to_dict(self, top: int = 20) -> dict[str, Any]:
        """The facts as JSON would hold them, with each metagene's top genes in place of W."""
        named: Any = int if self.rows is None else str
        return {
            "method": self.method,
            "rank": self.rank,
            "parameters": self.parameters,
            "negatives": self.non_negative.rule,
            "seed": self.seed,
            "converged": self.converged,
            "iterations": self.iterations,
            "loss": self.loss,
            "loss_iterations": self.loss_iterations.tolist(),
            "loss_history": self.loss_history.tolist(),
            "noise": self.noise,
            "details": self.details,
            "metagenes": self.metagenes,
            "top_genes": {
                name: [*map(named, genes)] for name, genes in self.top_genes(top).items()
            },
            "samples": names_or_numbers(self.samples, self.coefficients.shape[1]),
            "clusters": self.clusters.tolist(),
            "coefficients": self.coefficients.tolist(),
        }

    def __repr__(self) -> str:
        return (
            f"Factorisation(method={self.method!r}, rank={self.rank}, loss={self.loss:.6g}, "
            f"iterations={self.iterations}, converged={self.converged})"
        )
