"""Write an xlsx workbook.

The spreadsheet libraries keep 16 digits of a number where 17 are needed, so the parts are written
here. Every label is an inline string, which a spreadsheet never takes for a formula or a date.
"""

import re
import zipfile
from collections.abc import Iterable, Sequence
from html import escape
from itertools import chain
from math import isfinite
from numbers import Real
from typing import IO, Any

from ...core.runtime import Runtime
from ...errors import InputError
from ..table import Table
from ..text.writing import Style, as_texts, blocks, in_place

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


def write(table: Table, file: IO[bytes], run: Runtime) -> None:
    table = table.as_filed()
    columns, (rows, width) = in_place(table), table.values.shape
    _check_room(rows + 1, width + len(columns.notes), "matrix")
    header = columns.among([note.name for note in columns.notes], as_texts(table.samples))
    texts = [["<row>"] * rows, *(_cells(note.values) for note in columns.notes), ["</row> "] * rows]
    style = Style("<c><v>", "</v></c>", "<c/>")
    body = blocks(table.values, texts, [0, *columns.cuts, width], style, run)
    sheets: dict[str, Iterable[Any]] = {"matrix": chain([_row(header)], body)}
    if notes := table.annotations.samples:
        cells = zip(table.samples, *(note.values for note in notes), strict=True)
        sheets[SAMPLE_SHEET] = map(_row, chain([["sample", *(note.name for note in notes)]], cells))

    # At up to 40 bytes a cell, with labels, more may pass the 2 GB of a plain zip member.
    _save(file, sheets, large=table.values.size > 1 << 25)


def write_rows(rows: Sequence[Sequence[Any]], file: IO[bytes]) -> None:
    """One sheet of results, in which numbers are numbers and all else is text."""
    _check_room(len(rows), len(rows[0]), "table")

    def cell(value: Any) -> str:
        if isinstance(value, Real) and not isinstance(value, bool) and isfinite(value):
            return f"<c><v>{value}</v></c>"
        return _cells([value])[0]

    lines = (f"<row>{''.join(map(cell, row))}</row>\n".encode() for row in rows)
    _save(file, {"results": lines}, large=False)


def _check_room(rows: int, columns: int, what: str) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise InputError(
            f"a sheet holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns, too few for this "
            f"{what}: choose another format"
        )


def _save(file: IO[bytes], sheets: dict[str, Iterable[Any]], large: bool) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, xml in _package(list(sheets)).items():
            with archive.open(name, "w") as part:
                part.write((_XML + xml).encode())
        for number, content in enumerate(sheets.values(), 1):
            with archive.open(f"xl/worksheets/sheet{number}.xml", "w", force_zip64=large) as part:
                part.write(f'{_XML}<worksheet xmlns="{_MAIN}"><sheetData>'.encode())
                part.writelines(content)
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


def _row(values: Sequence[Any]) -> bytes:
    return f"<row>{''.join(_cells(values))}</row>\n".encode()


def _package(sheets: Sequence[str]) -> dict[str, str]:
    """The parts that name the sheets and tie them together."""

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
    return {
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
