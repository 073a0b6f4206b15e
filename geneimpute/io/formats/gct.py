"""GCT 1.2 and 1.3, which declare their sizes and their annotations."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...errors import InputError
from ..body import Layout
from ..options import ReadOptions
from ..table import Annotation, Table, distinct
from ..text.grid import Grid
from ..text.reading import unpadded_row
from ..text.writing import Page, head, labels, leading


def layout(grid: Grid, options: ReadOptions) -> Layout | None:
    version = grid.first_cell(0)
    if version not in ("#1.2", "#1.3"):
        return None
    sizes = " ".join(grid.row(1)).split() if len(grid) > 2 else []
    if version == "#1.2":
        sizes += ["1", "0"]
    if len(sizes) != 4 or not all(re.fullmatch(r"[0-9]{1,18}", size) for size in sizes):
        raise InputError(f"a GCT {version[1:]} file needs its sizes, then a header, after line 1")
    genes, samples, gene_notes, sample_notes = map(int, sizes)
    names, start = unpadded_row(grid.row(2)), 3 + sample_notes
    found = max(len(grid) - start, 0), max(len(names) - 1 - gene_notes, 0)
    if found != (genes, samples):
        cause = "it is cut off, or was edited" if found[0] < genes else "correct that line"
        raise InputError(
            f"{grid.place(1)} declares {genes} rows x {samples} samples, but the file has "
            f"{found[0]} x {found[1]}: {cause}"
        )
    rows = map(grid.row, range(3, min(start, len(grid))))
    data = list(range(1 + gene_notes, len(names)))
    return Layout("gct", names, start, [(cells[0], cells) for cells in rows], 0, data)


def page(table: Table) -> Page:
    """Version 1.2 if that can hold the annotations, since more programs read it."""
    genes, samples = table.annotations.genes, table.annotations.samples
    shape = "\t".join(map(str, table.values.shape))
    if not samples and [note.name.lower() for note in genes] in ([], ["description"]):
        own = table.annotations.format == "gct"
        ids = labels(table, "Name") if own else Annotation("Name", table.genes)
        notes = genes or (Annotation("Description", ["na"] * len(table.genes)),)
        sizes = f"#1.2\n{shape}\n"
    else:
        ids, notes = labels(table, "id"), genes
        sizes = f"#1.3\n{shape}\t{len(genes)}\t{len(samples)}\n"
    columns = leading(_distinct([ids, *notes]))
    return Page(table, sizes + head(table, columns, _distinct(samples), filler="na"), columns)


def _distinct(notes: Sequence[Annotation]) -> list[Annotation]:
    """cmapPy refuses a repeated name, as GEO's characteristics have."""
    names = distinct([note.name for note in notes])
    return [replace(note, name=name) for note, name in zip(notes, names, strict=True)]
