"""A report: the facts for scripts, and one HTML page with no script and nothing to fetch."""

import base64
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from itertools import chain
from typing import Any

from .._system.files import PathLike
from ..core.report import envelope, versions
from ..io.writing import is_page, write_json, write_text
from .wording import references_in, shown

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
CSS_PIXELS_PER_INCH = 96
WIDE_INCHES = 6
WIDE_COLUMNS = 7
WIDE_LETTERS = 80
NUMBER = re.compile(r"[-+\d.,e%]*")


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


def fact_listing(title: str, facts: Mapping[str, Any]) -> Listing:
    """A row for each fact, however deeply it is nested."""
    return Listing(title, [*_fact_rows(facts, "")])


def _fact_rows(facts: Mapping[str, Any], prefix: str) -> Iterator[dict[str, Any]]:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            yield from _fact_rows(value, f"{prefix}{name}: ")
        elif value is not None:
            yield {"name": f"{prefix}{name}", "value": value}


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
    warnings: Sequence[str] = ()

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
            write_text(path, render(self))
        else:
            write_json(path, self.to_dict())


def render(document: Document) -> str:
    title = escape(document.title)
    tiles = "".join(
        f"<div><b>{escape(figure)}</b>{escape(caption)}</div>"
        for caption, figure in document.headline.items()
    )
    sections = "\n".join(
        f'<h2>{escape(name)}</h2>\n<div class="grid">{"".join(map(_part, parts))}</div>'
        for name, parts in document.sections.items()
        if parts
    )
    software = ", ".join(f"{name} {number}" for name, number in versions().items())
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{title} {escape(document.source)}</title>
<style>{files(__package__).joinpath("page.css").read_text()}</style>
</head>
<body>
<h1>{title}</h1>
<p class="source">{escape(document.source)}</p>
<div class="tiles">{tiles}</div>
{_items("warnings", document.warnings)}
{sections}
<h2>Methods</h2>
<p class="methods">{escape(document.methods)}</p>
{_items("references", references_in(document.methods))}
<footer>{escape(software)}</footer>
</body>
</html>
"""


def _items(kind: str, texts: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(text)}</li>" for text in texts)
    return f'<ul class="{kind}">{items}</ul>' if items else ""


def _part(part: Part) -> str:
    if isinstance(part, Listing) and not part.rows:
        return ""
    body, wide = _image(part) if isinstance(part, Picture) else _table(part)
    return (
        f'<figure class="{"wide" if wide else "half"}"><h3>{escape(part.title)}</h3>{body}'
        f"<figcaption>{escape(part.caption)}</figcaption></figure>\n"
    )


def _image(picture: Picture) -> tuple[str, bool]:
    figure, png = picture.draw(), io.BytesIO()
    figure.savefig(png, format="png", dpi=2 * CSS_PIXELS_PER_INCH)
    inches = figure.get_figwidth()
    return (
        f'<img alt="{escape(picture.title)}" width="{inches * CSS_PIXELS_PER_INCH:.0f}" '
        f'src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">',
        inches > WIDE_INCHES,
    )


def _table(listing: Listing) -> tuple[str, bool]:
    columns = {name: [shown(row[name]) for row in listing.rows] for name in listing.rows[0]}
    sides = [
        ' class="number"' if all(map(NUMBER.fullmatch, cells)) else "" for cells in columns.values()
    ]

    def line(tag: str, cells: Iterable[str]) -> str:
        pairs = zip(sides, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{side}>{escape(c)}</{tag}>" for side, c in pairs) + "</tr>"

    body = "\n".join(line("td", cells) for cells in zip(*columns.values(), strict=True))
    return (
        f'<div class="scroll"><table><thead>{line("th", columns)}</thead>'
        f"<tbody>{body}</tbody></table></div>",
        len(columns) > WIDE_COLUMNS or max(map(len, chain(*columns.values()))) > WIDE_LETTERS,
    )
