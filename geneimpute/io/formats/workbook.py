"""Workbooks (xlsx, xls, xlsb or ods). A sheet is read as tab-separated text; `xlsx` writes."""

import io
import re
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np

from ..._system.files import PathLike
from ...arrays import Indexes
from ...core.runtime import Runtime
from ...errors import InputError, OptionError, require, some_of
from ..content import Bytes, damage_in, padded, unpadded
from ..options import ReadOptions
from ..table import Annotation, Table
from ..text.grid import Grid
from ..text.reading import read_text
from ..text.writing import quoted
from .xlsx import SAMPLE_SHEET, write

__all__ = ["first_grid", "read", "write"]

Sheet = list[list[Any]]

_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
_CELL = re.compile(
    rb'<(\w+:)?c\b[^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>.*?</\1?c>', re.DOTALL
)
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,7})"')
# A sheet may span this many cells, and one more for each byte of its XML.
_FREE_CELLS = 500_000
# No table has so many empty rows, or columns, within it.
_EMPTY_ROWS, _EMPTY_COLUMNS = 500, 50


def read(content: Bytes, path: PathLike, options: ReadOptions, run: Runtime) -> Table:
    sheets, names, strays = _sheets(content, options)
    name = _choose(sheets, options.sheet)
    try:
        table = read_text(_grid(sheets[name], options, run), options)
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
    if np.isnan(table.values).any() and _has_uncalculated_formula(content):
        cautions.append(
            "the workbook has formulas with no saved result, which read as gaps: open it in a "
            "spreadsheet and save it again"
        )
    if strays:
        cautions.append(f"cell {some_of(strays)} lies far from any table, and is left out")
    left = [f"only sheet '{name}' is read, and no output holds {some_of(unread, 20)}"] * bool(
        unread
    )
    notes = replace(
        notes,
        samples=notes.samples + beside,
        format=notes.format if notes.zero_is_gap or notes.format == "olink" else "workbook",
        cautions=tuple(cautions),
        remarks=(*left, *notes.remarks),
    )
    return replace(table, annotations=notes)


def first_grid(content: Bytes, options: ReadOptions, run: Runtime) -> Grid:
    """The sheet of sample annotations, or else the first that is not empty."""
    sheets = _sheets(content, options)[0]
    return _grid(sheets.get(SAMPLE_SHEET) or next(filter(None, sheets.values()), []), options, run)


def _sheets(content: Bytes, options: ReadOptions) -> tuple[dict[str, Sheet], list[str], list[str]]:
    """The visible sheets, or the chosen one; the names of all; and the stray cells."""
    calamine = require("python_calamine", "excel")
    file, strays = io.BytesIO(unpadded(content)), list[str]()
    with damage_in("a workbook"):
        if zipfile.is_zipfile(file):
            parts = zipfile.ZipFile(file).infolist()
            options.check_size(sum(part.file_size for part in parts), "the workbook, unpacked,")
            if not any(part.filename.startswith(("xl/", "content.xml")) for part in parts):
                raise InputError("this is a zip or npz archive, not a workbook: unpack it first")
            file, strays = _without_strays(file)
        file.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(file)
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


def _has_uncalculated_formula(content: Bytes) -> bool:
    file = io.BytesIO(unpadded(content))
    if not zipfile.is_zipfile(file):
        return False
    with damage_in("a workbook"), zipfile.ZipFile(file) as archive:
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


def _grid(rows: Sheet, options: ReadOptions, run: Runtime) -> Grid:
    lines = ["\t".join(quoted([_text(cell) for cell in row], "\t")) + "\n" for row in rows]
    plain = replace(options, separator="tab", encoding=None)
    return Grid(padded("".join(lines).encode()), plain, run, unit="row")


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
    archive, mended, strays = zipfile.ZipFile(file), {}, []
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
        pieces, done = [], 0
        for cell, stray in zip(_CELL.finditer(xml), far, strict=True):
            if stray:
                pieces.append(xml[done : cell.start()])
                strays.append((cell[2] + cell[3]).decode())
                done = cell.end()
        mended[part.filename] = b"".join([*pieces, xml[done:]])
    if not mended:
        return file, []
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for name in archive.namelist():
            target.writestr(name, mended.get(name) or archive.read(name))
    return copy, strays


def _column(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - 64
    return number


def _before_gap(places: Indexes, gap: int) -> int:
    used = np.unique(places)
    ends = np.flatnonzero(np.diff(used) > gap)
    return int(used[ends[0] if len(ends) else -1])
