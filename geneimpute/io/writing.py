"""Write a matrix, or a table of results, in the format that its name gives; and text and JSON."""

import csv
import io
import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._system.files import STREAM, PathLike, file_identity, together
from ..core.containers import library_of, mostly_numbers, polars_parts
from ..core.matrix import as_matrix
from ..errors import InputError, require, some_of
from ..options import Option
from .files import output, split_name, tell
from .formats import FOREIGN_ENDINGS, FORMATS, WRITTEN_AS, hdf5, parquet, text, workbook
from .headings import names_annotation
from .pages import as_texts, disarmed, line, sample_rows
from .table import Annotation, Annotations, Table

if TYPE_CHECKING:
    import pandas as pd

# Of the file beside a matrix that holds its sample annotations.
SAMPLES_ENDING = ".samples.tsv"
FORMAT = Option("format", str, optional=True, choices=tuple(FORMATS))


def format_of(path: PathLike, format: str | None = None) -> str:
    """The format that a file will have. Fails now if it cannot be written."""
    stem, ending, packing = split_name(path)
    name = FORMAT.check(format)
    if os.path.isdir(path):
        raise InputError(f"{os.fspath(path)} is a folder: name a file in it")
    if name is None and ending in FOREIGN_ENDINGS:
        raise InputError(
            f"{os.fspath(path)}: {ending} files cannot be written; end the name in one of "
            + ", ".join(ending for ending in WRITTEN_AS if ending != ".geo")
        )
    if name is None:
        geo = ending == ".txt" and stem.lower().endswith("series_matrix")
        name = "geo" if geo else WRITTEN_AS.get(ending, "tsv")
    if packing and not FORMATS[name].packs:
        raise InputError(f"{os.fspath(path)}: only text formats can be written as {packing}")
    if extra := FORMATS[name].extra:
        require(*extra)
    return name


def samples_file(table: Table, path: PathLike, format: str | None = None) -> str | None:
    """The second file that `write` makes for sample annotations that TSV and CSV cannot hold."""
    if not _needs_samples_file(table, format_of(path, format)):
        return None
    if path == STREAM or file_identity(path) is None:
        return None
    return os.fspath(path) + SAMPLES_ENDING


def write(
    data: Any, path: PathLike, *, format: str | None = None, threads: int | None = None
) -> None:
    """Write a genes x samples matrix, whole or not at all. Numbers read back bit for bit.

    Parameters
    ----------
    data : array, DataFrame, AnnData or Table
        Anything that `impute` takes. A Table's annotations are written too.
    path : str or path
        Its ending gives the format, and may be followed by .gz, .bz2 or .xz for text. '-' is
        standard output.
    format : str, optional
        tsv, csv, gct, pcl, geo, soft, xlsx, gctx, h5ad, parquet, npy or mtx, whatever the ending.
    threads : int, optional
        By default, all that this process may use.

    Examples
    --------
    >>> import geneimpute as gi, pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "filled.csv")
    >>> gi.write([[1.5, 2.0], [3.0, float("nan")]], path)
    >>> path.read_text().split()
    ['gene,0,1', '0,1.5,2', '1,3,NA']
    """
    table, name = _as_table(data), format_of(path, format)
    beside = samples_file(table, path, format)
    tell(None, list(_cautions(table, name, beside)))
    with together(path, *filter(None, [beside])) as files:
        if not beside and (stale := _older_samples_file(path)):
            files.remove(stale)
        with output(path, threads) as out:
            FORMATS[name].write(table, out)
        if beside:
            write_text(beside, "".join(line(row, "\t") for row in sample_rows(table.as_filed())))


def _older_samples_file(path: PathLike) -> str | None:
    """What an earlier `write` left beside this name. It would pass for the new file's."""
    beside = os.fspath(path) + SAMPLES_ENDING
    if path == STREAM or not os.path.isfile(beside):
        return None
    with open(beside, "rb") as file:
        return beside if file.read(7) == b"sample\t" else None


def _cautions(table: Table, name: str, beside: str | None) -> Iterator[str]:
    """What the output cannot hold, or cannot mark."""
    notes = table.annotations
    above, left = (notes.genes, notes.samples) if notes.transposed else (notes.samples, notes.genes)
    if notes.format == "h5ad" != name and (parts := hdf5.other_parts(table)):
        yield f"this output has no place for the input's {some_of(parts)}; h5ad has"
    lost = above if _needs_samples_file(table, name) and not beside else FORMATS[name].lost(table)
    if lost:
        names = some_of([note.name for note in lost])
        yield f"this output has no place for the annotations {names}; GCT has"
    if name in ("tsv", "csv", "xlsx") and notes.format in ("gct", "gctx", "h5ad", "parquet"):
        numeric = [
            note.name
            for note in left
            if not names_annotation(note.name) and mostly_numbers(as_texts(note.values[:100]))
        ]
        if numeric:
            yield (
                f"in a plain table the annotations {some_of(numeric)} look like data: name them as "
                "`annotations` when you read it, or write GCT, which marks them"
            )


