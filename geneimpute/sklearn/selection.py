"""The estimators that learn from classes: GeneSelector and TumorClassifier."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Doubles, Mask
from ..core.codes import Missing
from ..core.design import is_no_label
from ..core.matrix import Matrix
from ..core.runtime import running
from ..errors import FallbackWarning, InputError, renaming_option
from ..selection.classifier import UNLIKE, Classifier, Trainer
from ..selection.cohort import NORMALISE, Cohort, only_labelled
from ..selection.pipeline import ClassifierOptions, Pipeline
from ..selection.ranking import rank_genes
from ..selection.scores import ScoreOptions
from .base import Estimator, declaring

# A sample that comes alone, as under leave-one-out, is refused only this far past a limit: ordinary
# samples stray a fraction of that, and unlogged ones go farther.
LONE_LEEWAY = 1.0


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
    ) -> None:
        self.genes = genes
        self.units = units
        self.missing = missing
        self.threads = threads

    def fit(self, X: Any, y: Any) -> Self:
        with renaming_option("score", "criterion"):
            self.ranking_ = rank_genes(
                *self._labelled(X, y),
                genes=self.genes,
                threads=self.threads,
                **self._options(),
            )
        self.scores_ = self.ranking_.scores
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "ranking_")
        chosen = np.zeros(self.n_features_in_, bool)
        chosen[self.ranking_.order] = True
        return chosen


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
    ) -> None:
        self.genes = genes
        self.rank = rank
        self.class_weight = class_weight
        self.normalise = normalise
        self.units = units
        self.missing = missing
        self.unlike = unlike
        self.threads = threads
        self.seed = seed

    def fit(self, X: Any, y: Any, patients: Any = None) -> Self:
        """`patients`, one for each row, keeps a patient's samples together in the inner folds."""
        UNLIKE.check(self.unlike)
        patients = None if patients is None else np.asarray(patients)
        matrix, labels, patients = only_labelled(*self._labelled(X, y), patients)
        with renaming_option("score", "criterion"):
            options, shape = self._options(), matrix.values.shape
            trainer = Trainer.of(self.genes, self.rank, options, shape, type(self).__name__)
        with running(self.threads, self.seed) as run:
            cohort = Cohort.of(matrix, labels, patients, self.class_weight, self.normalise, run)
            fitted = trainer.fit(cohort, run)
            self.classifier_ = Classifier.of(fitted, cohort, matrix.genes, self._codes)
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
                warnings.warn(message, FallbackWarning, stacklevel=3)
            return classifier.model.scores(values, run)
