"""How an imputation method is declared, and fitted to a user's matrix."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

from ..core.design import Design
from ..core.matrix import Matrix
from ..core.methods import Declaration
from ..core.runtime import Runtime
from ..options import Options
from .cautions import report_of, warn_of_cautions
from .model import Model, Transfer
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
        return finished(fill, problem.values, survey, self.constant, clip, problem.run)

    def fit(
        self, matrix: Matrix, design: Design, options: Options, clip: bool, run: Runtime
    ) -> Model:
        """The model holds the completed matrix. It is not yet `prepared` for new samples."""
        problem = Problem(matrix.values.astype(np.float64, copy=False), run, design)
        fill = self.complete(problem, options, clip)
        cautions = warn_of_cautions(self.name, self.constant, matrix, problem.survey, fill)
        report = report_of(self.name, options, fill, np.isnan(matrix.values), cautions, run)
        filled = fill.values.astype(matrix.values.dtype, copy=False)
        return Model(self, asdict(options), clip, filled, matrix.genes, report)  # type: ignore[call-overload]
