"""The `classify` function: a classifier, and its accuracy on samples that it has not seen."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._system.files import PathLike
from ..arrays import Doubles, Indexes
from ..core.alignment import as_samples, names_or_numbers
from ..core.codes import Missing
from ..core.intake import intake
from ..core.jobs import each_result
from ..core.runtime import Progress, Runtime, running
from ..core.scale import NORMAL_95
from ..errors import InputError
from ..options import Option
from .classifier import Classifier, Fitted, by_class, fit_model
from .cohort import NORMALISE, Cohort, draw_folds
from .pipeline import Hyperparameters, Pipeline, Tuner, pipeline_options

FOLDS = Option("folds", int, 5, "Outer folds.", minimum=2)
REPEATS = Option("repeats", int, 3, "Draws of the folds.", minimum=1, maximum=1000)


def wilson_interval(share: float, trials: float) -> tuple[float, float]:
    """The 95% interval of a proportion. Unlike SciPy's, it takes a fractional number of trials."""
    pull = NORMAL_95**2 / trials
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


def classify(
    X: Any,
    labels: Any,
    *,
    patients: Any = None,
    class_weight: str | Mapping[Any, float] | None = None,
    normalise: str = NORMALISE.default,
    units: str | None = None,
    genes: int | Iterable[int] | None = None,
    rank: int | Iterable[int] | None = None,
    folds: int = FOLDS.default,
    repeats: int = REPEATS.default,
    missing: Missing = None,
    executor: Executor | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Classification:
    """Fit a classifier of the samples (columns), and measure it by nested cross-validation.

    Every step, from the choice of genes to the calibration, is redone in each fold without the
    samples that the fold is scored on. Gaps are allowed, and better left than imputed beforehand.

    Parameters
    ----------
    X : matrix
        Genes x samples, or AnnData.
    labels : sequence, Series, mapping or str
        Two or more classes. A Series or a mapping is matched by sample name, and text names one
        of the sample annotations of `X`.
    patients : sequence, Series, mapping or str, optional
        Given as `labels` is. A patient's samples stay together in every fold, outer and inner.
        By default, so do samples that are near-copies of each other, with a warning.
    class_weight : {"auto", "balanced", "none"} or mapping, optional
        How much a sample of each class counts. By default a small class is weighted up to half of
        the largest. "balanced" makes the classes count equally, and "none" the samples.
    normalise : {"auto", "log", "ranks", "none"}
        What is done to each sample, here and in `predict`. "auto" turns counts into logs that
        allow for depth, and "log" logs intensities too. "ranks" suits prediction in other studies.
    units : {'counts', 'linear', 'log2', 'ln', 'log10', 'proportion'}, optional
        What the values are. By default they are judged from the matrix.
    genes, rank : int or several, optional
        For the paper's pipeline, which chooses among 100, 300, 1000 and 6, 12, 24 by default.
    folds, repeats : int
        Of the outer, stratified cross-validation.
    missing : number or list of numbers, optional
        Those that mark gaps. By default, codes such as -999 are looked for; [] says there are none.
    executor : Executor, optional
        Where the folds run.
    threads : int, optional
        By default, all that are allowed. The result is the same for any.
    seed : int
        Of the folds.
    progress : callable, optional
        Called with a stage's name, the steps done and the steps in all.
    **options
        `model` is "ensemble" (the default) or "paper". `score`, `keep`, `method`, `scaling`,
        `features` and `cost` belong to the paper's pipeline, and choose it, as `genes` and `rank`
        do.

    Returns
    -------
    Classification
        The validation, and the `classifier` fitted on all the samples.

    Examples
    --------
    >>> import numpy as np
    >>> import geneimpute as gi
    >>> X = np.random.default_rng(0).normal(8, 1, (200, 30))
    >>> X[:10, 15:] += 3
    >>> found = gi.classify(X, ["a"] * 15 + ["b"] * 15, repeats=1)
    >>> found.predict(X[:, [0, 29]]).tolist()
    ['a', 'b']
    """
    matrix = intake(X, units, missing, threads=threads)
    paper = pipeline_options(genes, rank, options, "classify")
    folds, repeats = FOLDS.check(folds), REPEATS.check(repeats)
    with running(threads, seed, progress) as run:
        cohort = Cohort.of(matrix, labels, patients, class_weight, normalise, run)
        tuner = Tuner.of(genes, rank, paper, cohort.values.shape) if paper else None
        draw = partial(draw_folds, cohort.codes, cohort.patients, folds)
        fold_of = np.array([draw(run.random(4, repeat)) for repeat in range(repeats)])
        held = [
            (repeat, np.flatnonzero(row == fold))
            for repeat, row in enumerate(fold_of)
            for fold in range(row.max() + 1)
        ]
        if any(len(set(np.delete(cohort.codes, columns))) < 2 for _, columns in held):
            raise InputError("a fold leaves only one class to learn from: ask for more folds")
        # The first call holds nothing out, and gives the final classifier.
        calls = [(cohort.columns[:0],), *((columns,) for _, columns in held)]
        probabilities = np.empty((*fold_of.shape, len(cohort.classes)))
        fold_genes, fold_designs = [], []
        with closing(each_result(fit_without, (cohort, tuner), calls, run, executor)) as results:
            classifier = Classifier.of(next(results)[0], cohort, matrix.codes)
            for place, ((model, _), chances) in zip(held, results, strict=True):
                probabilities[place] = chances
                fold_genes.append(model.rows)
                fold_designs += [model.design] if isinstance(model, Pipeline) else []
                run.tick("cross-validating", len(fold_genes), len(held))
    chosen = (
        asdict(paper) | {"model": "paper", "keep": paper.share} if paper else {"model": "ensemble"}
    )
    return Classification(
        classifier=classifier,
        truth=cohort.codes,
        probabilities=probabilities,
        fold_of=fold_of,
        fold_genes=fold_genes,
        fold_designs=fold_designs,
        patients=cohort.patients,
        samples=cohort.samples,
        parameters=chosen | cohort.parameters,
        seed=run.seed,
    )


def fit_without(
    cohort: Cohort, tuner: Tuner | None, run: Runtime, held: Indexes
) -> tuple[Fitted, Doubles]:
    """A fit to the other samples, and its probabilities for those `held` out."""
    known = cohort.only(np.delete(cohort.columns, held))
    model, calibration = fitted = fit_model(known, tuner, run)
    scores = model.scores(cohort.values.take(held, axis=1), run) if held.size else np.empty((0, 1))
    return fitted, calibration.probabilities(scores)
