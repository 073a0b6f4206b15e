"""`gaussian`, and `auto`, which refines it with a normal for each gene."""

from dataclasses import dataclass
from functools import partial
from typing import cast

from ....arrays import Doubles, Floats, Mask
from ....core.design import Design
from ....core.runtime import Runtime
from ...driver import InMemory
from ...method import Fill, Method, Problem
from ...named import over_chunk
from ...transfer.regression import Regression
from .chunks import AutoOptions, GaussianOptions


@dataclass(frozen=True)
class ChunkedMethod(Method[GaussianOptions]):
    """Its chunks keep the rules for empty genes and for range themselves."""

    def problem(self, values: Floats, design: Design, named: Mask | None, run: Runtime) -> Problem:
        """Float32 stays as it is, since the chunks widen a block at a time."""
        return Problem(cast(Doubles, values), run, design, named)

    def complete(self, problem: Problem, options: GaussianOptions, clip: bool = True) -> Fill:
        return fill_gaussian(problem, options, clip)


def fill_gaussian(problem: Problem, options: GaussianOptions, clip: bool = True) -> Fill:
    source = InMemory(problem, 1 + options.standard_errors)
    named = over_chunk(problem.named, 0, len(source.values), source.transposed)
    return source.restored(source.fitted(options, clip).fill(*source.chunk(), named))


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
    "Regression guided by similar genes, allowing for batches and censoring; it tunes itself.",
    AutoOptions,
    fill_gaussian,
    citation=f"{_EM} and refined by local covariances",
    transfer=partial(Regression.of, local=True),
)
