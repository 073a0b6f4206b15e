"""Hide cells the way the matrix lacks them."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Indexes
from ..core.holdout import hide_at_random, hide_batches, hide_low_values, without
from ..core.survey import Survey, survey
from ..imputation.gaussian.method import GAUSSIAN
from ..imputation.method import Problem

# A cause of fewer gaps than this share is not copied.
LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Causes:
    """The shares of a matrix's gaps that are structural and censored, and its batches' columns."""

    structural: float
    censored: float
    batches: list[list[int]]
    problem: Problem

    @classmethod
    def of(cls, problem: Problem) -> "Causes":
        """As the default method sees them."""
        fillable = problem.survey.gene_counts.any()
        details = GAUSSIAN.complete(problem, GAUSSIAN.settings({})).details if fillable else {}
        counts = np.array([details.get(f"{why}_cells", 0) for why in ("structural", "censored")])
        shares = counts / max(counts.sum() + details.get("random_cells", 0), 1)
        shares[shares < LEAST_SHARE] = 0
        return cls(float(shares[0]), float(shares[1]), details.get("batches", []), problem)

    @property
    def at_random(self) -> bool:
        return not (self.structural or self.censored)

    def hide(self, values: Doubles, found: Survey, count: int, rng: np.random.Generator) -> Indexes:
        """A `Hider`: whole batches, then low values, then any cells, in the shares of the gaps."""
        cells = hide_batches(values, found, round(self.structural * count), rng, self.batches)
        random = round((1 - self.structural - self.censored) * count)
        for hider, wanted in (
            (hide_low_values, round(self.censored * count)),
            (hide_at_random, random),
        ):
            if wanted > 0:
                left = without(values, cells)
                cells = np.union1d(cells, hider(left, survey(left, self.problem.run), wanted, rng))
        return cells
