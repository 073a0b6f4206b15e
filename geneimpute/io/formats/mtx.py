"""Matrix Market, alone or in a 10x folder with the names of its genes and cells."""

import io
import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._system.files import STREAM, PathLike
from ...errors import InputError, some_of
from ..body import typed_table
from ..files import BYTES_AT_ONCE, PACKINGS, File, Output, damage_in, in_threads, unpadded
from ..grid import Grid
from ..options import ReadOptions
from ..pages import as_texts
from ..table import Annotation, Annotations, SparseTable, Table

_MATRIX_NAME = re.compile(
    rf"(.*?)(?:matrix)?\.mtx(?:{'|'.join(map(re.escape, PACKINGS))})?", re.IGNORECASE
)
# The names that `write` puts among the comments.
_NAME = re.compile(rb'^%(gene|sample) (".*")\r?$', re.MULTILINE)
_COMMENTS = re.compile(rb"(?:%.*+\n)*+")
_BANNER = re.compile(
    r"%%matrixmarket matrix (coordinate|array) (real|double|(?:unsigned-)?integer|(?<=te )pattern) "
    r"(general|symmetric|skew-symmetric|hermitian)"
)
# In memory: an entry's two places and its value; a row's or a column's name and place.
_ENTRY_BYTES, _NAME_BYTES = 16, 64
_ENTRIES_AT_ONCE = 1 << 16
_GENE_FILES, _CELL_FILES = ("features", "genes"), ("barcodes",)


def matrix_in(folder: PathLike) -> PathLike:
    """The matrix file of a 10x folder; any other path as it is."""
    if not os.path.isdir(folder):
        return folder
    names = [name for name in sorted(os.listdir(folder)) if _MATRIX_NAME.fullmatch(name)]
    names = [name for name in names if not name.startswith(".")]
    if len({name.lower().partition(".mtx")[0] for name in names}) > 1:
        raise InputError(f"this folder holds several matrices ({some_of(names)}): name one")
    return os.path.join(folder, names[0]) if names else folder


def companions(path: PathLike) -> tuple[str | None, str | None]:
    """The files of genes and of cells. GEO puts one prefix before all three names."""
    folder, name = os.path.split(path)
    named = _MATRIX_NAME.fullmatch(name)
    if path == STREAM or not named:
        return None, None

    def beside(kinds: Sequence[str]) -> str | None:
        paths = (
            os.path.join(folder, f"{named[1]}{joint}{kind}.{ending}")
            for kind in kinds
            for joint in ("", ".", "_")
            for ending in ("tsv", "tsv.gz", "txt", "txt.gz")
        )
        return next(filter(os.path.isfile, paths), None)

    return beside(_GENE_FILES), beside(_CELL_FILES)


def _numbers(grid: Grid, options: ReadOptions) -> tuple[Any, str]:
    """The matrix in COO form, and the kind of its values.

    SciPy's reader is not used: it crashes on some files, and reads 1e+05 among integers as 1.
    """
    from scipy import sparse

    if not (banner := _BANNER.fullmatch(" ".join(grid.line(0).lower().split()))):
        raise InputError(f"{grid.line(0)[:80]!r} does not declare a matrix of real numbers")
    listed, kind, symmetry = banner[1] == "coordinate", banner[2], banner[3]
    comments = grid.first_bytes() == ord("%")
    grid = grid.below(int(comments.argmin()), 0)
    grid.drop(np.flatnonzero(comments[comments.argmin() :]))
    sizes = grid.row(0) if len(grid) else []
    if len(sizes) != 2 + listed or not all(re.fullmatch(r"[0-9]{1,18}", size) for size in sizes):
        raise InputError(
            f"the file is cut off, or lacks a line of {2 + listed} sizes under its banner"
        )
    rows, columns, *stated = map(int, sizes)
    mirrored, skew = symmetry != "general", symmetry == "skew-symmetric"
    count = (
        stated[0] if listed else rows * (rows + 1 - 2 * skew) // 2 if mirrored else rows * columns
    )
    size = _ENTRY_BYTES * count * (1 + mirrored) + _NAME_BYTES * (rows + columns)
    options.check_size(size, f"a matrix of {rows:,} x {columns:,} with {count:,} entries")
    if not rows * columns or (mirrored and rows != columns):
        raise InputError(f"a {symmetry} matrix cannot be {rows} x {columns}")
    if len(grid) - 1 != count:
        cause = "it is cut off" if len(grid) <= count else "correct that line"
        raise InputError(
            f"{grid.place(0)} declares {count:,} entries, not {len(grid) - 1:,}: {cause}"
        )

    places = np.empty((2, count), np.int32 if max(rows, columns) < 2**31 else np.int64)
    values, width = np.ones(count), 2 * listed + (kind != "pattern")
    entries, threads = grid.below(1, width), grid.run.threads
    entries.run = replace(grid.run, threads=1)

    def read(start: int) -> None:
        part = slice(start, start + _ENTRIES_AT_ONCE)
        cells = entries.parse(part, range(width), width)
        wrong = (cells.widths != width) | (cells.faults > 0)
        for axis, most in enumerate((rows, columns) if listed else ()):
            numbers = cells.values[:, axis]
            wrong |= ~((numbers >= 1) & (numbers <= most) & (numbers == np.rint(numbers)))
            places[axis, part] = np.where(wrong, 1, numbers) - 1
        if wrong.any():
            row = start + int(wrong.argmax())
            raise InputError(
                f"{entries.place(row)}: {entries.line(row)[:60]!r} is no entry of a {kind} matrix "
                f"of {rows:,} x {columns:,}, or the file is cut off"
            )
        values[part] = 1 if kind == "pattern" else cells.values[:, -1]

    list(in_threads(read, range(0, count, _ENTRIES_AT_ONCE), threads))
    if not listed:  # Column by column, and of a symmetric matrix only the lower triangle.
        places[::-1] = (
            np.triu_indices(rows, skew) if mirrored else np.divmod(np.arange(count), rows)
        )
    if mirrored:
        off = places[0] != places[1]
        places = np.hstack([places, places[::-1, off]])
        values = np.concatenate([values, values[off] * (-1 if skew else 1)])
    return sparse.coo_array((values, tuple(places)), (rows, columns)), kind


