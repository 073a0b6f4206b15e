"""Read one label for each sample, or a list of genes."""

import re
import unicodedata
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._system.files import PathLike
from ..core.design import is_no_label
from ..core.names import as_text, examples, loose_matches, match_samples
from ..errors import InputError, OptionError, some_of
from .files import File, naming, tell
from .formats import format_in, workbook
from .formats.gct import is_cls, parse_cls
from .grid import Grid
from .headings import plain_words
from .options import SEPARATORS, matching

if TYPE_CHECKING:
    import pandas as pd

# A column's name, or the headings to look for among several columns; by default those below.
Column = str | tuple[str, ...] | None
BATCH_HEADINGS = ("batch", "plex", "platform", "study")
_HEADINGS = ("class", "group", "condition", "phenotype", "treatment", "type")
# These yield to the others: in proteomics, a label is often the isotope's.
_WEAK_HEADINGS = ("label", "factor")
_GENE_HEADING = re.compile(r"(gene|probe|cpg|protein|id|name|symbol)\D*")


class _Conflict(InputError):
    """Two rows of a sheet give one sample different labels."""


def read_labels(
    path: PathLike, samples: Sequence[Any], column: Column = None, encoding: str | None = None
) -> list[str]:
    """The labels of `samples`, in their order.

    Parameters
    ----------
    path : str or path
        A table, in text or a workbook, is matched by sample name: 'A1' also matches
        'D:/raw/A1.raw' and 'LFQ intensity A1'. A CLS file, or a list with one label on each line,
        goes by position.
    samples : sequence
        The matrix's sample names.
    column : str, optional
        The column of labels, if the table has several.
    encoding : str, optional
        The text's encoding, if not UTF-8.

    Returns
    -------
    list of str
        A sample whose cell is empty, or says NA in any spelling, gets '', which is no label.

    Examples
    --------
    >>> import geneimpute as gi, pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "design.csv")
    >>> _ = path.write_text("sample,group\\nb,treated\\na,control\\n")
    >>> gi.read_labels(path, ["a", "b"])
    ['control', 'treated']
    """
    with naming(path):
        grids = _grids(path, encoding)
        if sheet := _Sheet.of(grids, samples):
            labels = sheet.column(sheet.place_of_labels(column))
        else:
            labels = _by_position(grids[0], len(samples), column)
    tell(path, cautions_on_labels(labels), sheet.remarks if sheet else ())
    return labels


def read_design(
    path: PathLike, samples: Sequence[Any], encoding: str | None = None
) -> "pd.DataFrame":
    """A sample sheet, with a row for each of `samples`, for the `design` of `differential`.

    Parameters
    ----------
    path : str or path
        A table, in text or a workbook, with a heading over each column. Its rows are matched to the
        samples as by `read_labels`. A file of labels alone gives no columns.
    samples : sequence
        The matrix's sample names.
    encoding : str, optional
        The text's encoding, if not UTF-8.

    Returns
    -------
    DataFrame
        Of text, with None for cells that are empty or NA.

    Examples
    --------
    >>> import geneimpute as gi, pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "design.csv")
    >>> _ = path.write_text("sample,drug,dose\\nb,yes,5\\na,no,0\\n")
    >>> gi.read_design(path, ["a", "b"])
      drug dose
    a   no    0
    b  yes    5
    """
    import pandas as pd

    columns = {}
    with naming(path):
        if sheet := _Sheet.of(_grids(path, encoding), samples):
            for place, heading in enumerate(sheet.header):
                if heading and place != sheet.naming and heading not in columns:
                    # A sample with several rows, as for its fractions, may differ in some columns.
                    with suppress(_Conflict):
                        columns[heading] = [cell or None for cell in sheet.column(place)]
    tell(path, (), sheet.remarks if sheet else ())
    return pd.DataFrame(columns, pd.Index(samples), dtype=object)


def cautions_on_labels(labels: Sequence[str]) -> list[str]:
    """'Control' beside 'control' is most likely a slip, but 'Aa' beside 'aa' is not."""
    spellings: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        letters = "".join(unicodedata.normalize("NFKC", label).lower().split()).rstrip(".")
        spellings.setdefault(letters, []).append(f"'{label}'")
    return [
        f"the labels {' and '.join(same)} differ only in case or in how they were typed, and count "
        "as different groups: spell them alike if they are one"
        for same in spellings.values()
        if len(same) > 1
    ]


def read_names(path: PathLike, known: Container[str], encoding: str | None) -> list[str]:
    """Each line's first cell, or the whole line if that is a `known` name, less any heading."""
    with naming(path):
        grid = _grids(path, encoding)[0]
        lines = list(map(grid.line, range(len(grid))))
    firsts = (line if line in known else re.split(r"[\t,;]", line)[0] for line in lines)
    names = [name for first in firsts if (name := first.strip().strip('"'))]
    if len(names) < 2 or names[0] in known or names[0].isdecimal():
        return names
    # A table of a clock's coefficients starts with a heading, and a list may.
    headed = re.search(r"[\t,;]", lines[0]) or _GENE_HEADING.fullmatch(names[0].lower())
    return names[1:] if headed else names


def _grids(path: PathLike, encoding: str | None) -> list[Grid]:
    """The file's cells, by each separator that it may have."""
    file = File(path, encoding=encoding)
    if format_in(file) == "xlsx":
        return [workbook.first_grid(file)]
    return [Grid(file, separator=name) for name in SEPARATORS]


