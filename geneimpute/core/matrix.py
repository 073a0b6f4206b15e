"""Turn what users pass into a labelled float matrix, and results back into their kind of object."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from .._kernels.cells import copied, extremes
from .._system.isa import isa_code
from .._system.threads import thread_count
from ..arrays import Floats, Indexes
from ..errors import InputError, OptionError
from . import containers
from .units import Declared, Units

if TYPE_CHECKING:
    from .codes import Codes

# Beyond these, squares and their sums leave the range of float64.
LARGEST_VALUE = 1e100
SMALLEST_SCALE = 1e-100
R_INTEGER_NA = -(2**31)


def _unchanged(values: Floats) -> Floats:
    return values


class Extremes(NamedTuple):
    """Of the observed cells, or +inf and -inf if there are none; and whether a NaN signals."""

    lowest: float
    highest: float
    signalling: bool

    @classmethod
    def of(cls, values: Floats) -> "Extremes":
        cells = np.require(values.ravel("K"), float_type(values.dtype), "A")
        return cls(*extremes(cells, isa_code()))


@dataclass(frozen=True)
class Matrix:
    """Genes x samples, float32 or float64, C-contiguous, with NaN for gaps and no infinity.

    `values` may be the user's own memory: never write to it. `wrap` turns an array of the same
    shape into the kind of object that the user gave. `sheet` holds its sample annotations, and
    `declared` the units that it came with. `known` is what `intake` has settled.
    """

    sparse: ClassVar[bool] = False

    values: Floats
    genes: Sequence[Any] | None = None
    samples: Sequence[Any] | None = None
    wrap: Callable[[Floats], Any] = _unchanged
    _: KW_ONLY
    sheet: tuple[tuple[str, Sequence[Any]], ...] = ()
    declared: Declared | None = None
    known: "tuple[Units, Codes] | None" = None

    @property
    def units(self) -> Units:
        assert self.known is not None
        return self.known[0]

    @property
    def codes(self) -> "Codes":
        assert self.known is not None
        return self.known[1]

    @property
    def shown_values(self) -> Floats:
        """Those by which it is judged: all, unless it is sparse."""
        return self.values

    @cached_property
    def extremes(self) -> Extremes:
        return Extremes.of(self.shown_values)

    def with_facts(self, **facts: Any) -> Self:
        """As `replace`, for fields other than the values, whose extremes are not sought again."""
        changed = replace(self, **facts)
        vars(changed)["extremes"] = self.extremes
        return changed

    def sample_notes(self) -> list[tuple[str, Sequence[Any]]]:
        """The name and the values of each sample annotation."""
        return list(self.sheet)

    def regrown(self, values: Floats, genes: list[Any], rows: Indexes, layer: str | None) -> Any:
        """As `wrap`, for other genes, which were its `rows` or, at -1, are new."""
        return containers.with_other_genes(self.wrap(self.values), values, genes, rows, layer)

    def gene(self, row: int) -> str:
        return f"row {row}" if self.genes is None else f"'{self.genes[row]}'"

    def sample(self, column: int) -> str:
        return f"column {column}" if self.samples is None else f"'{self.samples[column]}'"

    def cell(self, row: int, column: int) -> str:
        gene = "" if self.genes is None else "gene "
        sample = "" if self.samples is None else "sample "
        return f"{gene}{self.gene(row)}, {sample}{self.sample(column)}"


@dataclass(frozen=True)
class _Frame(Matrix):
    def __post_init__(self) -> None:
        wrap = partial(as_frame, genes=self.genes, samples=self.samples, declared=self.declared)
        object.__setattr__(self, "wrap", wrap)


def as_frame(values: Floats, genes: Any, samples: Any, declared: Declared | None) -> Any:
    import pandas as pd

    frame = pd.DataFrame(values, genes, samples, copy=False)
    frame.attrs = {} if declared is None else declared.attrs()
    return frame


def as_matrix(data: Any, layer: str | None = None, threads: int | None = 1) -> Matrix:
    """Accept an array of any layout, nested lists, a data frame, AnnData or a Matrix."""
    pandas, library = sys.modules.get("pandas"), containers.library_of(data)
    if layer is not None and library != "anndata":
        raise OptionError("layer", "applies to AnnData only")
    if isinstance(data, Matrix) and data.sparse:
        return data
    if isinstance(data, Matrix):
        matrix = replace(data)  # without its extremes: the user may have changed a cell since
    elif pandas is not None and isinstance(data, pandas.DataFrame):
        matrix = _from_frame(data, threads)
    elif library == "polars":
        matrix = _from_polars(data)
    elif library == "anndata":
        genes, samples = data.var_names, data.obs_names
        values = as_floats(containers.anndata_values(data, layer), genes, samples, threads)
        wrap = partial(containers.anndata_with, data, layer)
        matrix = Matrix(values, genes, samples, wrap, **containers.anndata_facts(data, layer))
    else:
        matrix = Matrix(_from_array(data, threads))
    if matrix.values.size == 0:
        rows, columns = matrix.values.shape
        raise InputError(f"the matrix is empty: {rows} genes x {columns} samples")
    if matrix.extremes.signalling:
        # R's NA is a signalling NaN, which fmin and its kin treat unlike any other.
        matrix = replace(matrix, values=np.where(np.isnan(matrix.values), np.nan, matrix.values))
    if matrix.extremes.lowest == -np.inf or matrix.extremes.highest == np.inf:
        row, column = divmod(int(np.isinf(matrix.values).argmax()), matrix.values.shape[1])
        raise InputError(
            f"{matrix.cell(row, column)} is {matrix.values[row, column]}: replace infinite "
            "values (often the log of zero) with a number, or with NaN"
        )
    return matrix


def check_scale(magnitude: float) -> None:
    """`magnitude` is that of the largest observed value."""
    if magnitude > LARGEST_VALUE or 0 < magnitude < SMALLEST_SCALE:
        raise InputError(
            f"the largest value has magnitude {magnitude:.3g}: rescale the matrix so that it "
            f"lies between {SMALLEST_SCALE:g} and {LARGEST_VALUE:g}"
        )


def _from_frame(frame: Any, threads: int | None) -> Matrix:
    # A sparse column's cells are of its subtype.
    dtypes = {getattr(dtype, "subtype", dtype) for dtype in frame.dtypes}
    if all(dtype.kind in "fiub" for dtype in dtypes):
        with np.errstate(invalid="ignore"):
            cells = frame.to_numpy(float_type(*dtypes), na_value=np.nan)
        if np.dtype(np.int32) in dtypes:
            cells = np.where(
                (cells == R_INTEGER_NA) & (frame.dtypes == np.int32).to_numpy(), np.nan, cells
            )
    else:
        cells = frame.to_numpy(object, na_value=np.nan)
    values = as_floats(cells, frame.index, frame.columns, threads)
    return _Frame(values, frame.index, frame.columns, declared=Declared.from_attrs(frame.attrs))


def _from_polars(frame: Any) -> Matrix:
    """Its first column of text names the genes."""
    others, samples = containers.polars_parts(frame)
    genes = frame[others[0]].to_list() if others else None
    values = as_floats(containers.polars_values(frame, samples), genes, samples)
    return Matrix(values, genes, samples, partial(containers.polars_with, frame, samples))


def dense_cells(data: Any) -> Any:
    """A plain array, with a sparse matrix's zeros written out and NaN for masked cells."""
    if hasattr(data, "toarray"):
        data = data.toarray()
    try:
        cells = np.asarray(data)
    except ValueError as error:
        raise InputError("the rows of the matrix differ in length") from error
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.nan, cells)
    return cells


