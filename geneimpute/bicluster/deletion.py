"""Cheng and Church (2000): delete the lines that fit worst, then add those that fit."""

from collections.abc import Iterator

import numpy as np

from .search import Block, Search, SearchOptions


def by_deletion(search: Search, options: SearchOptions) -> Iterator[Block]:
    """The next block of what is not yet covered, until there is none."""
    rows, columns = (np.zeros(lines, bool) for lines in search.values.shape)
    while (block := search.by_deletion()).exists:
        may_overlap = rows[block.rows].any() and columns[block.columns].any()
        yield search.trimmed(block) if may_overlap else block
        rows[block.rows] = columns[block.columns] = True
        search.fresh.cover(block.rows, block.columns)
