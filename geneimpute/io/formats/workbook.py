"""Workbooks. A sheet of xlsx, xls, xlsb or ods is read as tab-separated text, and xlsx is written.

The spreadsheet libraries keep 16 digits of a number where 17 are needed, so the parts are written
here. Every label is an inline string, which a spreadsheet never takes for a formula or a date.
"""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from html import escape
from itertools import compress
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from ...arrays import Indexes
from ...errors import InputError, OptionError, require, some_of
from ..files import File, Output, damage_in, padded, unpadded
from ..grid import Grid
from ..pages import Style, as_texts, in_place, line, sample_rows, write_rows
from ..table import Annotation, Table
from .text import read as read_text

Sheet = list[list[Any]]

SAMPLE_SHEET = "samples"
# Excel's limits.
MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 1_048_576, 16_384, 32_767

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
# Characters that XML cannot hold are spelt _xHHHH_, so text that looks like that is too.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
_CELL = re.compile(
    rb'<(\w+:)?c\b[^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>.*?</\1?c>', re.DOTALL
)
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,7})"')
# A sheet may span this many cells, and one more for each byte of its XML.
_FREE_CELLS = 500_000
# No table has so many empty rows, or columns, within it.
_EMPTY_ROWS, _EMPTY_COLUMNS = 500, 50


def read(file: File) -> Table:
    sheets, names, strays = _sheets(file)
    name = _choose(sheets, file.options.sheet)
    try:
        table = read_text(_grid(file, sheets[name]))
    except OptionError:
        raise
    except InputError as error:
        raise InputError(f"sheet '{name}': {error}") from None
    notes = table.annotations
    beside = _sample_sheet(sheets.get(SAMPLE_SHEET, []), table)
    unread = [
        f"'{each}'" for each in names if each != name and not (beside and each == SAMPLE_SHEET)
    ]
    cautions = list(notes.cautions)
    if np.isnan(table.values).any() and _has_uncalculated_formula(file):
        cautions.append(
            "the workbook has formulas with no saved result, which read as gaps: open it in a "
            "spreadsheet and save it again"
        )
    if strays:
        cautions.append(f"cell {some_of(strays)} lies far from any table, and is left out")
    left = f"only sheet '{name}' is read, and no output holds {some_of(unread, 20)}"
    return table.noting(
        samples=notes.samples + beside,
        format=notes.format if notes.zero_is_gap or notes.format == "olink" else "workbook",
        cautions=tuple(cautions),
        remarks=(left, *notes.remarks) if unread else notes.remarks,
    )


def first_grid(file: File) -> Grid:
    """The sheet of sample annotations, or else the first that is not empty."""
    sheets = _sheets(file)[0]
    return _grid(file, sheets.get(SAMPLE_SHEET) or next(filter(None, sheets.values()), []))


def _sheets(file: File) -> tuple[dict[str, Sheet], list[str], list[str]]:
    """The visible sheets, or the chosen one; the names of all; and the stray cells."""
    calamine, options = require("python_calamine", "excel"), file.options
    stream, strays = io.BytesIO(unpadded(file.content)), list[str]()
    with damage_in("a workbook"):
        if zipfile.is_zipfile(stream):
            parts = zipfile.ZipFile(stream).infolist()
            options.check_size(sum(part.file_size for part in parts), "the workbook, unpacked,")
            if not any(part.filename.startswith(("xl/", "content.xml")) for part in parts):
                raise InputError("this is a zip or npz archive, not a workbook: unpack it first")
            stream, strays = _without_strays(stream)
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and (options.sheet or sheet.visible == calamine.SheetVisibleEnum.Visible)
        ]
        if options.sheet:
            known = {str(number): name for number, name in enumerate(names, 1)}
            known |= {name.lower(): name for name in names}
            if options.sheet.lower() not in known:
                raise OptionError(
                    "sheet", f"must be one of {', '.join(names)}, not '{options.sheet}'"
                )
            names = [known[options.sheet.lower()], *{SAMPLE_SHEET}.intersection(names)]
        sheets = {}
        for name in names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            options.check_cells(sheet.total_height, sheet.total_width)
            sheets[name] = sheet.to_python(False, preserve_errors=True)
        return sheets, book.sheet_names, strays


