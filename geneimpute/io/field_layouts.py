"""The layouts that formats prescribe: GEO series matrix, GCT, PCL and CDT, and MaxQuant."""

import re

import numpy as np

from ..arrays import Indexes
from ..errors import InputError
from .grid import Grid
from .layout import Layout, plain_layout
from .options import ReadOptions

GEO_BEGIN, GEO_END = "!series_matrix_table_begin", "!series_matrix_table_end"
GEO_SAMPLE = "!Sample_"

# In order of preference.
MAXQUANT_PREFIXES = (
    "LFQ intensity ",
    "Reporter intensity corrected ",
    "Reporter intensity ",
    "Intensity ",
    "iBAQ ",
)
_MAXQUANT_FLAGS = ("reverse", "potential contaminant", "contaminant", "only identified by site")


def find_layout(grid: Grid, options: ReadOptions) -> Layout:
    first = grid.row(0)[0]
    if re.fullmatch(r"#1\.[23]", first):
        return _gct(grid, first)
    if first.lower().startswith(("!series_", GEO_SAMPLE.lower())):
        return _geo(grid)
    comments = np.flatnonzero(grid.first_bytes() == ord("#"))
    if len(comments) < len(grid):
        # Only a line that is no row of the table: a gene's name may begin with #.
        _drop(grid, comments[grid.widths(comments) == 1])
    layout = plain_layout(grid, options)
    names = [str(name).lower() for name in layout.names]
    if "gweight" in names or names[0] == "gid":
        _as_pcl(grid, layout, names)
    elif "protein ids" in names and "majority protein ids" in names:
        _as_maxquant(grid, layout, names, options)
    return layout


def _drop(grid: Grid, rows: Indexes) -> None:
    if len(rows):
        grid.keep(np.delete(np.arange(len(grid)), rows))


def _unpadded(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _gct(grid: Grid, version: str) -> Layout:
    sizes = " ".join(grid.row(1)).split() if len(grid) > 2 else []
    if version == "#1.2":
        sizes += ["1", "0"]
    if len(sizes) != 4 or not all(re.fullmatch(r"[0-9]{1,18}", size) for size in sizes):
        raise InputError(f"a GCT {version[1:]} file needs its sizes, then a header, after line 1")
    genes, samples, gene_notes, sample_notes = map(int, sizes)
    names, start = _unpadded(grid.row(2)), 3 + sample_notes
    found = max(len(grid) - start, 0), max(len(names) - 1 - gene_notes, 0)
    if found != (genes, samples):
        raise InputError(
            f"{grid.place(1)} declares {genes} rows x {samples} samples, but the file has "
            f"{found[0]} x {found[1]}: it is cut off, or was edited"
        )
    rows = map(grid.row, range(3, min(start, len(grid))))
    data = list(range(1 + gene_notes, len(names)))
    return Layout("gct", names, start, [(cells[0], cells) for cells in rows], 0, data)


def _geo(grid: Grid) -> Layout:
    marked = {row: grid.row(row) for row in np.flatnonzero(grid.first_bytes() == ord("!")).tolist()}
    places = {cells[0].lower(): row for row, cells in marked.items()}
    begin, end = places.get(GEO_BEGIN, len(grid)), places.get(GEO_END, 0)
    if end < begin + 2:
        raise InputError(f"the series matrix is cut off: it has no table that ends in {GEO_END}")
    names = _unpadded(grid.row(begin + 1))
    if end == begin + 2:
        raise InputError(
            f"this series matrix lists {len(names) - 1} samples but has no rows of data; GEO keeps "
            "sequencing results in the series' supplementary files"
        )
    sample_rows, series = [], []
    for row, cells in marked.items():
        if row < begin and cells[0].startswith(GEO_SAMPLE):
            sample_rows.append((cells[0].removeprefix(GEO_SAMPLE), cells))
        elif row < begin:
            series.append(_unpadded(cells))
    grid.keep(slice(end))
    data = list(range(1, len(names)))
    return Layout("geo", names, begin + 2, sample_rows, 0, data, original=series)


def _as_pcl(grid: Grid, layout: Layout, names: list[str]) -> None:
    """Everything up to the GWEIGHT column and the EWEIGHT row is annotation."""
    layout.format = "cdt" if names[0] == "gid" else "pcl"
    layout.id_column = int(names[0] == "gid" and len(names) > 1)
    weights = [column for column, name in enumerate(names) if name in ("gweight", "gorder")]
    if weights and max(weights) < len(names) - 1:
        layout.data = list(range(max(weights) + 1, len(names)))
    heads = grid.strings(slice(layout.start, layout.start + 100), [0])[0]
    count = max(
        (row + 1 for row, head in enumerate(heads) if head.upper() in ("EWEIGHT", "EORDER")),
        default=0,
    )
    rows = map(grid.row, range(layout.start, layout.start + count))
    layout.sample_rows += [(cells[0], cells) for cells in rows]
    layout.start += count


def _as_maxquant(grid: Grid, layout: Layout, names: list[str], options: ReadOptions) -> None:
    for prefix in MAXQUANT_PREFIXES:
        if data := [at for at, name in enumerate(names) if name.startswith(prefix.lower())]:
            layout.data = data
            break
    layout.format, layout.id_column = "maxquant", names.index("protein ids")
    # MaxQuant omits a row's last fields when they are empty, but never its number.
    layout.shortest = names.index("id") + 1 if "id" in names else None
    if options.drop_flagged:
        columns = [at for at, name in enumerate(names) if name in _MAXQUANT_FLAGS]
        flags = zip(*grid.strings(slice(layout.start, None), columns), strict=True)
        _drop(grid, layout.start + np.flatnonzero(["+" in row for row in flags]))
