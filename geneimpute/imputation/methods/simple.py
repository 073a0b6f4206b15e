"""The baselines: zero, and the gene's mean."""

from dataclasses import dataclass

import numpy as np

from ..method import Fill, Method, Problem
from ..transfer.base import GeneLevels


@dataclass(frozen=True)
class NoOptions:
    pass


def fill_zero(problem: Problem, options: NoOptions) -> Fill:
    return Fill(np.zeros(problem.values.shape))


def fill_mean(problem: Problem, options: NoOptions) -> Fill:
    return Fill(np.broadcast_to(problem.survey.gene_means[:, None], problem.values.shape))


ZERO = Method(
    "zero",
    "Zero.",
    NoOptions,
    fill_zero,
    constant=0.0,
    citation="zero",
    transfer=GeneLevels.of_zeros,
    shareable=True,
)
MEAN = Method(
    "mean",
    "The gene's observed mean.",
    NoOptions,
    fill_mean,
    citation="each gene's mean",
    transfer=GeneLevels.of_means,
    shareable=True,
)
