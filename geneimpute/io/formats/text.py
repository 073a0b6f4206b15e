"""Delimited text: ask each format for its layout, or else find a plain table's header."""

import numpy as np

from ...arrays import Doubles, Mask
from ...errors import InputError
from ..body import Layout, resembles_number
from ..files import Output
from ..grid import Grid
from ..headings import names_feature, names_labels, names_sample_annotation
from ..long import pivot
from ..pages import head, in_place, line, write_page
from ..table import Table
from ..tools import recognise
from .gct import arrange_pcl, gct_layout, refuse_cls
from .geo import series_layout
from .headers import known_layout

# Far more than any format's rows of sample annotations. It bounds the search in a file of prose.
_MOST_ROWS_ABOVE_DATA = 1000


def read(grid: Grid) -> Table:
    if grid.options.decimal is None:
        grid.find_decimal_mark()
    refuse_cls(grid)
    if layout := gct_layout(grid) or series_layout(grid) or known_layout(grid):
        return grid.table(layout)
    comments = np.flatnonzero(grid.first_bytes() == ord("#"))
    if 0 < len(comments) < len(grid):
        # Only a line that is no row of the table: a gene's name may begin with #.
        grid.drop(comments[grid.widths(comments) == 1])
    # A tool's table may hold more words than numbers, which would hide its header.
    first = grid.row(0)
    found = None if grid.options.header is False else recognise(first)
    layout, numeric = _plain_layout(grid, 0 if found else None)
    names = list(map(str, layout.names))
    layout.found = found = recognise(names) if names != first and layout.named else found
    grid.add_gap_marks(found.tool.gaps if found else ())
    if table := pivot(grid.below(layout.start, len(names)), names, found):
        return table
    _take_sample_rows(grid, layout, numeric)
    arrange_pcl(grid, layout)
    return grid.table(layout)


def write(table: Table, out: Output, separator: str = "\t") -> None:
    """TSV or CSV."""
    table = table.as_filed()
    if margins := table.margins():
        above = "".join(line(cells, separator) for cells in margins.head)
        write_page(out, table, above, in_place(table, margins.labelled), margins.gap, separator)
        if margins.foot:
            out.write("".join(line(cells, separator) for cells in margins.foot).encode())
    else:
        columns = in_place(table)
        rows = table.annotations.samples if holds_sample_rows(table) else ()
        write_page(out, table, head(table, columns, rows, separator), columns, separator=separator)


def holds_sample_rows(table: Table) -> bool:
    """A plain table keeps sample annotations around its header only if it had them there."""
    return table.annotations.format == "table" or table.margins() is not None


def _plain_layout(grid: Grid, header: int | None) -> tuple[Layout, Mask]:
    """With the columns that hold mostly numbers. `header` is its row, if that is known."""
    width = grid.usual_width()
    if grid.options.header is False:
        return Layout("table", list(range(width)), named=False), np.zeros(0, bool)
    sample = grid.below(0, width).sample()
    numbers = np.isfinite(sample).sum(axis=0)
    numeric = (numbers > 0) & (numbers >= np.isinf(sample).sum(axis=0))
    used = int((~np.isnan(sample)).any(axis=0).sum())
    if header is None:
        header = _find_header(grid, sample, numeric, used)
    layout = Layout("table", _full_header(grid, header, width), header + 1)
    for cells in map(grid.row, range(header)):
        if len(cells) == width > 2 and (not cells[0] or _spans_table(cells, used, width)):
            layout.sample_rows.append((cells[0], cells))
            layout.head.append(cells)
    layout.leave_out_titles(header - len(layout.head))
    layout.head.append(layout.names)
    return layout, numeric


def _find_header(grid: Grid, sample: Doubles, numeric: Mask, used: int) -> int:
    first, width = _first_row_of_numbers(grid, numeric), len(numeric)
    above = [grid.row(row) for row in range(first)]
    if wide := [row for row, cells in enumerate(above) if _spans_table(cells, used, width)]:
        return max(wide, key=lambda row: _likeness_to_header(above[row])) if wide[1:] else wide[0]
    if grid.options.header or _is_numeric_header(grid, first, sample[:, numeric]):
        return first
    raise _no_header(grid, first, above, width)


