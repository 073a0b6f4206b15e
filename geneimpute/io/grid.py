"""Delimited text as rows of cells, with its separator and decimal mark worked out."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import text as kernels
from ..arrays import Doubles, Indexes
from ..errors import InputError, OptionError
from .body import Layout, read_body
from .files import BYTES_AT_ONCE, Bytes, File, in_threads, padded, unpadded
from .options import SEPARATORS
from .pages import restored
from .table import Table

Rows = slice | Indexes | list[int]
# The columns of `Grid.lines`, as in the kernels' gi_line.
START, STOP, NUMBER, ODD_QUOTES = range(4)

# Enough rows for a majority on the separator and on each column's kind, at a fixed cost.
_SAMPLE_BYTES, _SAMPLE_ROWS = 100_000, 200
# Quotes that lie more lines apart than this are strays, not the ends of one cell.
_LINES_IN_A_CELL = 100
# Making this many strings at a time, or one thread this many numbers, lets Ctrl-C through.
_STRINGS_AT_ONCE, _CELLS_AT_ONCE = 1 << 18, 1 << 21
# What a line takes in the index, and a heading as a Python string with its lists.
_LINE_BYTES, _FIELD_BYTES = 32, 128
# So many numbers may look like grouped thousands by chance.
_FEW = 5
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Numbers(NamedTuple):
    """Parsed rows. A gap is NaN; text is infinity, and `faults` counts it by row."""

    values: Doubles
    widths: Indexes
    faults: Indexes

    @classmethod
    def empty(cls, rows: int, columns: int) -> "Numbers":
        return cls(np.empty((rows, columns)), *np.empty((2, rows), np.intp))

    def of(self, rows: slice) -> "Numbers":
        return Numbers(self.values[rows], self.widths[rows], self.faults[rows])


class Grid:
    """Rows are the lines that are not blank. `unit` is what errors call one.

    They are those of the file, or of `content`. `changes` replace some of the file's options.
    """

    # What `below` sets: the fields that a row must have at most, and at least.
    width = shortest = 0
    ahead: "ReadAhead | None" = None

    def __init__(
        self, file: File, content: Bytes | None = None, unit: str = "line", **changes: Any
    ) -> None:
        self.options = options = replace(file.options, **changes)
        self.text = _as_utf8(file.content if content is None else content, options.encoding)
        self.run, self.unit = file.run, unit
        lines = self._find_lines()
        self.lines = lines[bisect_right(lines[:, NUMBER], options.skip_lines) :]
        if not len(self):
            raise InputError("the file has no rows")
        self.marks = b""
        self.add_gap_marks(options.gap_marks())
        self.point = options.decimal or "."
        self.separator = SEPARATORS.get(options.separator or "", "")
        if not self.separator:
            self._find_separator()
        self._join_quoted_lines()

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row, NUMBER]}"

    def first_bytes(self) -> Bytes:
        return self.text[self.lines[:, START]]

    def add_gap_marks(self, marks: Sequence[str]) -> None:
        self.marks += b"".join(mark.encode().lower() + b"\0" for mark in marks)

    def keep(self, rows: Rows) -> None:
        self.lines = self._lines(rows)

    def drop(self, rows: Indexes) -> None:
        if len(rows):
            self.keep(np.delete(np.arange(len(self)), rows))

    def line(self, row: int) -> str:
        try:
            return self.text[self.lines[row, START] : self.lines[row, STOP]].tobytes().decode()
        except UnicodeDecodeError:
            raise _not_utf8(self.place(row)) from None

    def first_cell(self, row: int) -> str:
        return self._strings(self.lines[row][None], [0])[0][0]

    def spread(self, start: int = 0) -> Indexes:
        """Rows spread evenly from `start` on; all of them in a small file."""
        count = min(max(_SAMPLE_BYTES * len(self) // len(self.text), 10), _SAMPLE_ROWS)
        return np.arange(start, len(self), max((len(self) - start) // count, 1))

    def widths(self, rows: Rows) -> Indexes:
        widths = kernels.widths(self.text, self._lines(rows), ord(self.separator), self.run.isa)
        self._check_count(int(widths.max(initial=0)), _FIELD_BYTES, "fields on one line")
        return widths

    def usual_width(self) -> int:
        """The commonest number of fields, comments aside; the larger on a tie."""
        rows = self.spread()
        plain = rows[self.text[self.lines[rows, START]] != ord("#")]
        counts = np.bincount(self.widths(plain if len(plain) else rows))
        return len(counts) - 1 - int(counts[::-1].argmax())

    def row(self, row: int) -> list[str]:
        line = self.lines[row][None]
        cells = [cell for (cell,) in self._strings(line, range(self.widths([row])[0]))]
        return restored(cells) if self.separator == "," else cells

    def trimmed_row(self, row: int) -> list[str]:
        """Without the empty cells that a spreadsheet adds to make all rows equally long."""
        cells = self.row(row)
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def rows(self) -> list[list[str]]:
        return list(map(self.row, range(len(self))))

    def texts(
        self, columns: Sequence[int], rows: Rows | None = None, strip: bool = True
    ) -> list[list[str]]:
        """The text of each column. Cells that a row lacks are empty."""
        found: list[list[str]] = [[] for _ in columns]
        lines = self.lines if rows is None else self._lines(rows)
        step = _STRINGS_AT_ONCE // (max(columns, default=0) + 1) + 1
        for start in range(0, len(lines) if columns else 0, step):
            parts = self._strings(lines[start : start + step], columns, strip)
            for column, part in zip(found, parts, strict=True):
                column += part
        return list(map(restored, found)) if self.separator == "," else found

    def dialect(self) -> tuple[int, int, bytes]:
        return ord(self.separator), ord(self.point), self.marks

    def parse(
        self, rows: Rows, columns: Sequence[int], width: int, out: Numbers | None = None
    ) -> Numbers:
        """The numbers in some of the `width` columns."""
        lines, run = self._lines(rows), self.run
        out = out or Numbers.empty(len(lines), len(columns))
        slots = _slots(columns, width)
        kernels.parse(self.text, lines, *self.dialect(), slots, *out, run.threads, run.isa)
        return out

    def below(self, start: int, width: int) -> "Grid":
        """The rows from `start` on, under a header of this width: the `Cells` of a table."""
        rows = copy(self)
        rows.lines, rows.width, rows.shortest = self.lines[start:], width, width
        return rows

    def sample(self) -> Doubles:
        return self.parse(self.spread(), range(self.width), self.width).values

    def verbatim(self, columns: Sequence[int]) -> list[list[str]]:
        return self.texts(columns, strip=self.separator != "\t")

    def keys(self, column: int) -> Indexes:
        separator, run = ord(self.separator), self.run
        slots = _slots([column], column + 1)
        return kernels.hashes(self.text, self.lines, separator, slots, run.threads, run.isa)

    def numbers(self, columns: Sequence[int]) -> tuple[Doubles, Indexes]:
        """Of all rows, which must have the header's fields; and the rows that hold text."""
        ahead = self.ahead and self.ahead.result(self, columns)
        found, done = ahead or (Numbers.empty(len(self), len(columns)), 0)
        step = self.run.threads * _CELLS_AT_ONCE // self.width + 1
        for rows in (slice(start, start + step) for start in range(done, len(self), step)):
            self.parse(rows, columns, self.width, found.of(rows))
        if found.widths.min() < self.shortest or found.widths.max() > self.width:
            row = int(((found.widths < self.shortest) | (found.widths > self.width)).argmax())
            count, advice = int(found.widths[row]), "a cell may hold the separator without quotes"
            if count < self.width:
                advice = (
                    "it is cut off, or " * (row == len(self) - 1) + "its gaps need their separators"
                )
            raise InputError(
                f"{self.place(row)} ('{self.first_cell(row)[:40]}') has {count} "
                f"field{'s' * (count != 1)} where the header has {self.width}: {advice}"
            )
        return found.values, np.flatnonzero(found.faults)

    def table(self, layout: Layout) -> Table:
        """The table that lies in these rows as the layout says."""
        rows, found = self.below(layout.start, len(layout.names)), layout.found
        if found and found.tool.last_needed and (last := found.first([found.tool.last_needed])):
            rows.shortest = max(last + (found.data or [])) + 1
        table = read_body(rows, layout)
        cut = chr(unpadded(self.text)[-1]) == self.separator != " "
        if not (cut and layout.names[-1] in table.samples[-1:]):
            return table
        caution = (
            f"{self.place(-1)} stops after a separator, with no line end: its last cell is read "
            "as a gap, but the file may be cut off"
        )
        return table.noting(cautions=(*table.annotations.cautions, caution))

    def find_decimal_mark(self) -> None:
        """Take the mark that reads more of the sample, unless it may group thousands instead."""
        rows, width = self.spread(), self.usual_width()
        both = self._numbers_by_mark(rows, width)
        with_point, with_comma = np.isfinite(both)
        self.point = "," if with_comma.sum() > with_point.sum() else "."
        plain = with_point & with_comma
        marked = (with_comma if self.point == "," else with_point) & ~plain
        if self.point == "." or self.separator == ";":
            # Where a mark groups thousands, a column's other numbers run up to 999 and no further.
            numbers = np.where(plain, both[0], 0)
            most = numbers.max(axis=0)
            marked &= (most >= 100) & (most < 1000) & (np.count_nonzero(numbers, axis=0) > 1)
            if marked.sum() <= _FEW or len(np.unique(numbers[:, marked.any(axis=0)])) <= _FEW:
                return
        doubts = []
        for row, wanted in zip(rows, marked, strict=True):
            cells = self.row(row) if wanted.any() else []
            doubts += [(row, cells[column]) for column in np.flatnonzero(wanted)]
            if not all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in doubts[-width:]):
                return
        row, cell = doubts[0]
        raise InputError(
            f"{self.place(row)}: the '{self.point}' in '{cell}' may mark decimals or "
            f"thousands: pass `decimal='{self.point}'`, or save the numbers without grouping"
        )

    def _find_lines(self) -> NDArray[np.int64]:
        def find(start: int) -> tuple[NDArray[np.int64], int]:
            return kernels.lines(self.text, start, start + BYTES_AT_ONCE, self.run.isa)

        lines, count, number = np.empty((0, 4), np.int64), 0, 0
        starts = range(0, len(unpadded(self.text)), BYTES_AT_ONCE)
        for done, (found, passed) in enumerate(in_threads(find, starts, self.run.threads), 1):
            self._check_count(end := count + len(found), _LINE_BYTES, "lines")
            if end > len(lines):
                # Room for the rest at this rate, and to spare: pages that stay unused are free.
                room = min(1.25 * end * len(starts) / done, self.options.max_gb * 1e9 / _LINE_BYTES)
                lines, full = np.empty((max(int(room), end), 4), np.int64), lines
                lines[:count] = full[:count]
            found[:, NUMBER] += number
            lines[count:end], count, number = found, end, number + passed
        return lines[:count]

    def _check_count(self, count: int, bytes_each: int, what: str) -> None:
        if count * bytes_each > BYTES_AT_ONCE:  # Less than that is the cost of any reading.
            self.options.check_size(count * bytes_each, f"the index of {count:,} {what}")

    def _strings(
        self, lines: NDArray[np.int64], columns: Sequence[int], strip: bool = True
    ) -> list[list[str]]:
        slots, separator = _slots(columns, max(columns) + 1), ord(self.separator)
        try:
            return kernels.strings(self.text, lines, separator, slots, strip, self.run.isa)
        except UnicodeDecodeError as error:
            texts = ((self.text[a:b].tobytes(), number) for a, b, number, _ in lines.tolist())
            number = next(number for text, number in texts if error.object in text)
            raise _not_utf8(f"{self.unit} {number}") from None

    def _lines(self, rows: Rows) -> NDArray[np.int64]:
        if isinstance(rows, slice):
            return np.ascontiguousarray(self.lines[rows])
        return self.lines.take(rows, axis=0)

    def _numbers_by_mark(self, rows: Rows, width: int) -> list[Doubles]:
        chosen, found = self.point, []
        for point in ".,":
            self.point = point
            found.append(self.parse(rows, range(width), width).values)
        self.point = chosen
        return found

    def _find_separator(self) -> None:
        """Tabs if most rows have them; otherwise whatever gives even rows and the most numbers."""
        scores = {}
        for separator in SEPARATORS.values():
            self.separator = separator
            width = self.usual_width()
            if width > 1 and separator == "\t":
                return
            numbers = int(
                np.isfinite(self._numbers_by_mark(self.spread(), width)).sum((1, 2)).max()
            )
            # Lists inside cells, as MaxQuant has, hold many numbers but give ragged rows.
            widths = self.widths(self.spread())
            even = 3 * np.count_nonzero(widths == width) > len(widths)
            scores[separator] = even and numbers > 0 and width > 1, numbers, width > 1
        self.separator = max(scores, key=scores.__getitem__)

    def _join_quoted_lines(self) -> None:
        """Rejoin rows that a line break inside quotes split.

        A "cell" with as many separators as a row has is two stray quotes with rows between them.
        """
        odd = self.lines[:, ODD_QUOTES].nonzero()[0].tolist()
        kept = np.ones(len(self), bool)
        for first, last in pairwise(odd):
            if not kept[first] or last - first > _LINES_IN_A_CELL:
                continue
            stop, self.lines[first, STOP] = self.lines[first, STOP], self.lines[last, STOP]
            span = self.text[self.lines[first, START] : self.lines[last, STOP]].tobytes()
            cells = self.row(first)
            broken = [cell for cell in cells if "\n" in cell or "\r" in cell]
            quoted = all(('"' + cell.replace('"', '""') + '"').encode() in span for cell in broken)
            if quoted and all(cell.count(self.separator) < len(cells) - 1 for cell in broken):
                kept[first + 1 : last + 1] = False
            else:
                self.lines[first, STOP] = stop
        if not kept.all():
            self.keep(np.flatnonzero(kept))


