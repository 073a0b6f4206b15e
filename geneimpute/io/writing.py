"""Write a matrix to a file."""

from typing import Any

from ..matrix import as_matrix
from .output import PathLike, write_results


def write(data: Any, path: PathLike, *, threads: int | None = None) -> None:
    """Write a genes x samples matrix, in the format that the name's ending gives."""
    matrix = as_matrix(data)
    genes = range(len(matrix.values)) if matrix.genes is None else matrix.genes
    samples = range(matrix.values.shape[1]) if matrix.samples is None else matrix.samples
    write_results(
        path, {"gene": genes, **dict(zip(map(str, samples), matrix.values.T, strict=True))}
    )
