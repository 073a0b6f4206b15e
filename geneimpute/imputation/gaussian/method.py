"""`gaussian`, and `auto`, which corrects it from similar genes, for a matrix in memory."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from ..._system.memory import require_memory
from ...arrays import Doubles, Floats, Mask
from ...core.design import Design
from ...core.matrix import Matrix
from ...core.runtime import Runtime
from ..method import Fill, Method, Problem
from ..named import over_chunk
from ..transfer.learning import learn_loadings
from ..transfer.limit import Limit
from .fit import fit
from .model import GaussianModel
from .plan import AutoOptions, GaussianOptions, Plan, orientations, sample_size, working_bytes
from .scales import choose_scale


def fit_in_memory(
    problem: Problem, options: GaussianOptions, clip: bool, results: int
) -> tuple[GaussianModel, Floats, Plan]:
    """The model, the matrix as it takes it, and its plan.

    It is refused if so many `results` of the matrix's size would not fit in memory.
    """
    design = problem.design or Design(np.arange(problem.values.shape[1]))
    for transposed, tried in orientations(problem.values.shape, options):
        values = problem.values.T if transposed else problem.values
        survey = problem.survey.transposed() if transposed else problem.survey
        plan = Plan.of(survey, design, problem.units, transposed, tried, clip)
        genes, samples = values.shape
        fitting = working_bytes(genes, genes, samples, survey.missing_share, problem.run.threads, 0)
        # The sample is gone, all but its residuals, before the results are made.
        freed = 4 * samples * sample_size(genes, samples)
        require_memory(
            fitting + max(results * values.nbytes - freed, 0),
            "filling this matrix in memory",
            "fill it on disk with impute_blocks, or --memory on the command line",
        )
        if (model := fit(plan, values, plan.genes, problem.run)) is not None:
            break
    assert model is not None
    return model, values, plan


def fill_gaussian(problem: Problem, options: GaussianOptions, clip: bool = True) -> Fill:
    model, values, plan = fit_in_memory(problem, options, clip, 1 + options.standard_errors)
    named = over_chunk(problem.named, 0, len(values), plan.transposed)
    fill = model.fill(values, 0, problem.run, plan.survey, named)
    if (fitted := model.fitted) is not None:
        fill, reading = replace(fill, scale=fitted.scale), fitted.pool.reading
        if (curve := reading.causes.detection) is not None and fitted.low is not None:
            by_gene = curve.by_gene == reading.as_given
            fill = replace(fill, limit=Limit.of(curve, by_gene, fitted.low.depth))
    return fill.transposed() if plan.transposed else fill


@dataclass(frozen=True)
class GaussianMethod(Method[GaussianOptions]):
    """It fills a matrix in chunks, each of which keeps the rules for empty genes and for range."""

    def problem(self, matrix: Matrix, design: Design, named: Mask | None, run: Runtime) -> Problem:
        """Unlike other methods, this one takes float32 values without a float64 copy."""
        return Problem(cast(Doubles, matrix.values), run, design, named, matrix.units)

    def complete(self, problem: Problem, options: GaussianOptions, clip: bool = True) -> Fill:
        return fill_gaussian(problem, options, clip)

    def choose_options(self, problem: Problem, options: GaussianOptions) -> Fill:
        """New samples need only the scale, which takes no fit."""
        found, columns = problem.survey, np.flatnonzero(problem.survey.sample_counts)
        plan = Plan.of(found, Design(columns), problem.units, False, options, True)
        scale = choose_scale(
            problem.values, plan.genes, columns, plan, replace(problem.run, seed=0)
        )
        lowest = float(scale.transform(np.array([found.lowest]))[0])
        chosen = {"scale": scale.name, "censored": bool(options.censored)}
        limit = Limit.unknown(lowest) if options.censored else None
        return Fill(chosen=chosen, scale=scale, limit=limit)


_EM = "a multivariate normal model fitted by expectation-maximisation (Dempster et al. 1977)"
GAUSSIAN = GaussianMethod(
    "gaussian",
    "One multivariate normal, fitted by EM.",
    GaussianOptions,
    fill_gaussian,
    citation=_EM,
    transfer=learn_loadings,
    shareable=True,
)
AUTO = GaussianMethod(
    "auto",
    "Regression guided by similar genes, allowing for batches and censoring; it tunes itself.",
    AutoOptions,
    fill_gaussian,
    citation=f"{_EM} and corrected from the residuals of similar genes",
    transfer=partial(learn_loadings, partners=True),
    shareable=True,
)
