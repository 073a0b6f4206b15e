"""Sequential KNN (Kim, Kim and Yi 2004): each gene, once filled, becomes a donor."""

from dataclasses import dataclass

import numpy as np

from ..._kernels import cells
from ..._kernels.neighbours import PANEL
from ...neighbours.search import SPARE_ENTRIES, laid_out
from ...options import option
from ..method import Fill, Method, Problem
from ..transfer.donors import Donors
from .approximate import fill_by_region, is_approximate, search_genes_option
from .knn import average_neighbours, require_search_memory


@dataclass(frozen=True)
class SknnOptions:
    k: int = option(10, "Number of donor genes.", minimum=1)
    search_genes: int = search_genes_option()


def fill_sknn(problem: Problem, options: SknnOptions) -> Fill:
    k, size = options.k, options.search_genes
    approximate = is_approximate(size, len(problem.values), k)
    require_search_memory("sknn", problem, k + SPARE_ENTRIES, approximate)
    if approximate:
        return fill_by_region(problem, size, k, lambda region, core: _fill_in_turn(region, k))
    return _fill_in_turn(problem, k)


def _fill_in_turn(problem: Problem, k: int) -> Fill:
    values, found, run = problem.values, problem.survey, problem.run
    genes, samples = values.shape
    incomplete = found.gene_counts < samples
    order = np.argsort(-found.gene_counts, kind="stable")
    complete = genes - int(incomplete.sum())
    k = min(k, genes)
    pool = max(complete, k)
    in_pool = np.zeros(genes, bool)
    in_pool[order[:pool]] = True

    if pool == complete:
        filled, fallback = cells.copied(values, run.threads), None
    else:
        # Too few complete genes: plain KNN completes the least incomplete ones.
        filled = average_neighbours(
            problem, in_pool & incomplete, np.ones(genes, bool), k, True, True
        )
        fallback = np.isnan(values) & in_pool[:, None]
        starters = filled[order[:pool]]
        filled[order[:pool]] = np.where(np.isnan(starters), found.sample_means, starters)

    depth = np.where(in_pool, 0, k + SPARE_ENTRIES)
    search = laid_out(values, filled, found, order, depth, np.where(in_pool, np.inf, 0), run)
    # The result is that of one gene at a time, whatever the length of a run.
    start, stop = pool, _run_end(pool, genes, run.threads)
    while start < genes:
        next_stop = _run_end(stop, genes, run.threads)
        search.fill_in_turn(start, stop, next_stop, k, filled)
        # Each gene meets all before it, so the work grows with the square of the position.
        run.tick("filling in turn", stop**2 - pool**2, genes**2 - pool**2)
        start, stop = stop, next_stop
    return Fill(filled, fallback=fallback)


def _run_end(start: int, genes: int, threads: int) -> int:
    """Longer runs share out more evenly, but the search within a run takes a single thread."""
    panels = threads * min(1 + start // (1024 * threads), 8)
    return min((start // PANEL + panels) * PANEL, genes)


SKNN = Method(
    "sknn",
    "KNN from the fewest gaps to the most, reusing filled genes.",
    SknnOptions,
    fill_sknn,
    citation="sequential k nearest neighbours (Kim et al. 2004)",
    transfer=Donors.of,
)
