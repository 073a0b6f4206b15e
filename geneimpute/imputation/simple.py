"""The baselines: zero, and the gene's mean."""

from dataclasses import dataclass

import numpy as np

from .method import Fill, Method, Problem


@dataclass(frozen=True)
class NoOptions:
    pass


def fill_zero(problem: Problem, options: NoOptions) -> Fill:
    return Fill(np.zeros_like(problem.values))


def fill_mean(problem: Problem, options: NoOptions) -> Fill:
    filled = np.empty_like(problem.values)
    filled[:] = problem.survey.gene_means[:, None]
    return Fill(filled)


ZERO = Method("zero", "Zero.", NoOptions, fill_zero, constant=0.0)
MEAN = Method("mean", "The gene's observed mean.", NoOptions, fill_mean)
