"""Read a matrix from a file. The content decides the format, never the name."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._system.files import STREAM, PathLike
from .._system.isa import isa_code
from .._system.threads import thread_count
from ..core.matrix import as_matrix
from ..core.runtime import Runtime
from ..core.units import GIVEN, Declared, Units
from ..errors import FileWarning, InputError, OptionError, some_of
from . import FileNote
from .body import no_flags
from .content import first_bytes, load
from .formats.cls import ClassFileError
from .formats.table import FORMATS, format_by_magic
from .options import ReadOptions, read_options
from .table import Annotations, SparseTable, Table
from .text.ahead import ReadAhead
from .text.grid import Grid
from .text.reading import read_text

if TYPE_CHECKING:
    import pandas as pd

# Between NULs: 2-Sep, Sep-02, 2-Sep-24, 2024-09-02 or 9/2/2024. Oct-4 is a protein.
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(
    rf"\0(?=[\dJFMASOND])(\d\d?[-. /](?i:{_MONTH})(?:[-. /]\d+)?|{_MONTH}[- ]\d\d|"
    r"\d{4}-\d\d-\d\d[ T\d:]*|\d\d?[/.]\d\d?[/.](?:19|20)\d\d)(?=\0)"
)


def read(
    path: PathLike, *, threads: int | None = None, **options: Any
) -> "pd.DataFrame | pd.Series[str]":
    """Read a file as a DataFrame of numbers, with genes in rows and NaN for gaps.

    A `FileNote` says what was left out or taken for a gap. `read_table` keeps the annotations.

    Parameters
    ----------
    path : str or path
        A plain table, a search engine's table or report, a GEO, GCT or PCL file, a workbook, h5ad,
        GCTX, Parquet, npy, Matrix Market or a 10x folder. '-' is standard input.
    threads : int, optional
        By default, all that this process may use.
    **options
        Those of `read_table`.

    Returns
    -------
    pandas.DataFrame
        For a CLS file, a Series of labels. Units that the format states, or that were given, go
        along in `attrs["units"]`. They hold until the values are changed, as by taking logs.

    Examples
    --------
    >>> import geneimpute as gi, pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "counts.csv")
    >>> _ = path.write_text("gene,a,b\\nTP53,1.5,NA\\nMYC,2,3\\n")
    >>> gi.read(path).loc["TP53"].tolist()
    [1.5, nan]
    """
    try:
        table = load_table(path, threads, options)
    except ClassFileError as error:
        import pandas as pd

        return pd.Series(error.labels, name="class")
    _tell(path, table.annotations)
    return table.to_frame()


def read_table(path: PathLike, *, threads: int | None = None, **options: Any) -> Table:
    """Read a file with its annotations, which `impute` passes on and `write` puts back.

    Parameters
    ----------
    path : str or path
        As for `read`.
    threads : int, optional
        By default, all that this process may use.
    **options
        `columns`, `annotations`, `id_column` and `sample_column` say which columns are what, and
        `transpose` that samples are rows. `units` says what the values are, and `missing` and
        `zero_missing` what marks a gap. The others are `drop_flagged`, `sheet`, `layer`, `header`,
        `skip_lines`, `separator`, `decimal`, `encoding` and `max_gb`.

    Returns
    -------
    Table

    Examples
    --------
    >>> import geneimpute as gi, pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "counts.csv")
    >>> _ = path.write_text("gene,a,b\\ngroup,x,y\\nTP53,1.5,NA\\nMYC,2,3\\n")
    >>> gi.read_table(path).sample_annotations().group.tolist()
    ['x', 'y']
    """
    table = load_table(path, threads, options)
    _tell(path, table.annotations)
    return table


def read_sparse(
    path: PathLike, *, threads: int | None = None, **options: Any
) -> SparseTable | None:
    """Read a sparse h5ad file, a Matrix Market file or a 10x folder.

    Parameters
    ----------
    path : str or path
        The input. Standard input and pipes are left unread, since they can be read only once.
    threads : int, optional
        By default, all that this process may use.
    **options
        `layer`, `transpose` and `max_gb`, as for `read_table`. The matrix stays as it is stored.

    Returns
    -------
    SparseTable or None
        None for any other input, which `read_table` then reads.
    """
    settings, run = read_options(options), Runtime(thread_count(threads), isa_code())
    h5ad, mtx = FORMATS["h5ad"].module, FORMATS["mtx"].module
    with naming(path):
        if (file := file_behind(path)) == STREAM or not os.path.isfile(file):
            return None
        start, found = first_bytes(file), None
        if start.startswith(b"\x89HDF"):
            found = h5ad.read_sparse(file, settings)
        elif start.lower().removeprefix(b"\xef\xbb\xbf").startswith(mtx.MAGIC):
            if settings.layer is not None:
                raise OptionError("layer", "applies to h5ad files only")
            found = mtx.entries(load(file, settings, run.threads), file, settings, run)
    if found:
        genes = found.samples if settings.transpose else found.genes
        _tell(path, _with_date_caution(found.annotations, genes))
    return found


def load_table(path: PathLike, threads: int | None, options: dict[str, Any]) -> Table:
    """`read_table` without its warnings. The caller passes on the cautions and the remarks."""
    settings = read_options(options)
    run = Runtime(thread_count(threads), isa_code())
    with naming(path):
        table = _parse(file_behind(path), settings, run)
    notes = table.annotations
    remarks = [*notes.remarks, *_mark_gaps(table, settings)]
    if notes.genes and notes.format not in ("h5ad", "gctx", "mtx", "npy"):
        remarks.append(f"not taken for data: {some_of([note.name for note in notes.genes], 8)}")
    # Olink's samples are rows, but it is not written back so: nobody has asked for that.
    olink = notes.format == "olink"
    table = table.flipped() if settings.transpose or olink else table
    notes = replace(table.annotations, remarks=tuple(remarks))
    notes = replace(notes, transposed=False) if olink else notes
    declared = Declared(Units(settings.units, GIVEN)) if settings.units else table.declared
    declared = declared and declared.witnessed(table.values)
    return replace(table, annotations=_with_date_caution(notes, table.genes), declared=declared)


def _with_date_caution(notes: Annotations, genes: Sequence[Any]) -> Annotations:
    try:
        dates = _DATE.findall("\0" + "\0".join(genes) + "\0")
    except TypeError:  # They are numbered.
        return notes
    caution = (
        f"the gene name {some_of(dates)} is a date: a spreadsheet may have made it from one such "
        "as SEPT2 or MARCH1"
    )
    return replace(notes, cautions=(*notes.cautions, caution)) if dates else notes


def _tell(path: PathLike, notes: Annotations) -> None:
    """Pass on the reader's cautions and remarks."""
    for caution in notes.cautions:
        warnings.warn(FileWarning(f"{name_of(path)}: {caution}"), stacklevel=3)
    if notes.remarks:
        warnings.warn(FileNote(f"{name_of(path)}: {'; '.join(notes.remarks)}"), stacklevel=3)


