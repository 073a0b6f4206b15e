"""Write a matrix to a file, in the format that its name gives."""

import os
import warnings
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from ..containers import library_of, mostly_numbers, polars_parts
from ..errors import FileWarning, InputError, require, some_of
from ..headings import names_annotation
from ..isa import isa_code
from ..matrix import as_matrix
from ..options import Option
from ..runtime import Runtime
from ..threads import thread_count
from .output import STREAM, PathLike, atomic, file_identity, packer, split_name
from .table import Annotation, Annotations, Table
from .text_formats import TEXT_FORMATS, holds_sample_rows
from .text_writing import as_texts, line

_BINARY_FORMATS = ("xlsx", "h5ad", "parquet", "npy")
FORMAT = Option("format", str, optional=True, choices=(*TEXT_FORMATS, *_BINARY_FORMATS))
SAMPLES_ENDING = ".samples.tsv"

_ENDINGS = {f".{name}": name for name in FORMAT.choices} | {".cdt": "pcl", ".pq": "parquet"}
# Other programs' formats, which tab-separated text must not pass for.
_FOREIGN = (
    *(".xls", ".xlsm", ".xlsb", ".ods", ".gctx", ".h5", ".hdf5", ".loom", ".zarr", ".npz", ".mtx"),
    *(".rds", ".rda", ".rdata", ".feather", ".arrow", ".pkl", ".json", ".html", ".zip", ".zst"),
)


def format_of(path: PathLike, format: str | None = None) -> str:
    """The format that a file will have. Fails now if it cannot be written."""
    stem, ending, packing = split_name(path)
    name = FORMAT.check(format)
    if os.path.isdir(path):
        raise InputError(f"{os.fspath(path)} is a folder: name a file in it")
    if name is None and ending in _FOREIGN:
        raise InputError(
            f"{os.fspath(path)}: {ending} files cannot be written; end the name in one of "
            + ", ".join(ending for ending in _ENDINGS if ending != ".geo")
        )
    if name is None:
        geo = ending == ".txt" and stem.lower().endswith("series_matrix")
        name = "geo" if geo else _ENDINGS.get(ending, "tsv")
    if name in _BINARY_FORMATS:
        if packing:
            raise InputError(f"{os.fspath(path)}: only text formats can be written as {packing}")
        if extra := getattr(import_module(f".{name}", __package__), "EXTRA", None):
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

    data: anything that `impute` takes. A Table's annotations are written too.
    path: its ending gives the format (docs/formats.md); '-' is standard output.
    format: tsv, csv, gct, pcl, geo, xlsx, h5ad, parquet or npy, whatever the ending.
    """
    name, table = format_of(path, format), as_table(data)
    run = Runtime(thread_count(threads), isa_code())
    beside = samples_file(table, path, format)
    for caution in _cautions(table, name, beside):
        warnings.warn(FileWarning(caution), stacklevel=2)
    with atomic(path) as file:
        if name in TEXT_FORMATS:
            file.writelines(TEXT_FORMATS[name](table).parts(run, packer(path)))
        else:
            import_module(f".{name}", __package__).write(table, file, run)
        if beside:
            file.flush()
            _write_samples(table.as_filed(), beside)


def _cautions(table: Table, name: str, beside: str | None) -> Iterator[str]:
    notes = table.annotations
    above, left = (notes.genes, notes.samples) if notes.transposed else (notes.samples, notes.genes)
    lost = {"geo": notes.genes, "npy": notes.genes + notes.samples}.get(name, ())
    if _needs_samples_file(table, name) and not beside:
        lost = above
    if lost:
        names = some_of([note.name for note in lost])
        yield f"this output has no place for the annotations {names}; GCT has"
    if name in ("tsv", "csv", "xlsx") and notes.format in ("gct", "h5ad", "parquet"):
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
    return name in ("tsv", "csv") and bool(above) and not holds_sample_rows(table)


def _write_samples(table: Table, path: str) -> None:
    notes = table.annotations.samples
    rows = zip(table.samples, *(note.values for note in notes), strict=True)
    with atomic(path) as file:
        for cells in (["sample", *(note.name for note in notes)], *rows):
            file.write(line(cells, "\t").encode())


def as_table(data: Any) -> Table:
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
        notes = import_module(".h5ad", __package__).annotations_of(data, None)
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
