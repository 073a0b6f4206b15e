"""What a page's sections are made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Picture:
    """`draw` gives a figure. It is called only for a page, so JSON needs no Matplotlib."""

    title: str
    caption: str
    draw: Callable[[], Any]


@dataclass(frozen=True)
class Listing:
    """A table, from rows that share their keys."""

    title: str
    rows: Sequence[Mapping[str, Any]]
    caption: str = ""


Part = Picture | Listing
