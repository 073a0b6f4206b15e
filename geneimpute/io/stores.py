"""Arrays that stay on disk and are read and written by slices: npy, Zarr and HDF5."""

import asyncio
import mmap
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, cast

import numpy as np

from .._system.files import atomic_name
from ..errors import InputError, OptionError, require, some_of
from .files import damage_in, naming, split_name, tell
from .formats import STORE_KINDS

KINDS = {".npy": "npy", **STORE_KINDS, ".h5ad": "hdf5"}
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup", ".zattrs")
# A chunk of 2 MB in float64: few files, yet little to rewrite where a block ends inside one.
_CHUNK_CELLS = 1 << 18
# Room for HDF5's own index and headers. What is not used is cut off afterwards.
_HDF5_SPARE_BYTES = 1 << 22


@dataclass(frozen=True)
class Store:
    """An open file. `array` is the matrix, at `name` among the `others`."""

    path: str
    kind: str
    array: Any
    name: str = ""
    root: Any = None
    others: list[str] = field(default_factory=list)

    @property
    def is_anndata(self) -> bool:
        return self.root is not None and self.root.attrs.get("encoding-type") == "anndata"


class Transposed:
    """A view of an array that has no `.T` of its own."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, array.shape[::-1], array.dtype
        self.chunks = array.chunks and array.chunks[::-1]

    def __getitem__(self, span: tuple[slice, slice]) -> Any:
        return self.array[span[::-1]].T

    def __setitem__(self, span: tuple[slice, slice], block: Any) -> None:
        self.array[span[::-1]] = block.T


def transposed(array: Any) -> Any:
    return array.T if isinstance(array, np.ndarray) else Transposed(array)


def kind_named(path: str) -> str | None:
    _, ending, packing = split_name(path)
    return None if packing else KINDS.get(ending)


def is_zarr(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, mark)) for mark in _ZARR_MARKS)


@contextmanager
def opened(path: str, dataset: str | None) -> Iterator[Store]:
    """A store, for reading. `dataset` names its matrix, if it has several."""
    with ExitStack() as stack:
        with naming(path):
            kind = _kind_of(path)
            with damage_in(f"a {kind} file"):
                if kind == "npy":
                    store = Store(path, kind, np.load(path, mmap_mode="r"))
                elif kind == "zarr":
                    store = _chosen(
                        path, kind, require("zarr", "stores").open(path, mode="r"), dataset
                    )
                else:
                    root = stack.enter_context(require("h5py", "stores").File(path, "r"))
                    store = _chosen(path, kind, root, dataset)
            if not _is_matrix(store.array):
                raise InputError(
                    f"the array has shape {store.array.shape} and type {store.array.dtype}, not a "
                    "matrix of floats with NaN for gaps"
                )
        if dataset and not store.name:
            raise OptionError("dataset", "applies to files with several arrays only")
        yield store


def _kind_of(path: str) -> str:
    if is_zarr(path):
        return "zarr"
    if os.path.isfile(path):
        with open(path, "rb") as file:
            start = file.read(6)
        if start.startswith((b"\x93NUMPY", b"\x89HDF")):
            return "npy" if start == b"\x93NUMPY" else "hdf5"
        if kind_named(path) == "hdf5" and require("h5py", "stores").is_hdf5(path):
            return "hdf5"  # after a user block
    if os.path.isdir(path):
        raise InputError("this folder is no Zarr store: `geneimpute batch` fills a folder's files")
    raise InputError("only npy, Zarr and HDF5 files can be filled in blocks")


def _is_matrix(array: Any) -> bool:
    return len(array.shape or ()) == 2 and array.dtype.kind == "f" and 0 not in array.shape


def _members(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every array under an HDF5 or Zarr group."""
    for name in sorted(group.keys()):
        member = group.get(name)  # None for a link to nowhere
        if member is None:
            continue
        if hasattr(member, "shape"):
            yield prefix + name, member
        else:
            yield from _members(member, f"{prefix}{name}/")


def _chosen(path: str, kind: str, root: Any, dataset: str | None) -> Store:
    if hasattr(root, "shape"):
        return Store(path, kind, root)
    arrays = dict(_members(root))
    matrices = [name for name, array in arrays.items() if _is_matrix(array)]
    name = dataset.strip("/") if dataset else "X" if "X" in root else None
    # In HDF5, links give one matrix several names.
    if name is None and len({getattr(arrays[each], "id", each) for each in matrices}) == 1:
        name = matrices[0]
    if name not in matrices:
        offered = some_of(matrices, 8) or "there are none"
        raise OptionError("dataset", f"must name one of the dense matrices of floats ({offered})")
    return Store(path, kind, arrays[name], name, root, [each for each in arrays if each != name])


