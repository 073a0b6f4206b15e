"""The estimators that learn from classes: GeneSelector and TumorClassifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Doubles, Mask
from ..errors import renaming_option
from ..matrix import Matrix
from ..options import checked_options
from ..runtime import running
from ..selection.classes import Classes
from ..selection.classification import observed_shares
from ..selection.pipeline import ClassifierOptions
from ..selection.ranking import rank_genes
from ..selection.scores import ScoreOptions
from ..selection.tuning import Grid, tuned
from ..selection.validation import check_samples
from .base import Estimator, declaring


class _Supervised(Estimator):
    def _labelled(self, X: Any, y: Any) -> tuple[Matrix, Any]:
        """Labels go by position, as everywhere in scikit-learn."""
        labels = validate_data(self, y=y)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        return self._matrix(X, reset=True, fewest_samples=2), labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class GeneSelector(SelectorMixin, _Supervised):  # type: ignore[misc]
    """Keep the `genes` columns that best tell the classes apart, or all if there are fewer.

    criterion, keep: `score` and `keep` of `gi.rank_genes`.

    Attributes: scores_, classes_, and ranking_, the result of `gi.rank_genes`.
    """

    @declaring([ScoreOptions])
    def __init__(self, genes: int = 50, *, threads: int | None = None, **options: Any) -> None:
        self.genes = genes
        self.threads = threads

    def fit(self, X: Any, y: Any) -> Self:
        with renaming_option("score", "criterion"):
            self.ranking_ = rank_genes(
                *self._labelled(X, y), genes=self.genes, threads=self.threads, **self._options()
            )
        self.scores_ = self.ranking_.scores
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "ranking_")
        chosen = np.zeros(self.n_features_in_, bool)
        chosen[self.ranking_.order] = True
        return chosen


class TumorClassifier(ClassifierMixin, _Supervised):  # type: ignore[misc]
    """Choose genes, factorise them, and separate the classes by a linear SVM. Gaps are allowed.

    The parameters are those of `gi.classify`, with `criterion` for its `score`. Where `genes`,
    `rank` or `scaling` leaves a choice, `fit` makes it by cross-validation within its samples.

    Attributes: classes_; genes_, the chosen columns, best first; rank_; scaling_; pipeline_.
    """

    @declaring([ClassifierOptions])
    def __init__(
        self,
        genes: Any = None,
        rank: Any = None,
        *,
        threads: int | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.genes = genes
        self.rank = rank
        self.threads = threads
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        with renaming_option("score", "criterion"):
            settings = checked_options(ClassifierOptions, self._options(), type(self).__name__)
        matrix, labels = self._labelled(X, y)
        codes = Classes.of(labels, matrix).codes
        check_samples(matrix)
        grid = Grid.of(self.genes, self.rank, settings.scaling, matrix.values.shape)
        with running(self.threads, self.seed) as run:
            self.pipeline_ = tuned(matrix.values, codes, np.arange(len(codes)), grid, settings, run)
        self.genes_ = self.pipeline_.rows
        _, self.rank_, self.scaling_ = self.pipeline_.design
        return self

    def predict(self, X: Any) -> Any:
        matrix = self._new_samples(X)
        with running(self.threads) as run:
            return self.classes_[self.pipeline_.predict(matrix.values, run)]

    def decision_function(self, X: Any) -> Doubles:
        """The SVM's: one value for each sample if there are two classes, else one per class."""
        matrix = self._new_samples(X)
        with running(self.threads) as run:
            return self.pipeline_.decision(matrix.values, run)

    def _new_samples(self, X: Any) -> Matrix:
        check_is_fitted(self, "pipeline_")
        matrix = self._matrix(X, reset=False)
        observed_shares(self.pipeline_, matrix)
        return matrix
