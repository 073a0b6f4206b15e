"""What `classify` found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._system.files import PathLike
from ..arrays import Doubles, Indexes
from ..core.alignment import as_samples, names_or_numbers
from ..core.codes import Missing
from .classifier import Classifier, probability_columns
from .metrics import area_under, roc_curve, wilson_interval
from .pipeline import Design, Pipeline

if TYPE_CHECKING:
    import pandas as pd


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
        A number for each sample's patient.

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
    fold_designs: list[Design]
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
        positive = np.tile(self.truth == code, len(self.probabilities))
        return roc_curve(self.probabilities[:, :, code].ravel(), positive)

    @property
    def auc(self) -> float:
        """The area under the ROC curve, as a mean over the classes."""
        return float(np.mean([area_under(*self.roc(code)) for code in range(len(self.classes))]))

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

    def confusion_columns(self) -> dict[str, list[Any]]:
        """`confusion` as a table, with a column for each predicted class."""
        columns = zip(self.classes, self.confusion.T.tolist(), strict=True)
        return {"class": self.classes} | {f"predicted_{name}": counts for name, counts in columns}

    def sample_columns(self) -> dict[str, list[Any]]:
        """Each sample's class, usual prediction, share of correct ones, and mean probabilities."""
        return {
            "sample": names_or_numbers(self.samples, len(self.truth)),
            "class": [self.classes[code] for code in self.truth.tolist()],
            "predicted": [self.classes[np.bincount(votes).argmax()] for votes in self.predicted.T],
            "correct": (self.predicted == self.truth).mean(axis=0).tolist(),
            **probability_columns(self.classes, self.probabilities.mean(axis=0).T.tolist()),
        }

    def gene_columns(self) -> dict[str, list[Any]]:
        """The final marker genes, best first, and the share of the folds that chose each."""
        rows, genes = self.classifier.model.rows.tolist(), self.classifier.genes
        times = np.bincount(np.concatenate(self.fold_genes), minlength=self.classifier.gene_count)
        return {
            "gene": rows if genes is None else [genes[row] for row in rows],
            "rank": list(range(1, len(rows) + 1)),
            "stability": (times[rows] / len(self.fold_genes)).tolist(),
        }

    @property
    def stability(self) -> "pd.Series[float]":
        """`gene_columns` as a Series."""
        import pandas as pd

        return pd.DataFrame(self.gene_columns()).set_index("gene")["stability"]

    def save(self, path: PathLike) -> None:
        """Write the `classifier` to a model file, which `geneimpute.load` reads back."""
        self.classifier.save(path)

    def predict(self, X: Any, *, missing: Missing = None, threads: int | None = None) -> Any:
        """The `class` column of `classifier.predict`: a Series if the samples have names.

        A sample that is unlike the training samples gets None, and a warning gives the reason.
        """
        matrix = as_samples(X)
        classes = self.classifier.predict_columns(matrix, threads, missing=missing)["class"]
        kind = object if None in classes else None
        if matrix.samples is None:
            return np.array(classes, kind)
        import pandas as pd

        return pd.Series(classes, matrix.samples, kind, name="class")

    def predict_columns(
        self, X: Any, threads: int | None = None, *, missing: Missing = None
    ) -> dict[str, list[Any]]:
        """The table of `classifier.predict`, as plain lists."""
        return self.classifier.predict_columns(X, threads, missing=missing)

    @property
    def _design(self) -> dict[str, Any]:
        model = self.classifier.model
        return model.design._asdict() if isinstance(model, Pipeline) else {"genes": len(model.rows)}

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON would hold them."""
        genes, samples = self.gene_columns(), self.sample_columns()
        return {
            "classes": self.classes,
            "accuracy": self.accuracy,
            "accuracies": self.accuracies.tolist(),
            "accuracy_interval": list(self.accuracy_interval),
            "auc": self.auc,
            "brier": self.brier,
            "balanced_accuracy": self.balanced_accuracy,
            "baseline": self.baseline,
            "confusion": self.confusion.tolist(),
            "folds": int(self.fold_of.max()) + 1,
            "repeats": len(self.fold_of),
            "parameters": self.parameters | self._design,
            "patients": None if self.patients is None else int(self.patients.max()) + 1,
            "fold_designs": [design._asdict() for design in self.fold_designs],
            "seed": self.seed,
            "genes": genes["gene"],
            "stability": genes["stability"],
            "samples": samples["sample"],
            "labels": samples["class"],
            "predicted": samples["predicted"],
            "correct": samples["correct"],
            "probabilities": self.probabilities.mean(axis=0).tolist(),
        }

    def __repr__(self) -> str:
        names, repeats = [str(name) for name in self.classes], len(self.fold_of)
        width, design, (low, high) = max(map(len, names)) + 3, self._design, self.accuracy_interval
        lines = [
            f"Cross-validated accuracy {self.accuracy:.1%} over {repeats} repeat(s) (95% interval "
            f"{low:.1%} to {high:.1%}), balanced {self.balanced_accuracy:.1%}; guessing the "
            f"largest class gives {self.baseline:.1%}.",
            f"Area under the ROC curve {self.auc:.3f}, Brier score {self.brier:.3f}.",
            f"The classifier uses {design['genes']} genes and {design['rank']} metagenes."
            if "rank" in design
            else f"The classifier weighs all genes, and lists {design['genes']} as markers.",
            "True classes in rows, predicted in columns, summed over the repeats:",
            " " * width + "".join(f"{number + 1:6}" for number in range(len(names))),
        ]
        for number, (name, row) in enumerate(zip(names, self.confusion, strict=True)):
            lines.append(f"{number + 1:<2} {name}".ljust(width) + "".join(f"{n:6}" for n in row))
        return "\n".join(lines)
