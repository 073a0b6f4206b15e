"""A report: the facts for scripts, and the parts of the page that shows them to people."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..imputation.report import versions
from ..io.output import PathLike, is_page, write_json, write_text
from .citations import references_in

FORMAT_VERSION = 1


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


@dataclass(frozen=True)
class Document:
    """All text is plain: the page escapes it.

    kind: the subcommand whose result this is.
    source: the name of the input.
    headline: a few figures for the top of the page, by their captions.
    methods: a paragraph for a paper. The works that it cites are found by author and year.
    """

    kind: str
    title: str
    source: str
    facts: dict[str, Any]
    headline: dict[str, str]
    methods: str
    sections: dict[str, list[Part]]
    warnings: Sequence[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "input": self.source,
            **self.facts,
            "warnings": list(self.warnings),
            "methods_paragraph": self.methods,
            "references": references_in(self.methods),
            "versions": versions(),
        }

    def write(self, path: PathLike) -> None:
        """A page if the name ends in .html or .htm, else JSON."""
        if is_page(path):
            from .page import render

            write_text(path, render(self))
        else:
            write_json(path, self.to_dict())
