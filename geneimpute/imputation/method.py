"""How an imputation method is declared, and fitted to a user's matrix."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from ..arrays import Floats, Mask
from ..core.design import Design
from ..core.matrix import Matrix
from ..core.methods import Declaration
from ..core.report import Report
from ..core.runtime import Runtime
from ..options import Options
from .cautions import refuse_zeros_of_counts, report_of, warn_of_cautions
from .model import Model, Transfer
from .named import only_named, without_others
from .problem import Fill as Fill
from .problem import Problem as Problem
from .rules import check_fillable, finished, has_inner_gaps, on_observed_part


@dataclass(frozen=True)
class Method(Declaration[Options]):
    """`fill` is all that a method needs.

    constant: if set, the fill of every gap.
    citation: how a methods paragraph names it.
    transfer: prepares a quick way to fill new samples. Without one, a model runs `fill` again.
    """

    fill: Callable[[Problem, Options], Fill]
    constant: float | None = None
    citation: str = ""
    transfer: Callable[[Model, Runtime], Transfer | None] | None = None

    @property
    def cited(self) -> str:
        return self.citation or f"the method '{self.name}'"

    def complete(self, problem: Problem, options: Options, clip: bool = True) -> Fill:
        """Fill any matrix that has an observed value. The result has no gap and keeps the rest."""
        survey = problem.survey
        check_fillable(survey)
        if has_inner_gaps(survey):
            fill = on_observed_part(lambda part: self.fill(part, options), problem, survey)
        else:
            fill = Fill(problem.values.copy())
        clip &= problem.units.have_a_floor(survey.lowest)
        fill = finished(fill, problem.values, survey, self.constant, clip, problem.run)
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
        problem = self.problem(matrix, design, named, run)
        refuse_zeros_of_counts(matrix, problem.survey)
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

        return fill.values.astype(matrix.values.dtype, copy=False), report

    def fit(
        self, matrix: Matrix, design: Design, options: Options, clip: bool, run: Runtime
    ) -> Model:
        """The model holds the completed matrix. It is not yet `prepared` for new samples."""
        filled, report = self.impute(matrix, design, options, clip, run)
        return Model(self, asdict(options), clip, filled, matrix.genes, report())  # type: ignore[call-overload]
