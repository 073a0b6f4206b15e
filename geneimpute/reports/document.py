"""A report: the facts for scripts, and the parts of the page that shows them to people."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .._system.files import PathLike
from ..core.report import envelope, versions
from ..io.output import is_page, write_json, write_text
from .citations import references_in
from .parts import Part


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
            **envelope(self.kind, self.source),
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
