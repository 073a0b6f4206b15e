"""The `classify` function: a classifier, and its accuracy on samples that it has not seen."""

from concurrent.futures import Executor
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats, Indexes
from ..errors import InputError, some_of
from ..jobs import outcomes
from ..matrix import Matrix, as_matrix
from ..options import Option, checked_options
from ..runtime import Progress, Runtime, running
from .classes import Classes
from .classification import Classification
from .pipeline import ClassifierOptions, Pipeline
from .ranking import check_magnitude
from .tuning import Grid, stratified_folds, tuned

FOLDS = Option("folds", int, 5, minimum=2)
REPEATS = Option("repeats", int, 3, minimum=1, maximum=1000)


def classify(
    X: Any,
    labels: Any,
    *,
    genes: Any = None,
    rank: Any = None,
    folds: int = FOLDS.default,
    repeats: int = REPEATS.default,
    executor: Executor | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Classification:
    """Fit a classifier of the samples (columns), and measure it by nested cross-validation.

    Every step, from the choice of genes to the tuning, is redone in each fold without the samples
    that the fold is scored on. Gaps are allowed, and better left than imputed beforehand.

    labels: two or more classes. A Series or a mapping is matched by sample name.
    genes, rank: a number, or several to choose among. By default 100, 300, 1000 and 6, 12, 24.
    folds, repeats: of the outer, stratified cross-validation.
    executor: where the folds go, as for `consensus`.
    options: score, keep, method, scaling, features and cost; see docs/classification.md.
    """
    settings = checked_options(ClassifierOptions, options, "classify")
    matrix = as_matrix(X)
    classes = Classes.of(labels, matrix)
    check_samples(matrix)
    grid = Grid.of(genes, rank, settings.scaling, matrix.values.shape)
    codes = classes.codes
    folds, repeats = min(FOLDS.check(folds), len(codes)), REPEATS.check(repeats)
    with running(threads, seed, progress) as run:
        fold_of = np.array(
            [stratified_folds(codes, folds, run.random(4, repeat)) for repeat in range(repeats)]
        )
        held = [np.flatnonzero(row == fold) for row in fold_of for fold in range(folds)]
        each = run.quiet() if executor is None else replace(run, threads=1, progress=None)
        job = partial(fit_without, matrix.values, codes, grid, settings, each)
        predicted, fits = np.empty_like(fold_of), []
        calls = [(columns,) for columns in [*held, held[0][:0]]]
        with closing(outcomes(job, calls, executor)) as results:
            for number, result in enumerate(results):
                fits.append(result())
                if number < len(held):
                    guesses = fits[-1].predict(matrix.values, run, held[number])
                    predicted[number // folds, held[number]] = guesses
                run.tick("cross-validating", number + 1, len(calls))
    return Classification(
        classes=classes.names,
        truth=codes,
        predicted=predicted,
        fold_of=fold_of,
        fold_genes=[fit.rows for fit in fits[:-1]],
        fold_designs=[fit.design for fit in fits[:-1]],
        pipeline=fits[-1],
        genes=matrix.genes,
        gene_count=len(matrix.values),
        samples=matrix.samples,
        parameters=asdict(settings) | {"keep": settings.share},
        seed=run.seed,
    )


def check_samples(matrix: Matrix) -> None:
    check_magnitude(matrix.values)
    empty = np.flatnonzero(np.isnan(np.fmax.reduce(matrix.values, axis=0))).tolist()
    if empty:
        raise InputError(
            f"sample {some_of([matrix.sample(j) for j in empty])} has no observed value: drop it"
        )


def fit_without(
    values: Floats,
    codes: Indexes,
    grid: Grid,
    options: ClassifierOptions,
    run: Runtime,
    held: Indexes,
) -> Pipeline:
    """One fold's job. It and its arguments pickle."""
    with run.resumed() as here:
        return tuned(values, codes, np.delete(np.arange(len(codes)), held), grid, options, here)
