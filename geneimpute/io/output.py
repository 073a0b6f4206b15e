"""Write files whole or not at all."""

import csv
import errno
import io
import json
import os
import shutil
import stat
import struct
import sys
import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import IO, Any

from ..errors import InputError, require
from .formulas import disarmed

PathLike = str | os.PathLike[str]
STREAM = "-"
# Of the file beside a matrix that holds its sample annotations.
SAMPLES_ENDING = ".samples.tsv"

_PACKINGS = (".gz", ".bz2", ".xz")
# Other programs' formats, which tab-separated text must not pass for.
FOREIGN_ENDINGS = (
    *(".xls", ".xlsm", ".xlsb", ".ods", ".h5", ".hdf5", ".loom", ".zarr", ".npz", ".mztab", ".mat"),
    *(".rds", ".rda", ".rdata", ".feather", ".arrow", ".pkl", ".json", ".html", ".htm", ".xml"),
    *(".zip", ".zst", ".tar", ".pdf", ".png", ".svg", ".cls"),
)
_MATRIX_ENDINGS = (".gct", ".gctx", ".pcl", ".cdt", ".soft", ".h5ad", ".npy", ".mtx")


def file_identity(path: PathLike) -> Hashable | None:
    """Equal for all names of one file, existing or not. None for a device or a pipe."""
    try:
        status = os.stat(path)
    except OSError:
        folder, name = os.path.split(_target(path))
        try:
            status = os.stat(folder)
        except OSError:
            return os.path.realpath(path)
        return status.st_dev, status.st_ino, name
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _target(path: PathLike) -> str:
    """The absolute name behind a link. Resolving every folder would be slow on a shared disk."""
    if os.path.islink(path):
        return os.path.realpath(path)
    return os.fspath(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def is_page(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith((".html", ".htm"))


def check_writable(path: PathLike) -> None:
    """Fail now, not after the work, if the file is protected, or its folder absent or closed."""
    if path == STREAM or file_identity(path) is None:
        return
    # Renaming a draft onto it would succeed, whatever its permissions.
    if os.path.exists(path) and not (os.stat(path).st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is write-protected", os.fspath(path))
    folder = os.path.dirname(_target(path))
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist", os.fspath(path))
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "its folder is not writable", os.fspath(path))


@contextmanager
def atomic(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that takes the name `path` only once it is whole. '-' is standard output."""
    if path == STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if file_identity(path) is None:
        with _naming(path), open(path, "wb") as file:
            yield file
        return
    with atomic_name(path) as draft, open(draft, "x+b") as file:
        with suppress(OSError):
            os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
        yield file


@contextmanager
def atomic_name(path: PathLike) -> Iterator[str]:
    """A fresh name for a file or a folder, which becomes `path` if the block ends well."""
    check_writable(path)
    target = _target(path)
    draft = f"{_draft_stem(target)}.{os.urandom(4).hex()}.part"
    old = draft.removesuffix("part") + "old"
    try:
        with _naming(path, draft):
            yield draft
            if os.path.isdir(target) and os.path.isdir(draft):
                os.rename(target, old)  # One folder cannot replace another in one step.
            os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.rename(old, target)
        _remove(draft)
        raise
    _remove(old)


def _remove(path: str) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        os.unlink(path)


@contextmanager
def _naming(path: PathLike, draft: str = "") -> Iterator[None]:
    """An error speaks of the name that the user gave."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).startswith(draft)):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
        raise


def _draft_stem(target: str) -> str:
    """Hidden, short enough for any file system, and particular to the target."""
    folder, name = os.path.split(target)
    return os.path.join(folder, f".{name[:40]}.{zlib.crc32(os.fsencode(name)):08x}")


def remove_drafts(paths: Iterable[PathLike]) -> None:
    """Delete what a killed process left while it was writing these files."""
    stems = {_draft_stem(_target(path)) for path in paths}
    for folder in filter(os.path.isdir, set(map(os.path.dirname, stems))):
        for name in os.listdir(folder):
            draft = os.path.join(folder, name)
            if name.endswith(".part") and draft.rsplit(".", 2)[0] in stems:
                with suppress(OSError):
                    os.unlink(draft)


def split_name(path: PathLike) -> tuple[str, str, str]:
    """'a/b.TSV.gz' as 'a/b', '.tsv' and '.gz'."""
    stem, packing = os.path.splitext(path)
    if packing.lower() not in _PACKINGS:
        return stem, packing.lower(), ""
    stem, ending = os.path.splitext(stem)
    return stem, ending.lower(), packing.lower()


class Packing:
    """Compression as a name asks for it. `block` runs on any thread, and `joined` in order.

    Digits gain little from the slower levels. A gzip file is one member, as R's gzcon needs.
    """

    def __init__(self, path: PathLike) -> None:
        self.ending = split_name(path)[2]

    def block(self, data: Any) -> Any:
        if self.ending == ".gz":
            deflate = zlib.compressobj(1, wbits=-15)
            return data, deflate.compress(data) + deflate.flush(zlib.Z_SYNC_FLUSH)
        if self.ending == ".xz":
            return import_module("lzma").compress(data, preset=1)
        return import_module("bz2").compress(data) if self.ending else data

    def joined(self, blocks: Iterable[Any]) -> Iterator[Any]:
        if self.ending != ".gz":
            yield from blocks
            return
        check = size = 0
        yield b"\x1f\x8b\x08\0\0\0\0\0\x04\xff"  # RFC 1952: deflate, with no name or time
        for data, packed in blocks:
            check, size = zlib.crc32(data, check), size + len(data)
            yield packed
        yield b"\x03\0" + struct.pack("<II", check, size % 2**32)  # after an empty last block

    def whole(self, data: Any) -> Iterator[Any]:
        return self.joined([self.block(data)])


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as file:
        file.writelines(Packing(path).whole(text.encode()))


def write_json(path: PathLike, facts: Any) -> None:
    """NumPy values become plain ones, and NaN and infinity, which JSON lacks, become null."""
    plain = json.loads(
        json.dumps(facts, default=lambda value: value.tolist()), parse_constant=lambda name: None
    )
    write_text(path, json.dumps(plain, indent=2) + "\n")


def results_format(path: PathLike) -> str:
    """The format of a table of results, by its ending. Fails now if it cannot be written."""
    _, ending, packing = split_name(path)
    name = {".csv": "csv", ".xlsx": "xlsx", ".parquet": "parquet", ".pq": "parquet"}.get(ending)
    if ending in (*FOREIGN_ENDINGS, *_MATRIX_ENDINGS) or (packing and name not in (None, "csv")):
        raise InputError(
            f"{os.fspath(path)}: a table of results cannot be written as {ending}{packing}; end "
            "the name in .tsv, .csv, .xlsx or .parquet"
        )
    if name == "parquet":
        require("pyarrow.parquet", "parquet")
    return name or "tsv"


def write_results(path: PathLike, columns: Mapping[str, Iterable[Any]]) -> None:
    """A table of named columns, from a dict or a DataFrame (whose index is left out)."""
    format = results_format(path)
    rows = [list(columns), *map(list, zip(*(columns[name] for name in columns), strict=True))]
    if format in ("tsv", "csv"):
        if format == "csv":
            rows = [disarmed(["" if cell is None else str(cell) for cell in row]) for row in rows]
        text, separator = io.StringIO(), "," if format == "csv" else "\t"
        csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
        write_text(path, text.getvalue())
        return
    with atomic(path) as file:
        if format == "xlsx":
            import_module(".xlsx", __package__).write_rows(rows, file)
            return
        frame = import_module("pandas").DataFrame(rows[1:], columns=rows[0])
        for name in frame.columns:
            if len({isinstance(cell, str) for cell in frame[name]}) > 1:  # NA among numbers
                cells = frame[name].where(frame[name] != "NA").infer_objects()
                frame[name] = cells.astype("string") if cells.dtype == object else cells
        frame.to_parquet(file, index=False)