def _needs_samples_file(table: Table, name: str) -> bool:
    notes = table.annotations
    above = notes.genes if notes.transposed else notes.samples
    return name in ("tsv", "csv") and bool(above) and not text.holds_sample_rows(table)


def _as_table(data: Any) -> Table:
    """Labels and annotations from any object; rows and columns without names are numbered."""
    matrix = as_matrix(data)
    rows, columns = matrix.values.shape
    if isinstance(matrix, Table):
        notes = matrix.annotations
        for count, axis in (
            (rows, [matrix.genes, *(note.values for note in notes.genes)]),
            (columns, [matrix.samples, *(note.values for note in notes.samples)]),
        ):
            if any(len(values) != count for values in axis):
                raise InputError("the table's labels or annotations do not fit its numbers")
        return matrix
    genes: Any = range(rows) if matrix.genes is None else matrix.genes
    samples = range(columns) if matrix.samples is None else matrix.samples
    notes = Annotations(id_name=str(getattr(genes, "name", None) or "gene"))
    library = library_of(data)
    if library == "anndata":
        notes = hdf5.annotations_of(data, None)
    elif library == "polars" and (texts := polars_parts(data)[0]):
        others = tuple(Annotation(name, data[name].to_list()) for name in texts[1:])
        notes = Annotations(others, id_name=texts[0])
    elif getattr(genes, "nlevels", 1) > 1:
        labels, *levels = (
            Annotation(str(name or f"level_{at}"), list(genes.get_level_values(at)))
            for at, name in enumerate(genes.names)
        )
        genes, notes = labels.values, Annotations(tuple(levels), id_name=labels.name)
    return Table(matrix.values, _listed(genes), _listed(samples), annotations=notes)


def _listed(labels: Any) -> Any:
    return labels.tolist() if hasattr(labels, "tolist") else labels


def is_page(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith((".html", ".htm"))


def write_text(path: PathLike, content: str) -> None:
    with output(path) as out:
        out.write(content.encode())


def write_json(path: PathLike, facts: Any) -> None:
    """NumPy values become plain ones, and NaN and infinity, which JSON lacks, become null."""
    plain = json.loads(
        json.dumps(facts, default=lambda value: value.tolist()), parse_constant=lambda name: None
    )
    write_text(path, json.dumps(plain, indent=2) + "\n")


def results_format(path: PathLike) -> str:
    """The format of a table of results, by its ending. Fails now if it cannot be written."""
    _, ending, packing = split_name(path)
    name = WRITTEN_AS.get(ending, "tsv")
    possible = ("tsv", "csv") if packing else ("tsv", "csv", "xlsx", "parquet")
    if ending in FOREIGN_ENDINGS or name not in possible:
        raise InputError(
            f"{os.fspath(path)}: a table of results cannot be written as {ending}{packing}; end "
            "the name in .tsv, .csv, .xlsx or .parquet"
        )
    if name == "parquet":
        require(*parquet.EXTRA)
    return name


def write_results(path: PathLike, table: "pd.DataFrame", gap: str | None = "NA") -> None:
    """With its index, if that has a name. `gap` stands for NaN, save in Parquet, which has null."""
    format, table = results_format(path), table.reset_index() if table.index.name else table
    if format == "parquet":
        # A column of Parquet has one type.
        kinds = {
            name: set(map(type, own.dropna())) for name, own in table.items() if own.dtype == object
        }
        mixed = [name for name, types in kinds.items() if str in types and len(types) > 1]
        with output(path) as out:
            table.astype(dict.fromkeys(mixed, "string")).to_parquet(out.file, index=False)
        return
    rows = [list(table), *table.astype(object).where(table.notna(), gap).to_numpy().tolist()]
    if format == "xlsx":
        with output(path) as out:
            workbook.write_results(rows, out)
        return
    if format == "csv":
        rows = [disarmed(["" if cell is None else str(cell) for cell in row]) for row in rows]
    lines, separator = io.StringIO(), "," if format == "csv" else "\t"
    csv.writer(lines, delimiter=separator, lineterminator="\n").writerows(rows)
    write_text(path, lines.getvalue())
