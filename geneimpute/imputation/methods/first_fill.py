"""The complete matrix from which the local methods draw their donors."""

from dataclasses import replace

from ..._kernels import cells
from ...arrays import Doubles
from ..method import Problem
from .bpca import BpcaOptions, fill_bpca

STARTS = ("bpca", "mean")
# The fills hardly improve after the first few iterations.
QUICK_BPCA = BpcaOptions(max_iter=20, tol=0.01)


def first_fill(problem: Problem, start: str) -> Doubles:
    run = problem.run.quiet()
    if start == "mean":
        return cells.fill_rows(problem.values, problem.survey.gene_means, run.threads, run.isa)
    return fill_bpca(replace(problem, run=run), QUICK_BPCA).values
