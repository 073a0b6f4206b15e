"""Anneal blocks from several starts, and keep the one least likely to be chance."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from .._kernels.bicluster import ANCHOR_GROUP, NUCLEUS_ROWS, Nucleator, is_fresh, mark
from ..arrays import Indexes, Mask
from ..options import option
from .search import Block, BlockSearch, SearchOptions

Start = tuple[Indexes, Indexes]
# A finished block is grown with this bonus for each cell, in units of its noise. It is the most
# that lets no stray gene into planted blocks.
GENEROSITY = 0.2
# Up to this many samples, a block is tried without each of them.
NARROW = 10
# For each block, a short chain runs from one nucleus for this many anchors. A faint block grows
# from only a few of the best hundreds, so while none beats chance, this many rounds are tried.
ANCHORS_PER_SCOUT, ROUNDS = 64, 8
# Scouts run this many at a time, whatever the threads.
BATCH = 16
# A chain's correlation wavers, so it aims this share of the way from min_correlation to 1.
AIM = 0.1
# With gaps, ways to compute a correlation differ a little. All should exceed min_correlation.
MARGIN = 0.06


@dataclass(frozen=True)
class AnnealingOptions(SearchOptions):
    min_correlation: float = option(
        0.5, "The mean correlation among a bicluster's genes exceeds this.", minimum=0, below=1
    )
    anchors: int = option(
        4096, "Cells tried as the nucleus of a bicluster; more find smaller ones.", minimum=1
    )
    starts: int = option(4, "Full chains for each bicluster.", minimum=1, maximum=1000)
    stages: int = option(
        20, "Temperatures; each offers every line a move.", minimum=1, maximum=10**4
    )
    temperature: float = option(
        0.3, "At the start: per cell moved, in units of the block's variance.", minimum=0
    )
    cooling: float = option(0.8, "Factor from one stage to the next.", above=0, below=1)


def by_annealing(search: BlockSearch, options: AnnealingOptions) -> Iterator[Block]:
    """The next block of what is not yet covered, until there is none."""
    covered = np.zeros(search.values.shape, bool)
    chains, pruned = _Chains(search, options), search.by_deletion()
    # Deletion leads to blocks that fill much of the matrix, in which no nucleus stands out.
    queue = dict(enumerate([_start(pruned)] * pruned.exists + nuclei(search, options.anchors)))
    scouts = max(options.anchors // ANCHORS_PER_SCOUT, options.starts)
    most = ROUNDS * scouts
    while True:
        scouted = _scouted(chains, queue, covered, scouts, most)
        most = most if any(block.score > 0 for block in scouted) else scouts
        taken = _next_block(chains, scouted) or _next_block(chains, [search.by_deletion()])
        if not taken:
            return
        candidate, block = taken
        yield block
        mark(covered, *_start(candidate))
        search.fresh.cover(candidate.rows, candidate.columns)


class _Chains:
    """Runs chains in parallel, each on a random stream of its own."""

    def __init__(self, search: BlockSearch, options: AnnealingOptions) -> None:
        self.search, self.options, self.streams = search, options, 0

    def scout(self, starts: list[Start]) -> list[Block]:
        """Half as long, and with only an estimate of the score."""
        stages = (self.options.stages + 1) // 2
        return self._run(starts, stages, self.options.temperature, roughly=True)

    def anneal(self, starts: list[Start]) -> list[Block]:
        return self._run(starts, self.options.stages, self.options.temperature)

    def descend(self, starts: list[Start], generosity: float = 0) -> list[Block]:
        return self._run(starts, self.options.stages, 0, generosity)

    def _run(
        self,
        starts: list[Start],
        stages: int,
        temperature: float,
        generosity: float = 0,
        roughly: bool = False,
    ) -> list[Block]:
        """Leaves out the chains that found no block."""
        run, options = self.search.run.quiet(), self.options
        schedule = stages, temperature, options.cooling, generosity, _above(options, AIM), roughly
        blocks = [
            Block(*outcome)
            for first, stop in run.slabs("", len(starts), 4 * run.threads)
            for outcome in self.search.fresh.anneal(
                starts[first:stop], run.seed, self.streams + first, *schedule
            )
        ]
        self.streams += len(starts)
        return [block for block in blocks if block.exists]


def _scouted(
    chains: _Chains, queue: dict[int, Start], covered: Mask, least: int, most: int
) -> list[Block]:
    """Rough blocks from `least` to `most` of the starts in the `queue`, the best first.

    The best nuclei can crowd into one block, so half are taken from outside those just scouted.
    """
    explored, waiting = covered.copy(), dict(queue)

    def in_turn(avoided: Mask) -> Iterator[Start]:
        for number, start in list(waiting.items()):
            if number in waiting and is_fresh(avoided, *start):
                # To the back: once the block that it leads to is covered, it may lead to another.
                queue[number] = queue.pop(number)
                yield waiting.pop(number)

    foremost, outside = in_turn(covered), in_turn(explored)
    blocks: list[Block] = []
    for tried in range(BATCH, most + BATCH, BATCH):
        starts = [*islice(foremost, BATCH // 2), *islice(outside, BATCH // 2)]
        for block in chains.scout(starts):
            blocks.append(block)
            if block.score > 0:
                mark(explored, *_start(block))
        if not starts or (tried >= least and any(block.score > 0 for block in blocks)):
            break
    return sorted(blocks, key=_merit, reverse=True)


def _above(options: AnnealingOptions, share: float) -> float:
    least = options.min_correlation
    return least + share * min(least, 1 - least)


def _next_block(chains: _Chains, scouted: list[Block]) -> tuple[Block, Block] | None:
    """The best block of the uncovered cells, and the part of it that is true of all cells."""
    search, options = chains.search, chains.options
    least, scouted = _above(options, MARGIN), [block for block in scouted if block.exists]
    for first in range(0, len(scouted), options.starts):
        starts = [_start(block) for block in scouted[first : first + options.starts]]
        # Annealing's random moves can lose a faint block, so each start is also improved greedily.
        if blocks := [*chains.anneal(starts), *chains.descend(starts)]:
            best = _grown(chains, _unstuck(chains, max(blocks, key=_merit)))
            # Covered cells can belie what the others suggest.
            block = search.trimmed(best, least)
            if block.exists and block.score >= min(best.score / 2, 2 * best.score):
                return best, block
    for best in scouted:
        if (block := search.trimmed(best, least)).exists:
            return best, block
    return None


def _merit(block: Block) -> tuple[float, float]:
    """Among blocks that chance explains, the score favours tiny ones, so their size counts too."""
    return max(block.score, 0), block.score + GENEROSITY / 2 * block.volume


def _unstuck(chains: _Chains, block: Block) -> Block:
    """Try a narrow block without each sample: one stray sample can keep most of its genes out."""
    width = len(block.columns)
    if not chains.options.min_samples < width <= NARROW:
        return block
    starts = [(block.rows, np.delete(block.columns, place)) for place in range(width)]
    return max([block, *chains.descend(starts)], key=_merit)


def _grown(chains: _Chains, block: Block) -> Block:
    """The block with the lines that nearly fit, unless that halves a positive score.

    The best score leaves out true members, since it is their best that set the block's noise.
    """
    for grown in chains.descend([_start(block)], GENEROSITY):
        if block.score <= 0 or 2 * grown.score >= block.score:
            return max(block, grown, key=lambda each: each.volume)
    return block


def nuclei(search: BlockSearch, anchors: int) -> list[Start]:
    """Small blocks around random cells (csrc/nucleus.h), the best first."""
    run, samples = search.run, search.values.shape[1]
    observed = np.flatnonzero(~np.isnan(search.values))
    cells = run.random(0).choice(observed, min(anchors, observed.size), replace=False)
    tried = cells.size
    cells = np.pad(cells, (0, -tried % ANCHOR_GROUP), mode="edge")
    places = np.stack(np.divmod(cells, samples), axis=1)
    rows = np.empty((cells.size, NUCLEUS_ROWS), np.intp)
    columns, scores = np.empty((cells.size, samples), bool), np.empty(cells.size)
    nucleator = Nucleator(search.fresh)
    for start, stop in run.slabs("seeking nuclei", cells.size, ANCHOR_GROUP * run.threads):
        part = slice(start, stop)
        nucleator.nuclei(places[part], rows[part], columns[part], scores[part])
    best = np.argsort(-scores[:tried], kind="stable")[: np.count_nonzero(scores[:tried] > -np.inf)]
    return [(rows[at].compress(rows[at] >= 0), columns[at].nonzero()[0]) for at in best.tolist()]


def _start(block: Block) -> Start:
    return block.rows, block.columns
