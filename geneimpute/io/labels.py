"""Read one label for each sample."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._system.files import PathLike
from .._system.isa import isa_code
from ..core.runtime import Runtime
from ..errors import FileWarning, InputError, OptionError, some_of
from . import FileNote
from .content import load
from .formats.cls import is_cls, parse_cls
from .formats.table import FORMATS, format_by_magic
from .headings import QUANTITIES, plain_words
from .options import SEPARATORS, ReadOptions, matching
from .reading import name_of, naming
from .text.grid import Grid

if TYPE_CHECKING:
    import pandas as pd

# A column's name, or the headings to look for among several columns; by default those below.
Column = str | tuple[str, ...] | None
BATCH_HEADINGS = ("batch", "plex", "platform", "study")
_HEADINGS = ("class", "group", "label", "condition", "phenotype", "treatment", "type")
# Only so many of a name's last words are searched, at a cost that grows with their cube.
_MOST_WORDS = 30
# One of these shows that the words around a name come from a file or a program: 'new_A1' is not A1.
_WRAPPINGS = QUANTITIES | {
    *("d", "wiff", "wiff2", "mzml", "mzxml", "dia", "htrms", "bam", "sam", "cram", "fastq", "fq"),
    *("cel", "idat", "gpr", "txt", "tsv", "csv", "tab", "sf", "results", "gz", "totalquantity"),
    *("ms1quantity", "ms2quantity", "abundances", "ratio"),
}


class _Conflict(InputError):
    """Two rows of a sheet give one sample different labels."""


def read_labels(
    path: PathLike,
    samples: Sequence[Any],
    column: Column = None,
    encoding: str | None = None,
    *,
    required: bool = True,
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
    required : bool, default True
        If False, a sample whose cell is empty or NA gets the label '', which tests leave out.

    Returns
    -------
    list of str

    Examples
    --------
    >>> import geneimpute as gi, pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "design.csv")
    >>> _ = path.write_text("sample,group\\nb,treated\\na,control\\n")
    >>> gi.read_labels(path, ["a", "b"])
    ['control', 'treated']
    """
    labels, remarks = load_labels(path, samples, column, encoding, required)
    for remark in remarks:
        warnings.warn(FileNote(f"{name_of(path)}: {remark}"), stacklevel=2)
    for caution in cautions_on_labels(labels):
        warnings.warn(FileWarning(f"{name_of(path)}: {caution}"), stacklevel=2)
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

    names, columns = [str(sample) for sample in samples], {}
    with naming(path):
        rows, at, places = _matched(_grids(path, encoding), names)
        if places:
            header = _header(rows, places)
            for source, heading in enumerate(header):
                if heading and source != at and heading not in columns:
                    # A sample with several rows, as for its fractions, may differ in some columns.
                    with suppress(_Conflict):
                        cells = _by_name(rows, at, places, names, source, False)
                        columns[heading] = [cell or None for cell in cells]
    for remark in _loose_matches(rows, at, places):
        warnings.warn(FileNote(f"{name_of(path)}: {remark}"), stacklevel=2)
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


def load_labels(
    path: PathLike,
    samples: Sequence[Any],
    column: Column,
    encoding: str | None = None,
    required: bool = True,
) -> tuple[list[str], list[str]]:
    """The labels, and what to say of how they were matched."""
    names = [str(sample) for sample in samples]
    with naming(path):
        grids = _grids(path, encoding)
        if is_cls(grids[0]):
            return _by_position(parse_cls(grids[0]), samples, column), []
        rows, at, places = _matched(grids, names)
        if places:
            source = _column_of_labels(rows, places, at, column)
            labels = _by_name(rows, at, places, names, source, required)
            return labels, _loose_matches(rows, at, places)
        labels = [grids[0].row(row)[0] for row in range(len(grids[0]))]
        if isinstance(column, str) and labels[0].lower() == column.lower():
            return _by_position(labels[1:], samples, None), []
        headings = (*_HEADINGS, *(column if isinstance(column, tuple) else ()))
        headed = labels[0].lower() in [name + end for name in headings for end in ("", "s", "es")]
        return _by_position(labels[headed:], samples, column), []


def _grids(path: PathLike, encoding: str | None) -> list[Grid]:
    """The file's cells, by each separator that it may have."""
    options, run = ReadOptions(encoding=encoding), Runtime(1, isa_code())
    content = load(path, options)
    if format_by_magic(content) is FORMATS["xlsx"]:
        return [FORMATS["xlsx"].module.first_grid(content, options, run)]
    return [Grid(content, replace(options, separator=name), run) for name in SEPARATORS]


def _matched(
    grids: list[Grid], names: list[str]
) -> tuple[list[list[str]], int, dict[str, list[int]]]:
    """As `_column_of_names`. No sample has a row in a file that goes by position."""
    if is_cls(grids[0]):
        return [], 0, {}
    tables = [[grid.row(row) for row in range(len(grid))] for grid in grids]
    # Spaces come last, as they also part the words of a name.
    found = _column_of_names(tables[:3], names)
    if len(found[2]) < len(set(names)):
        found = max(found, _column_of_names(tables[3:], names), key=lambda each: len(each[2]))
    if not found[2] and any(grid.usual_width() > 1 for grid in grids[:3]):
        raise InputError(f"no column has the matrix's sample names, such as '{names[0]}'")
    return found


def _loose_matches(rows: list[list[str]], at: int, places: dict[str, list[int]]) -> list[str]:
    """A remark on the first sample whose name the sheet spells otherwise."""
    pairs = [(rows[found[0]][at], name) for name, found in places.items()]
    loose = [pair for pair in pairs if pair[0].lower() != pair[1].lower()]
    return ["'{}' is taken to name the sample '{}'".format(*pair) for pair in loose[:1]]


