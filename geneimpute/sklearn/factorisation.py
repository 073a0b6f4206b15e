"""The NMF estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ..arrays import Floats
from ..core.codes import Missing
from ..core.matrix import Matrix
from ..errors import renaming_option
from ..factor.api import DEFAULT_SOLVER, SOLVERS, nmf
from ..factor.rank import choose_rank
from ..factor.sparse import SparseMatrix, is_sparse, sparse_matrix
from .base import Estimator, _Transposed, declaring


class _TurnedSparse(_Transposed, SparseMatrix):
    """Messages speak of the rows and columns that the user gave."""


class NMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Samples x genes, sparse or with gaps, as samples x metagenes.

    `transform` projects each sample on the metagenes by itself, and `fit_transform` does the same
    to the training samples, so the two agree exactly.

    Parameters
    ----------
    n_components : int, optional
        The rank. None chooses it, from 1 to 10, on held-out cells.
    method, units, missing, negatives, threads, seed, **options
        As for `geneimpute.nmf`.

    Attributes
    ----------
    components_ : ndarray
        Metagenes x genes, with rows of length 1.
    factorisation_ : Factorisation
        The result of `geneimpute.nmf`, from which come `n_components_`, `n_iter_` and `loss_`.

    Examples
    --------
    >>> from geneimpute.sklearn import NMF
    >>> NMF(1).fit_transform([[3, 4], [6, 8]]).round(3).tolist()
    [[5.0], [10.0]]
    """

    @declaring(solver.options for solver in SOLVERS.values())
    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str = DEFAULT_SOLVER,
        units: str | None = None,
        missing: Missing = None,
        negatives: str = "refuse",
        threads: int | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.units = units
        self.missing = missing
        self.negatives = negatives
        self.threads = threads
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(self._matrix(X, reset=True))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        matrix = self._matrix(X, reset=True)
        self._fit(matrix)
        return self.factorisation_.coefficients_of(matrix, self.threads).T

    def _as_given(self, X: Any, reset: bool, fewest_samples: int = 1) -> Matrix:
        if not is_sparse(X):
            return super()._as_given(X, reset, fewest_samples)
        cells = validate_data(
            self, X, reset=reset, accept_sparse=("csr", "csc"), dtype=[np.float64, np.float32],
            ensure_all_finite=False,
        )  # fmt: skip
        return _TurnedSparse(sparse_matrix(cells.T).values)

    def _fit(self, matrix: Matrix) -> None:
        shared: dict[str, Any] = {
            "log": False,
            "negatives": self.negatives,
            "threads": self.threads,
            "seed": self.seed,
        }
        shared |= self._options()
        rank = self.n_components
        with renaming_option("rank", "n_components"):
            if rank is None:
                rank = choose_rank(matrix, None, self.method, runs=0, **shared).rank
            fit = nmf(matrix, rank, self.method, **shared)
        self.factorisation_, self.components_ = fit, fit.loadings.T
        self.n_components_, self.n_iter_, self.loss_ = fit.rank, fit.iterations, fit.loss

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.factorisation_.coefficients_of(self._matrix(X, reset=False), self.threads).T

    def inverse_transform(self, X: Any) -> Floats:
        """The model of samples with these metagenes, on the scale that `fit` was given."""
        check_is_fitted(self)
        coefficients = check_array(X, dtype=[np.float64, np.float32])
        return self.factorisation_.non_negative.undo((coefficients @ self.components_).T).T

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.negatives == "refuse"
        tags.input_tags.sparse = True
        return tags
