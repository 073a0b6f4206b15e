"""What both modes of `geneimpute nmf` read and write."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from .._system.files import atomic
from ..arrays import Floats, Indexes
from ..core.matrix import Matrix
from ..errors import OptionError
from ..factor.sparse import sparse_matrix
from ..io.formats import h5ad
from ..io.output import write_results
from ..io.reading import read_sparse
from ..io.table import Annotations, Table
from ..io.writing import write
from .console import say
from .inputs import Source
from .paths import claim_output
from .prefix import Prefix

GENES_SHOWN = 8


def read_matrix(source: Source, threads: int | None, path: str | None = None) -> Matrix:
    """Sparse if the file is, unless a reading flag asks for what only a table can do."""
    flags = source.options
    if flags.keys() <= {"layer", "max_gb", "transpose"} and (
        found := read_sparse(path or source.path, threads=threads, **flags)
    ):
        if flags.get("transpose"):
            return sparse_matrix(found.values.T, found.samples, found.genes)
        return sparse_matrix(found.values, found.genes, found.samples)
    return source.read(threads, path)


def named(values: Floats, rows: Any, columns: Any, corner: str) -> Table:
    """A matrix to write, whose column of row names is headed `corner`."""
    return Table(values, rows, columns, annotations=Annotations(id_name=corner))


def from_one(clusters: Indexes) -> list[int | str]:
    """Clusters numbered as the factors' names are."""
    return [number + 1 if number >= 0 else "NA" for number in clusters.tolist()]


def claim_files(source: Source, output: Prefix | None, parts: list[str]) -> dict[str, str]:
    """Each part's file and, if the prefix names one, under 'h5ad' the annotated input's."""
    if output is None:
        return {}
    if output.h5ad is None:
        return output.claim(parts)
    if not (os.path.isfile(source.path) and h5ad.is_h5ad(source.path)):
        raise OptionError("output", "can end in .h5ad only if the input is an h5ad file")
    for name in ("transpose", "columns", "annotations"):
        if source.options.get(name):
            raise OptionError(
                name, "does not go with an h5ad output, which has all the input's cells"
            )
    return output.claim(parts) | {"h5ad": claim_output(output.h5ad)}


def write_all(
    source: Source,
    results: Mapping[str, Table | Mapping[str, Any]],
    annotate: Callable[[Any], None],
    files: Mapping[str, str],
    threads: int | None,
) -> None:
    """Matrices come as Tables, and other tables as their columns. `annotate` takes an AnnData."""
    if "h5ad" in files:
        # Only now, so that the fit does not share its memory with the file's other layers.
        data, compression = h5ad.read_anndata(source.path)
        annotate(data)
        with atomic(files["h5ad"]) as file:
            h5ad.write_anndata(data, file, compression)
    for part, content in results.items():
        if isinstance(content, Table):
            write(content, files[part], threads=threads)
        else:
            write_results(files[part], content)
    if files:
        say(f"Wrote {', '.join(files.values())}.")
