"""Tables that are known by their first rows: Perseus's, TCGA's, Olink's, HTSeq's and STAR's."""

import re
from itertools import zip_longest

import numpy as np

from ...errors import InputError, some_of
from ..body import SUMMARY_ROWS, Layout
from ..grid import Grid
from ..headings import QUANTITIES, names_labels, plain_words
from ..tools import recognise

# A title, some lines of notes, and the format's own rows.
_MOST_ROWS_ABOVE = 20
_PERSEUS_ROW = re.compile(r"#!\{(.*?)\}(.*)", re.DOTALL)
_OLINK_FOOTER = re.compile(
    r"(?:max |plate |batch )?lod|missing data.*|normali[sz]ation|[lu]loq|assay warning|lowest .*",
    re.IGNORECASE,
)
_TCGA_CORNER = re.compile(r"(?:hybridization|sample|scan)[ ._]ref\b", re.IGNORECASE)
# In order of preference, with their units.
_TCGA_MEASURES = {
    "beta value": "proportion",
    "normalized count": "linear",
    "raw count": "counts",
    "raw counts": "counts",
    "reads per million mirna mapped": "linear",
    "read count": "counts",
    "signal": None,
}
_STRANDS = ["unstranded", "stranded_first", "stranded_second"]
_ONE_SAMPLE = "these are one sample's counts by strand, and 'unstranded' is taken: see `columns`"


def known_layout(grid: Grid) -> Layout | None:
    corners = grid.texts([0], slice(_MOST_ROWS_ABOVE))[0]
    found = (find(grid, corners) for find in (_perseus, _olink, _tcga, _counts))
    return next(filter(None, found), None)


def _perseus(grid: Grid, corners: list[str]) -> Layout | None:
    """Rows that begin with '#!{' type the columns and annotate the samples."""
    header = next((row for row, cell in enumerate(corners[1:]) if cell.startswith("#!{")), None)
    if header is None:
        return None
    names = grid.row(header)
    found = Layout("perseus", names, header + 1, head=[names], gap="NaN", found=recognise(names))
    found.leave_out_titles(header)
    while found.start < len(grid) and (row := _PERSEUS_ROW.match(grid.first_cell(found.start))):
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


def _olink(grid: Grid, corners: list[str]) -> Layout | None:
    """Samples are rows, under rows that describe each assay."""
    corners = [cell.lower().replace(" ", "") for cell in corners]
    if "olinkid" not in corners or "assay" not in corners or grid.options.header is False:
        return None
    header, starts = corners.index("olinkid"), grid.texts([0])[0]
    end = next((at for at, cell in enumerate(starts) if _OLINK_FOOTER.fullmatch(cell)), len(grid))
    ids, assays = grid.row(header), grid.row(corners.index("assay"))
    # The columns of plates and of warnings have no id, and go by their heading among the assays.
    names = [own or other for own, other in zip_longest(ids, assays, fillvalue="")]
    rows = (grid.trimmed_row(row) for row in (*range(header), *range(end, len(grid))))
    notes = [(cells[0], cells) for cells in rows if len(cells) > 2]
    data = [at for at, name in enumerate(ids) if name.startswith("OID")]
    grid.add_gap_marks(["No Data"])
    grid.keep(slice(end))
    units = "log2" if "npxdata" in corners else None  # Concentrations come in the same layout.
    return Layout("olink", names, header + 1, notes, 0, data, units=units)


def _tcga(grid: Grid, corners: list[str]) -> Layout | None:
    """Two header rows: the samples, then what was measured of each."""
    if len(grid) < 3 or grid.options.header is False or grid.options.transpose:
        return None
    top = next((row for row, cell in enumerate(corners[:-2]) if _TCGA_CORNER.match(cell)), None)
    if top is None and re.search(r"\d\W*$", grid.line(1)[-3:]):
        return None  # The usual case, settled quickly: the row ends in a number.
    top = top or 0
    above, below = grid.row(top), grid.trimmed_row(top + 1)
    width = len(below)
    if width < 2 or not np.isinf(grid.parse([top + 1], range(1, width), width).values).all():
        return None
    above = above if any(above[width:]) else above[:width]
    words = plain_words(below)
    kinds = list(dict.fromkeys(words[1:]))
    amounts = [kind for kind in kinds if QUANTITIES & set(kind.split())]
    repeats = len(set(above[1:]) - {""}) * len(kinds) == width - 1 >= 2 * len(kinds)
    if len(above) != width or not (_TCGA_CORNER.fullmatch(above[0]) or (amounts and repeats)):
        return None
    # A merged cell names a sample once, over its first column.
    samples = above.copy()
    for at in range(1, width):
        samples[at] = samples[at] or samples[at - 1]
    names = [below[0], *map(" ".join, zip(samples[1:], below[1:], strict=True))]
    found = Layout("tcga", names, top + 2, id_column=0, head=[above, below], titles=samples)
    found.leave_out_titles(top)
    if grid.options.columns:
        return found
    best = [kind for kind in _TCGA_MEASURES if kind in kinds][:1] or amounts or kinds
    if len(best) > 1:
        offered = some_of([f"`columns='* {below[words.index(kind)]}'`" for kind in best])
        raise InputError(f"each sample has columns of {len(kinds)} kinds: pass one of {offered}")
    found.data = [at for at in range(1, width) if words[at] == best[0]]
    found.units = _TCGA_MEASURES.get(best[0])
    if len(kinds) > 1:
        found.remarks.append(f"of each sample's columns, '{below[found.data[0]]}' is the data")
    return found


def _counts(grid: Grid, corners: list[str]) -> Layout | None:
    """With a header and a column for each sample they are a plain table."""
    corner, found = corners[0], None
    if corner == "N_unmapped" and grid.options.header is None:
        counts = grid.trimmed_row(0)[1:]
        if len(counts) == 3 and len(set(counts)) == 1:
            found = ["gene", *_STRANDS], 0
    gdc = corners[2:3] == ["N_unmapped"] and corner.startswith("#")
    if gdc and set(_STRANDS) <= set(grid.row(1)):  # as the Genomic Data Commons gives them
        found = grid.row(1), 2
    if found:
        data = [found[0].index("unstranded")]
        return Layout("star", *found, [], 0, data, units="counts", remarks=[_ONE_SAMPLE])
    if grid.options.header is None and {corner, grid.first_cell(len(grid) - 1)} & SUMMARY_ROWS:
        cells = grid.trimmed_row(0)
        if cells and cells[-1].isdecimal() and not names_labels(corner):
            return Layout(
                "table", list(range(len(cells))), id_column=0, named=False, units="counts"
            )
    return None
