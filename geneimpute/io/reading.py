"""Read a matrix from a file. The content decides the format, never the name."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from ..errors import FileWarning, InputError, OptionError
from ..isa import isa_code
from ..matrix import as_matrix
from ..runtime import Runtime
from ..threads import thread_count
from .body import read_body
from .cls import ClassFileError, is_cls, parse_cls
from .content import Bytes, load
from .field_layouts import find_layout
from .formats import mtx
from .grid import Grid
from .options import ReadOptions, listed, read_options
from .output import STREAM, PathLike
from .table import Table
from .typed import typed_table

# The module that reads a binary format, by the bytes that it starts with.
_BINARY = {
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"\x89HDF": "h5ad",
    b"PAR1\x15": "parquet",
    b"\x93NUMPY": "npy",
}


def read(path: PathLike, *, threads: int | None = None, **options: Any) -> Any:
    """Read a file as a DataFrame of numbers, with genes in rows and NaN for gaps.

    path: a file in any format of docs/formats.md, which also lists the `options`; '-' is standard
        input. A CLS file gives a Series of labels.

    Annotations are left out. `read_table` keeps them.
    """
    try:
        return read_table(path, threads=threads, **options).to_frame()
    except ClassFileError as error:
        import pandas as pd

        return pd.Series(error.labels, name="class")


def read_table(path: PathLike, *, threads: int | None = None, **options: Any) -> Table:
    """Read a file with its annotations, which `impute` passes on and `write` puts back."""
    settings = read_options(options)
    run = Runtime(thread_count(threads), isa_code())
    with naming(path):
        file = (mtx.matrix_in(path) if os.path.isdir(path) else None) or path
        content = load(file, settings)
        if content[:14].tobytes().lower() == mtx.MAGIC:
            found = mtx.entries(content, file, settings)
            settings.check_cells(*found.values.shape)
            cells = found.values.toarray()
            table = typed_table(cells, found.genes, found.samples, found.annotations, settings)
        else:
            table = _parse(content, settings, run)
    if settings.drop_flagged and table.annotations.format != "maxquant":
        raise OptionError("drop_flagged", "applies to MaxQuant's tables only")
    _mark_gaps(table, settings)
    for caution in table.annotations.cautions:
        warnings.warn(FileWarning(f"{_name_of(path)}: {caution}"), stacklevel=2)
    return table.flipped() if settings.transpose else table


def read_text(grid: Grid, options: ReadOptions) -> Table:
    if options.decimal is None:
        grid.find_decimal_mark()
    return read_body(grid, find_layout(grid, options), options)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name before the message of an InputError."""
    try:
        yield
    except InputError as error:
        if not isinstance(error, OptionError):
            error.args = (f"{_name_of(path)}: {error}",)
        raise


def _name_of(path: PathLike) -> str:
    return "standard input" if path == STREAM else os.fspath(path)


def binary_format(content: Bytes) -> str | None:
    start = content[:8].tobytes()
    return next((name for magic, name in _BINARY.items() if start.startswith(magic)), None)


def _parse(content: Bytes, options: ReadOptions, run: Runtime) -> Table:
    name = binary_format(content)
    for option, needs in (("sheet", "workbook"), ("layer", "h5ad")):
        if getattr(options, option) and name != needs:
            raise OptionError(option, f"applies to {needs} files only")
    if name:
        table = import_module(f".{name}", __package__).read(content, options, run)
        as_matrix(table)  # refuses infinity
        return table
    grid = Grid(content, options, run)
    if is_cls(grid):
        raise ClassFileError(parse_cls(grid))
    return read_text(grid, options)


def _mark_gaps(table: Table, options: ReadOptions) -> None:
    """Marks that are numbers, which the parser let through."""
    zero = options.zero_missing
    numbers = [0.0] if (table.annotations.format == "maxquant" if zero is None else zero) else []
    for mark in listed(options.missing):
        try:
            numbers.append(float(mark))
        except ValueError:
            continue
    for number in numbers:
        table.values[table.values == number] = np.nan
