"""Cheng and Church (2000): delete the lines that fit worst, then add those that fit."""

from collections.abc import Iterator

from .search import Block, Search, SearchOptions


def by_deletion(search: Search, options: SearchOptions) -> Iterator[Block]:
    """The next block of what is not yet covered, until there is none."""
    while (block := search.by_deletion()).exists:
        yield block
