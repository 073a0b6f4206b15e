"""The complete matrix from which the local methods draw their donors."""

from dataclasses import replace

import numpy as np

from ...arrays import Doubles
from ..method import Problem
from .bpca import BpcaOptions, fill_bpca

STARTS = ("bpca", "mean")
# The fills hardly improve after the first few iterations.
QUICK_BPCA = BpcaOptions(max_iter=20, tol=0.01)


def first_fill(problem: Problem, start: str) -> Doubles:
    if start == "mean":
        fills = problem.survey.gene_means[:, None]
    else:
        fills = fill_bpca(replace(problem, run=problem.run.quiet()), QUICK_BPCA).values
    return np.where(np.isnan(problem.values), fills, problem.values)
