"""The order in which the exact search compares genes. It affects only the speed.

Genes of like level and spread share a block. Two unrelated genes lie about
(level - level')^2 + spread^2 + spread'^2 apart, so blocks meet in that order: lists are then full
by the time that blocks of distant levels meet, and those can be passed over.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.neighbours import PANEL, earliest_rounds
from ..arrays import Doubles, Indexes, Mask
from ..core.runtime import Runtime
from ..core.survey import Survey

# Two blocks of this size stay in cache. Their number is bounded, since all pairs are listed.
BLOCK, MOST_BLOCKS = 128, 512
# So many blocks of targets keep a thread busy in most rounds.
BLOCKS_PER_THREAD = 12
# Below so many differences, planning takes longer than the search.
SMALL_SEARCH = 2e6
# A gene's spread is judged by at most so many samples.
SPREAD_SAMPLES = 64


@dataclass(frozen=True)
class SearchPlan:
    gene_at: Indexes
    # Rows of the arguments of csrc/screen.h's `offer`. Those of one round share no target.
    offers: Indexes
    round_starts: list[int]

    @classmethod
    def of(
        cls, values: Doubles, found: Survey, targets: Mask, donors: Mask, run: Runtime
    ) -> "SearchPlan":
        genes, leading = len(values), _whole_panels(int(targets.sum()))
        if genes * values.size < SMALL_SEARCH or not leading:
            offer = np.array([[0, leading, 0, _whole_panels(genes), 0]], np.intp)
            return cls(np.argsort(~targets), offer, [0, 1])
        # Targets have blocks of their own, so that pairs of mere donors cost nothing.
        size = max(BLOCK, _whole_panels(genes // MOST_BLOCKS))
        own_size = min(size, _whole_panels(leading // (BLOCKS_PER_THREAD * run.threads) + 1))
        starts = np.append(np.arange(0, leading, own_size), np.arange(leading, genes, size))
        bounds = np.append(starts, _whole_panels(genes))
        sizes = np.diff(starts, append=genes)

        level, spread = _levels_and_spreads(values, found)
        parts = (np.flatnonzero(targets), own_size), (np.flatnonzero(~targets), size)
        gene_at = np.concatenate([part[_alike(level[part], spread[part], n)] for part, n in parts])
        # Equal counts of gaps make the integers' loops over them predictable.
        block = np.repeat(np.arange(starts.size), sizes)
        gene_at = gene_at[np.argsort(block * (values.shape[1] + 1) + found.gene_counts[gene_at])]

        def mean(of_gene: Any) -> Doubles:
            return np.add.reduceat(of_gene[gene_at], starts, dtype=np.float64) / sizes

        level, variance = mean(level), mean(spread) ** 2
        needed = np.outer(mean(targets) > 0, mean(donors) > 0)
        mutual = np.triu(needed & needed.T, 1)
        taker, giver = np.nonzero(needed & ~mutual.T)
        order = np.argsort((level[taker] - level[giver]) ** 2 + variance[taker] + variance[giver])
        taker, giver = taker[order], giver[order]
        both = mutual[taker, giver]
        rounds = earliest_rounds(np.column_stack([taker, np.where(both, giver, taker)]), len(level))
        offers = np.column_stack(
            [bounds[taker], bounds[taker + 1], bounds[giver], bounds[giver + 1], both]
        )
        round_starts = [0, *np.cumsum(np.bincount(rounds)).tolist()]
        return cls(gene_at, offers[np.argsort(rounds)], round_starts)


def _levels_and_spreads(values: Doubles, found: Survey) -> tuple[Doubles, Doubles]:
    """In units of the values' range, so that no square overflows."""
    unit = (found.highest - found.lowest) or 1.0
    some = slice(None, None, values.shape[1] // SPREAD_SAMPLES + 1)
    level = found.gene_means - np.mean(found.sample_means)
    squares = values[:, some] - found.sample_means[some]
    squares -= level[:, None]
    squares /= unit
    np.fmax(np.square(squares, out=squares), 0, out=squares)
    return level / unit, np.sqrt(np.einsum("ij->i", squares) / squares.shape[1])


def _alike(level: Doubles, spread: Doubles, size: int) -> Indexes:
    """An order by classes of spread, and then by level, whose blocks are about as wide in both."""
    blocks = -(-level.size // size)
    if blocks < 2:
        return np.arange(level.size)
    classes = round(np.clip(np.sqrt(blocks * spread.std() / (level.std() + 1e-30)), 1, blocks))
    per_class = -(-blocks // classes) * size
    parts = np.split(np.argsort(spread), range(per_class, level.size, per_class))
    return np.concatenate([part[np.argsort(level[part])] for part in parts])


def _whole_panels(genes: int) -> int:
    return -(-genes // PANEL) * PANEL
