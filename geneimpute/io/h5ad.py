"""AnnData's .h5ad, which has samples in rows."""

import io
from dataclasses import dataclass
from typing import IO, Any

from ..containers import anndata_values, anndata_with
from ..errors import InputError, require
from ..runtime import Runtime
from .content import Bytes, unpadded
from .options import ReadOptions
from .table import Annotation, Annotations, Table
from .typed import damage_in, typed_table

EXTRA = "anndata", "anndata"


@dataclass(frozen=True)
class _Original:
    data: Any
    layer: str | None


def read(content: Bytes, options: ReadOptions, run: Runtime) -> Table:
    anndata, h5py = require(*EXTRA), require("h5py", "anndata")
    with damage_in("an h5ad file"), h5py.File(io.BytesIO(unpadded(content))) as file:
        if "obs" not in file:
            raise InputError(
                "this HDF5 file is no h5ad file: `geneimpute impute` can fill one of its arrays "
                "in blocks, into an output that ends in .h5, .zarr or .npy, with --memory"
            )
        sizes: list[int] = []
        file.visititems(lambda name, item: sizes.append(getattr(item, "nbytes", 0)))
        options.check_size(sum(sizes), "the file, unpacked,")
    with damage_in("an h5ad file"):
        data = anndata.read_h5ad(io.BytesIO(unpadded(content)))
    options.check_cells(data.n_vars, data.n_obs)
    values = anndata_values(data, options.layer)
    notes = annotations_of(data, options.layer)
    return typed_table(values, list(data.var_names), list(data.obs_names), notes, options)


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
    if isinstance(original, _Original) and filed.values.shape[::-1] == original.data.shape:
        data = anndata_with(original.data, original.layer, filed.values)
    else:
        obs, var = filed.sample_annotations(), filed.gene_annotations()
        for frame in (obs, var):
            # HDF5 takes a slash for a folder, and has no empty names.
            frame.columns = [name.replace("/", "|") or "unnamed" for name in frame.columns]
            name = frame.index.name
            clash = name is None or name in frame.columns or "/" in name
            frame.index = frame.index.astype(str).rename(None if clash else name)
        data = anndata.AnnData(filed.values.T.copy(), obs, var)
    # HDF5 cannot recover from a full disk, so the file is made in memory.
    memory = io.BytesIO()
    with require("h5py", "anndata").File(memory, "w") as store:
        anndata.io.write_elem(store, "/", data)
        if data.raw is None and "raw" in store:
            del store["raw"]  # a null mark, which older versions of anndata cannot read
    file.write(memory.getbuffer())
