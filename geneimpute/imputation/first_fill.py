"""The complete matrix from which the local methods draw their donors."""

from dataclasses import replace

import numpy as np

from ..arrays import Doubles
from .bpca import BpcaOptions, fill_bpca
from .method import Problem

STARTS = ("bpca", "mean")
# The fills hardly improve after the first few iterations.
QUICK_BPCA = BpcaOptions(max_iter=20, tol=0.01)
SPECTRUM_SAMPLE = (2000, 200)


def first_fill(problem: Problem, start: str) -> Doubles:
    if start == "mean":
        fills = problem.survey.gene_means[:, None]
    else:
        fills = fill_bpca(replace(problem, run=problem.run.quiet()), QUICK_BPCA).values
    return np.where(np.isnan(problem.values), fills, problem.values)


def typical_variance(filled: Doubles) -> float:
    """The median variance along the principal axes: a unit for ridges that ignores the signal."""
    rows, columns = (
        1 + (size - 1) // most for size, most in zip(filled.shape, SPECTRUM_SAMPLE, strict=True)
    )
    sample = filled[::rows, ::columns]
    sample = sample - sample.mean(axis=0)
    squares = np.linalg.eigvalsh(sample.T @ sample)[::-1][: len(sample) - 1]
    median = (squares[len(squares) // 2] + squares[(len(squares) - 1) // 2]) / 2
    return max(float(median), 0.0) / max(sample.shape)
