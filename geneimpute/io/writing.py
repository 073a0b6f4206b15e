"""Write a matrix to a file, in the format that its name gives."""

import io
import os
import warnings
from collections.abc import Iterator
from typing import IO, Any

from .._system.files import STREAM, PathLike, atomic, file_identity, together
from .._system.isa import isa_code
from .._system.threads import thread_count
from ..core.containers import library_of, mostly_numbers, polars_parts
from ..core.matrix import as_matrix
from ..core.runtime import Runtime
from ..errors import FileWarning, InputError, require, some_of
from ..options import Option
from .formats.table import FOREIGN_ENDINGS, FORMATS, WRITTEN_AS
from .headings import names_annotation
from .output import SAMPLES_ENDING, Packing, split_name, write_text
from .table import Annotation, Annotations, Table
from .text.writing import as_texts, holds_sample_rows, line

FORMAT = Option("format", str, optional=True, choices=tuple(dict.fromkeys(WRITTEN_AS.values())))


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
    if not FORMATS[name].packs:
        if packing:
            raise InputError(f"{os.fspath(path)}: only text formats can be written as {packing}")
        if extra := getattr(FORMATS[name].module, "EXTRA", None):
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
    table = as_table(data)
    for caution in cautions_on_writing(table, path, format):
        warnings.warn(FileWarning(caution), stacklevel=2)
    save_table(table, path, format, threads)


def save_table(table: Table, path: PathLike, format: str | None, threads: int | None) -> None:
    """`write` without its warnings."""
    name, run = format_of(path, format), Runtime(thread_count(threads), isa_code())
    beside = samples_file(table, path, format)
    with together(path, *filter(None, [beside])) as files:
        if not beside and (stale := _older_samples_file(path)):
            files.remove(stale)
        with atomic(path) as file:
            _write_as(name, table, file, Packing(path), run)
        if beside:
            filed = table.as_filed()
            notes = [Annotation("sample", filed.samples), *filed.annotations.samples]
            rows = zip(*([note.name, *as_texts(note.values)] for note in notes), strict=True)
            write_text(beside, "".join(line(cells, "\t") for cells in rows))


def _write_as(name: str, table: Table, file: IO[bytes], packing: Packing, run: Runtime) -> None:
    module = FORMATS[name].module
    if hasattr(module, "page"):
        page = module.page(table, ",") if name == "csv" else module.page(table)
        file.writelines(packing.joined(page.parts(run, packing.block)))
    elif packing.ending:
        memory = io.BytesIO()
        module.write(table, memory, run)
        file.writelines(packing.whole(memory.getbuffer()))
    else:
        module.write(table, file, run)


def _older_samples_file(path: PathLike) -> str | None:
    """What an earlier `write` left beside this name. It would pass for the new file's."""
    beside = os.fspath(path) + SAMPLES_ENDING
    if path == STREAM or not os.path.isfile(beside):
        return None
    with open(beside, "rb") as file:
        return beside if file.read(7) == b"sample\t" else None


def cautions_on_writing(table: Table, path: PathLike, format: str | None = None) -> Iterator[str]:
    """What the output cannot hold, or cannot mark."""
    name, beside = format_of(path, format), samples_file(table, path, format)
    notes, module = table.annotations, FORMATS[name].module
    above, left = (notes.genes, notes.samples) if notes.transposed else (notes.samples, notes.genes)
    if notes.format == "h5ad" != name and (parts := FORMATS["h5ad"].module.other_parts(table)):
        yield f"this output has no place for the input's {some_of(parts)}; h5ad has"
    lost = module.lost(table) if hasattr(module, "lost") else ()
    if _needs_samples_file(table, name) and not beside:
        lost = above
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
    return name in ("tsv", "csv") and bool(above) and not holds_sample_rows(table)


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
        notes = FORMATS["h5ad"].module.annotations_of(data, None)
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
