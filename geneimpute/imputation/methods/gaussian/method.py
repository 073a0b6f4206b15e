"""`gaussian`, and `auto`, which refines it with a normal for each gene."""

from dataclasses import dataclass
from functools import partial

from ...driver import InMemory
from ...method import Fill, Method, Problem
from ...transfer.regression import Regression
from .chunks import AutoOptions, GaussianOptions


@dataclass(frozen=True)
class ChunkedMethod(Method[GaussianOptions]):
    """Its chunks keep the rules for empty genes and for range themselves."""

    def complete(self, problem: Problem, options: GaussianOptions, clip: bool = True) -> Fill:
        return fill_gaussian(problem, options, clip)


def fill_gaussian(problem: Problem, options: GaussianOptions, clip: bool = True) -> Fill:
    source = InMemory(problem)
    return source.restored(source.fitted(options, clip).fill(*source.chunk()))


_EM = "a multivariate normal model fitted by expectation-maximisation (Dempster et al. 1977)"
GAUSSIAN = ChunkedMethod(
    "gaussian",
    "One multivariate normal, fitted by EM.",
    GaussianOptions,
    fill_gaussian,
    citation=_EM,
    transfer=Regression.of,
)
AUTO = ChunkedMethod(
    "auto",
    "A normal for each gene, from similar genes; it tunes itself on hidden cells.",
    AutoOptions,
    fill_gaussian,
    citation=f"{_EM} and refined by local covariances",
    transfer=partial(Regression.of, local=True),
)
