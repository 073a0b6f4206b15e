"""AnnData's .h5ad, which has samples in rows."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import inf
from typing import IO, Any

import numpy as np

from ..._system.files import PathLike
from ...arrays import Indexes
from ...core.containers import anndata_values, anndata_with, anndata_with_genes, log1p_units
from ...core.runtime import Runtime
from ...errors import InputError, require
from ..body import chosen_samples, typed_table
from ..content import Bytes, damage_in, first_bytes, load, packing_of, unpadded
from ..options import ReadOptions
from ..table import Annotation, Annotations, SparseTable, Table
from ..text.writing import as_texts

EXTRA = "anndata", "anndata"


@dataclass(frozen=True)
class _Original:
    """`kept` are the observations that were taken for samples; None for all."""

    data: Any
    layer: str | None
    kept: list[int] | None = None
    compression: str | None = None

    def with_genes(self, genes: list[Any], rows: Indexes, transposed: bool) -> "_Original | None":
        """With the layers and embeddings of its own `rows` and, at -1, of new genes."""
        own = rows.min() >= 0
        if transposed:  # The genes are the observations, to which none can be added.
            return replace(self, data=self.data[rows].copy()) if own and not self.kept else None
        data = self.data[:, rows].copy() if own else anndata_with_genes(self.data, genes, rows)
        return replace(self, data=data)


@contextmanager
def opened(content: Bytes | PathLike, kind: str = "an h5ad file") -> Iterator[Any]:
    """An HDF5 file, in memory or on disk."""
    h5py = require("h5py", "anndata")
    source = io.BytesIO(unpadded(content)) if isinstance(content, np.ndarray) else content
    with damage_in(kind), h5py.File(source, "r") as file:
        yield file


def check_stored(group: Any, options: ReadOptions) -> None:
    """HDF5 may compress an array, or store none of it. A text takes 64 bytes more in Python."""
    arrays = (item for item in _items(group) if hasattr(item, "dtype"))
    sizes = (
        (each.size or 0) * (each.dtype.itemsize + 64 * (each.dtype.kind in "SO")) for each in arrays
    )
    options.check_size(sum(sizes), "the file, unpacked,")


def _content(path: PathLike, options: ReadOptions) -> Bytes | PathLike:
    """The file itself or, if that is packed as GEO's are, what it holds."""
    return load(path, options) if packing_of(path) else path


def _units(file: Any, layer: str | None) -> str | None:
    if layer is not None or "uns/log1p" not in file:
        return None
    base = file.get("uns/log1p/base")
    return log1p_units(None if base is None or base.shape is None else float(base[()]))


def read(content: Bytes, path: PathLike, options: ReadOptions, run: Runtime) -> Table:
    anndata = require(*EXTRA)
    with opened(content) as file:
        if "obs" not in file:
            raise InputError(_not_h5ad(file))
        check_stored(file, options)
        compression, units = _compression(file), _units(file, options.layer)
        data = anndata.read_h5ad(io.BytesIO(unpadded(content)))
        for matrix in (data.X, *data.layers.values()):
            _check_indexes(matrix)
    options.check_cells(data.n_vars, data.n_obs)
    values, samples = anndata_values(data, options.layer), list(data.obs_names)
    kept = chosen_samples(samples, options)
    original = _Original(
        data, options.layer, kept if len(kept) < len(samples) else None, compression
    )
    notes = replace(annotations_of(data, options.layer), original=original)
    return typed_table(values, list(data.var_names), samples, notes, options, units)


def _check_indexes(matrix: Any) -> None:
    """SciPy trusts a sparse matrix's indexes, and would write outside its arrays."""
    if hasattr(matrix, "check_format"):
        matrix.check_format()


def read_sparse(path: PathLike, options: ReadOptions) -> SparseTable | None:
    """Only the matrix and the names are read. None if the matrix is dense."""
    from scipy import sparse

    with opened(_content(path, options)) as file:
        stored = file.get("X" if options.layer is None else f"layers/{options.layer}")
        if not hasattr(stored, "keys") or "obs" not in file:
            return None
        anndata = require(*EXTRA)
        for group in (stored, file["obs"], file["var"]):
            check_stored(group, options)
        if "encoding-type" in stored.attrs and "_index" in file["obs"].attrs:
            cells = anndata.io.read_elem(stored)
            names = (file[axis][file[axis].attrs["_index"]] for axis in ("var", "obs"))
            genes, samples = map(anndata.io.read_elem, names)
        else:  # Written before anndata 0.7.
            data = read_anndata(path)[0]
            cells = data.X if options.layer is None else data.layers[options.layer]
            genes, samples = data.var_names, data.obs_names
        _check_indexes(cells)
        if cells.shape != (len(samples), len(genes)):
            raise ValueError("its names do not fit its matrix")
        values = (sparse.csc_array if cells.format == "csr" else sparse.csr_array)(cells.T)
        units = _units(file, options.layer)
    return SparseTable(values, list(map(str, genes)), list(map(str, samples)), units=units)


