"""Take in sparse matrices and AnnData without writing out their zeros."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

import numpy as np

from .._kernels import nmf as kernel
from .._system.memory import require_memory, size_in_words
from ..arrays import Floats, Indexes, Mask
from ..core import containers
from ..core.jobs import each_result
from ..core.matrix import Matrix, as_floats, as_matrix
from ..core.runtime import Runtime
from ..errors import FallbackWarning, InputError, warn_caller
from ..options import LARGEST_COUNT

Result = TypeVar("Result")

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
        data = self.values.data
        return np.append(data[:: 1 + len(data) // SHOWN_VALUES], 0)[:, None]


def refuse_cells(matrix: Matrix, wrong: Mask, ending: str) -> None:
    """Name the first of the `stored` values that is `wrong`, in a sentence with that `ending`."""
    if not wrong.any():
        return
    place = int(wrong.argmax())
    row, column = divmod(place, matrix.values.shape[1])
    if isinstance(matrix, SparseMatrix):
        row = int(matrix.values.indices[place])
        column = int(matrix.values.indptr.searchsorted(place, "right")) - 1
    value = stored(matrix.values).flat[place]
    shown = "a gap" if np.isnan(value) else f"{value:g}"
    raise InputError(f"{matrix.cell(row, column)} is {shown}{ending}")


def stored(values: Any) -> Floats:
    """All the values of an array, or those that a sparse matrix holds."""
    return values.data if is_sparse(values) else values


def is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsc")


def keeping_sparse(data: Any, layer: str | None, threads: int) -> Matrix:
    """`as_matrix`, except that what is sparse becomes a SparseMatrix."""
    if containers.library_of(data) == "anndata":
        cells = data.X if layer is None else data.layers.get(layer)
        cells = cells.to_memory() if hasattr(cells, "to_memory") else cells
        if is_sparse(cells):
            matrix = sparse_matrix(cells.T, data.var_names, data.obs_names, threads)
            return replace(matrix, **containers.anndata_facts(data, layer))
    elif layer is None and isinstance(data, Matrix) and data.known:
        return data
    elif layer is None and is_sparse(data) and data.ndim == 2:
        return sparse_matrix(data, threads=threads)
    return as_matrix(data, layer, threads)


def sparse_matrix(
    values: Any,
    genes: Sequence[Any] | None = None,
    samples: Sequence[Any] | None = None,
    threads: int = 1,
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
    repeated = kernel.repeats_a_position(
        positions, starts.astype(np.intp), values.shape[0], threads
    )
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


def staying_sparse(matrix: Matrix, obstacle: str | None, copies: int) -> Matrix:
    """The matrix with its values checked; made dense if it has gaps or there is an `obstacle`.

    `copies` is how many dense arrays of its size the job would then hold.
    """
    if not isinstance(matrix, SparseMatrix):
        return matrix
    data = matrix.values.data
    highest = data.max(initial=0)
    if highest == np.inf:
        refuse_cells(matrix, data == np.inf, ": replace infinite values with a number")
    if obstacle is None and np.isnan(highest):
        obstacle, copies = "a matrix with gaps (NaN)", 5
    if obstacle is None:
        return matrix
    genes, samples = matrix.values.shape
    needed = float(copies) * genes * samples * data.itemsize
    remedy = "use fewer genes or samples, or hals, mu or kl on a complete matrix"
    require_memory(needed, f"{obstacle} takes dense data, which", remedy)
    size = f"{genes:,} genes x {samples:,} samples need about {size_in_words(max(needed, 1e6))}"
    warn_caller(FallbackWarning(f"{obstacle} takes dense data: {size}"))
    dense = matrix.values.toarray(order="C")
    return as_matrix(Matrix(dense, matrix.genes, matrix.samples, known=matrix.known))


def with_values(values: Any, data: Any) -> Any:
    """The same cells, holding `data`."""
    return type(values)((data, values.indices, values.indptr), values.shape)


def with_rows(values: Any, rows: Indexes) -> Any:
    """values[rows], for distinct rows. SciPy takes several times as long over a CSC matrix."""
    if not is_sparse(values):
        return values[rows]
    numbers = np.full(values.shape[0], -1, np.int32)
    numbers[rows] = np.arange(len(rows))
    positions = values.indices.astype(np.int32, copy=False)
    data, positions, starts = kernel.renumbered(
        values.data, positions, values.indptr.astype(np.intp), numbers
    )
    return type(values)(
        (data, positions, starts.astype(values.indptr.dtype)), (len(rows), values.shape[1])
    )


def each_band(
    job: Callable[[Any, slice, Runtime], Result], values: Any, run: Runtime
) -> Iterator[Result]:
    """job(a part of a CSC matrix in float64, its samples, a runtime), for parts side by side."""

    def of_band(run: Runtime, first: int, last: int) -> Result:
        starts = values.indptr[first : last + 1]
        held = slice(starts[0], starts[-1])
        data, shape = values.data[held].astype(float, copy=False), (values.shape[0], last - first)
        band = type(values)((data, values.indices[held], starts - starts[0]), shape)
        return job(band, slice(first, last), run)

    cuts = values.indptr.searchsorted(np.arange(BAND_VALUES, values.nnz, BAND_VALUES)).tolist()
    return each_result(of_band, (), [*pairwise(sorted({0, *cuts, values.shape[1]}))], run)
