"""Exact nearest genes, by root mean squared difference over the columns that both observe.

A screen in float32 and 16-bit integers keeps a short list for each target, and float64 settles it.
A target whose list cannot prove the answer is scanned again alone, so neither the list's length nor
the screen's precision affects anything but the speed.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels.neighbours import PANEL, Search
from ..arrays import Doubles, Indexes, Mask
from ..core.runtime import Runtime
from ..core.survey import Survey, survey

# Longer lists cost more to keep than a scan per target, and would grow toward genes x genes.
LONGEST_LIST = 128
# Entries beyond k, so that a tie or a rounded distance at the k-th place seldom forces a scan.
SPARE_ENTRIES = 4
LARGEST_BLOCK = 512
# Below so many differences, arranging rounds takes longer than the search.
SMALL_SEARCH = 2e6
# The largest screened value: far from both overflow and underflow when squared in float32.
SCREEN_RANGE = 2.0**30
# With fewer targets, samples or observed cells, the integer copy costs more than it saves.
INTEGER_TARGETS, INTEGER_SAMPLES, INTEGER_OBSERVED = 512, 12, 0.6
LENGTH_SAMPLE = 256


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
    for start, stop in run.slabs("nearest genes", len(positions), 64):
        search.nearest(positions[start:stop], genes[start:stop], distances[start:stop])
    return genes, distances


def search_bytes(genes: int, samples: int, depth: int, threads: int) -> int:
    """The most that a search holds: the panels, the lists, and scratch for each thread."""
    panels = (5 if samples < INTEGER_SAMPLES else 12.3) * samples
    return genes * (int(panels) + 8 * min(depth + 8, LONGEST_LIST) + 32 * threads + 80)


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
    worth_integers = (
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
        _longest_row(donors, found) if worth_integers else 0,
        run.threads,
        run.isa,
    )


def _longest_row(values: Doubles, found: Survey) -> float:
    """A length that few rows exceed. It sets the integers' step; longer rows stay in float32."""
    sample = values[:: len(values) // LENGTH_SAMPLE + 1] - found.sample_means
    longest = 1.5 * float(np.sqrt(np.fmax(sample * sample, 0).sum(axis=1).max()))
    # A step far below the range of the values would underflow when squared in float32.
    return longest if longest > (found.highest - found.lowest) / SCREEN_RANGE else 0


def screened(
    values: Doubles,
    found: Survey,
    depth: Indexes,
    donor_limit: Doubles,
    run: Runtime,
    by_row: bool = False,
) -> tuple[Search, Indexes]:
    """Screen all donors for each gene of positive depth. Returns those genes' positions too."""
    genes = len(values)
    listed = (depth > 0) & (depth <= LONGEST_LIST)
    # Enough blocks to keep every thread busy in each round.
    block = min(LARGEST_BLOCK, _panel_end(genes // (16 * run.threads) + 1))
    if genes * values.size < SMALL_SEARCH:
        block = _panel_end(genes)
    # Similar genes share a block, so lists fill early and distant blocks are pruned. Within a
    # block the targets lead, so that pairs of mere donors are skipped. Then come equal counts
    # of gaps, which make the integers' loops over them predictable.
    gene_at = np.argsort(found.gene_means)
    group = np.arange(genes) // block * 2 + ~listed[gene_at]
    gene_at = gene_at[np.argsort(group * (values.shape[1] + 1) + found.gene_counts[gene_at])]
    search = laid_out(values, values, found, gene_at, depth, donor_limit, run)

    starts = np.arange(0, genes, block)
    leading = np.add.reduceat(listed[gene_at], starts, dtype=np.intp)
    ends = np.minimum(starts + block, _panel_end(genes))
    mutual = bool(donor_limit[listed].any())
    rounds = 1 << (len(starts) - 1).bit_length()
    # Rounds differ in size, so progress counts pairs of blocks: that keeps time estimates true.
    done, pairs = 0, len(starts) * (len(starts) + 1) // 2
    for tasks in _rounds(starts, starts + leading, ends, rounds, mutual):
        search.offer(tasks)
        done += len(tasks)
        run.tick("comparing genes", done, pairs)
    positions = np.flatnonzero(depth[gene_at])
    return search, positions[np.argsort(gene_at[positions])] if by_row else positions


def _rounds(
    starts: Indexes, targets_end: Indexes, ends: Indexes, rounds: int, mutual: bool
) -> Iterator[Indexes]:
    """Round r pairs block a with a XOR r: every pair meets once, and no block twice in a round."""
    led = _panel_end(targets_end)
    donors = starts if mutual else targets_end // PANEL * PANEL
    blocks = np.arange(len(starts))
    yield np.stack([starts, led, donors, ends, 0 * blocks], axis=1)[:, None]
    # When targets are donors too, one pass serves both sides, and only the rest are left.
    remaining = led if mutual else donors
    flags = np.zeros((len(starts), 1), np.intp)
    as_first = np.stack([starts, led, remaining, ends], axis=1)
    as_second = np.stack([starts, led, donors, ends], axis=1)
    for offset in range(1, rounds):
        a = blocks[(blocks < blocks ^ offset) & (blocks ^ offset < len(blocks))]
        first, second, flag = as_first[a], as_second[a ^ offset], flags[: len(a)]
        parts = first[:, :2], second[:, 2:], flag + mutual, second[:, :2], first[:, 2:], flag
        yield np.concatenate(parts, axis=1).reshape(-1, 2, 5)


def _panel_end(position: Any) -> Any:
    return -(-position // PANEL) * PANEL