def is_h5ad(path: PathLike) -> bool:
    if not (hdf5 := first_bytes(path).startswith(b"\x89HDF")) or packing_of(path):
        return hdf5  # A packed one is unpacked only once its size limit is known.
    with opened(path) as file:
        return "obs" in file


def read_anndata(path: PathLike) -> tuple[Any, str | None]:
    """Of a file that has been read before: its AnnData, still sparse, and its compression."""
    content = _content(path, ReadOptions(max_gb=inf))
    source = io.BytesIO(unpadded(content)) if isinstance(content, np.ndarray) else content
    with opened(content) as file:
        return require(*EXTRA).read_h5ad(source), _compression(file)


def _items(file: Any) -> list[Any]:
    if not hasattr(file, "visititems"):
        return [file]
    items: list[Any] = []
    file.visititems(lambda name, item: items.append(item))
    return items


def _compression(file: Any) -> str | None:
    used = {getattr(item, "compression", None) for item in _items(file)}
    return next((name for name in ("gzip", "lzf") if name in used), None)


def _not_h5ad(file: Any) -> str:
    if "row_attrs" in file:
        return "this is a loom file, which geneimpute does not read: convert it to h5ad"
    if any(hasattr(item, "keys") and "barcodes" in item for item in file.values()):
        return "this is Cell Ranger's HDF5 file: give its matrix folder, or convert it to h5ad"
    return (
        "this HDF5 file is no h5ad file: `geneimpute impute` can fill one of its arrays "
        "in blocks, into an output that ends in .h5, .zarr or .npy, with --memory"
    )


def other_parts(table: Table) -> list[str]:
    """What the file that the table came from holds besides its matrix and annotations."""
    original = table.annotations.original
    if not isinstance(original, _Original):
        return []
    data, slots = original.data, ("layers", "obsm", "varm", "obsp", "varp", "uns")
    parts = [f"{slot}/{key}" for slot in slots for key in getattr(data, slot) if key is not None]
    parts += ["raw"] * (data.raw is not None) + ["X"] * bool(original.layer and data.X is not None)
    return [part for part in parts if part != f"layers/{original.layer}"]


def _refilled(table: Table) -> Any:
    """The AnnData that the table came from, with its numbers; None if they no longer fit it."""
    original = table.annotations.original
    if not isinstance(original, _Original):
        return None
    data, values = original.data, table.as_filed().values
    if values.shape != (data.n_vars, data.n_obs if original.kept is None else len(original.kept)):
        return None
    if original.kept is not None:
        whole = np.array(anndata_values(data, original.layer), values.dtype)
        whole[:, original.kept] = values
        values = whole
    return anndata_with(data, original.layer, values)


def annotations_of(data: Any, layer: str | None) -> Annotations:
    genes, samples = (
        tuple(Annotation(str(name), column.array) for name, column in frame.items())
        for frame in (data.var, data.obs)
    )
    id_name = data.var_names.name or "gene"
    return Annotations(genes, samples, id_name, format="h5ad", original=_Original(data, layer))


def write(table: Table, file: IO[bytes], run: Runtime) -> None:
    """A table that came from an h5ad file keeps the rest of it: layers, embeddings and so on."""
    anndata, original = require(*EXTRA), table.annotations.original
    filed = table.as_filed() if isinstance(original, _Original) else table
    data = _refilled(table)
    if data is None:
        obs, var = filed.sample_annotations(), filed.gene_annotations()
        for frame in (obs, var):
            # HDF5 takes a slash for a folder, and has no empty names.
            frame.columns = [name.replace("/", "|") or "unnamed" for name in frame.columns]
            for column in frame.columns[frame.dtypes == np.dtype(object)]:
                frame[column] = as_texts(frame[column].tolist())
            name = frame.index.name
            clash = name is None or name in frame.columns or "/" in name
            frame.index = frame.index.astype(str).rename(None if clash else name)
        data = anndata.AnnData(filed.values.T.copy(), obs, var)
    write_anndata(data, file, getattr(original, "compression", None))


def write_anndata(data: Any, file: IO[bytes], compression: str | None) -> None:
    anndata = require(*EXTRA)
    # HDF5 cannot recover from a full disk, so the file is made in memory.
    memory = io.BytesIO()
    with require("h5py", "anndata").File(memory, "w") as store:
        with anndata.settings.override(allow_write_nullable_strings=True):
            settings = {"compression": compression} if compression else {}
            anndata.io.write_elem(store, "/", data, dataset_kwargs=settings)
        if data.raw is None and "raw" in store:
            del store["raw"]  # a null mark, which older versions of anndata cannot read
    file.write(memory.getbuffer())
