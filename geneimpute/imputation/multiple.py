"""Several completions of one matrix, each a random draw, for tests of hypotheses afterwards."""

from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from ..core.codes import Missing
from ..core.design import Design, Labels
from ..core.intake import intake
from ..core.runtime import Progress, running
from ..options import Option
from .cautions import refuse_zeros_of_counts, warn_of_cautions
from .gaussian.method import fit_in_memory
from .table import CHUNKED_METHODS, DEFAULT_METHOD

Data = TypeVar("Data")
COUNT = Option("count", int, minimum=1, maximum=1000)


def multiple_imputations(
    X: Data,
    count: int = 5,
    method: str = DEFAULT_METHOD,
    *,
    groups: Labels = None,
    batches: Labels = None,
    units: str | None = None,
    missing: Missing = None,
    clip: bool = True,
    layer: str | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> list[Data]:
    """Random completions of X, whose fills scatter as far as the true values are uncertain.

    Analyse each, and pool the results by Rubin's rules. The model is fitted once, and a gene's
    gaps are drawn together.

    Parameters
    ----------
    X : matrix of genes x samples
    count : int, default 5
    method : {"auto", "gaussian"}
    groups, batches, units, missing, clip, layer, threads, seed, progress, **options
        As for `impute`.

    Returns
    -------
    list
        `count` matrices of the kind given.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 5))
    >>> X[0, 0] = np.nan
    >>> len({filled[0, 0] for filled in gi.multiple_imputations(X, 3)})
    3
    """
    count, chosen = COUNT.check(count), CHUNKED_METHODS.named(method)
    settings = chosen.settings(options)
    clip = Option("clip", bool).check(clip)
    matrix = intake(X, units, missing, layer, threads)
    completions = []
    with running(threads, seed, progress) as run:
        problem = chosen.problem(matrix, Design.of(matrix, groups, batches), None, run)
        refuse_zeros_of_counts(matrix, problem.survey)
        settings = replace(settings, standard_errors=True)
        model, values, plan = fit_in_memory(problem, settings, clip, count)
        for fill in islice(model.draws(values, run, plan.survey), count):
            fill = fill.transposed() if plan.transposed else fill
            completions.append(matrix.wrap(fill.values))
            run.tick("drawing", len(completions), count)
    warn_of_cautions(chosen.name, None, matrix, problem.survey, fill)
    return completions
