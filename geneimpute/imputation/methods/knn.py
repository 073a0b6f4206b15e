"""KNNimpute (Troyanskaya et al. 2001), with the three rules for choosing donors."""

from dataclasses import dataclass, replace

import numpy as np

from ..._kernels import cells
from ..._system.memory import require_memory
from ...arrays import Doubles, Indexes, Mask
from ...neighbours.search import LONGEST_LIST, SPARE_ENTRIES, screened, search_bytes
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
    require_search_memory("knn", problem, int(_cell_depths(problem, options.k).max()), approximate)

    def fill_genes(part: Problem, wanted: Mask) -> Fill:
        return _fill_genes(part, wanted, options, weights == "distance")

    if approximate:
        fill = fill_by_region(problem, options.search_genes, options.k, fill_genes)
    else:
        fill = fill_genes(problem, np.ones(genes, bool))
    return replace(fill, chosen={"weights": weights})


def require_search_memory(
    method: str, problem: Problem, depth: int, approximate: bool, later: int = 0
) -> None:
    """Refuse a matrix whose fills cannot fit beside its search, or beside `later` bytes."""
    genes, samples = problem.values.shape
    search = search_bytes(genes, samples, depth, problem.run.threads)
    working = region_bytes(genes, samples) if approximate else search
    require_memory(
        max(problem.values.nbytes + max(working, later), search),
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
