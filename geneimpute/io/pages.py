"""A table as text, formatted and compressed a block of rows at a time on threads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import text as kernels
from ..arrays import Floats
from ..errors import InputError
from .files import Output
from .table import Annotation, Table

# A block's bounds follow from the shape alone, so compressed bytes do not vary with the threads.
_CELLS_IN_A_BLOCK = 1 << 17
# Readers drop the spaces around a comma. NUL stands between cells that are searched together.
_NEEDS_QUOTES = {
    "\t": re.compile('[\t"\r\n]'),
    ",": re.compile('[,"\r\n]|(?<![^\0]) | (?![^\0])'),
}
# What a spreadsheet would run. After a sign, only a call, a link or a sum counts: '-', '+Dox',
# '-/-' and '-1e-5' are left alone.
_FORMULA = (
    r"'*\s*(?:=[^\0]|(?![-+][\d.]+[eE][-+]?\d+(?:\0|$))"
    r"[-+@](?:[^\0]*[(|!]|[-+]*[\w.$]+ *[-+*/^&=] *[\w$]))"
)
_IS_FORMULA, _HAS_FORMULA = re.compile(_FORMULA), re.compile(r"\0" + _FORMULA)


@dataclass(frozen=True)
class Style:
    """A number goes between `before` and `after`, a text before `after_text`; a gap is `gap`."""

    before: str
    after: str
    gap: str
    after_text: str = ""


@dataclass(frozen=True)
class Columns:
    """The text columns, labels included, and how many data columns precede each."""

    notes: list[Annotation]
    cuts: list[int]

    def among(self, texts: Sequence[str], cells: Sequence[str]) -> list[str]:
        """One row, from an entry for each text column and one for each data column."""
        row = list(cells)
        for cut, text in zip(self.cuts[::-1], texts[::-1], strict=True):
            row.insert(cut, text)
        return row


def write_page(
    out: Output, table: Table, head: str, columns: Columns, gap: str = "NA", separator: str = "\t"
) -> None:
    """The `head`, and a row for each gene with its text `columns`."""
    texts = [quoted(as_texts(note.values), separator) for note in columns.notes]
    out.write(head.encode())
    style = Style("", separator, gap + separator, separator)
    write_rows(out, table.values, texts, columns.cuts, style)


def head(
    table: Table, columns: Columns, rows: Sequence[Annotation], mark: str = "\t", filler: str = ""
) -> str:
    """The header, then a row for each sample annotation."""
    lines = [columns.among([note.name for note in columns.notes], as_texts(table.samples))]
    for note in rows:
        names = [note.name] + [filler] * (len(columns.notes) - 1)
        lines.append(columns.among(names, as_texts(note.values)))
    return "".join(line(cells, mark) for cells in lines)


def sample_rows(table: Table) -> list[Sequence[Any]]:
    """The sample annotations as a table of their own, with a row for each sample."""
    notes = [Annotation("sample", table.samples), *table.annotations.samples]
    return list(zip(*([note.name, *note.values] for note in notes), strict=True))


def labels(table: Table, default: str) -> Annotation:
    """The column of gene names, under the input's heading if it had one."""
    notes = table.annotations
    return Annotation(default if notes.transposed else notes.id_name or default, table.genes)


def leading(notes: Sequence[Annotation]) -> Columns:
    """These columns, all before the data."""
    return Columns(list(notes), [0] * len(notes))


def in_place(table: Table, labelled: bool = True) -> Columns:
    """The labels and annotations where the file had them."""
    notes = table.annotations
    ids = [Annotation(notes.id_name, table.genes, notes.id_place)] * (
        labelled and not notes.id_parts
    )
    ordered = sorted([*ids, *notes.genes], key=lambda note: note.place)
    cuts = np.maximum.accumulate(np.array([n.place - at for at, n in enumerate(ordered)], int))
    return Columns(ordered, np.clip(cuts, 0, len(table.samples)).tolist())


def as_texts(values: Sequence[Any]) -> list[str]:
    """None, NaN and pandas' NA become empty."""
    if type(values) is list and set(map(type, values)) <= {str}:
        return values
    texts = ((value, str(value)) for value in values)
    absent = ("None", "nan", "<NA>", "NaT")
    return ["" if text in absent and not isinstance(value, str) else text for value, text in texts]


def disarmed(cells: list[str]) -> list[str]:
    """With an apostrophe before each formula. One search of all the cells settles most calls."""
    if not _HAS_FORMULA.search("\0" + "\0".join(cells)):
        return cells
    return ["'" + cell if _IS_FORMULA.match(cell) else cell for cell in cells]


def restored(cells: list[str]) -> list[str]:
    """Undoes `disarmed`."""
    if "\0'" not in "\0" + "\0".join(cells):
        return cells
    return [cell[1:] if cell[:1] == "'" and _IS_FORMULA.match(cell) else cell for cell in cells]


def quoted(cells: list[str], separator: str) -> list[str]:
    if separator == ",":
        cells = disarmed(cells)
    needs_quotes = _NEEDS_QUOTES[separator].search
    text = "\0".join(cells)
    if not any(mark in text for mark in f'{separator}"\r\n ') or not needs_quotes(text):
        return cells
    return ['"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in cells]


def line(cells: Sequence[Any], separator: str) -> str:
    return separator.join(quoted(as_texts(cells), separator)) + "\n"


def write_rows(
    out: Output, values: Floats, texts: Sequence[Sequence[str]], cuts: Sequence[int], style: Style
) -> None:
    """texts[i] holds, for each row, what goes before data column cuts[i].

    A row's last byte gives way to the line end.
    """
    wrapping = style.before.encode(), style.after.encode(), style.gap.encode()
    step = max(_CELLS_IN_A_BLOCK // (values.shape[1] + len(texts)), 1)
    joint, places = style.after_text + "\0", np.array(cuts, np.intp)

    def block(start: int) -> Any:
        part = np.ascontiguousarray(values[start : start + step])
        text = "".join(joint.join(cells[start : start + step]) + joint for cells in texts)
        pieces = np.frombuffer(f"\0{text}".encode(), np.uint8)
        ends = np.flatnonzero(pieces == 0)
        if len(ends) != len(part) * len(texts) + 1:
            raise InputError("a label or an annotation holds a NUL character")
        return kernels.format_rows(part, pieces, ends, places, *wrapping, out.run.isa)

    out.write_blocks(block, range(0, len(values), step))