def _first_row_of_numbers(grid: Grid, numeric: Mask) -> int:
    """Or the last row that could be a header, if there is none."""
    width, last = len(numeric), min(len(grid), _MOST_ROWS_ABOVE_DATA)
    for start in range(0, last, 8):
        cells = grid.parse(slice(start, start + 8), range(width), width)
        values = cells.values[:, numeric]
        found = np.isfinite(values).sum(axis=1) > np.isinf(values).sum(axis=1)
        found &= cells.widths >= width
        if found.any():
            return start + int(found.argmax())
    return min(last, 10)


def _spans_table(cells: list[str], used: int, width: int) -> bool:
    filled = sum(map(bool, cells))
    fits = len(cells) in (width, max(width - 1, 2))
    if cells[0].startswith("#") and (not fits or cells[0] == "#"):
        return False
    if used <= 2:
        # A title is one cell too, but it is not the last one.
        return filled >= used or (bool(cells[-1]) and (len(cells) > 1 or " " not in cells[0]))
    return 2 * filled > used and len(cells) >= used - 1


def _likeness_to_header(cells: list[str]) -> tuple[bool, bool]:
    names = [cell for cell in cells[1:] if cell]
    corner = names_labels(cells[0])
    return len(set(names)) > len(names) * 3 // 4 or (corner and bool(cells[0])), corner


def _is_numeric_header(grid: Grid, row: int, sample: Doubles) -> bool:
    """As 'gene, 0, 7, 14' is, or distinct whole numbers above a table of fractions."""
    if row == len(grid):
        return False
    corner, *rest = grid.row(row)
    if names_labels(corner) or names_feature(corner):
        return True
    whole = all(cell.isdecimal() for cell in rest) and len(set(rest)) == len(rest) > 2
    finite = sample[np.isfinite(sample)]
    return whole and 2 * int(np.count_nonzero(finite % 1)) > finite.size


def _no_header(grid: Grid, first: int, above: list[list[str]], width: int) -> InputError:
    if first == len(grid) or width == 1:
        return InputError("no table of numbers was found: check the file, or name its `separator`")
    if above and sum(map(bool, above[-1])) > 1 and not above[-1][0].startswith("#"):
        return InputError(
            f"{grid.place(first - 1)} has {sum(map(bool, above[-1]))} names, too few to be the "
            f"header of rows with {width} fields"
        )
    return InputError(
        f"{grid.place(first)} holds numbers where sample names are expected: pass `header=False` "
        "if it is data, or `header=True` if those are the names"
    )


def _full_header(grid: Grid, header: int, width: int) -> list[str]:
    """R leaves out the heading of the row names. Separators may trail after either."""
    cells, rows = grid.row(header), grid.spread(header + 1)
    names = grid.trimmed_row(header)
    if 2 * np.count_nonzero(grid.widths(rows) > len(cells)) <= len(rows):
        return cells[: max(len(names), width)]
    first, second, last = (grid.texts([column], rows)[0] for column in (0, 1, len(names)))
    if not any(last) and names_labels(cells[0]):
        return cells
    widths = grid.parse(rows, [0], len(names) + 1).widths  # less the empty fields at their ends
    if 2 * np.count_nonzero(widths > len(names) + 1) > len(rows):
        return cells  # The rows are longer still, which is refused with its place.
    numbered = all(name.isdecimal() for name in first)
    numbers_next = np.isfinite(grid.parse(rows, [1], 2).values).sum() * 2 > sum(map(bool, second))
    if not any(last) or (names_labels(cells[0]) and numbers_next and not numbered):
        raise InputError(
            f"the header on {grid.place(header)} has {len(cells)} fields and the rows have "
            f"{width}: give each column a name"
        )
    return ["", *names]


def _take_sample_rows(grid: Grid, layout: Layout, numeric: Mask) -> None:
    """Rows under the header that hold words and no number, or have a name such as 'batch'."""
    width = len(layout.names)
    columns = [column for column in range(1, min(width, len(numeric))) if numeric[column]]
    while columns and layout.start < min(len(grid) - 1, _MOST_ROWS_ABOVE_DATA):
        cells, parsed = grid.row(layout.start), grid.parse([layout.start], columns, width)
        words = [cells[columns[at]] for at in np.flatnonzero(np.isinf(parsed.values))]
        wordy = len(words) > 1 and not np.isfinite(parsed.values).any()
        wordy = wordy and not any(map(resembles_number, words))
        if parsed.widths[0] != width or not (wordy or names_sample_annotation(cells[0])):
            return
        layout.sample_rows.append((cells[0], cells))
        layout.head.append(cells)
        layout.start += 1