def _by_position(grid: Grid, count: int, column: Column) -> list[str]:
    """From a CLS file, or from a list that may have a heading."""
    listed = not is_cls(grid)
    labels = [cells[0] for cells in grid.rows()] if listed else parse_cls(grid)
    if isinstance(column, str):
        if not listed or labels.pop(0).lower() != column.lower():
            problem = f"names '{column}', but the label file has no columns"
            raise OptionError("label_column", problem)
    elif listed:
        headings = "|".join((*_HEADINGS, "label", *(column or ())))
        labels = labels[bool(re.fullmatch(f"({headings})(e?s)?", labels[0].lower())) :]
    if len(labels) != count:
        raise InputError(f"there are {len(labels)} labels for {count} samples")
    return ["" if is_no_label(label) else label for label in labels]


@dataclass(frozen=True)
class _Sheet:
    """`rows` holds each sample's rows, in which the column `naming` has its name."""

    header: list[str]
    rows: list[list[list[str]]]
    naming: int
    remarks: list[str]

    @classmethod
    def of(cls, grids: list[Grid], samples: Sequence[Any]) -> "_Sheet | None":
        """None for a file that goes by position."""
        if is_cls(grids[0]):
            return None
        names = list(map(as_text, samples))
        tables = [grid.rows() for grid in grids]
        # Spaces come last, as they also part the words of a name.
        table, at, pairs = _column_of_names(tables[:3], names)
        if len(pairs) < len(set(names)):
            spaced = _column_of_names(tables[3:], names)
            table, at, pairs = spaced if len(spaced[2]) > len(pairs) else (table, at, pairs)
        if not pairs:
            wide = [grid for grid in grids[:3] if grid.usual_width() > 1]
            if not wide:
                return None
            raise InputError(
                f"no column has the matrix's sample names, such as {examples(names)}: its last row "
                f"holds {some_of([repr(cell) for cell in wide[0].row(-1)])}"
            )
        places: dict[str, list[int]] = {}
        for row, cell in enumerate(_cells(table, at)):
            places.setdefault(cell, []).append(row)
        if absent := [f"'{name}'" for name in names if name not in pairs]:
            taken = {"", *pairs.values()}
            others = examples(cell for cell in reversed(places) if cell not in taken)
            rest = f"; the names there that match no sample are like {others}" * bool(others)
            raise InputError(f"there is no label for sample {some_of(absent)}{rest}")
        used = [places[pairs[name]] for name in names]
        rows = [[table[row] for row in own] for own in used]
        width = max(len(row) for own in rows for row in own)
        # The header is the fullest row above the samples' rows. R leaves out its first cell.
        above = table[: min(map(min, used))]
        headers = [[""] * (width - len(row)) + row for row in above if len(row) >= width - 1]
        header = max(headers, key=lambda row: sum(map(bool, row)), default=[""] * width)
        spelled = {ours: theirs for ours, theirs in pairs.items() if ours.lower() != theirs.lower()}
        return cls(header, rows, at, loose_matches(spelled, "sample"))

    def column(self, place: int) -> list[str]:
        """A label for each sample, or ''."""
        labels = []
        for rows in self.rows:
            first, *others = ("" if is_no_label(cell) else cell for cell in _cells(rows, place))
            if differing := [label for label in others if label != first]:
                raise _Conflict(
                    f"sample '{rows[0][self.naming]}' is labelled both '{first}' and "
                    f"'{differing[0]}'"
                )
            labels.append(first)
        return labels

    def place_of_labels(self, column: Column) -> int:
        """By its heading: best one that is just such a word, and else one that holds it."""
        if isinstance(column, str):
            return min(matching("label_column", [column], self.header))
        firsts = [rows[0] for rows in self.rows]
        cells = {at: _cells(firsts, at) for at in range(len(self.header)) if at != self.naming}
        if len(used := [at for at, own in cells.items() if any(own)]) <= 1:
            return used[0] if used else len(self.header)
        words, headings = plain_words(self.header), column or _HEADINGS
        hint = re.compile(rf"\b({'|'.join(column or _HEADINGS + _WEAK_HEADINGS)})\b")
        exact = [at for at in used if words[at] in headings]
        hinted = [at for at in used if hint.search(words[at])]
        # Labels sort the samples into sets, unless there are too few samples for that.
        sorting = {at for at in used if 1 < len(set(cells[at])) < len(firsts)}
        for found in sorting.intersection(exact), sorting.intersection(hinted), exact, hinted:
            if len({_sets(cells[at]) for at in found}) == 1:
                return min(found, key=lambda at: (words[at] != headings[0], at))
            if found:
                used = sorted(found)
                break
        offered = some_of([f"'{self.header[at] or at + 1}'" for at in used], 8)
        remedy = f"keep only one headed '{headings[0]}', or name it"
        raise InputError(
            f"several columns could be the labels ({offered}): {remedy}"
            + " as the label_column" * (not column)
        )


def _cells(rows: list[list[str]], at: int) -> list[str]:
    return [row[at] if at < len(row) > 1 else "" for row in rows]


def _sets(labels: list[str]) -> tuple[int, ...]:
    """The same for two columns that sort the samples alike, under whatever names."""
    numbers: dict[str, int] = {}
    return tuple(numbers.setdefault(label, len(numbers)) for label in labels)


def _column_of_names(
    tables: list[list[list[str]]], names: list[str]
) -> tuple[list[list[str]], int, dict[str, str]]:
    """The table and the column that name the most samples, and each sample's name there."""
    best: tuple[list[list[str]], int, dict[str, str]] = [], 0, {}
    columns = [(rows, at) for rows in tables for at in range(max(map(len, rows)))]
    # Those with the very names go first, and usually end the search.
    wanted = {name.lower() for name in names}
    columns.sort(key=lambda column: -len(wanted.intersection(map(str.lower, _cells(*column)))))
    for rows, at in columns:
        if len(best[2]) < len(set(names)):
            pairs = match_samples(names, _cells(rows, at))
            best = (rows, at, pairs) if len(pairs) > len(best[2]) else best
    return best
