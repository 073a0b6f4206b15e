"""Take in sparse matrices and AnnData without writing out their zeros."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .._kernels.nmf import repeats_a_position
from .._system.memory import require_memory, size_in_words
from ..arrays import Floats, Indexes
from ..core import containers
from ..core.matrix import Matrix, as_floats, as_matrix
from ..errors import FallbackWarning, InputError
from ..options import LARGEST_COUNT

BAND_VALUES = 1 << 20  # stored values at a time, which bounds temporary arrays
SHOWN_VALUES = 5000


@dataclass(frozen=True)
class SparseMatrix(Matrix):
    """Genes x samples in CSC form: float32 or float64, with no cell stored twice.

    The zeros that are left out are observed values. The arrays may be the user's own.
    """

    sparse: ClassVar[bool] = True

    values: Any

    @property
    def shown_values(self) -> Floats:
        """Some of the stored values, and a zero."""
        stored = self.values.data
        return np.append(stored[:: 1 + len(stored) // SHOWN_VALUES], 0)[:, None]

    def stored_cell(self, place: int) -> str:
        column = int(np.searchsorted(self.values.indptr, place, "right")) - 1
        return self.cell(int(self.values.indices[place]), column)


def is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsc")


def keeping_sparse(data: Any, layer: str | None = None) -> Matrix:
    """`as_matrix`, except that what is sparse becomes a SparseMatrix."""
    if containers.library_of(data) == "anndata":
        stored = data.X if layer is None else data.layers.get(layer)
        stored = stored.to_memory() if hasattr(stored, "to_memory") else stored
        if is_sparse(stored):
            matrix = sparse_matrix(stored.T, data.var_names, data.obs_names)
            return replace(matrix, **containers.anndata_facts(data, layer))
    elif layer is None and isinstance(data, Matrix) and data.known:
        return data
    elif layer is None and is_sparse(data) and data.ndim == 2:
        return sparse_matrix(data)
    return as_matrix(data, layer)


def sparse_matrix(
    values: Any, genes: Sequence[Any] | None = None, samples: Sequence[Any] | None = None
) -> SparseMatrix:
    """From any SciPy format. Float CSC, which is AnnData's CSR transposed, is not copied."""
    from scipy.sparse import csc_array

    if not 0 < min(values.shape) <= max(values.shape) <= LARGEST_COUNT:
        problem = "empty" if 0 in values.shape else "too large"
        raise InputError("the matrix is {}: {} genes x {} samples".format(problem, *values.shape))
    if values.format in ("csc", "csr"):
        _check_positions(values)
    values = values.tocsc()
    data = as_floats(values.data[: values.nnz], None, None)
    positions = np.require(values.indices[: values.nnz], np.int32, ["C", "A"])
    starts = np.require(values.indptr, np.int32 if values.nnz <= LARGEST_COUNT else np.intp)
    repeated = repeats_a_position(positions, starts.astype(np.intp), values.shape[0])
    values = csc_array((data, positions, starts), values.shape, copy=repeated)
    if repeated:
        values.sum_duplicates()
    return SparseMatrix(values, genes, samples)


def _check_positions(values: Any) -> None:
    """SciPy does not check these, and its routines and ours would write wherever they point."""
    positions, starts = values.indices[: values.nnz], values.indptr
    length = values.shape[values.format == "csr"]
    unsigned = positions.view(f"u{positions.itemsize}")
    if (np.diff(starts) < 0).any() or unsigned.max(initial=0) >= length:
        raise InputError("the sparse matrix is damaged: its indices point outside it")


def staying_sparse(matrix: Matrix, obstacle: str | None, copies: int = 1) -> Matrix:
    """The matrix with its values checked; made dense if it has gaps or there is an `obstacle`.

    `copies` is how many dense arrays of its size the job would then hold.
    """
    if not isinstance(matrix, SparseMatrix):
        return matrix
    data = matrix.values.data
    highest = data.max(initial=0)
    if highest == np.inf:
        place = matrix.stored_cell(int(data.argmax()))
        raise InputError(f"{place} is inf: replace infinite values with a number")
    if obstacle is None and np.isnan(highest):
        obstacle, copies = "a matrix with gaps (NaN)", 5
    if obstacle is None:
        return matrix
    genes, samples = matrix.values.shape
    needed = float(copies) * genes * samples * data.itemsize
    remedy = "use fewer genes or samples, or hals, mu or kl on a complete matrix"
    require_memory(needed, f"{obstacle} takes dense data, which", remedy)
    warnings.warn(
        f"{obstacle} takes dense data: {genes:,} genes x {samples:,} samples need about "
        f"{size_in_words(max(needed, 1e6))}",
        FallbackWarning,
        stacklevel=4,
    )
    dense = matrix.values.toarray(order="C")
    return as_matrix(Matrix(dense, matrix.genes, matrix.samples, known=matrix.known))


def with_values(values: Any, data: Any) -> Any:
    """The same cells, holding `data`."""
    return type(values)((data, values.indices, values.indptr), values.shape)


def bands(values: Any) -> Iterator[tuple[slice, Any]]:
    """Runs of samples, and their part of a CSC matrix in float64."""
    starts: Indexes = values.indptr
    cuts = np.searchsorted(starts, np.arange(BAND_VALUES, values.nnz, BAND_VALUES))
    first = 0
    for last in np.unique([*cuts, values.shape[1]]).tolist():
        stored = slice(starts[first], starts[last])
        data = values.data[stored].astype(np.float64, copy=False)
        parts = data, values.indices[stored], starts[first : last + 1] - stored.start
        yield slice(first, last), type(values)(parts, (values.shape[0], last - first))
        first = last


def sum_of_squares(values: Any) -> float:
    """In short runs, so that float32 loses nothing that matters."""
    step = 1 << 14
    runs = (values.data[at : at + step] for at in range(0, values.nnz, step))
    return sum(float(run @ run) for run in runs)
