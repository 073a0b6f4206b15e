"""GEO's series matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import InputError
from ..body import Layout
from ..options import ReadOptions
from ..table import Annotation, Table
from ..text.grid import START, Grid
from ..text.reading import unpadded_row
from ..text.writing import Page, as_texts, labels, leading

_BEGIN, _END, _SAMPLE = "!series_matrix_table_begin", "!series_matrix_table_end", "!Sample_"


def layout(grid: Grid, options: ReadOptions) -> Layout | None:
    if not grid.first_cell(0).lower().startswith(("!series_", "!sample_")):
        return None
    starts = grid.lines[:, START] + (grid.first_bytes() == ord('"'))
    marked = {row: grid.row(row) for row in np.flatnonzero(grid.text[starts] == ord("!")).tolist()}
    places = {cells[0].lower(): row for row, cells in marked.items()}
    begin, end = places.get(_BEGIN, len(grid)), places.get(_END, 0)
    if end < begin + 2:
        raise InputError(f"the series matrix is cut off: it has no table that ends in {_END}")
    names = unpadded_row(grid.row(begin + 1))
    if end == begin + 2:
        raise InputError(
            f"this series matrix lists {len(names) - 1} samples but has no rows of data; GEO keeps "
            "sequencing results in the series' supplementary files"
        )
    sample_rows, series = [], []
    for row, cells in marked.items():
        if row < begin and cells[0].startswith(_SAMPLE):
            sample_rows.append((cells[0].removeprefix(_SAMPLE), cells))
        elif row < begin:
            series.append(unpadded_row(cells))
    grid.keep(slice(end))
    data = list(range(1, len(names)))
    return Layout("geo", names, begin + 2, sample_rows, 0, data, original=series)


def lost(table: Table) -> tuple[Annotation, ...]:
    return table.annotations.genes


def page(table: Table) -> Page:
    """With the lines that GEOquery needs, if the table lacks them."""
    notes = table.annotations
    series = list(notes.original) if notes.format == "geo" else []
    for key in ("!Series_title", "!Series_summary"):
        if len(series) < 2 and key not in [cells[0] for cells in series]:
            series.append([key, "unknown"])
    names = as_texts(table.samples)
    needed = {"title": names, "geo_accession": names, "platform_id": ["unknown"] * len(names)}
    present = {note.name for note in notes.samples}
    rows = [(name, cells) for name, cells in needed.items() if name not in present]
    head = [_line(key, cells or [""]) for key, *cells in series] + ["\n"]
    head += [_line(_SAMPLE + name, cells) for name, cells in rows]
    head += [_line(_SAMPLE + note.name, note.values) for note in notes.samples]
    head += [_BEGIN + "\n", _line('"ID_REF"', names)]
    columns = leading([labels(table, "ID_REF")])
    return Page(table, "".join(head), columns, gap="null", tail=_END + "\n")


def _line(key: str, cells: Sequence[Any]) -> str:
    texts = ('"' + cell.replace('"', '""') + '"' for cell in as_texts(cells))
    return "\t".join([key, *texts]) + "\n"