def read_sparse(file: File) -> SparseTable:
    """The matrix, with what its comments or the files beside it say."""
    content, options = file.content, file.options

    def untab(start: int) -> None:
        piece = content[start : start + BYTES_AT_ONCE]
        np.copyto(piece, ord(" "), where=piece == ord("\t"))

    list(in_threads(untab, range(0, len(content), BYTES_AT_ONCE), file.run.threads))
    # The index of its lines takes twice the room of its entries.
    plain = ReadOptions(separator="space", max_gb=2 * options.max_gb)
    values, kind = _numbers(Grid(file, **vars(plain)), options)
    rows, columns = values.shape
    with damage_in("a Matrix Market file"):
        comments = _COMMENTS.match(unpadded(content))
        own = [
            (key, json.loads(name)) for key, name in _NAME.findall(comments[0] if comments else b"")
        ]
    if own:
        features, barcodes = ([[n for key, n in own if key == k]] for k in (b"gene", b"sample"))
    else:
        features, barcodes = (_columns_of(path, options) for path in companions(file.path))
    counts = len(features[0]) if features else rows, len(barcodes[0]) if barcodes else columns
    if counts != (rows, columns):
        if not (features and barcodes and counts == (columns, rows)):
            raise InputError(
                f"the matrix is {rows:,} x {columns:,}, but the files beside it name "
                f"{counts[0]:,} genes and {counts[1]:,} cells"
            )
        values = values.T
    samples = barcodes[0] if barcodes else range(counts[1])
    genes: Sequence[Any] = features[0] if features else range(counts[0])
    notes = Annotations(format="mtx")
    if len(features) > 1:
        ids, genes, *kinds = features
        beside = [Annotation("gene_id", ids, 1), *(Annotation("feature_type", k, 2) for k in kinds)]
        notes = replace(notes, genes=tuple(beside))
        if kinds and len(set(kinds[0])) > 1:
            caution = (
                f"the rows are of several kinds ({some_of(sorted(set(kinds[0])))}): all are read"
            )
            notes = replace(notes, cautions=(caution,))
    # Cell Ranger's folders hold counts.
    units = "counts" if kind == "integer" and barcodes and not own else None
    return SparseTable(values.tocsr(), genes, samples, notes, units)


def read(file: File) -> Table:
    found, options = read_sparse(file), file.options
    options.check_cells(*found.values.shape)
    cells = found.values.toarray()
    return typed_table(cells, found.genes, found.samples, found.annotations, options, found.units)


def write(table: Table, out: Output) -> None:
    """One file. The names are comments, which other programs pass over."""
    from scipy import sparse
    from scipy.io import mmwrite

    table, memory = table.as_filed(), io.BytesIO()
    axes = {"gene": table.genes, "sample": table.samples}
    names = [f"{kind} {json.dumps(name)}" for kind in axes for name in as_texts(axes[kind])]
    numbered = all(isinstance(labels, range) for labels in axes.values())
    cells = sparse.coo_array(table.values.astype(np.float64, copy=False))
    mmwrite(memory, cells, "" if numbered else "\n".join(names), symmetry="general")
    out.write(memory.getbuffer())


def _columns_of(path: str | None, options: ReadOptions) -> list[list[str]]:
    """Up to three: Cell Ranger's id, symbol and kind of feature."""
    if path is None:
        return []
    try:
        grid = Grid(File(path, separator="tab", max_gb=options.max_gb))
        return grid.texts(range(min(grid.usual_width(), 3)))
    except InputError as error:
        raise InputError(f"{os.path.basename(path)}: {error}") from None
