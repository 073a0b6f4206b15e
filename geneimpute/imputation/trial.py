"""A smaller copy of a problem with some known cells hidden, on which options are chosen."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Indexes
from ..holdout import count_at_rate, hide_at_random, without
from .method import Problem

# Hiding more would favour the options that suit a sparser matrix than the user's.
HIGHEST_RATE = 0.05


@dataclass(frozen=True)
class Trial:
    """The hidden cells are (rows, columns) of `problem`, in row order, and held `truth`."""

    problem: Problem
    rows: Indexes
    columns: Indexes
    truth: Doubles

    def error(self, fills: Doubles) -> float:
        """Mean squared error; infinite if a fill is missing."""
        return float(np.nan_to_num(np.mean((fills - self.truth) ** 2), nan=np.inf))


def hidden_trial(problem: Problem, cells: int, most_genes: int | None = None) -> Trial | None:
    """Hide up to `cells` cells among up to `most_genes` genes. None if no cell can be spared."""
    run = problem.run.quiet()
    rng = run.random(0)
    if most_genes is not None and len(problem.values) > most_genes:
        genes = np.sort(rng.choice(len(problem.values), most_genes, replace=False))
        sample = Problem(problem.values[genes], run)
        if sample.survey.sample_counts.all():
            problem = sample
    values, found = problem.values, problem.survey
    hidden = hide_at_random(values, found, min(cells, count_at_rate(found, HIGHEST_RATE)), rng)
    if hidden.size == 0:
        return None
    rows, columns = np.divmod(hidden, values.shape[1])
    return Trial(Problem(without(values, hidden), run), rows, columns, values.take(hidden))
