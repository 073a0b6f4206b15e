"""GCTX: GCT in HDF5, with samples in rows."""

import io
from typing import IO, Any

import numpy as np

from ..._system.files import PathLike
from ...core.runtime import Runtime
from ...errors import require
from ..body import typed_table
from ..content import Bytes
from ..options import ReadOptions
from ..table import Annotation, Annotations, Table, distinct
from ..text.writing import as_texts
from .h5ad import check_stored, opened

EXTRA = "h5py", "stores"
_MATRIX, _AXES = "0/DATA/0/matrix", ("0/META/ROW", "0/META/COL")


def is_gctx(content: Bytes) -> bool:
    with opened(content, "an h5ad or GCTX file") as file:
        return _MATRIX in file


def read(content: Bytes, path: PathLike, options: ReadOptions, run: Runtime) -> Table:
    with opened(content, "a GCTX file") as file:
        check_stored(file, options)
        options.check_cells(*file[_MATRIX].shape)
        values = file[_MATRIX][()].T
        rows, columns = ({name: _cells(each) for name, each in file[at].items()} for at in _AXES)
        genes, samples = as_texts(rows.pop("id")), as_texts(columns.pop("id"))
        if values.shape != (len(genes), len(samples)):
            raise ValueError("its ids do not fit its matrix")
    notes = Annotations(
        tuple(Annotation(name, cells, at) for at, (name, cells) in enumerate(rows.items(), 1)),
        tuple(Annotation(name, cells) for name, cells in columns.items()),
        "id",
        format="gctx",
    )
    return typed_table(values, genes, samples, notes, options)


def _cells(dataset: Any) -> Any:
    return dataset.asstr("utf-8")[()].tolist() if dataset.dtype.kind in "SO" else dataset[()]


def write(table: Table, file: IO[bytes], run: Runtime) -> None:
    notes, memory = table.annotations, io.BytesIO()
    with require(*EXTRA).File(memory, "w") as store:
        store.attrs["version"] = np.bytes_("GCTX1.0")
        store[_MATRIX] = table.values.T
        axes = (table.genes, notes.genes), (table.samples, notes.samples)
        for place, (ids, others) in zip(_AXES, axes, strict=True):
            names = distinct(["id", *(note.name.replace("/", "|") or "unnamed" for note in others)])
            columns: list[Any] = [as_texts(ids), *(note.values for note in others)]
            for name, cells in zip(names, columns, strict=True):
                if not (isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu"):
                    cells = np.array([cell.encode() for cell in as_texts(cells)])
                store[f"{place}/{name}"] = cells
    file.write(memory.getbuffer())
