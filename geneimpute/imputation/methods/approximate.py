"""The approximate search that knn, sknn and mknn offer: each runs exactly within regions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays import Doubles, Mask
from ...errors import OptionError
from ...neighbours.regions import OVERLAP, SearchRecall, recall_sample, regions
from ...neighbours.search import nearest_genes
from ...options import option
from ..method import Fill, Problem

SMALLEST_REGION = 64 * OVERLAP
AXIS_SAMPLE, MOST_AXES, ROWS_AT_ONCE = 512, 16, 1024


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


def region_bytes(genes: int, samples: int) -> int:
    """The most that finding regions holds."""
    return genes * (13 * samples + 60)


def fill_by_region(
    problem: Problem, size: int, k: int, fill_core: Callable[[Problem, Mask], Fill]
) -> Fill:
    """`fill_core` gets a region and its core, and must fill at least the core's genes."""
    values, run = problem.values, problem.run
    incomplete = problem.survey.gene_counts < values.shape[1]
    sample = recall_sample(incomplete, run)
    sampled = np.isin(np.arange(len(values)), sample)
    recall = SearchRecall(sample, nearest_genes(values, k, run.quiet(), sampled)[0])

    filled, fallback = values.copy(), np.zeros(values.shape, bool)
    for rows, core in regions(_points(problem), size, run):
        if not incomplete[rows[core]].any():
            continue
        recall.count(rows, core)
        region = Problem(values[rows], run.quiet())
        fill = fill_core(region, core)
        unfilled = np.isnan(fill.values[core]) | (region.survey.sample_counts == 0)
        filled[rows[core]] = np.where(unfilled, problem.survey.sample_means, fill.values[core])
        fallback[rows[core]] = unfilled if fill.fallback is None else unfilled | fill.fallback[core]
    return Fill(filled, fallback=fallback, details={"recall": recall.share()})


def _points(problem: Problem) -> Doubles:
    """Deviations from the sample means, with rough fills: a gap left at 0 misplaces its gene."""
    points = problem.values - problem.survey.sample_means
    gaps = np.isnan(points)
    points[gaps] = 0
    np.copyto(points, (points.sum(axis=1) / problem.survey.gene_counts)[:, None], where=gaps)
    axes = np.linalg.svd(points[:: len(points) // AXIS_SAMPLE + 1], full_matrices=False)[2]
    axes = axes[: min(max(points.shape[1] // 4, 1), MOST_AXES)]
    for first in range(0, len(points), ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        for _ in range(2):
            np.copyto(points[rows], points[rows] @ axes.T @ axes, where=gaps[rows])
    return points
