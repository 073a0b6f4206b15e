"""How an imputation method is declared, and fitted to a user's matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..core.codes import Codes
from ..core.design import Design
from ..core.holdout import count_at_rate, hide_at_random, without
from ..core.matrix import Matrix
from ..core.methods import Declaration
from ..core.report import Report
from ..core.runtime import Runtime
from ..errors import OptionError
from ..options import Options
from .cautions import refuse_zeros_of_counts, report_of, warn_of_cautions
from .model import Model
from .named import only_named, without_others
from .problem import Fill as Fill
from .problem import Problem as Problem
from .problem import check_fillable, finished, has_inner_gaps, on_observed_part
from .transfer.base import FilledCohort, Transfer
from .transfer.summary import Summary

# The share of a complete training matrix that is hidden, so that a method has gaps to tune on.
TUNING_RATE = 0.05


@dataclass(frozen=True)
class Method(Declaration[Options]):
    """`fill` is all that a method needs.

    constant: if set, the fill of every gap.
    citation: how a methods paragraph names it.
    transfer: prepares a quick way to fill new samples. Without one, a model runs `fill` again.
    shareable: its transfer needs no training sample, and gives none away.
    """

    fill: Callable[[Problem, Options], Fill]
    constant: float | None = None
    citation: str = ""
    transfer: Callable[[FilledCohort, Runtime], Transfer | None] | None = None
    shareable: bool = False

    @property
    def cited(self) -> str:
        return self.citation or f"the method '{self.name}'"

    def complete(self, problem: Problem, options: Options, clip: bool = True) -> Fill:
        """Fill any matrix that has an observed value. The result has no gap and keeps the rest."""
        survey = problem.survey
        check_fillable(survey)
        if has_inner_gaps(survey):
            fill = on_observed_part(lambda part: self.fill(part, options), problem)
        else:
            fill = Fill(problem.values.copy())
        clip &= problem.units.have_a_floor(survey.lowest)
        fill = finished(fill, problem, self.constant, clip)
        return fill if problem.named is None else only_named(fill, problem.values, problem.named)

    def problem(self, matrix: Matrix, design: Design, named: Mask | None, run: Runtime) -> Problem:
        values = matrix.values.astype(np.float64, copy=False)
        return Problem(values, run, design, named, matrix.units)

    def impute(
        self,
        matrix: Matrix,
        design: Design,
        options: Options,
        clip: bool,
        run: Runtime,
        named: Mask | None = None,
    ) -> tuple[Floats, Callable[[], Report]]:
        """The completed matrix, and a function that makes the report, which costs another pass."""
        fill, report = self._run(matrix, self.problem(matrix, design, named, run), options, clip)
        return fill.values, report

    def _run(
        self, matrix: Matrix, problem: Problem, options: Options, clip: bool
    ) -> tuple[Fill, Callable[[], Report]]:
        named, run = problem.named, problem.run
        refuse_zeros_of_counts(matrix.codes.numbers, matrix.units, problem.survey)
        fill = self.complete(problem, options, clip)
        fill = replace(fill, units=matrix.units)
        cautions = warn_of_cautions(
            self.name, self.constant, matrix, without_others(problem.survey, named), fill
        )

        def report() -> Report:
            gaps = np.isnan(matrix.values)
            if named is not None:
                gaps[~named] = False
            return report_of(self.name, options, fill, gaps, cautions, run)

        filled: Any = fill.values.astype(matrix.values.dtype, copy=False)
        return replace(fill, values=filled), report

    def fit(
        self, matrix: Matrix, design: Design, options: Options, clip: bool, run: Runtime
    ) -> Model:
        """The model holds the completed matrix, and all that new samples need."""
        problem = self.problem(matrix, design, None, run)
        fill, reporter = self._run(matrix, problem, options, clip)
        report = reporter()
        settled = fill if has_inner_gaps(problem.survey) else self.choose_options(problem, options)
        chosen = dict(vars(options)), report.parameters | settled.chosen
        facts = problem.survey, matrix.units, *chosen
        observed = problem.values.astype(np.float64, copy=False)
        cohort = FilledCohort(
            fill.values, observed, report.filled, *facts, settled.scale, settled.limit
        )
        return self.model_of(cohort, clip, matrix.genes, report, matrix.codes, run)

    def choose_options(self, problem: Problem, options: Options) -> Fill:
        """Choose the options for a cohort without gaps, by hiding some cells and filling them."""
        if None not in vars(options).values():
            return Fill()
        values, count = problem.values, count_at_rate(problem.survey, TUNING_RATE)
        cells = hide_at_random(values, problem.survey, count, problem.run.random(10))
        return self.complete(replace(problem, values=without(values, cells), design=None), options)

    def model_of(
        self,
        cohort: FilledCohort,
        clip: bool,
        genes: Sequence[Any] | None,
        report: Report,
        codes: Codes,
        run: Runtime,
    ) -> Model:
        learned = Summary.of(cohort, clip, run), self.transfer and self.transfer(cohort, run)
        options = cohort.given, cohort.chosen, clip
        return Model(self, *options, genes, *learned, report, cohort.filled, codes, cohort.units)

    def check_shareable(self) -> None:
        if not self.shareable:
            raise OptionError(
                "include_cohort",
                f"is needed: {self.name} fills from the training samples themselves, so its file "
                "holds them. For a model that can be passed on, use auto",
            )
