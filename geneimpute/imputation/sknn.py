"""Sequential KNN (Kim, Kim and Yi 2004): each gene, once filled, becomes a donor."""

from dataclasses import dataclass

import numpy as np

from .._kernels.neighbours import PANEL
from ..neighbours import SPARE_ENTRIES, laid_out
from ..options import option
from .knn import average_neighbours
from .method import Fill, Method, Problem


@dataclass(frozen=True)
class SknnOptions:
    k: int = option(10, "Number of donor genes.", minimum=1)


def fill_sknn(problem: Problem, options: SknnOptions) -> Fill:
    values, found, run = problem.values, problem.survey, problem.run
    genes, samples = values.shape
    incomplete = found.gene_counts < samples
    order = np.argsort(-found.gene_counts, kind="stable")
    complete = genes - int(incomplete.sum())
    k = min(options.k, genes)
    pool = max(complete, k)
    in_pool = np.zeros(genes, bool)
    in_pool[order[:pool]] = True

    if pool == complete:
        filled, fallback = values.copy(), None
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
    length = 4 * PANEL * run.threads
    start = pool
    while start < genes:
        stop = min(start // PANEL * PANEL + length, genes)
        search.fill_in_turn(start, stop, k, filled)
        run.tick("filling", stop - pool, genes - pool)
        start = stop
    return Fill(filled, fallback=fallback)


SKNN = Method(
    "sknn", "KNN from the fewest gaps to the most, reusing filled genes.", SknnOptions, fill_sknn
)
