"""A fitted factorisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._system.threads import thread_count
from ..arrays import Doubles, Floats, Indexes, highest
from ..core.alignment import names_or_numbers, with_genes
from ..core.codes import NO_CODES, Codes, Missing
from ..core.containers import library_of
from ..core.intake import check_units
from ..core.matrix import Matrix
from ..core.model_file import Saveable, expect, expect_array, storable
from ..core.runtime import running
from ..errors import InputError
from ..options import Option
from .preparation import Conversion
from .projection import project
from .sparse import keeping_sparse, staying_sparse

NO_CLUSTER = -1
_COUNT = Option("count", int, minimum=1)
_BY = Option("by", str, choices=("specificity", "loading"))


def labelled(values: Floats, rows: Sequence[Any] | None, columns: Sequence[Any] | None) -> Any:
    """A DataFrame if both sides have names, or else the array."""
    named = rows is not None and columns is not None
    return pd.DataFrame(values, rows, columns, copy=False) if named else values


def strongest(h: Floats) -> Indexes:
    return np.where(h.any(axis=0), h.argmax(axis=0), NO_CLUSTER)


def gene_table(
    kind: str, genes: Sequence[Any] | None, merits: Floats, count: int, **shown: Floats
) -> pd.DataFrame:
    """For each factor, a line for each of its best genes by `merits`, but none at -inf."""
    names = range(len(merits)) if genes is None else genes
    lines = [
        (f"{kind}_{factor + 1}", place, names[row], *(each[row, factor] for each in shown.values()))
        for factor, column in enumerate(merits.T)
        for place, row in enumerate(highest(column, _COUNT.check(count)).tolist(), 1)
        if column[row] > -np.inf
    ]
    return pd.DataFrame(lines, columns=[kind, "rank", "gene", *shown])


def gene_lists(table: pd.DataFrame, factors: list[str]) -> dict[str, list[Any]]:
    return {name: table["gene"][table.iloc[:, 0] == name].tolist() for name in factors}


def plain_names(lists: dict[str, list[Any]]) -> dict[str, list[int | str]]:
    """For JSON."""
    return {name: [g if isinstance(g, int) else str(g) for g in lists[name]] for name in lists}


def annotate(data: Any, key: str, stem: str, result: Any, w: Floats, h: Floats) -> None:
    """Set varm[key], obsm['X_' + key], and obs[stem + '_1'] and so on."""
    if library_of(data) != "anndata":
        raise InputError(f"results go into an AnnData, not a {type(data).__name__}")
    for kind, theirs, ours, count in (
        ("genes", data.var_names, result.genes, len(w)),
        ("cells", data.obs_names, result.samples, h.shape[1]),
    ):
        if len(theirs) != count or (ours is not None and [*map(str, ours)] != list(theirs)):
            raise InputError(f"the AnnData must have the {count} {kind} of the fit, in their order")
    # The columns of an earlier result of a higher rank would pass for this one's.
    earlier = range(1, 1 + np.shape(data.obsm.get(f"X_{key}", []))[-1])
    obs = data.obs.drop(columns=[f"{stem}_{number}" for number in earlier], errors="ignore")
    data.obs = obs.assign(**{f"{stem}_{number}": row for number, row in enumerate(h, 1)})
    data.varm[key], data.obsm[f"X_{key}"] = w.copy(), h.T.copy()


def matched_rows(
    matrix: Matrix, genes: Sequence[Any] | None, count: int, used: Indexes
) -> tuple[Indexes, Indexes]:
    """Those of a model's `used` genes that the matrix has, as places in `used`, and their rows.

    Only the rows' numbers are matched, which is cheaper than reordering the values.
    """
    numbers: Any = np.arange(matrix.values.shape[0], dtype=np.int32)[:, None]
    rows = with_genes(Matrix(numbers, matrix.genes), genes, count, used.tolist()).values[used, 0]
    present = np.flatnonzero(~np.isnan(rows))
    return present, rows[present].astype(np.intp)


@storable("Factorisation")
@dataclass(frozen=True, repr=False, eq=False)
class Factorisation(Saveable):
    """X ~ W @ H. `W`, `H` and `outliers` are DataFrames if X had labels, and arrays if not.

    Attributes
    ----------
    loadings, coefficients, outlier_values : ndarray
        Those three, always as arrays. A model file holds no sample's column unless asked to.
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
    non_negative: Conversion
    seed: int
    codes: Codes = NO_CODES

    @property
    def rank(self) -> int:
        return len(self.coefficients)

    @property
    def gene_count(self) -> int:
        """Of the matrix that was given."""
        rule, chosen = self.non_negative.rule, self.non_negative.chosen
        return len(self.loadings) // (1 + (rule == "split")) if chosen is None else len(chosen)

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
        genes = self.non_negative.names(self.genes)
        if genes is None or self.non_negative.rule != "split":
            return genes
        return [f"{gene}{sign}" for sign in "+-" for gene in genes]

    @property
    def W(self) -> Any:
        """Genes x metagenes. Each column has length 1."""
        return labelled(self.loadings, None if self.genes is None else self.rows, self.metagenes)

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
        """Put W in an AnnData's varm[key], and H in obsm['X_' + key] and obs[key + '_1'], etc."""
        w, chosen = self.loadings, self.non_negative.chosen
        if chosen is not None and self.non_negative.rule != "split":
            w = np.zeros((len(chosen), self.rank), w.dtype)
            w[chosen] = self.loadings
        annotate(data, key, key, self, w, self.coefficients)

    def top_genes(self, count: int = 20, by: str = "specificity") -> dict[str, list[Any]]:
        """Up to `count` genes (or row numbers) that load on each metagene, best first.

        by: 'specificity' is the loading less the gene's largest on any other metagene, so genes
            that are high everywhere do not crowd the lists; 'loading' is the loading itself.
        """
        return gene_lists(self.gene_table(count, by), self.metagenes)

    def gene_table(self, count: int = 20, by: str = "specificity") -> pd.DataFrame:
        """`top_genes` as one table, with the loadings."""
        merits = w = self.loadings
        if _BY.check(by) == "specificity" and self.rank > 1:
            second, first = np.sort(w, axis=1)[:, -2:].T[:, :, None]
            merits = w - np.where(w == first, second, first)
        return gene_table("metagene", self.rows, np.where(w > 0, merits, -np.inf), count, loading=w)

    def without_cohort(self) -> "Factorisation":
        """Without H, the outliers and the samples' names. `project` needs none of them."""
        return replace(
            self, coefficients=self.coefficients[:, :0], outlier_values=None, samples=None
        )

    def check(self) -> None:
        expect_array(self.loadings, "W", (None, None), np.floating)
        rows, rank = self.loadings.shape
        expect_array(self.coefficients, "H", (rank, None), np.floating)
        expect(rows and rank and isinstance(self.codes, Codes), "its parts")
        self.non_negative.check(rows)
        self.codes.check()
        samples = self.coefficients.shape[1]
        expect(self.genes is None or len(self.genes) == self.gene_count, "the genes' names")
        expect(self.samples is None or len(self.samples) == samples, "the samples' names")
        outliers, losses = self.outlier_values, self.loss_history
        expect(outliers is None or outliers.shape == (rows, samples), "the outliers")
        expect(losses.size and losses.shape == self.loss_iterations.shape, "the losses")

    def project(
        self,
        X: Any,
        *,
        units: str | None = None,
        missing: Missing = None,
        layer: str | None = None,
        threads: int | None = None,
    ) -> Any:
        """H for new samples (genes x samples), from the genes observed in each.

        Genes are matched by name if both matrices have names, and are prepared as the training
        samples' were. `kl` minimises its divergence; the other methods use non-negative least
        squares, without their regularisers. `missing` is as for `nmf`; by default, the numbers
        that marked gaps there do so here. Samples in other `units` than those are refused.
        """
        matrix = self.codes.in_new_samples(keeping_sparse(X, layer, thread_count(threads)), missing)
        check_units(matrix, units, self.non_negative.normalisation.units)
        return labelled(self.coefficients_of(matrix, threads), self.metagenes, matrix.samples)

    def coefficients_of(self, matrix: Matrix, threads: int | None = None) -> Floats:
        """`project`, always as an array, of a matrix whose gaps are all NaN."""
        w, preparation = self.loadings, self.non_negative.for_new_samples()
        matrix = staying_sparse(matrix, preparation.obstacle, 3)
        if matrix.sparse:
            present, rows = matched_rows(matrix, self.genes, len(w), np.arange(len(w)))
            w = np.zeros((matrix.values.shape[0], self.rank), w.dtype)
            w[rows] = self.loadings[present]
        else:
            chosen = preparation.chosen
            used = None if chosen is None else np.flatnonzero(chosen).tolist()
            matrix = with_genes(matrix, self.genes, self.gene_count, used)
            if (empty := np.isnan(np.fmax.reduce(matrix.values, axis=0))).any():
                name = matrix.sample(int(empty.argmax()))
                raise InputError(f"sample {name} has no observed value: drop it")
        with running(threads) as run:
            h = project(w, preparation.apply(matrix, run), run, self.method == "kl")
        return h.astype(matrix.values.dtype, order="C")

    def to_dict(self, top: int = 20) -> dict[str, Any]:
        """The facts as JSON would hold them, with each metagene's top genes in place of W."""
        facts = "method", "rank", "parameters", "seed", "converged", "iterations", "loss", "noise"
        return {name: getattr(self, name) for name in (*facts, "details", "metagenes")} | {
            "negatives": self.non_negative.rule,
            **self.non_negative.normalisation.to_dict(),
            "loss_iterations": self.loss_iterations.tolist(),
            "loss_history": self.loss_history.tolist(),
            "top_genes": plain_names(self.top_genes(top)),
            "samples": names_or_numbers(self.samples, self.coefficients.shape[1]),
            "clusters": self.clusters.tolist(),
            "coefficients": self.coefficients.tolist(),
        }

    def __repr__(self) -> str:
        return (
            f"Factorisation(method={self.method!r}, rank={self.rank}, loss={self.loss:.6g}, "
            f"iterations={self.iterations}, converged={self.converged})"
        )
