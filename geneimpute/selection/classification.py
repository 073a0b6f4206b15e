"""What `classify` found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._system.files import PathLike
from ..arrays import Doubles, Indexes
from ..core.alignment import as_samples, names_or_numbers
from .classifier import Classifier, by_class
from .pipeline import Hyperparameters, Pipeline

Z_95 = 1.959964


def wilson_interval(share: float, trials: float) -> tuple[float, float]:
    """The 95% interval of a proportion. Unlike SciPy's, it takes a fractional number of trials."""
    pull = Z_95**2 / trials
    half = (pull * (share * (1 - share) + pull / 4)) ** 0.5
    low, high = ((share + pull / 2 + sign * half) / (1 + pull) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


@dataclass(frozen=True, repr=False, eq=False)
class Classification:
    """The result of `classify`. In the arrays, a class is its place in `classes`.

    Attributes
    ----------
    classifier : Classifier
        Fitted on all the samples. It is what `predict` uses.
    truth : ndarray
        Each sample's class.
    probabilities : ndarray
        Repeats x samples x classes, each from a classifier fitted without that sample's fold.
    fold_of : ndarray
        Repeats x samples.
    fold_genes, fold_designs : list
        The marker genes' rows in each fold and, for the paper's pipeline, what its tuning chose.
    patients : ndarray or None
        A number for each sample's patient, or set of near-copies.

    Examples
    --------
    >>> import numpy as np
    >>> import geneimpute as gi
    >>> X = np.random.default_rng(0).normal(8, 1, (200, 30))
    >>> X[:10, 15:] += 3
    >>> found = gi.classify(X, ["a"] * 15 + ["b"] * 15, repeats=1)
    >>> found.accuracy, round(found.accuracy_interval[0], 2)
    (1.0, 0.89)
    """

    classifier: Classifier
    truth: Indexes
    probabilities: Doubles
    fold_of: Indexes
    fold_genes: list[Indexes]
    fold_designs: list[Hyperparameters]
    patients: Indexes | None
    samples: Sequence[Any] | None
    parameters: dict[str, Any]
    seed: int

    @property
    def classes(self) -> list[Any]:
        return self.classifier.classes

    @property
    def predicted(self) -> Indexes:
        """Repeats x samples: the most probable class."""
        return self.probabilities.argmax(axis=2)

    @property
    def accuracies(self) -> Doubles:
        """Of each repeat."""
        return (self.predicted == self.truth).mean(axis=1)

    @property
    def accuracy(self) -> float:
        return float(self.accuracies.mean())

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval. Repeats do not narrow it, nor do more samples of a patient."""
        sizes = np.ones(len(self.truth)) if self.patients is None else np.bincount(self.patients)
        return wilson_interval(self.accuracy, float(sizes.sum() ** 2 / (sizes @ sizes)))

    @property
    def brier(self) -> float:
        """The probabilities' squared error, summed over the classes: 0 at best and 2 at worst."""
        misses = self.probabilities - np.eye(len(self.classes))[self.truth]
        return float((misses**2).sum(axis=2).mean())

    def roc(self, code: int) -> tuple[Doubles, Doubles]:
        """False and true positive rates of a class against the rest, over all repeats."""
        from sklearn.metrics import roc_curve

        positive = np.tile(self.truth == code, len(self.probabilities))
        return roc_curve(positive, self.probabilities[:, :, code].ravel())[:2]

    @property
    def auc(self) -> float:
        """The area under the ROC curve, as a mean over the classes."""
        from sklearn.metrics import auc

        return float(np.mean([auc(*self.roc(code)) for code in range(len(self.classes))]))

    @property
    def balanced_accuracy(self) -> float:
        """The mean, over the classes, of the share of each that was recognised."""
        return float(np.mean(self.confusion.diagonal() / self.confusion.sum(axis=1)))

    @property
    def baseline(self) -> float:
        """The accuracy of always guessing the largest class."""
        return float(np.bincount(self.truth).max() / len(self.truth))

    @property
    def confusion(self) -> Indexes:
        """True classes x predicted classes, summed over the repeats."""
        size = len(self.classes)
        cells = (self.truth * size + self.predicted).ravel()
        return np.bincount(cells, minlength=size * size).reshape(size, size)

    def confusion_table(self) -> pd.DataFrame:
        """`confusion`, with a row for each true class and a column for each predicted one."""
        columns = [f"predicted_{name}" for name in self.classes]
        return pd.DataFrame(self.confusion, pd.Index(self.classes, name="class"), columns)

    def sample_columns(self) -> pd.DataFrame:
        """Each sample's class, usual prediction, share of correct ones, and mean probabilities."""
        table = {
            "sample": names_or_numbers(self.samples, len(self.truth)),
            "class": [self.classes[code] for code in self.truth.tolist()],
            "predicted": [self.classes[np.bincount(votes).argmax()] for votes in self.predicted.T],
            "correct": (self.predicted == self.truth).mean(axis=0),
        }
        return pd.DataFrame(table | by_class(self.classes, self.probabilities.mean(axis=0)))

    @property
    def stability(self) -> "pd.Series[float]":
        """The final marker genes, best first, and the share of the folds that chose each."""
        rows, genes = self.classifier.model.rows, self.classifier.genes
        times = np.bincount(np.concatenate(self.fold_genes), minlength=self.classifier.gene_count)
        index = pd.Index(rows if genes is None else [genes[row] for row in rows], name="gene")
        return pd.Series(times[rows] / len(self.fold_genes), index, name="stability")

    def gene_table(self) -> pd.DataFrame:
        """`stability`, with each gene's place."""
        stability = self.stability
        return pd.DataFrame({"rank": np.arange(1, len(stability) + 1), "stability": stability})

    def save(self, path: PathLike, include_cohort: bool = False) -> None:
        """Write the `classifier` to a model file, which `geneimpute.load` reads back."""
        self.classifier.save(path, include_cohort)

    def predict(self, X: Any, **arguments: Any) -> Any:
        """The `class` column of `classifier.predict`: a Series if the samples have names.

        A sample that is unlike the training samples gets None, unless `unlike="warn"`.
        """
        matrix = as_samples(X)
        classes = self.classifier.predict(matrix, **arguments)["class"]
        if matrix.samples is None:
            return np.array(classes.tolist())
        return classes.set_axis(matrix.samples)

    @property
    def _design(self) -> dict[str, Any]:
        model = self.classifier.model
        return model.design._asdict() if isinstance(model, Pipeline) else {"genes": len(model.rows)}

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON would hold them."""
        stability, samples = self.stability, self.sample_columns().to_dict("list")
        figures = "accuracy", "auc", "brier", "balanced_accuracy", "baseline"
        return {
            "classes": self.classes,
            **{name: getattr(self, name) for name in figures},
            "accuracies": self.accuracies.tolist(),
            "accuracy_interval": list(self.accuracy_interval),
            "confusion": self.confusion.tolist(),
            "folds": int(self.fold_of.max()) + 1,
            "repeats": len(self.fold_of),
            "parameters": self.parameters | self._design,
            "patients": None if self.patients is None else int(self.patients.max()) + 1,
            "fold_designs": [design._asdict() for design in self.fold_designs],
            "seed": self.seed,
            "genes": stability.index.tolist(),
            "stability": stability.tolist(),
            "samples": samples["sample"],
            "labels": samples["class"],
            "predicted": samples["predicted"],
            "correct": samples["correct"],
            "probabilities": self.probabilities.mean(axis=0).tolist(),
        }

    def __repr__(self) -> str:
        repeats, design, (low, high) = len(self.fold_of), self._design, self.accuracy_interval
        true, predicted = ([f"{side} {c}" for c in self.classes] for side in ("true", "predicted"))
        normalisation = self.classifier.normalisation
        lines = [
            str(normalisation),
            f"Cross-validated accuracy {self.accuracy:.1%} over {repeats} repeat(s) (95% interval "
            f"{low:.1%} to {high:.1%}), balanced {self.balanced_accuracy:.1%}; guessing the "
            f"largest class gives {self.baseline:.1%}.",
            f"Area under the ROC curve {self.auc:.3f}, Brier score {self.brier:.3f}.",
            f"The classifier uses {design['genes']} genes and {design['rank']} metagenes."
            if "rank" in design
            else f"The classifier weighs all genes, and lists {design['genes']} as markers.",
            "Samples by true and predicted class, summed over the repeats:",
            pd.DataFrame(self.confusion, true, predicted).to_string(line_width=100),
        ]
        return "\n".join(lines)
