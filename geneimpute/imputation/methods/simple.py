"""The baselines: zero, and the gene's mean."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Doubles, Mask
from ...core.model_file import storable
from ...core.runtime import Runtime
from ..method import Fill, Method, Problem
from ..model import Model


@dataclass(frozen=True)
class NoOptions:
    pass


def fill_zero(problem: Problem, options: NoOptions) -> Fill:
    return Fill(np.broadcast_to(0.0, problem.values.shape))


def fill_mean(problem: Problem, options: NoOptions) -> Fill:
    return Fill(np.broadcast_to(problem.survey.gene_means[:, None], problem.values.shape))


@storable("GeneLevels")
@dataclass(frozen=True, eq=False)
class GeneLevels:
    """The fill of each gene in any new sample."""

    levels: Doubles

    @classmethod
    def of(cls, model: Model, run: Runtime) -> "GeneLevels":
        means = model.values.mean(axis=1)
        return cls(means if model.method.constant is None else np.zeros_like(means))

    def fills(self, model: Model, sample: Doubles, unmeasured: Mask, run: Runtime) -> Doubles:
        return self.levels[np.isnan(sample)]


ZERO = Method(
    "zero", "Zero.", NoOptions, fill_zero, constant=0.0, citation="zero", transfer=GeneLevels.of
)
MEAN = Method(
    "mean",
    "The gene's observed mean.",
    NoOptions,
    fill_mean,
    citation="each gene's mean",
    transfer=GeneLevels.of,
)