class ReadAhead:
    """Parses a packed table's numbers on other threads while the rest is still being unpacked.

    It goes by the file's first piece. An error is left for the reader to meet, in its place.
    """

    def __init__(self, file: File) -> None:
        self.file, self.worker, file.watcher = copy(file), ThreadPoolExecutor(1), self.advance
        self.run = self.file.run = replace(file.run, threads=file.run.threads - 1)
        self.wanted, self.bytes_done, self.rows_done = not file.options.encoding, 0, 0

    def advance(self, content: Bytes, size: int) -> None:
        if size >= BYTES_AT_ONCE and self.run.threads:
            self.worker.submit(self._step, content[: size + kernels.PADDING], len(content))

    def result(self, rows: Grid, columns: Sequence[int]) -> tuple[Numbers, int] | None:
        """Room for these rows' numbers, and how many are done, if just that was done ahead."""
        asked = rows.dialect(), rows.width, list(columns)
        if not self.rows_done or asked != (self.grid.dialect(), self.grid.width, self.columns):
            return None
        first = int(np.searchsorted(self.spans[: self.rows_done, START], rows.lines[0, START]))
        spans = self.spans[first : self.rows_done][: len(rows)]
        found = self.numbers.of(slice(first, first + len(rows)))
        same = np.array_equal(spans, rows.lines[: len(spans), :NUMBER])
        return (found, len(spans)) if same and len(found.values) == len(rows) else None

    def _step(self, text: Bytes, room: int) -> None:
        if not self.wanted:
            return
        if not self.rows_done:
            self.wanted = False  # and so it stays, if this is no text
            grid = Grid(self.file, padded(text[:BYTES_AT_ONCE].tobytes()))
            self.grid = grid.below(len(grid) // 2, width := grid.usual_width())
            wordy = np.isinf(self.grid.sample()[:-1]).sum(axis=0)
            self.columns = [at for at in range(1, width) if not wordy[at]]
            most = min(2 * len(grid) * room / BYTES_AT_ONCE, grid.options.max_gb * 1e9 / 8 / width)
            self.numbers = Numbers.empty(int(most), len(self.columns))
            self.spans = np.empty((int(most), NUMBER), np.int64)
        # The last line may have more to come. A table of many words is likely a long report.
        lines = kernels.lines(text, self.bytes_done, len(text), self.run.isa)[0]
        rows, width = slice(self.rows_done, self.rows_done + len(lines) - 1), self.grid.width
        fits = rows.start < rows.stop <= len(self.spans)
        self.wanted = fits and len(self.columns) >= max(4, 0.8 * width)
        if self.wanted:
            self.grid.text, self.grid.lines = text, lines[:-1]
            self.grid.parse(slice(None), self.columns, width, self.numbers.of(rows))
            self.spans[rows] = lines[:-1, :NUMBER]
            self.bytes_done, self.rows_done = lines[-1, START], rows.stop


def _slots(columns: Sequence[int], width: int) -> NDArray[np.int32]:
    slots = np.full(width, -1, np.int32)
    slots[np.asarray(columns, np.intp)] = np.arange(len(columns))
    return slots


def _not_utf8(what: str) -> InputError:
    return InputError(f"{what} is not UTF-8 text: save it as UTF-8, or name its `encoding`")


def _as_utf8(content: Bytes, encoding: str | None) -> Bytes:
    if encoding is not None:
        try:
            content = padded(str(unpadded(content), encoding).encode())
        except LookupError:
            raise OptionError("encoding", f"must name a text encoding, not '{encoding}'") from None
        except UnicodeError as error:
            raise InputError(f"the file is not {encoding} text: {error}") from None
    start = bytes(unpadded(content)[:1024])
    if b"\0" in start:
        raise _not_utf8("the file is in no known format, and")
    return content[3:] if start.startswith(b"\xef\xbb\xbf") else content
