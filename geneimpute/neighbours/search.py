"""Exact nearest genes, by root mean squared difference over the columns that both observe.

A screen in float32 and 16-bit integers keeps a short list for each target, and float64 settles it.
A target whose list cannot prove the answer is scanned again alone, so neither the list's length nor
the screen's precision affects anything but the speed.
"""

from itertools import pairwise

import numpy as np

from .._kernels.neighbours import PANEL, Search
from ..arrays import Doubles, Indexes, Mask
from ..core.runtime import Runtime
from ..core.survey import Survey, survey
from .plan import SearchPlan

# Longer lists cost more to keep than a scan per target, and would grow toward genes x genes.
LONGEST_LIST = 128
# Entries beyond k, so that a tie or a rounded distance at the k-th place seldom forces a scan.
SPARE_ENTRIES = 4
# The largest screened value: far from both overflow and underflow when squared in float32.
SCREEN_RANGE = 2.0**30
# With fewer targets, samples or observed cells, the integer copy costs more than it saves.
INTEGER_TARGETS, INTEGER_SAMPLES, INTEGER_OBSERVED = 512, 12, 0.6


def nearest_genes(
    values: Doubles, k: int, run: Runtime, targets: Mask | None = None
) -> tuple[Indexes, Doubles]:
    """For each target in row order (all genes by default), its k nearest other genes, ascending.

    Returns their rows and distances, padded with -1 and infinity where fewer share a column.
    """
    wanted = np.ones(len(values), bool) if targets is None else targets
    depth = np.where(wanted, k + SPARE_ENTRIES, 0)
    everyone = np.full(len(values), np.inf)
    search, positions = screened(values, survey(values, run), depth, everyone, run, by_row=True)
    genes, distances = np.empty((len(positions), k), np.intp), np.empty((len(positions), k))
    for start, stop in run.slabs("nearest genes", len(positions), 32 * run.threads):
        search.nearest(positions[start:stop], genes[start:stop], distances[start:stop])
    return genes, distances


def search_bytes(genes: int, samples: int, depth: int, threads: int) -> int:
    """The most that a search holds: the panels, the lists, and scratch for each thread."""
    # Bytes a cell: 4.25 for the floats and their bits, and at most 8 more for the integer copy.
    panels = (5 if samples < INTEGER_SAMPLES else 12.3) * samples
    return genes * (int(panels) + 8 * min(depth + 8, LONGEST_LIST) + 48 * threads + 100)


def laid_out(
    targets: Doubles,
    donors: Doubles,
    found: Survey,
    gene_at: Indexes,
    depth: Indexes,
    donor_limit: Doubles,
    run: Runtime,
) -> Search:
    """A search with the genes in the given order. See csrc/screen.h for `donor_limit`."""
    gene_at = np.concatenate([gene_at, np.full(-len(gene_at) % PANEL, -1)])
    worth_integers = bool(
        np.count_nonzero(depth) >= INTEGER_TARGETS
        and donors.shape[1] >= INTEGER_SAMPLES
        and found.gene_counts.mean() >= INTEGER_OBSERVED * donors.shape[1]
    )
    # Appending a zero gives it to the padding, whose gene is -1.
    return Search(
        targets,
        donors,
        gene_at.astype(np.int32),
        np.append(donor_limit, 0).astype(np.float32)[gene_at],
        np.append(np.where(depth > LONGEST_LIST, 0, depth), 0).astype(np.int32)[gene_at],
        found.sample_means,
        SCREEN_RANGE / ((found.highest - found.lowest) or 1.0),
        worth_integers,
        run.threads,
        run.isa,
    )


def screened(
    values: Doubles,
    found: Survey,
    depth: Indexes,
    donor_limit: Doubles,
    run: Runtime,
    by_row: bool = False,
) -> tuple[Search, Indexes]:
    """Screen all donors for each gene of positive depth. Returns those genes' positions too."""
    listed = (depth > 0) & (depth <= LONGEST_LIST)
    plan = SearchPlan.of(values, found, listed, donor_limit > 0, run)
    search = laid_out(values, values, found, plan.gene_at, depth, donor_limit, run)
    # Rounds differ in size, so progress counts offers: that keeps time estimates true.
    for start, stop in pairwise(plan.round_starts):
        search.offer(plan.offers[start:stop])
        run.tick("comparing genes", stop, len(plan.offers))
    positions = np.flatnonzero(depth[plan.gene_at])
    return search, positions[np.argsort(plan.gene_at[positions])] if by_row else positions
