"""The approximate search that knn, sknn and mknn offer: each runs exactly within regions."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from ..._kernels.cells import copied
from ...arrays import Doubles, Indexes, Mask
from ...core.jobs import each_result, in_bands
from ...core.runtime import Runtime
from ...errors import OptionError
from ...neighbours.regions import OVERLAP, recall, recall_sample, regions
from ...neighbours.search import nearest_genes, search_bytes
from ...options import option
from ..method import Fill, Problem

SMALLEST_REGION = 64 * OVERLAP
AXIS_SAMPLE, MOST_AXES = 512, 16


def search_genes_option() -> Any:
    return option(
        0,
        "Approximate: seek a gene's donors among only this many similar genes. 0 means all.",
        minimum=0,
    )


def is_approximate(search_genes: int, genes: int, k: int) -> bool:
    least = max(SMALLEST_REGION, k + 1)
    if 0 < search_genes < min(least, genes):
        raise OptionError("search_genes", f"must be 0, or at least {least}, not {search_genes}")
    return 0 < search_genes < genes


def region_bytes(genes: int, samples: int, size: int, depth: int, threads: int) -> int:
    """Beyond one copy of the matrix: to find regions of that size, or to search them at once."""
    searching = 17 * size * samples + search_bytes(size, samples, depth, 1)
    at_once = min(threads, -(-OVERLAP * genes // size))
    return genes * (samples + 140) + max(genes * (4 * samples + 32 * at_once), at_once * searching)


def fill_by_region(
    problem: Problem, size: int, k: int, fill_core: Callable[[Problem, Mask], Fill]
) -> Fill:
    """`fill_core` gets a region and its core, and must fill at least the core's genes."""
    values, run = problem.values, problem.run
    incomplete = problem.survey.gene_counts < values.shape[1]
    sample = recall_sample(incomplete, run)
    sampled = np.isin(np.arange(len(values)), sample)
    neighbours = nearest_genes(values, k, run.quiet(), sampled)[0]
    found = regions(_points(problem), size, run)
    filled, fallback = copied(values, run.threads), np.zeros(values.shape, bool)

    def fill_region(run: Runtime, rows: Indexes, core: Mask) -> None:
        region = Problem(values[rows], run)
        fill = fill_core(region, core)
        unfilled = np.isnan(fill.values[core]) | (region.survey.sample_counts == 0)
        filled[rows[core]] = np.where(unfilled, problem.survey.sample_means, fill.values[core])
        fallback[rows[core]] = unfilled if fill.fallback is None else unfilled | fill.fallback[core]

    needed = [(rows, core) for rows, core in found if incomplete[rows[core]].any()]
    with closing(each_result(fill_region, (), needed, run)) as results:
        for done, _ in enumerate(results, 1):
            run.tick("filling by region", done, len(needed))
    return Fill(filled, fallback=fallback, details={"recall": recall(found, sample, neighbours)})


def _points(problem: Problem) -> Doubles:
    """Deviations from the sample means, with rough fills: a gap left at 0 misplaces its gene."""
    values, found = problem.values, problem.survey

    def levelled(rows: slice) -> tuple[Doubles, Mask]:
        deviations = values[rows] - found.sample_means
        levels = np.nansum(deviations, axis=1) / found.gene_counts[rows]
        return np.where(gaps := np.isnan(deviations), levels[:, None], deviations), gaps

    some = levelled(slice(None, None, len(values) // AXIS_SAMPLE + 1))[0]
    axes = np.linalg.svd(some, full_matrices=False)[2][: np.clip(some.shape[1] // 4, 1, MOST_AXES)]
    points = np.empty_like(values)

    def refill(band: slice) -> None:
        points[band], gaps = levelled(band)
        for _ in range(2):
            np.copyto(points[band], points[band] @ axes.T @ axes, where=gaps)

    in_bands(refill, values.shape, problem.run)
    return points