def _has_uncalculated_formula(file: File) -> bool:
    stream = io.BytesIO(unpadded(file.content))
    if not zipfile.is_zipfile(stream):
        return False
    with damage_in("a workbook"), zipfile.ZipFile(stream) as archive:
        names = [name for name in archive.namelist() if name.startswith("xl/worksheets/sheet")]
        return any(b"<f" in xml and _UNCALCULATED.search(xml) for xml in map(archive.read, names))


def _choose(sheets: dict[str, Sheet], chosen: str | None) -> str:
    """The only sheet with many numbers in it."""
    if not sheets:
        raise InputError("the workbook has no visible sheet")
    counts = {
        name: sum(type(cell) in (float, int) for row in rows[:1000] for cell in row)
        for name, rows in sheets.items()
        if name != SAMPLE_SHEET
    }
    most = max(counts.values(), default=0)
    if chosen or not counts:
        return next(iter(sheets))
    if not most:
        return max(counts, key=lambda name: len(sheets[name]))
    # A sheet with under a tenth of the numbers is a legend or a summary.
    rivals = [name for name, count in counts.items() if 10 * count >= most]
    if len(rivals) > 1:
        names = some_of([f"'{name}'" for name in rivals], 10)
        raise InputError(f"several sheets hold numbers ({names}): name the `sheet`")
    return rivals[0]


def _text(cell: Any) -> str:
    if type(cell) is float:
        return repr(cell).removesuffix(".0")
    if type(cell) is bool:
        return str(cell).upper()
    return str(getattr(cell, "value", cell))


def _grid(file: File, rows: Sheet) -> Grid:
    lines = "".join(line(list(map(_text, row)), "\t") for row in rows)
    return Grid(file, padded(lines.encode()), "row", separator="tab", encoding=None)


def _sample_sheet(rows: Sheet, table: Table) -> tuple[Annotation, ...]:
    """The annotations that our own writer puts on a second sheet."""
    columns = [[_text(cell) for cell in column] for column in zip(*rows, strict=True)]
    if not columns or columns[0][1:] != list(table.samples):
        return ()
    return tuple(Annotation(name, cells) for name, *cells in columns[1:])


def _without_strays(file: io.BytesIO) -> tuple[io.BytesIO, list[str]]:
    """An xlsx workbook less the cells that lie far from its tables, and their places.

    The reader holds every cell from A1 to the farthest, so a slip at ZZ60000 would take gigabytes.
    """
    archive, mended, strays = zipfile.ZipFile(file), {}, list[str]()
    for part in archive.infolist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", part.filename):
            continue
        allowed = _FREE_CELLS + part.file_size
        if part.file_size > _FREE_CELLS:  # Too large to search for nothing.
            with archive.open(part) as stream:
                start = stream.read(8192)
            declared = _DIMENSION.search(start)
            if b' r="' not in start or (
                declared and _column(declared[1]) * int(declared[2]) <= allowed
            ):
                continue
        xml = archive.read(part)
        places = [(int(cell[3]), _column(cell[2])) for cell in _CELL.finditer(xml)]
        rows, columns = np.array(places or [(1, 1)]).T
        if rows.max() * columns.max() <= allowed:
            continue
        height, width = _before_gap(rows, _EMPTY_ROWS), _before_gap(columns, _EMPTY_COLUMNS)
        far = (rows > height) | (columns > width)
        if height * width > allowed or 2 * far.sum() > len(far):
            raise InputError(
                f"a sheet's {len(far):,} cells are scattered over {rows.max():,} rows and "
                f"{columns.max():,} columns: copy the table to a new workbook"
            )
        cells = list(compress(_CELL.finditer(xml), far))
        strays += [(cell[2] + cell[3]).decode() for cell in cells]
        bounds = [0, *(bound for cell in cells for bound in cell.span()), len(xml)]
        mended[part.filename] = b"".join(
            xml[a:b] for a, b in zip(bounds[::2], bounds[1::2], strict=True)
        )
    if not mended:
        return file, []
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for name in archive.namelist():
            target.writestr(name, mended.get(name) or archive.read(name))
    return copy, strays


