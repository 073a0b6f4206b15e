"""The Imputer estimator."""

from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..arrays import Floats
from ..core.alignment import Aligned
from ..core.codes import Missing
from ..core.runtime import running
from ..imputation.api import fit
from ..imputation.table import DEFAULT_METHOD, METHODS
from .base import Estimator, declaring


class Imputer(OneToOneFeatureMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Fill the gaps of samples x genes. The methods and their options are `gi.impute`'s.

    `fit` completes the training samples, and settles the options that the method chooses.
    `transform` fills a new sample from the model and itself alone, so its result is the same
    in any batch. A training sample gets the fills that `fit` gave it. Labels are never used.

    Attributes
    ----------
    model_ : Model
        What `geneimpute.fit` gives. Its `save` writes a file that later releases read and that,
        unlike a pickle, holds no training sample. Its `transform` also gives standard errors.
    report_ : Report
        Of the fit. Its arrays are genes x samples.
    n_iter_ : int

    Examples
    --------
    >>> from geneimpute.sklearn import Imputer
    >>> Imputer("mean").fit([[1, 10], [3, 20]]).transform([[float("nan"), 12]])
    array([[ 2., 12.]])
    """

    @declaring(method.options for method in METHODS.values())
    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        units: str | None = None,
        missing: Missing = None,
        clip: bool = True,
        threads: int | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.method = method
        self.units = units
        self.missing = missing
        self.clip = clip
        self.threads = threads
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        self.model_ = fit(
            self._as_given(X, reset=True),
            self.method,
            units=self.units,
            missing=self.missing,
            clip=self.clip,
            threads=self.threads,
            seed=self.seed,
            **self._options(),
        )
        self.report_ = self.model_.report
        self.n_iter_ = self.report_.iterations or 1
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        filled = self.fit(X).model_.filled
        assert filled is not None
        return filled.copy().T

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        matrix = self.model_.decoded(self._as_given(X, reset=False), self.missing)
        with running(self.threads, self.report_.seed) as run:
            # An error would end a whole cross-validation over one sample on an odd scale.
            return self.model_.fill(Aligned(matrix), run, strict=False)[0].T
