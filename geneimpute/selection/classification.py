"""What `classify` found."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..alignment import names_or_numbers, with_genes
from ..arrays import Doubles, Indexes
from ..errors import FallbackWarning, some_of
from ..matrix import Matrix, as_matrix
from ..runtime import running
from .pipeline import Design, Pipeline


@dataclass(frozen=True, repr=False, eq=False)
class Classification:
    """A class is given as its place in `classes`.

    truth: each sample's class.
    predicted, fold_of: repeats x samples. Each prediction was made without that sample's fold.
    fold_genes, fold_designs: the rows, and the sizes and scaling, that each fold chose.
    pipeline: the classifier fitted on all samples, which `predict` uses.
    """

    classes: list[Any]
    truth: Indexes
    predicted: Indexes
    fold_of: Indexes
    fold_genes: list[Indexes]
    fold_designs: list[Design]
    pipeline: Pipeline
    genes: Sequence[Any] | None
    gene_count: int
    samples: Sequence[Any] | None
    parameters: dict[str, Any]
    seed: int

    @property
    def accuracies(self) -> Doubles:
        """Of each repeat."""
        return (self.predicted == self.truth).mean(axis=1)

    @property
    def accuracy(self) -> float:
        return float(self.accuracies.mean())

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
        """Each sample's class, its most frequent prediction, and the share that were correct."""
        return {
            "sample": names_or_numbers(self.samples, len(self.truth)),
            "class": [self.classes[code] for code in self.truth.tolist()],
            "predicted": [self.classes[np.bincount(votes).argmax()] for votes in self.predicted.T],
            "correct": (self.predicted == self.truth).mean(axis=0).tolist(),
        }

    def gene_columns(self) -> dict[str, list[Any]]:
        """The final classifier's genes, best first, and the share of the folds that chose each."""
        rows = self.pipeline.rows.tolist()
        times = np.bincount(np.concatenate(self.fold_genes), minlength=self.gene_count)
        return {
            "gene": rows if self.genes is None else [str(self.genes[row]) for row in rows],
            "rank": list(range(1, len(rows) + 1)),
            "stability": (times[rows] / len(self.fold_genes)).tolist(),
        }

    @property
    def stability(self) -> Any:
        """`gene_columns` as a Series."""
        import pandas as pd

        return pd.DataFrame(self.gene_columns()).set_index("gene")["stability"]

    def predict(self, X: Any, *, threads: int | None = None) -> Any:
        """The classes of new samples (genes x samples): a Series if they have names.

        Genes are matched by name if both matrices have names, and absent ones count as gaps.
        """
        matrix = as_matrix(X)
        classes, samples = self.predict_columns(matrix, threads), matrix.samples
        if samples is None:
            return np.array(classes["class"])
        import pandas as pd

        return pd.Series(classes["class"], samples, name="class")

    def predict_columns(self, X: Any, threads: int | None = None) -> dict[str, list[Any]]:
        """`predict` as a table, with the share of the chosen genes that each sample had."""
        matrix = with_genes(as_matrix(X), self.genes, self.gene_count, self.pipeline.rows.tolist())
        seen = observed_shares(self.pipeline, matrix)
        with running(threads) as run:
            codes = self.pipeline.predict(matrix.values, run)
        return {
            "sample": names_or_numbers(matrix.samples, len(codes)),
            "class": [self.classes[code] for code in codes.tolist()],
            "genes_observed": seen.tolist(),
        }

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON would hold them."""
        genes, samples = self.gene_columns(), self.sample_columns()
        return {
            "classes": self.classes,
            "accuracy": self.accuracy,
            "accuracies": self.accuracies.tolist(),
            "balanced_accuracy": self.balanced_accuracy,
            "baseline": self.baseline,
            "confusion": self.confusion.tolist(),
            "folds": int(self.fold_of.max()) + 1,
            "repeats": len(self.fold_of),
            "parameters": self.parameters | self.pipeline.design._asdict(),
            "fold_designs": [design._asdict() for design in self.fold_designs],
            "seed": self.seed,
            "genes": genes["gene"],
            "stability": genes["stability"],
            "samples": samples["sample"],
            "labels": samples["class"],
            "predicted": samples["predicted"],
            "correct": samples["correct"],
        }

    def __repr__(self) -> str:
        names, repeats = [str(name) for name in self.classes], len(self.fold_of)
        width, design = max(map(len, names)) + 3, self.pipeline.design
        lines = [
            f"Cross-validated accuracy {self.accuracy:.1%} ({self.accuracies.min():.1%} to "
            f"{self.accuracies.max():.1%} over {repeats} repeat(s)), balanced "
            f"{self.balanced_accuracy:.1%}; guessing the largest class gives {self.baseline:.1%}.",
            f"The classifier uses {design.genes} genes and {design.rank} metagenes.",
            "True classes in rows, predicted in columns, summed over the repeats:",
            " " * width + "".join(f"{number + 1:6}" for number in range(len(names))),
        ]
        for number, (name, row) in enumerate(zip(names, self.confusion, strict=True)):
            lines.append(f"{number + 1:<2} {name}".ljust(width) + "".join(f"{n:6}" for n in row))
        return "\n".join(lines)


def observed_shares(pipeline: Pipeline, matrix: Matrix) -> Doubles:
    """The share of the chosen genes that each sample has. Warns of samples that have none."""
    seen = (~np.isnan(matrix.values[pipeline.rows])).mean(axis=0)
    if blind := [matrix.sample(j) for j in np.flatnonzero(seen == 0).tolist()]:
        warnings.warn(
            f"sample {some_of(blind)} has none of the chosen genes, so its class is a guess",
            FallbackWarning,
            stacklevel=3,
        )
    return seen
