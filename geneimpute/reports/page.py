"""Render a document as one HTML page, with no script and nothing to fetch."""

import base64
import io
import re
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from itertools import chain
from typing import TYPE_CHECKING

from ..core.report import versions
from .citations import references_in
from .parts import Listing, Part, Picture
from .wording import shown

if TYPE_CHECKING:
    from .document import Document

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
CSS_PIXELS_PER_INCH = 96
WIDE_INCHES = 6
WIDE_COLUMNS = 7
WIDE_LETTERS = 80
NUMBER = re.compile(r"[-+\d.,e%]*")


def render(document: "Document") -> str:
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
