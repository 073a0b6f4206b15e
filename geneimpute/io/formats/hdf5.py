"""AnnData's h5ad, and GCTX, which is GCT in HDF5. Both have samples in rows."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Indexes
from ...core.containers import anndata_values, anndata_with, anndata_with_genes, log1p_units
from ...errors import InputError, require
from ..body import chosen_samples, typed_table
from ..files import File, Output, damage_in
from ..options import ReadOptions
from ..pages import as_texts
from ..table import Annotation, Annotations, SparseTable, Table, distinct

ANNDATA, H5PY = ("anndata", "anndata"), ("h5py", "stores")
_GCTX_MATRIX, _GCTX_AXES = "0/DATA/0/matrix", ("0/META/ROW", "0/META/COL")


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
def _opened(file: File, kind: str = "an h5ad file") -> Iterator[Any]:
    h5py = require("h5py", "anndata")
    with damage_in(kind), file.open() as stream, h5py.File(stream, "r") as root:
        yield root


@contextmanager
def _created(out: Output) -> Iterator[Any]:
    """HDF5 cannot recover from a full disk, so the file is made in memory."""
    memory = io.BytesIO()
    with require(*H5PY).File(memory, "w") as root:
        yield root
    out.write(memory.getbuffer())


def _check_stored(group: Any, options: ReadOptions) -> None:
    """HDF5 may compress an array, or store none of it. A text takes 64 bytes more in Python."""
    arrays = (item for item in _items(group) if hasattr(item, "dtype"))
    sizes = (
        (each.size or 0) * (each.dtype.itemsize + 64 * (each.dtype.kind in "SO")) for each in arrays
    )
    options.check_size(sum(sizes), "the file, unpacked,")


def _units(root: Any, layer: str | None) -> str | None:
    if layer is not None or "uns/log1p" not in root:
        return None
    base = root.get("uns/log1p/base")
    return log1p_units(None if base is None or base.shape is None else float(base[()]))


def read_h5ad(file: File) -> Table:
    options = file.options
    with _opened(file) as root:
        if "obs" not in root:
            raise InputError(_not_h5ad(root))
        _check_stored(root, options)
        units = _units(root, options.layer)
    data, compression = read_anndata(file)
    options.check_cells(data.n_vars, data.n_obs)
    values, samples = anndata_values(data, options.layer), list(data.obs_names)
    kept = chosen_samples(samples, options)
    original = _Original(
        data, options.layer, kept if len(kept) < len(samples) else None, compression
    )
    notes = replace(annotations_of(data, options.layer), original=original)
    return typed_table(values, list(data.var_names), samples, notes, options, units)


def read_anndata(file: File) -> tuple[Any, str | None]:
    """All of it, still sparse, and its compression."""
    with _opened(file) as root, file.open() as stream:
        data = require(*ANNDATA).read_h5ad(stream)
        for matrix in (data.X, *data.layers.values()):
            _check_indexes(matrix)
        used = {getattr(item, "compression", None) for item in _items(root)}
    return data, next((name for name in ("gzip", "lzf") if name in used), None)


def _check_indexes(matrix: Any) -> None:
    """SciPy trusts a sparse matrix's indexes, and would write outside its arrays."""
    if hasattr(matrix, "check_format"):
        matrix.check_format()


def read_sparse(file: File) -> SparseTable | None:
    """Only the matrix and the names are read. None if the matrix is dense."""
    from scipy import sparse

    options = file.options
    with _opened(file) as root:
        stored = root.get("X" if options.layer is None else f"layers/{options.layer}")
        if not hasattr(stored, "keys") or "obs" not in root:
            return None
        anndata = require(*ANNDATA)
        for group in (stored, root["obs"], root["var"]):
            _check_stored(group, options)
        if "encoding-type" in stored.attrs and "_index" in root["obs"].attrs:
            cells = anndata.io.read_elem(stored)
            names = (root[axis][root[axis].attrs["_index"]] for axis in ("var", "obs"))
            genes, samples = map(anndata.io.read_elem, names)
        else:  # Written before anndata 0.7.
            data = read_anndata(file)[0]
            cells = data.X if options.layer is None else data.layers[options.layer]
            genes, samples = data.var_names, data.obs_names
        _check_indexes(cells)
        if cells.shape != (len(samples), len(genes)):
            raise ValueError("its names do not fit its matrix")
        values = (sparse.csc_array if cells.format == "csr" else sparse.csr_array)(cells.T)
        units = _units(root, options.layer)
    return SparseTable(values, list(map(str, genes)), list(map(str, samples)), units=units)