def _from_array(data: Any, threads: int | None) -> Floats:
    cells = dense_cells(data)
    if cells.ndim != 2:
        raise InputError(
            f"expected a matrix of genes x samples, not a {cells.ndim}-dimensional "
            f"{type(data).__name__}"
            + (": read a file with geneimpute.read" if cells.ndim == 0 else "")
        )
    return as_floats(cells, None, None, threads)


def float_type(*dtypes: Any) -> type[np.floating[Any]]:
    """The precision that cells of these types are held in, and given back in."""
    single = all(dtype.kind == "f" and dtype.itemsize <= 4 for dtype in dtypes)
    return np.float32 if single else np.float64


def as_floats(
    cells: Any, genes: Sequence[Any] | None, samples: Sequence[Any] | None, threads: int | None = 1
) -> Floats:
    if cells.dtype.kind in "cmMV":
        raise InputError(f"the matrix holds {cells.dtype} values, not real numbers")
    if cells.dtype == np.int32:
        return np.where(cells == R_INTEGER_NA, np.nan, cells).astype(np.float64, "C", copy=False)
    try:
        with np.errstate(invalid="ignore"):
            values = np.require(cells, float_type(cells.dtype), ["A", "E"])
    except (TypeError, ValueError, OverflowError):
        _reject_text(Matrix(cells, genes, samples))
    # Frames and AnnData hold the transpose, and turning it can take longer than a method does.
    if values.ndim == 2 and not values.flags.c_contiguous:
        return copied(values, thread_count(threads))
    return np.ascontiguousarray(values)


def _reject_text(matrix: Matrix) -> NoReturn:
    for row, cells in enumerate(matrix.values.tolist()):
        for column, cell in enumerate(cells):
            try:
                np.float64(cell).item()
            except (TypeError, ValueError, OverflowError):
                raise InputError(
                    f"{matrix.cell(row, column)} holds {cell!r}, which is not a number: "
                    "drop text columns or move them to the index, and mark gaps as NaN"
                ) from None
    raise InputError("the matrix holds values that are not numbers")
