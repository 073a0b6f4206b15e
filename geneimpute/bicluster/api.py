"""The `biclusters` function."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ..arrays import Indexes
from ..errors import InputError, OptionError
from ..imputation.rules import check_fillable
from ..matrix import Matrix, as_matrix
from ..options import Option, checked_options
from ..runtime import Progress, running
from ..survey import survey
from .annealing import AnnealingOptions, by_annealing
from .deletion import by_deletion
from .result import Bicluster, Biclusters
from .search import Block, Search, SearchOptions

METHODS: dict[str, tuple[type[SearchOptions], Callable[[Search, Any], Iterator[Block]]]] = {
    "annealing": (AnnealingOptions, by_annealing),
    "deletion": (SearchOptions, by_deletion),
}
METHOD = Option("method", str, "annealing", choices=tuple(METHODS))
DELTA = Option("delta", float, optional=True, above=0, maximum=1e300)
COUNT = Option("count", int, 10, minimum=1)


def biclusters(
    X: Any,
    delta: float | None = None,
    count: int = COUNT.default,
    method: str = METHOD.default,
    *,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Biclusters:
    """Find up to `count` large blocks of genes and samples that move together.

    Gaps (NaN) are left out of every sum. The result is the same at any thread count.

    delta: the highest mean squared residue of a block, in the squared units of X. By default, a
        third of the median gene's variance.
    method: annealing, or Cheng and Church's deletion. docs/biclusters.md lists their `options`.
    """
    method, delta, count = METHOD.check(method), DELTA.check(delta), COUNT.check(count)
    settings = search_settings(method, options)
    matrix = as_matrix(X)
    values = matrix.values.astype(np.float64, copy=False)
    least = f"at least {settings.min_genes} genes and {settings.min_samples} samples"
    found: list[Bicluster] = []
    with running(threads, seed, progress) as run:
        facts = survey(values, run)
        genes, samples = np.count_nonzero(facts.gene_counts), np.count_nonzero(facts.sample_counts)
        if genes < settings.min_genes or samples < settings.min_samples:
            raise InputError(
                f"the matrix has values in {genes} gene(s) and {samples} sample(s), but a "
                f"bicluster needs {least} (min_genes, min_samples)"
            )
        check_fillable(facts)
        search = Search(values, delta, settings, run)
        for candidate in METHODS[method][1](search, settings):
            if (block := search.accept(candidate)).exists:
                found.append(_described(block, matrix, search.unit))
                run.tick("finding biclusters", len(found), count)
            if len(found) == count:
                break

    if not found:
        raise OptionError(
            "delta",
            f"of {search.delta:.3g} was met by no block of {least} with enough observed cells: "
            f"raise it (the median gene's variance is {search.typical_variance:.3g})",
        )
    cautions = []
    if len(found) < count:
        cautions.append(
            f"found {len(found)} of the {count} biclusters asked for: the other cells gave no "
            f"block of {least} within a delta of {search.delta:.3g}"
        )
        warnings.warn(cautions[0], stacklevel=2)
    shape = values.shape[0], values.shape[1]
    return Biclusters(
        tuple(found), method, search.delta, asdict(settings), shape, tuple(cautions), run.seed
    )


def search_settings(method: str, given: Mapping[str, Any]) -> SearchOptions:
    method = METHOD.check(method)
    return checked_options(METHODS[method][0], given, f"method '{method}'")


def _described(block: Block, matrix: Matrix, unit: float) -> Bicluster:
    cells = matrix.values[np.ix_(block.rows, block.columns)].astype(np.float64, copy=False)
    gaps = np.isnan(cells)
    counts = cells.shape[1] - np.count_nonzero(gaps, axis=1)
    cells[gaps] = 0
    cells -= (cells.sum(axis=1) / counts)[:, None]
    cells[gaps] = 0
    return Bicluster(
        block.rows,
        block.columns,
        _names(matrix.genes, block.rows),
        _names(matrix.samples, block.columns),
        residue=block.residue * unit,
        gaps=int(cells.size - counts.sum()),
        variance=float(np.vdot(cells, cells) / counts.sum()),
        score=block.score,
    )


def _names(names: Sequence[Any] | None, positions: Indexes) -> list[Any]:
    if names is None:
        return positions.tolist()
    if hasattr(names, "take"):
        return names.take(positions).tolist()
    return [names[position] for position in positions.tolist()]
