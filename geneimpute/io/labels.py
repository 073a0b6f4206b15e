"""Read one label for each sample."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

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

    Examples
    --------
    >>> import geneimpute as gi, pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "design.csv")
    >>> _ = path.write_text("sample,group\\nb,treated\\na,control\\n")
    >>> gi.read_labels(path, ["a", "b"])
    ['control', 'treated']
    """
    labels, remarks = load_labels(path, samples, column, encoding)
    for remark in remarks:
        warnings.warn(FileNote(f"{name_of(path)}: {remark}"), stacklevel=2)
    for caution in cautions_on_labels(labels):
        warnings.warn(FileWarning(f"{name_of(path)}: {caution}"), stacklevel=2)
    return labels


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
    path: PathLike, samples: Sequence[Any], column: Column, encoding: str | None = None
) -> tuple[list[str], list[str]]:
    """The labels, and what to say of how they were matched."""
    options, run = ReadOptions(encoding=encoding), Runtime(1, isa_code())
    names = [str(sample) for sample in samples]
    with naming(path):
        content = load(path, options)
        if format_by_magic(content) is FORMATS["xlsx"]:
            grids = [FORMATS["xlsx"].module.first_grid(content, options, run)]
        else:
            grids = [Grid(content, replace(options, separator=name), run) for name in SEPARATORS]
        if is_cls(grids[0]):
            return _by_position(parse_cls(grids[0]), samples, column), []
        tables = [[grid.row(row) for row in range(len(grid))] for grid in grids]
        # Spaces come last, as they also part the words of a name.
        rows, at, places = _column_of_names(tables[:3], names)
        if len(places) < len(set(names)):
            found = (rows, at, places), _column_of_names(tables[3:], names)
            rows, at, places = max(found, key=lambda each: len(each[2]))
        if places:
            labels = _by_name(rows, at, places, names, column)
            cells = [rows[places[name][0]][at] for name in names]
            loose = [
                pair for pair in zip(cells, names, strict=True) if len({*map(str.lower, pair)}) > 1
            ]
            return labels, [
                "'{}' is taken to name the sample '{}'".format(*pair) for pair in loose[:1]
            ]
        if any(grid.usual_width() > 1 for grid in grids[:3]):
            raise InputError(f"no column has the matrix's sample names, such as '{samples[0]}'")
        labels = [row[0] for row in tables[0]]
        if isinstance(column, str) and labels[0].lower() == column.lower():
            return _by_position(labels[1:], samples, None), []
        headings = (*_HEADINGS, *(column if isinstance(column, tuple) else ()))
        headed = labels[0].lower() in [name + end for name in headings for end in ("", "s", "es")]
        return _by_position(labels[headed:], samples, column), []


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
    column: Column,
) -> list[str]:
    used = sorted({row for found in places.values() for row in found})
    source = _column_of_labels(rows[: used[0]], [rows[row] for row in used], at, column)
    labels: dict[str, str] = {}
    for name, found in places.items():
        for row in (rows[number] for number in found):
            label = row[source] if source < len(row) else ""
            if labels.setdefault(name, label) != label:
                raise InputError(
                    f"sample '{row[at]}' is labelled both '{labels[name]}' and '{label}'"
                )
    if absent := [f"'{name}'" for name in names if labels.get(name, "") in ("", "NA")]:
        raise InputError(f"there is no label for sample {some_of(absent)}")
    return [labels[name] for name in names]


def _column_of_labels(
    above: list[list[str]], rows: list[list[str]], names: int, column: Column
) -> int:
    width = max(map(len, rows))
    used = sorted({at for row in rows for at, cell in enumerate(row) if cell} - {names})
    headers = [[""] * (width - len(row)) + row for row in above if len(row) >= width - 1]
    header = max(headers, key=lambda row: sum(map(bool, row)), default=[""] * width)
    if isinstance(column, str):
        return min(matching("label_column", [column], header))
    if len(used) <= 1:
        return used[0] if used else width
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
