"""KNNimpute (Troyanskaya et al. 2001), with three rules for choosing donors, and sequential KNN
(Kim, Kim and Yi 2004), in which each gene, once filled, becomes a donor."""

from dataclasses import dataclass, replace

import numpy as np

from ..._kernels import cells
from ..._kernels.neighbours import PANEL
from ..._system.memory import require_memory
from ...arrays import Doubles, Indexes, Mask
from ...neighbours.search import LONGEST_LIST, SPARE_ENTRIES, laid_out, screened, search_bytes
from ...options import option
from ..method import Fill, Method, Problem
from ..transfer.donors import Donors
from .approximate import fill_by_region, is_approximate, region_bytes, search_genes_option


@dataclass(frozen=True)
class KnnOptions:
    k: int = option(10, "Number of donor genes.", minimum=1)
    donors: str = option(
        "cell",
        "The k nearest genes that observe the cell's sample (cell, as KNNImputer), the k nearest "
        "genes (gene, as impute.knn) or the k nearest complete genes (complete).",
        choices=("cell", "gene", "complete"),
    )
    weights: str | None = option(
        None,
        "Weight donors by 1/distance or equally. By default equally only for donors=gene.",
        choices=("distance", "uniform"),
    )
    max_missing: float = option(
        1.0,
        "Genes with a larger share of gaps get sample means and are not donors.",
        minimum=0,
        maximum=1,
    )
    search_genes: int = search_genes_option()


def fill_knn(problem: Problem, options: KnnOptions) -> Fill:
    genes = len(problem.values)
    weights = options.weights or ("uniform" if options.donors == "gene" else "distance")
    approximate = is_approximate(options.search_genes, genes, options.k)
    require_search_memory(
        "knn", problem, int(_cell_depths(problem, options.k).max()), options.search_genes
    )

    def fill_genes(part: Problem, wanted: Mask) -> Fill:
        return _fill_genes(part, wanted, options, weights == "distance")

    if approximate:
        fill = fill_by_region(problem, options.search_genes, options.k, fill_genes)
    else:
        fill = fill_genes(problem, np.ones(genes, bool))
    return replace(fill, chosen={"weights": weights})


def require_search_memory(
    method: str, problem: Problem, depth: int, region: int, later: int = 0
) -> None:
    """Refuse a matrix whose fills cannot fit beside its search, or beside `later` bytes."""
    genes, samples = problem.values.shape
    threads = problem.run.threads
    if 0 < region < genes:
        working = region_bytes(genes, samples, region, depth, threads)
    else:
        working = search_bytes(genes, samples, depth, threads)
    require_memory(
        problem.values.nbytes + max(working, later),
        f"{method} on {genes:,} genes x {samples:,} samples",
        "ask for more memory, or use auto, which needs less",
    )


def _fill_genes(problem: Problem, wanted: Mask, options: KnnOptions, weighted: bool) -> Fill:
    samples = problem.values.shape[1]
    gaps = samples - problem.survey.gene_counts
    usable = gaps <= options.max_missing * samples
    rule, fallback = options.donors, None
    if rule == "complete" and gaps.all():
        rule, fallback = "cell", np.isnan(problem.values)
    filled = average_neighbours(
        problem,
        targets=wanted & usable & (gaps > 0),
        donors=gaps == 0 if rule == "complete" else usable,
        k=options.k,
        per_cell=rule == "cell",
        weighted=weighted,
    )
    return Fill(filled, fallback=fallback)


def average_neighbours(
    problem: Problem, targets: Mask, donors: Mask, k: int, per_cell: bool, weighted: bool
) -> Doubles:
    """The matrix with the targets' gaps filled; NaN stays where no donor observes the sample."""
    values, found, run = problem.values, problem.survey, problem.run
    k = min(k, len(values))
    depth = _cell_depths(problem, k) if per_cell else k + SPARE_ENTRIES
    limit = np.where(donors, found.gene_counts if per_cell else np.inf, 0.0)
    search, positions = screened(values, found, np.where(targets, depth, 0), limit, run)
    filled = cells.copied(values, run.threads)
    for start, stop in run.slabs("filling", len(positions), 32 * run.threads):
        search.fill(positions[start:stop], k, per_cell, weighted, filled)
    return filled


def _cell_depths(problem: Problem, k: int) -> Indexes:
    """How many neighbours a gene probably needs before k of them observe each of its gaps."""
    genes, samples = problem.values.shape
    rates = 1 - problem.survey.sample_counts / genes
    # A gap more often lies in a sample with many; donors that observe none are never listed.
    rate = min(rates @ rates / rates.sum(), 0.9)
    gaps = np.arange(samples + 1).clip(1)
    useful = (1 - rate) / (1 - rate**gaps)
    spread = np.sqrt(k * (1 - useful).clip(0)) / useful
    depths = k / useful + spread * np.sqrt(2 * np.log(30 * gaps))
    # Real gaps come in patches, so neighbours share them. Gap counts that vary more than chance
    # would make them are the sign of that.
    patchiness = problem.survey.gene_counts.var() / (rates @ (1 - rates) or 1.0)
    depths += (depths - k) * 1.5 * np.log2(np.clip(patchiness, 1, 8)) + SPARE_ENTRIES
    longest = max(LONGEST_LIST, k + SPARE_ENTRIES)
    return depths.clip(max=longest).astype(np.intp)[samples - problem.survey.gene_counts]


KNN = Method(
    "knn",
    "The weighted mean of the k nearest genes.",
    KnnOptions,
    fill_knn,
    citation="k nearest neighbours (Troyanskaya et al. 2001)",
    transfer=Donors.of,
)


@dataclass(frozen=True)
class SknnOptions:
    k: int = option(10, "Number of donor genes.", minimum=1)
    search_genes: int = search_genes_option()


def fill_sknn(problem: Problem, options: SknnOptions) -> Fill:
    k, size = options.k, options.search_genes
    approximate = is_approximate(size, len(problem.values), k)
    require_search_memory("sknn", problem, k + SPARE_ENTRIES, size)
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
