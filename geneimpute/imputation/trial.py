"""A copy of a problem with some known cells hidden, on which options are chosen."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Indexes, Mask
from ..core.holdout import Hidden, count_at_rate, hide_at_random, without
from .method import Problem

# Hiding more would favour the options that suit a sparser matrix than the user's.
SPREAD_RATE = 0.05
GATHERED_RATE = 0.1
FEWEST_GENES = 100


@dataclass(frozen=True)
class TuningTrial:
    """`problem` lacks the `hidden` cells."""

    problem: Problem
    hidden: Hidden

    def mask(self) -> Mask:
        mask = np.zeros(self.problem.values.shape, bool)
        mask.put(self.hidden.cells, True)
        return mask


def trial_on_sample(problem: Problem, cells: int, most_genes: int) -> TuningTrial | None:
    """Hide up to `cells` cells, in a sample of the genes. None if no cell can be spared."""
    sample = Problem(problem.values[_some_genes(problem, most_genes)], problem.run)
    if sample.survey.sample_counts.all():
        problem = sample
    return _hiding(problem, _some_cells(problem, cells, SPREAD_RATE))


def trial_in_few_genes(problem: Problem, cells: int) -> TuningTrial | None:
    """Keep every gene, but gather the hidden cells in few, for methods that fill gene by gene."""
    samples = problem.values.shape[1]
    per_gene = GATHERED_RATE * float(problem.survey.gene_counts.mean())
    genes = _some_genes(problem, max(FEWEST_GENES, round(cells / per_gene)))
    hidden = _some_cells(Problem(problem.values[genes], problem.run), cells, GATHERED_RATE)
    return _hiding(problem, genes[hidden // samples] * samples + hidden % samples)


def _some_genes(problem: Problem, count: int) -> Indexes:
    genes = len(problem.values)
    return np.sort(problem.run.random(0).choice(genes, min(count, genes), replace=False))


def _some_cells(problem: Problem, count: int, rate: float) -> Indexes:
    count = min(count, count_at_rate(problem.survey, rate))
    return hide_at_random(problem.values, problem.survey, count, problem.run.random(1))


def _hiding(problem: Problem, hidden: Indexes) -> TuningTrial | None:
    if hidden.size == 0:
        return None
    holed = Problem(without(problem.values, hidden), problem.run.quiet())
    return TuningTrial(holed, Hidden(hidden, problem.values.take(hidden)))
