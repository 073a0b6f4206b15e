"""The `classify` function: a classifier, and its accuracy on samples that it has not seen."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Doubles, Indexes
from ..core.codes import Missing
from ..core.intake import intake
from ..core.jobs import each_result
from ..core.runtime import Progress, Runtime, running
from ..errors import InputError
from ..options import Option
from .classification import Classification
from .classifier import Classifier, Fitted, Trainer
from .cohort import NORMALISE, Cohort, only_labelled
from .folds import draw_folds
from .pipeline import Pipeline

FOLDS = Option("folds", int, 5, "Outer folds.", minimum=2)
REPEATS = Option("repeats", int, 3, "Draws of the folds.", minimum=1, maximum=1000)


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
    matrix, labels, patients = only_labelled(intake(X, units, missing), labels, patients)
    trainer = Trainer.of(genes, rank, options, matrix.values.shape, "classify")
    folds, repeats = FOLDS.check(folds), REPEATS.check(repeats)
    with running(threads, seed, progress) as run:
        cohort = Cohort.of(matrix, labels, patients, class_weight, normalise, run)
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
        with closing(each_result(fit_without, (cohort, trainer), calls, run, executor)) as results:
            classifier = Classifier.of(next(results)[0], cohort, matrix.genes, matrix.codes)
            for place, ((model, _), chances) in zip(held, results, strict=True):
                probabilities[place] = chances
                fold_genes.append(model.rows)
                fold_designs += [model.design] if isinstance(model, Pipeline) else []
                run.tick("cross-validating", len(fold_genes), len(held))
    return Classification(
        classifier=classifier,
        truth=cohort.codes,
        probabilities=probabilities,
        fold_of=fold_of,
        fold_genes=fold_genes,
        fold_designs=fold_designs,
        patients=cohort.patients,
        samples=matrix.samples,
        parameters=trainer.parameters | cohort.parameters,
        seed=run.seed,
    )


def fit_without(
    cohort: Cohort, trainer: Trainer, run: Runtime, held: Indexes
) -> tuple[Fitted, Doubles]:
    """A fit to the other samples, and its probabilities for those `held` out."""
    model, calibration = fitted = trainer.fit(cohort.only(np.delete(cohort.columns, held)), run)
    scores = model.scores(cohort.values.take(held, axis=1), run) if held.size else np.empty((0, 1))
    return fitted, calibration.probabilities(scores)
