"""The estimators: each is one of the package's functions, with samples in rows."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ..arrays import Doubles, Floats, Mask
from ..core.alignment import Aligned
from ..core.codes import Missing
from ..core.design import is_no_label
from ..core.matrix import Matrix
from ..core.runtime import running
from ..errors import FallbackWarning, InputError, renaming_option, warn_caller
from ..factor.api import DEFAULT_SOLVER, SOLVERS, nmf
from ..factor.rank import choose_rank
from ..imputation.api import fit
from ..imputation.table import DEFAULT_METHOD, METHODS
from ..selection.classifier import UNLIKE, Classifier, fit_model
from ..selection.cohort import NORMALISE, Cohort
from ..selection.pipeline import ClassifierOptions, Pipeline, Tuner, pipeline_options
from ..selection.ranking import ScoreOptions, rank_genes
from .base import Estimator, declaring

# A sample that comes alone, as under leave-one-out, is refused only this far past a limit: ordinary
# samples stray a fraction of that, and unlogged ones go farther.
LONE_LEEWAY = 1.0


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
    ) -> None: ...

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
        matrix = self.model_.codes.in_new_samples(self._as_given(X, reset=False), self.missing)
        with running(self.threads, self.report_.seed) as run:
            # An error would end a whole cross-validation over one sample on an odd scale.
            return self.model_.fill(Aligned(matrix), run, strict=False)[0].T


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
    ) -> None: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(self._matrix(X, reset=True))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        matrix = self._matrix(X, reset=True)
        self._fit(matrix)
        return self.factorisation_.coefficients_of(matrix, self.threads).T

    def _fit(self, matrix: Matrix) -> None:
        shared = {name: getattr(self, name) for name in ("negatives", "threads", "seed")}
        shared |= {"log": False, **self._options()}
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


class _Supervised(Estimator):
    def _labelled(self, X: Any, y: Any) -> tuple[Matrix, Any]:
        """Labels go by position, as everywhere in scikit-learn."""
        labels = validate_data(self, y=y)
        check_classification_targets(labels)
        self.classes_ = np.array([x for x in np.unique(labels) if not is_no_label(x)], labels.dtype)
        return self._matrix(X, reset=True, fewest_samples=2), labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class GeneSelector(SelectorMixin, _Supervised):  # type: ignore[misc]
    """Keep the `genes` columns that best tell the classes apart, or all if there are fewer.

    Parameters
    ----------
    genes : int
        How many to keep.
    criterion, keep : optional
        `score` and `keep` of `gi.rank_genes`.
    units, missing : optional
        As in `gi.rank_genes`.
    threads : int, optional
        By default, all that are allowed.

    Attributes
    ----------
    scores_, classes_ : ndarray
    ranking_ : GeneRanking
        The result of `gi.rank_genes`.

    Examples
    --------
    >>> from geneimpute.sklearn import GeneSelector
    >>> X = [[1, 1], [2, 2], [1, 8], [2, 9]]
    >>> GeneSelector(1).fit(X, ["a", "a", "b", "b"]).get_support().tolist()
    [False, True]
    """

    @declaring([ScoreOptions])
    def __init__(
        self,
        genes: int = 50,
        *,
        units: str | None = None,
        missing: Missing = None,
        threads: int | None = None,
        **options: Any,
    ) -> None: ...

    def fit(self, X: Any, y: Any) -> Self:
        with renaming_option("score", "criterion"):
            options = {"genes": self.genes, "threads": self.threads, **self._options()}
            self.ranking_ = rank_genes(*self._labelled(X, y), **options)
        self.scores_ = self.ranking_.scores
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "ranking_")
        return np.isin(np.arange(self.n_features_in_), self.ranking_.order)


class TumorClassifier(ClassifierMixin, _Supervised):  # type: ignore[misc]
    """The classifier of `gi.classify`, with calibrated probabilities. Gaps are allowed.

    Parameters
    ----------
    genes, rank, model, criterion, keep, method, scaling, features, cost : optional
        As in `gi.classify`, with `criterion` for its `score`.
    class_weight, normalise, units, missing : optional
        As in `gi.classify`.
    unlike : {"refuse", "warn"}
        Samples that are unlike the training samples are named in a warning, since an estimator
        must give each a class. By default, it is an error if all those given are, or a lone one
        is by far. `classifier_.predict` leaves just such samples without a class.
    threads : int, optional
        By default, all that are allowed.
    seed : int
        Of the inner folds.

    Attributes
    ----------
    classes_ : ndarray
    classifier_ : Classifier
    genes_ : ndarray
        The marker genes' columns, best first.
    rank_, scaling_ : int and str
        What the paper's pipeline chose; None for the ensemble.

    Examples
    --------
    >>> import numpy as np
    >>> from geneimpute.sklearn import TumorClassifier
    >>> X = np.random.default_rng(0).normal(8, 1, (30, 200))
    >>> X[15:, :10] += 3
    >>> model = TumorClassifier().fit(X, ["a"] * 15 + ["b"] * 15)
    >>> model.predict_proba(X[:1]).round().tolist()
    [[1.0, 0.0]]
    """

    @declaring([ClassifierOptions])
    def __init__(
        self,
        genes: int | Iterable[int] | None = None,
        rank: int | Iterable[int] | None = None,
        *,
        class_weight: str | Mapping[Any, float] | None = None,
        normalise: str = NORMALISE.default,
        units: str | None = None,
        missing: Missing = None,
        unlike: str = "refuse",
        threads: int | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None: ...

    def fit(self, X: Any, y: Any, patients: Any = None) -> Self:
        """`patients`, one for each row, keeps a patient's samples together in the inner folds."""
        UNLIKE.check(self.unlike)
        patients = None if patients is None else np.asarray(patients)
        matrix, labels = self._labelled(X, y)
        with renaming_option("score", "criterion"):
            paper = pipeline_options(self.genes, self.rank, self._options(), type(self).__name__)
        with running(self.threads, self.seed) as run:
            cohort = Cohort.of(matrix, labels, patients, self.class_weight, self.normalise, run)
            tuner = Tuner.of(self.genes, self.rank, paper, cohort.values.shape) if paper else None
            self.classifier_ = Classifier.of(fit_model(cohort, tuner, run), cohort, self._codes)
        model = self.classifier_.model
        self.genes_ = model.rows
        self.rank_ = model.design.rank if isinstance(model, Pipeline) else None
        self.scaling_ = model.scaling if isinstance(model, Pipeline) else None
        return self

    def predict(self, X: Any) -> Any:
        """The most probable class of each sample."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> Doubles:
        """Samples x classes."""
        scores = self._scores(X)
        return self.classifier_.calibration.probabilities(scores)

    def decision_function(self, X: Any) -> Doubles:
        """One value for each sample if there are two classes, else one per class.

        They are the log odds up to a factor; for the paper's pipeline, the SVM's own.
        """
        scores, calibration = self._scores(X), self.classifier_.calibration
        scores += calibration.offsets / calibration.slope
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _scores(self, X: Any) -> Doubles:
        check_is_fitted(self, "classifier_")
        matrix, classifier = self._matrix(X, reset=False), self.classifier_
        with running(self.threads) as run:
            values = classifier.normalisation.apply(matrix, run).values
            if any(reasons := classifier.reasons(values, values)):
                far = classifier.reasons(values, values, LONE_LEEWAY * (len(reasons) == 1))
                if all(far) and UNLIKE.check(self.unlike) == "refuse":
                    raise InputError(classifier.complaint(matrix, reasons, "It is refused", True))
                message = classifier.complaint(matrix, reasons, "Its class is a guess", False)
                warn_caller(FallbackWarning(message))
            return classifier.model.scores(values, run)
