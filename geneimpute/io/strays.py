"""Remove the cells of an xlsx workbook that lie far from its tables.

The reader holds every cell from A1 to the farthest one, so a slip at ZZ60000 would take gigabytes.
"""

import io
import re
import zipfile

import numpy as np

from ..arrays import Indexes
from ..errors import InputError

_CELL = re.compile(
    rb'<(\w+:)?c\b[^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>.*?</\1?c>', re.DOTALL
)
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,7})"')
# A sheet may span this many cells, and one more for each byte of its XML.
_FREE_CELLS = 500_000
# No table has so many empty rows, or columns, within it.
_EMPTY_ROWS, _EMPTY_COLUMNS = 500, 50


def without_strays(file: io.BytesIO) -> tuple[io.BytesIO, list[str]]:
    """The workbook, and the places of the cells that were removed."""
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