def check_target(path: str, source: str) -> None:
    """Fail now if `created` would."""
    if kind_named(path) is None:
        raise InputError(f"{path}: a matrix filled in blocks is written as {', '.join(KINDS)}")
    inner, outer = Path(path).resolve(), Path(source).resolve()
    if inner.is_relative_to(outer) or outer.is_relative_to(inner):
        raise InputError(f"{path} overlaps the input, which is never overwritten")
    folder = kind_named(path) == "zarr"
    if os.path.exists(path) and not (is_zarr(path) if folder else os.path.isfile(path)):
        raise InputError(f"{path} exists and is not a {'Zarr store' if folder else 'plain file'}")


@contextmanager
def created(path: str, like: Store, keep_others: bool) -> Iterator[Any]:
    """An array like the store's. Its file takes the name `path` only once it is whole."""
    kind, source = kind_named(path), like.array
    keep_others = keep_others and like.kind != "npy"
    if path.lower().endswith(".h5ad") and not (
        keep_others and like.kind == kind and like.is_anndata
    ):
        raise InputError(f"{path}: only an h5ad input's filled matrix is written as h5ad in blocks")
    if keep_others and kind != like.kind:
        keep_others = False
        if like.others:
            tell(None, [f"{path} gets the matrix alone, without {some_of(like.others)}"])
    short = min(source.shape)
    step = min(max(_CHUNK_CELLS // short, 1), max(source.shape))
    chunks = (step, short) if source.shape[1] == short else (short, step)
    dtype = source.dtype.newbyteorder("=")
    with atomic_name(path) as draft:
        if kind == "npy":
            array = np.lib.format.open_memmap(draft, "w+", dtype, source.shape)
            try:
                _reserve(draft, os.path.getsize(draft))
                yield array
            finally:
                if os.name == "nt":  # Windows can neither rename nor delete a mapped file.
                    cast(mmap.mmap, array.base).close()
        elif kind == "zarr":
            zarr = require("zarr", "stores")
            try:
                if keep_others:
                    yield _zarr_copy(draft, like)
                else:
                    yield zarr.create_array(draft, shape=source.shape, dtype=dtype, chunks=chunks)
            except BaseException:
                zarr.core.sync.sync(_writes_in_flight())
                raise
        else:
            size = prod(source.shape) * dtype.itemsize
            if keep_others:
                # The file's bytes are copied, which keeps its links, scales and user block.
                if source.file != like.root or source.is_virtual or source.external:
                    raise InputError(
                        f"the values of {like.name} lie in another file, which is never "
                        "overwritten: write to .npy or .zarr"
                    )
                with open(like.path, "rb") as old, open(draft, "wb") as new:
                    shutil.copyfileobj(old, new, 1 << 22)
                size += os.path.getsize(draft) - (
                    0 if source.chunks else source.id.get_storage_size()
                )
            with _writable_hdf5(draft, size, "r+" if keep_others else "w") as file:
                if keep_others:
                    yield file[like.name]
                else:
                    yield file.create_dataset(like.name or "matrix", source.shape, dtype)


def _reserve(path: str, size: int) -> None:
    """Neither a mapped file nor HDF5 survives a full disk, so the room is claimed first."""
    if hasattr(os, "posix_fallocate"):
        with open(path, "r+b") as file:
            os.posix_fallocate(file.fileno(), 0, size)


async def _writes_in_flight() -> None:
    """Zarr writes on a thread of its own, which would put chunks back into a deleted draft."""
    others = asyncio.all_tasks() - {asyncio.current_task()}
    await asyncio.gather(*others, return_exceptions=True)


def _zarr_copy(path: str, like: Store) -> Any:
    """Everything but the matrix's chunks."""
    # Not copytree, which would pass on a read-only store's permissions.
    for folder, folders, names in os.walk(like.path, followlinks=True):
        if os.path.samefile(folder, os.path.join(like.path, like.name)):
            folders[:], names = [], [name for name in names if name in _ZARR_MARKS]
        copy = os.path.normpath(os.path.join(path, os.path.relpath(folder, like.path)))
        os.mkdir(copy)
        for name in names:
            shutil.copyfile(os.path.join(folder, name), os.path.join(copy, name))
    return require("zarr", "stores").open_array(os.path.join(path, like.name), mode="r+")


@contextmanager
def _writable_hdf5(path: str, content_bytes: int, mode: str) -> Iterator[Any]:
    with require("h5py", "stores").File(path, mode) as file:
        _reserve(path, int(1.02 * content_bytes) + _HDF5_SPARE_BYTES)
        yield file
        file.flush()
        size = file.id.get_filesize()
    os.truncate(path, min(size, os.path.getsize(path)))