def _column(letters: bytes) -> int:
    """From 1, for a name such as AB."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _before_gap(places: Indexes, gap: int) -> int:
    """The last place that is used before so many empty ones."""
    used = np.unique(places)
    ends = np.flatnonzero(np.diff(used) > gap)
    return int(used[ends[0] if len(ends) else -1])


def write(table: Table, out: Output) -> None:
    table = table.as_filed()
    columns, (rows, width), notes = in_place(table), table.values.shape, table.annotations.samples
    _check_room(rows + 1, width + len(columns.notes), "matrix")
    header = columns.among([note.name for note in columns.notes], as_texts(table.samples))
    texts = [["<row>"] * rows, *(_cells(note.values) for note in columns.notes), ["</row> "] * rows]
    with _workbook(out, ["matrix", *[SAMPLE_SHEET] * bool(notes)]) as archive:
        # At up to 40 bytes a cell, with labels, more may pass the 2 GB of a plain zip member.
        with _sheet(archive, 1, out.run.threads, large=table.values.size > 1 << 25) as sheet:
            sheet.write(_row(_cells(header)))
            style = Style("<c><v>", "</v></c>", "<c/>")
            write_rows(sheet, table.values, texts, [0, *columns.cuts, width], style)
        if notes:
            with _sheet(archive, 2) as sheet:
                for cells in sample_rows(table):
                    sheet.write(_row(_cells(cells)))


def write_results(rows: Sequence[Sequence[Any]], out: Output) -> None:
    """One sheet of results, in which numbers are numbers and all else is text."""
    _check_room(len(rows), len(rows[0]), "table")

    def cell(value: Any) -> str:
        if isinstance(value, Real) and not isinstance(value, bool) and isfinite(value):
            return f"<c><v>{value}</v></c>"
        return _cells([value])[0]

    with _workbook(out, ["results"]) as archive, _sheet(archive, 1) as sheet:
        sheet.file.writelines(_row(map(cell, row)) for row in rows)


def _check_room(rows: int, columns: int, what: str) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise InputError(
            f"a sheet holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns, too few for this "
            f"{what}: choose another format"
        )


@contextmanager
def _sheet(
    archive: zipfile.ZipFile, number: int, threads: int = 1, large: bool = False
) -> Iterator[Output]:
    with archive.open(f"xl/worksheets/sheet{number}.xml", "w", force_zip64=large) as part:
        part.write(f'{_XML}<worksheet xmlns="{_MAIN}"><sheetData>'.encode())
        yield Output(part, "", threads)
        part.write(b"</sheetData></worksheet>")


def _cells(values: Sequence[Any]) -> list[str]:
    cells = []
    for text in as_texts(values):
        if len(text) > LONGEST_TEXT:
            raise InputError(
                f"a cell holds {LONGEST_TEXT:,} characters, too few for '{text[:30]}...': choose "
                "another format"
            )
        safe = _UNSAFE.sub(lambda mark: f"_x{ord(mark[0]):04X}_", escape(text, quote=False))
        inline = f'<c t="inlineStr"><is><t xml:space="preserve">{safe}</t></is></c>'
        cells.append(inline if text else "<c/>")
    return cells


def _row(cells: Iterable[str]) -> bytes:
    return f"<row>{''.join(cells)}</row>\n".encode()


@contextmanager
def _workbook(out: Output, sheets: Sequence[str]) -> Iterator[zipfile.ZipFile]:
    """An archive with the parts that name the sheets and tie them together."""

    def relations(targets: Iterable[tuple[str, str]]) -> str:
        items = "".join(
            f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
            for number, (kind, target) in enumerate(targets, 1)
        )
        return (
            f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{items}</Relationships>'
        )

    paths = [f"worksheets/sheet{number}.xml" for number in range(1, len(sheets) + 1)]
    types = "".join(
        f'<Override PartName="/xl/{path}" ContentType="{_TYPE}.worksheet+xml"/>' for path in paths
    )
    entries = "".join(
        f'<sheet name="{name}" sheetId="{number}" r:id="rId{number}"/>'
        for number, name in enumerate(sheets, 1)
    )
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}.sheet.main+xml"/>'
        f"{types}</Types>",
        "_rels/.rels": relations([("officeDocument", "xl/workbook.xml")]),
        "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATIONS}">'
        f"<sheets>{entries}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": relations(("worksheet", path) for path in paths),
    }
    with zipfile.ZipFile(out.file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, xml in parts.items():
            with archive.open(name, "w") as part:
                part.write((_XML + xml).encode())
        yield archive
