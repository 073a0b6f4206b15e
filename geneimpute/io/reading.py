"""Read a matrix from a file. The content decides the format, never the name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._system.files import PathLike
from ..core.matrix import as_matrix
from ..core.units import GIVEN, Declared, Units
from ..errors import OptionError, some_of
from .body import no_flags
from .files import File, naming, tell
from .formats import FORMATS, format_in, text
from .formats.gct import ClassFileError
from .formats.mtx import matrix_in
from .grid import Grid, ReadAhead
from .options import ReadOptions
from .table import SparseTable, Table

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
        return read_table(path, threads=threads, **options).to_frame()
    except ClassFileError as error:
        import pandas as pd

        return pd.Series(error.labels, name="class")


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
    table = read_matrix(path, False, threads, options)
    assert isinstance(table, Table)
    return table


def read_matrix(
    path: PathLike, sparse: bool, threads: int | None, options: dict[str, Any]
) -> Table | SparseTable:
    """With `sparse`, a matrix that is stored so stays so, unless an option needs all its cells."""
    sparse = sparse and options.keys() <= {"layer", "max_gb", "transpose", "units"}
    with naming(path):
        file = File(matrix_in(path), threads, **options)
        table = _parse(file, sparse)
    if isinstance(table, Table):
        table = _as_asked(table, file.options)
    elif file.options.transpose:
        table = replace(table, values=table.values.T, genes=table.samples, samples=table.genes)
    notes = replace(table.annotations, cautions=table.annotations.cautions + _dates(table.genes))
    tell(path, notes.cautions, notes.remarks)
    return replace(table, annotations=notes)


def _parse(file: File, sparse: bool) -> Table | SparseTable:
    options, ahead = file.options, ReadAhead(file)
    try:
        name = format_in(file)
    finally:
        ahead.worker.shutdown(cancel_futures=True)  # What is left is quicker on all threads.
    if options.sheet and name != "xlsx":
        raise OptionError("sheet", "applies to workbook files only")
    if options.layer and name != "h5ad":
        raise OptionError("layer", "applies to h5ad files only")
    if not (name and (reader := FORMATS[name].read)):
        grid = Grid(file)
        grid.ahead = ahead
        return text.read(grid)
    if options.drop_flagged and name not in ("xlsx", "parquet"):
        raise no_flags()
    if sparse and (stored := FORMATS[name].read_sparse(file)):
        return stored
    table = reader(file)
    as_matrix(table)  # refuses infinity
    return table


def _as_asked(table: Table, options: ReadOptions) -> Table:
    """With the gaps, the orientation and the units that the options give."""
    notes = table.annotations
    remarks = [*notes.remarks, *_mark_gaps(table, options)]
    if notes.genes and notes.format not in ("h5ad", "gctx", "mtx", "npy"):
        remarks.append(f"not taken for data: {some_of([note.name for note in notes.genes], 8)}")
    if notes.format == "olink":  # Its samples are rows, but are written as columns.
        table = table.flipped().noting(transposed=False)
    elif options.transpose:
        table = table.flipped()
    declared = Declared(Units(options.units, GIVEN)) if options.units else table.declared
    table = replace(table, declared=declared and declared.witnessed(table.values))
    return table.noting(remarks=tuple(remarks))


def _dates(genes: Sequence[Any]) -> tuple[str, ...]:
    """A caution, if some of these names are dates."""
    try:
        dates = _DATE.findall("\0" + "\0".join(genes) + "\0")
    except TypeError:  # They are numbered.
        return ()
    caution = (
        f"the gene name {some_of(dates)} is a date: a spreadsheet may have made it from one such "
        "as SEPT2 or MARCH1"
    )
    return (caution,) if dates else ()


def _mark_gaps(table: Table, options: ReadOptions) -> Iterator[str]:
    """Marks that are numbers, which the parser let through. Yields what to say of them."""
    for number in options.gap_numbers(table.annotations.zero_is_gap):
        marked = table.values == number
        if count := np.count_nonzero(marked):
            table.values[marked] = np.nan
            yield f"taken for gaps: {count:,} " + (f"cells of {number:g}" if number else "zeros")
