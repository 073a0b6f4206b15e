"""Choose the pipeline's genes, rank and scaling by cross-validation within its training set."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ..arrays import Doubles
from ..core.runtime import Runtime
from ..errors import OptionError
from ..options import Option
from .calibration import Calibration
from .cohort import Cohort
from .pipeline import SCALINGS, ClassifierOptions, Design, Pipeline, pipelines

INNER_FOLDS = 3
USUAL_GENES, USUAL_RANK = 300, 12
GENES_TRIED, RANKS_TRIED = (100, USUAL_GENES, 1000), (6, USUAL_RANK, 24)


@dataclass(frozen=True)
class Grid:
    """The designs to try, smallest first. `usual` marks those that are the default."""

    designs: list[Design]
    usual: list[bool]

    @classmethod
    def of(cls, genes: Any, rank: Any, scaling: str | None, shape: tuple[int, ...]) -> "Grid":
        """`genes` and `rank` are None, a number or several. Too many genes means all of them."""
        counts = [min(count, shape[0]) for count in _several("genes", genes, GENES_TRIED)]
        ranks = _several("rank", rank, RANKS_TRIED)
        if rank is not None and max(ranks) > min(max(counts), shape[1]):
            raise OptionError(
                "rank",
                f"must be at most {min(max(counts), shape[1])} for {max(counts)} genes x "
                f"{shape[1]} samples, not {max(ranks)}",
            )
        scalings = (scaling,) if scaling else SCALINGS
        tried = product(counts, ranks, scalings)
        designs = sorted({Design(count, min(r, count, shape[1]), how) for count, r, how in tried})
        usual = [
            (genes is not None or count == min(USUAL_GENES, shape[0]))
            and (rank is not None or r == min(USUAL_RANK, count, shape[1]))
            and how == scalings[0]
            for count, r, how in designs
        ]
        return cls(designs, usual)

    def best(self, correct: Doubles, samples: float) -> Design:
        """The most correct, and then the smallest.

        With few samples most leads are luck, so a default stays unless it is beaten by more than
        a standard error.
        """
        rate = min(correct.max() / samples, 1)
        allowance = max(np.sqrt(samples * rate * (1 - rate)), 1) + 1e-9
        return self.designs[int(np.argmax(correct + allowance * np.array(self.usual)))]


def _several(name: str, given: Any, otherwise: tuple[int, ...]) -> list[int]:
    if given is None:
        return list(otherwise)
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise OptionError(name, "is empty")
    return [Option(name, int, minimum=1).check(value) for value in values]


def tuned(
    cohort: Cohort, grid: Grid, options: ClassifierOptions, run: Runtime
) -> tuple[Pipeline, Calibration]:
    """The same inner folds choose the design and calibrate its scores."""
    scores = np.zeros((len(grid.designs), len(cohort.codes), len(cohort.classes)))
    scored = np.zeros(len(cohort.codes), bool)
    for known, held in cohort.splits(INNER_FOLDS, run):
        for place, fit in enumerate(pipelines(cohort.only(known), grid.designs, options, run)):
            scores[place, held] = fit.scores(cohort.values, run, cohort.columns[held])
        scored[held] = True
    scores, codes, weights = scores[:, scored], cohort.codes[scored], cohort.weights[scored]
    design = grid.best((scores.argmax(axis=2) == codes) @ weights, weights.sum() or 1)
    # Without offsets, the class stays the SVM's.
    own = scores[grid.designs.index(design)]
    calibration = Calibration.learn(own, codes, weights, offsets=False)
    return next(pipelines(cohort, [design], options, run)), calibration