def _items(root: Any) -> list[Any]:
    if not hasattr(root, "visititems"):
        return [root]
    items: list[Any] = []
    root.visititems(lambda name, item: items.append(item))
    return items


def _not_h5ad(root: Any) -> str:
    if "row_attrs" in root:
        return "this is a loom file, which geneimpute does not read: convert it to h5ad"
    if any(hasattr(item, "keys") and "barcodes" in item for item in root.values()):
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


def write_h5ad(table: Table, out: Output) -> None:
    """A table that came from an h5ad file keeps the rest of it: layers, embeddings and so on."""
    anndata, original = require(*ANNDATA), table.annotations.original
    filed = table.as_filed() if isinstance(original, _Original) else table
    data = _refilled(table)
    if data is None:
        obs, var = filed.sample_annotations(), filed.gene_annotations()
        for frame in (obs, var):
            frame.columns = list(map(_storable, frame.columns))
            for column in frame.columns[frame.dtypes == np.dtype(object)]:
                frame[column] = as_texts(frame[column].tolist())
            name = frame.index.name
            clash = name is None or name in frame.columns or "/" in name
            frame.index = frame.index.astype(str).rename(None if clash else name)
        data = anndata.AnnData(filed.values.T.copy(), obs, var)
    write_anndata(data, out, getattr(original, "compression", None))


def write_anndata(data: Any, out: Output, compression: str | None) -> None:
    anndata, settings = require(*ANNDATA), {"compression": compression} if compression else {}
    with _created(out) as root, anndata.settings.override(allow_write_nullable_strings=True):
        anndata.io.write_elem(root, "/", data, dataset_kwargs=settings)
        if data.raw is None and "raw" in root:
            del root["raw"]  # a null mark, which older versions of anndata cannot read


def _storable(name: str) -> str:
    """HDF5 takes a slash for a folder, and has no empty names."""
    return name.replace("/", "|") or "unnamed"


def is_gctx(file: File) -> bool:
    with _opened(file, "an h5ad or GCTX file") as root:
        return _GCTX_MATRIX in root


def read_gctx(file: File) -> Table:
    with _opened(file, "a GCTX file") as root:
        _check_stored(root, file.options)
        file.options.check_cells(*root[_GCTX_MATRIX].shape)
        values = root[_GCTX_MATRIX][()].T
        rows, columns = (
            {name: _cells(each) for name, each in root[at].items()} for at in _GCTX_AXES
        )
        genes, samples = as_texts(rows.pop("id")), as_texts(columns.pop("id"))
        if values.shape != (len(genes), len(samples)):
            raise ValueError("its ids do not fit its matrix")
    notes = Annotations(
        tuple(Annotation(name, cells, at) for at, (name, cells) in enumerate(rows.items(), 1)),
        tuple(Annotation(name, cells) for name, cells in columns.items()),
        "id",
        format="gctx",
    )
    return typed_table(values, genes, samples, notes, file.options)


def _cells(dataset: Any) -> Any:
    return dataset.asstr("utf-8")[()].tolist() if dataset.dtype.kind in "SO" else dataset[()]


def write_gctx(table: Table, out: Output) -> None:
    notes = table.annotations
    with _created(out) as root:
        root.attrs["version"] = np.bytes_("GCTX1.0")
        root[_GCTX_MATRIX] = table.values.T
        axes = (table.genes, notes.genes), (table.samples, notes.samples)
        for place, (ids, others) in zip(_GCTX_AXES, axes, strict=True):
            names = distinct(["id", *(_storable(note.name) for note in others)])
            columns: list[Any] = [as_texts(ids), *(note.values for note in others)]
            for name, cells in zip(names, columns, strict=True):
                if not (isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu"):
                    cells = np.array([cell.encode() for cell in as_texts(cells)])
                root[f"{place}/{name}"] = cells
