"""`gaussian`, and `auto`, which refines it with a normal for each gene."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..design import Design
from ..memory import require_memory
from ..options import Option
from .filler import (
    BLOCK_CELLS,
    AutoOptions,
    Block,
    Filler,
    GaussianOptions,
    sampled_genes,
    working_bytes,
)
from .method import Fill, Method, Problem


class Fitted:
    """A problem turned so that its long axis is the rows, with the model fitted to it."""

    def __init__(self, problem: Problem, options: GaussianOptions) -> None:
        self.run, found = problem.run, problem.survey
        self.turned = problem.values.shape[0] < problem.values.shape[1]
        self.values = problem.values.T if self.turned else problem.values
        genes, samples = self.values.shape
        self.genes = np.arange(genes) if problem.places is None else problem.places[self.turned]
        design = problem.design or Design(np.arange(problem.values.shape[1]))
        missing = 1 - found.sample_counts.sum() / self.values.size
        block = min(genes, BLOCK_CELLS // samples)
        require_memory(
            self.values.nbytes + working_bytes(genes, block, samples, missing, self.run.threads),
            "filling this matrix in memory",
            "fill it on disk with impute_blocks, or --memory on the command line",
        )
        sampled = sampled_genes(self.genes, samples, self.run)
        sample = np.ascontiguousarray(self.values[sampled])
        self.filler, rows = Filler.fit(
            sample,
            self.genes[sampled],
            (found.lowest, found.highest),
            design.take(sampled) if self.turned else design,
            self.turned,
            options,
            self.run,
        )
        self._whole = Block(0, self.genes, rows) if sampled.size == genes else None

    def blocks(self) -> Iterable[Block]:
        if self._whole is not None:
            return [self._whole]
        return self.filler.blocks(self.values, self.genes, self.run)


def fill_gaussian(problem: Problem, options: GaussianOptions) -> Fill:
    fitted, shape = Fitted(problem, options), problem.values.shape
    return fitted.filler.fill(fitted.blocks(), shape, fitted.turned, options, problem.run)


GAUSSIAN = Method(
    "gaussian", "One multivariate normal, fitted by EM.", GaussianOptions, fill_gaussian
)
AUTO = Method(
    "auto",
    "A normal for each gene, from similar genes; it tunes itself on hidden cells.",
    AutoOptions,
    fill_gaussian,
)


def normal_method_named(name: str) -> Method[Any]:
    """For what only these two methods can do."""
    methods: dict[str, Method[Any]] = {AUTO.name: AUTO, GAUSSIAN.name: GAUSSIAN}
    return methods[Option("method", str, choices=tuple(methods)).check(name)]