def _column_of_names(
    tables: list[list[list[str]]], names: list[str]
) -> tuple[list[list[str]], int, dict[str, list[int]]]:
    """The table and the column that name the most samples, and each sample's rows."""
    best: tuple[list[list[str]], int, dict[str, list[int]]] = [], 0, {}
    for match in (_same_names, _names_within):
        for rows in tables:
            for at in range(max(map(len, rows))):
                if len(best[2]) == len(set(names)):
                    return best
                cells = [row[at] if at < len(row) > 1 else "" for row in rows]
                if len(places := match(names, cells)) > len(best[2]):
                    best = rows, at, places
    return best


def _rows_by_key(keys: Sequence[str]) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        if key:
            rows.setdefault(key, []).append(row)
    return rows


def _same_names(names: list[str], cells: list[str]) -> dict[str, list[int]]:
    """The rows that name each sample. Case counts only if it tells samples apart."""
    key = str.lower if len({name.lower() for name in names}) == len(set(names)) else str
    rows = _rows_by_key(list(map(key, cells)))
    return {name: rows[key(name)] for name in names if key(name) in rows}


def _names_within(names: list[str], cells: list[str]) -> dict[str, list[int]]:
    """As `_same_names`, where one side has a path, a prefix or a suffix around the other's name.

    A pair counts only if neither of the two could go with another.
    """
    names = list(dict.fromkeys(names))
    ours, theirs = map(_without_folders, (names, cells))
    rows = _rows_by_key(theirs)
    known = set(rows)
    pairs = {(words, _longest_within(words, known)) for words in ours if known}
    pairs = {pair for pair in pairs if pair[1]}
    unmatched = set(ours) - {words for words, _ in pairs}
    pairs |= {(_longest_within(words, unmatched), words) for words in rows} if unmatched else set()
    pairs = {pair for pair in pairs if all(pair)}
    claims = Counter(ours) + Counter(words for words, _ in pairs)
    offers = Counter(words for _, words in pairs)
    # A bare number, as of a replicate, occurs in names by chance: it must fit every sample.
    whole = len(pairs) == len(names)
    found = {
        own: rows[other]
        for own, other in pairs
        if claims[own] == 2 and offers[other] == 1 and (whole or not other.isdecimal())
    }
    return {name: found[words] for name, words in zip(names, ours, strict=True) if words in found}


def _without_folders(names: list[str]) -> list[str]:
    """In plain words. Folders stay if they tell the names apart, as in 'A1/quant.sf'."""
    bare = [re.split(r"\\|/(?![LM]\b)", name)[-1] for name in names]  # SILAC's H/L is no path
    return plain_words(bare if len(set(bare)) == len(set(names)) else names)


def _longest_within(words: str, known: set[str]) -> str:
    """The longest run of these words that is known; nothing if there are several."""
    parts = words.split()[-_MOST_WORDS:]
    for size in range(len(parts), 0, -1):
        runs = {" ".join(parts[at : at + size]) for at in range(len(parts) - size + 1)} & known
        if runs:
            run = runs.pop()
            around = set(parts) - set(run.split())
            return run if not runs and (size == len(parts) or around & _WRAPPINGS) else ""
    return ""


def _by_name(
    rows: list[list[str]],
    at: int,
    places: dict[str, list[int]],
    names: list[str],
    source: int,
    required: bool,
) -> list[str]:
    labels: dict[str, str] = {}
    for name, found in places.items():
        for row in (rows[number] for number in found):
            label = row[source] if source < len(row) else ""
            label = "" if label == "NA" else label
            if labels.setdefault(name, label) != label:
                raise _Conflict(
                    f"sample '{row[at]}' is labelled both '{labels[name]}' and '{label}'"
                )
    if absent := [
        f"'{name}'" for name in names if name not in labels or (required and not labels[name])
    ]:
        raise InputError(f"there is no label for sample {some_of(absent)}")
    return [labels[name] for name in names]


def _header(rows: list[list[str]], places: dict[str, list[int]]) -> list[str]:
    """The fullest row above the samples' rows."""
    used = [row for found in places.values() for row in found]
    width, above = max(len(rows[row]) for row in used), rows[: min(used)]
    headers = [[""] * (width - len(row)) + row for row in above if len(row) >= width - 1]
    return max(headers, key=lambda row: sum(map(bool, row)), default=[""] * width)


def _column_of_labels(
    table: list[list[str]], places: dict[str, list[int]], names: int, column: Column
) -> int:
    rows, header = (
        [table[row] for found in places.values() for row in found],
        _header(table, places),
    )
    used = sorted({at for row in rows for at, cell in enumerate(row) if cell} - {names})
    if isinstance(column, str):
        return min(matching("label_column", [column], header))
    if len(used) <= 1:
        return used[0] if used else len(header)
    for heading in column or _HEADINGS:
        for at in used:
            if header[at].lower() == heading:
                return at
    offered = some_of([f"'{header[at] or at + 1}'" for at in used], 8)
    remedy = "head one of them 'class' or 'group', or name it as the label_column"
    if column:
        remedy = f"head one of them '{column[0]}', or name that column"
    raise InputError(f"several columns could be the labels ({offered}): {remedy}")


def _by_position(labels: list[str], samples: Sequence[Any], column: Column) -> list[str]:
    if isinstance(column, str):
        raise OptionError("label_column", f"names '{column}', but the label file has no columns")
    if len(labels) != len(samples):
        raise InputError(f"there are {len(labels)} labels for {len(samples)} samples")
    return labels
