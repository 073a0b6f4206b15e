"""Several completions of one matrix, each a random draw, for tests of hypotheses afterwards."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..codes import Missing, without_codes
from ..design import Design
from ..matrix import as_matrix
from ..normal.model import Prediction
from ..options import Option
from ..runtime import Progress, running
from .api import warn_of_cautions
from .filler import GaussianOptions
from .gaussian import Fitted, normal_method_named
from .method import Fill, Problem
from .rules import complete
from .table import DEFAULT_METHOD

COUNT = Option("count", int, minimum=1, maximum=1000)


def multiple_imputations(
    X: Any,
    count: int = 5,
    method: str = DEFAULT_METHOD,
    *,
    groups: Sequence[Any] | None = None,
    batches: Sequence[Any] | None = None,
    missing: Missing = None,
    clip: bool = True,
    layer: str | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> list[Any]:
    """`count` completions of X, whose fills scatter as far as the true values are uncertain.

    Analyse each, and pool the results by Rubin's rules. The model is fitted once, and a gene's
    gaps are drawn together. `method` is auto or gaussian; the rest is as for `impute`.
    """
    count, chosen = COUNT.check(count), normal_method_named(method)
    settings = chosen.settings(options)
    clip = Option("clip", bool).check(clip)
    matrix = without_codes(as_matrix(X, layer), missing)
    drawing = replace(chosen, fill=_Draws())
    completions = []
    with running(threads, seed, progress) as run:
        values = matrix.values.astype(np.float64, copy=False)
        problem = Problem(values, run, Design.of(matrix, groups, batches))
        for done in range(count):
            fill = complete(drawing, problem, settings, clip)
            completions.append(matrix.wrap(fill.values.astype(matrix.values.dtype, copy=False)))
            run.tick("drawing", done + 1, count)
    warn_of_cautions(chosen, matrix, problem.survey, fill)
    return completions


class _Draws:
    """A method's `fill` that fits on its first call, and gives a new draw on each."""

    def __init__(self) -> None:
        self.fitted: Fitted | None = None
        self.centres: list[Prediction] = []

    def __call__(self, problem: Problem, options: GaussianOptions) -> Fill:
        if self.fitted is None:
            self.fitted = Fitted(problem, options)
            predict = self.fitted.filler.predict
            self.centres = [predict(block, problem.run) for block in self.fitted.blocks()]
            self.rng = problem.run.random(7)
        fitted, filled = self.fitted, np.empty_like(problem.values)
        # The local normals move the centres, but the scatter comes from the global one.
        scatter = replace(fitted.filler, model=replace(fitted.filler.model, local=None))
        for centres, block in zip(self.centres, fitted.blocks(), strict=True):
            noise = self.rng.standard_normal(centres.fills.size)
            scatter.predict(block, problem.run.quiet(), noise)
            block.put(filled, fitted.turned, scatter.model.drawn(centres, noise))
        return scatter.answer(filled, fitted.turned, None)
