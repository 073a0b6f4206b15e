"""The Imputer estimator."""

from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..arrays import Floats
from ..imputation.api import impute
from ..imputation.table import DEFAULT_METHOD, METHODS
from ..runtime import running
from ..transfer.trained import Trained
from .base import Estimator, declaring


class Imputer(OneToOneFeatureMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Fill the gaps of samples x genes. The methods and their options are `gi.impute`'s.

    `fit` completes the training samples, and settles the options that the method chooses.
    `transform` fills a new sample from those samples and itself alone, so its result is the same
    in any batch. A training sample gets the fills that `fit` gave it. Labels are never used.

    Attributes: report_, the fit's Report, whose arrays are genes x samples; n_iter_.
    """

    @declaring(method.options for method in METHODS.values())
    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        clip: bool = True,
        threads: int | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.method = method
        self.clip = clip
        self.threads = threads
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        filled, self.report_ = impute(
            self._matrix(X, reset=True),
            self.method,
            clip=self.clip,
            threads=self.threads,
            seed=self.seed,
            return_report=True,
            **self._options(),
        )
        self.trained_ = Trained(filled, self.report_, self.clip)
        self.n_iter_ = self.report_.iterations or 1
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        return self.fit(X).trained_.filled.copy().T

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self, "trained_")
        matrix = self._matrix(X, reset=False)
        with running(self.threads, self.report_.seed) as run:
            return self.trained_.fill(matrix, run).astype(matrix.values.dtype, copy=False)
