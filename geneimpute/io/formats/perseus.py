"""Perseus's matrices, whose rows that begin with '#!{' type the columns and annotate samples."""

import re

from ...core.headings import names_labels
from ..options import ReadOptions
from ..text.grid import Grid
from ..text.layout import Layout

_ROW = re.compile(r"#!\{(.*?)\}(.*)", re.DOTALL)


def layout(grid: Grid, options: ReadOptions) -> Layout | None:
    if len(grid) < 2 or not grid.first_cell(1).startswith("#!{"):
        return None
    names = grid.row(0)
    found = Layout("perseus", names, 1, head=[names], gap="NaN")
    while found.start < len(grid) and (row := _ROW.match(grid.first_cell(found.start))):
        cells = grid.row(found.start)
        found.head.append(cells)
        found.start += 1
        name, cells = row[1], [row[2], *cells[1 : len(names)]]
        if name == "Type":
            found.data = [at for at, kind in enumerate(cells) if kind == "E"] or None
            texts = [at for at, kind in enumerate(cells) if kind == "T"]
            labels = [at for at in texts if names_labels(names[at])] or texts
            ids = [at for at in labels if names[at].lower().endswith(("id", "ids"))]
            found.id_column = next(iter(ids or labels), None)
            found.labelled = bool(texts) or not found.data
        elif name[:2] in ("C:", "N:"):
            found.sample_rows.append((name[2:], cells))
    return found
