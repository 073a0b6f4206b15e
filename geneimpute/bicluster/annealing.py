"""Anneal blocks from several starts, and keep the one least likely to be chance."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from .._kernels.bicluster import ANCHOR_GROUP, NUCLEUS_ROWS, Nucleator
from ..arrays import Indexes
from ..options import option
from .search import Block, Search, SearchOptions

Start = tuple[Indexes, Indexes]
# While a block grows, the further reward for each cell, in units of the block's variance.
GENEROSITY = 0.5
LEAST_GROWTH = 1.4
# Up to this many samples, a block is tried without each of them.
NARROW = 10


@dataclass(frozen=True)
class AnnealingOptions(SearchOptions):
    anchors: int = option(
        4096, "Cells tried as the nucleus of a bicluster; more find smaller ones.", minimum=1
    )
    starts: int = option(4, "Chains for each bicluster.", minimum=1, maximum=1000)
    stages: int = option(
        20, "Temperatures; each offers every line a move.", minimum=1, maximum=10**4
    )
    temperature: float = option(
        0.3, "At the start: per cell moved, in units of the block's variance.", minimum=0
    )
    cooling: float = option(0.8, "Factor from one stage to the next.", above=0, below=1)


def by_annealing(search: Search, options: AnnealingOptions) -> Iterator[Block]:
    """The next block of what is not yet covered, until there is none."""
    untried = nuclei(search, options.anchors)
    promising: list[Start] = []
    for first_stream in count(0, options.starts + 1):
        promising = [start for start in promising if _is_fresh(search, start)]
        promising += islice(untried, options.starts - len(promising))
        pruned = search.by_deletion()
        starts = promising + [(pruned.rows, pruned.columns)] * pruned.exists
        blocks = _chains(search, starts, options, first_stream)
        promising = [
            start for start, block in zip(promising, blocks, strict=False) if block.score > 0
        ]
        best = max([*blocks, pruned], key=lambda block: block.score)
        if best.score > 0:
            best = _grown(search, _unstuck(search, best, options), options)
        # Among blocks that chance explains, the score favours tiny ones.
        if best.score <= 0 and pruned.exists:
            best = pruned
        if not best.exists:
            return
        yield best


def _chains(
    search: Search,
    starts: list[Start],
    options: AnnealingOptions,
    first_stream: int | None = None,
    generosity: float = 0,
) -> list[Block]:
    """Without streams, the chains only descend."""
    run = search.run.quiet()
    schedule = options.stages, options.temperature * (first_stream is not None), options.cooling
    return [
        Block(*found)
        for first, stop in run.slabs("", len(starts), 4 * run.threads)
        for found in search.fresh.anneal(
            starts[first:stop], run.seed, (first_stream or 0) + first, *schedule, generosity
        )
    ]


def _unstuck(search: Search, block: Block, options: AnnealingOptions) -> Block:
    """A stray sample keeps out most of a narrow block's genes, and fits those that it lets in."""
    width = len(block.columns)
    if not options.min_samples < width <= NARROW:
        return block
    starts = [(block.rows, np.delete(block.columns, place)) for place in range(width)]
    return max([block, *_chains(search, starts, options)], key=lambda each: each.score)


def _grown(search: Search, block: Block, options: AnnealingOptions) -> Block:
    """A much larger block, if there is one that keeps half of the score.

    Where lines fit by degrees, the best score stops short of delta. A block that stands apart
    from the rest has little to gain, and stays pure.
    """
    (grown,) = _chains(search, [(block.rows, block.columns)], options, generosity=GENEROSITY)
    worthwhile = grown.volume >= LEAST_GROWTH * block.volume and 2 * grown.score >= block.score
    return grown if worthwhile else block


def nuclei(search: Search, anchors: int) -> Iterator[Start]:
    """Small blocks around random cells (csrc/nucleus.h), the best first, skipping the covered."""
    run, samples = search.run, search.values.shape[1]
    observed = np.flatnonzero(search.observed)
    cells = run.random(0).choice(observed, min(anchors, observed.size), replace=False)
    tried = cells.size
    cells = np.pad(cells, (0, -tried % ANCHOR_GROUP), mode="edge")
    places = np.stack(np.divmod(cells, samples), axis=1)
    rows = np.empty((cells.size, NUCLEUS_ROWS), np.intp)
    columns, scores = np.empty((cells.size, samples), bool), np.empty(cells.size)
    nucleator = Nucleator(
        search.values, search.scaled_delta, search.options.min_samples, run.threads, run.isa
    )
    for start, stop in run.slabs("seeking nuclei", cells.size, ANCHOR_GROUP * run.threads):
        part = slice(start, stop)
        nucleator.nuclei(places[part], rows[part], columns[part], scores[part])
    del nucleator, observed
    for best in np.argsort(-scores[:tried], kind="stable"):
        if scores[best] == -np.inf:
            return
        nucleus = rows[best][rows[best] >= 0], np.flatnonzero(columns[best])
        if _is_fresh(search, nucleus):
            yield nucleus


def _is_fresh(search: Search, start: Start) -> bool:
    covered = search.covered[start[0][:, None], start[1]]
    return bool(2 * np.count_nonzero(covered) < covered.size)
