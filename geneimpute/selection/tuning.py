"""Choose the classifier's genes, rank and scaling by cross-validation within its training set."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ..arrays import Floats, Indexes
from ..errors import OptionError
from ..options import Option
from ..runtime import Runtime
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

    def best(self, correct: Indexes, samples: int) -> Design:
        """The most correct, and then the smallest.

        With few samples most leads are luck, so a default stays unless it is beaten by more than
        a standard error.
        """
        rate = correct.max() / samples
        allowance = max(np.sqrt(samples * rate * (1 - rate)), 1) + 1e-9
        return self.designs[int(np.argmax(correct + allowance * np.array(self.usual)))]


def _several(name: str, given: Any, otherwise: tuple[int, ...]) -> list[int]:
    if given is None:
        return list(otherwise)
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise OptionError(name, "is empty")
    return [Option(name, int, minimum=1).check(value) for value in values]


def stratified_folds(codes: Indexes, folds: int, rng: np.random.Generator) -> Indexes:
    """Each sample's fold. The samples are shuffled and dealt out, one class after another."""
    shuffled = rng.permutation(len(codes))
    fold_of = np.empty(len(codes), np.intp)
    fold_of[shuffled[np.argsort(codes[shuffled], kind="stable")]] = np.arange(len(codes)) % folds
    return fold_of


def tuned(
    values: Floats,
    codes: Indexes,
    training: Indexes,
    grid: Grid,
    options: ClassifierOptions,
    run: Runtime,
) -> Pipeline:
    """Neither the values nor the classes of other columns than `training` have any effect."""
    correct = np.zeros(len(grid.designs), np.intp)
    fold_of = stratified_folds(codes[training], INNER_FOLDS, run.random(3, 0))
    for fold in range(INNER_FOLDS if len(grid.designs) > 1 else 0):
        inner, held = training[fold_of != fold], training[fold_of == fold]
        if held.size and np.ptp(codes[inner]) > 0:
            fits = pipelines(values, codes, inner, grid.designs, options, run)
            for place, fit in enumerate(fits):
                correct[place] += np.count_nonzero(fit.predict(values, run, held) == codes[held])
    return next(
        pipelines(values, codes, training, [grid.best(correct, len(training))], options, run)
    )