def file_behind(path: PathLike) -> PathLike:
    """The matrix file of a 10x folder; any other path as it is."""
    return (FORMATS["mtx"].module.matrix_in(path) if os.path.isdir(path) else None) or path


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name before the message of an InputError."""
    try:
        yield
    except InputError as error:
        if not isinstance(error, OptionError):
            error.args = (f"{name_of(path)}: {error}",)
        raise


def name_of(path: PathLike) -> str:
    return "standard input" if path == STREAM else os.fspath(path)


def _parse(path: PathLike, options: ReadOptions, run: Runtime) -> Table:
    ahead = ReadAhead(options, run)
    try:
        content = load(path, options, run.threads, ahead.advance)
    finally:
        ahead.worker.shutdown(cancel_futures=True)  # What is left is quicker on all threads.
    format = format_by_magic(content)
    name = format.file or format.name if format else None
    for option, needs in (("sheet", "workbook"), ("layer", "h5ad")):
        if getattr(options, option) and name != needs:
            raise OptionError(option, f"applies to {needs} files only")
    if format is None:
        grid = Grid(content, options, run)
        grid.ahead = ahead
        return read_text(grid, options)
    if options.drop_flagged and name not in ("workbook", "parquet"):
        raise no_flags()
    table = format.module.read(content, path, options, run)
    as_matrix(table)  # refuses infinity
    return table


def _mark_gaps(table: Table, options: ReadOptions) -> Iterator[str]:
    """Marks that are numbers, which the parser let through. Yields what to say of them."""
    for number in options.gap_numbers(table.annotations.zero_is_gap):
        marked = table.values == number
        if count := np.count_nonzero(marked):
            table.values[marked] = np.nan
            yield f"taken for gaps: {count:,} " + (f"cells of {number:g}" if number else "zeros")
