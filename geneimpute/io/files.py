"""A file's bytes on their way in and out: packed or not, and with its name in every message."""

import io
import os
import struct
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from importlib import import_module
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._kernels.text import PADDING
from .._system.files import STREAM, PathLike, atomic
from .._system.isa import isa_code
from .._system.threads import thread_count
from ..core.runtime import Runtime
from ..errors import FileWarning, InputError, MissingExtraError, OptionError, warn_caller
from . import FileNote
from .options import read_options

Bytes = NDArray[np.uint8]
Result = TypeVar("Result")

# By ending: the first bytes that such a file may have, and the module that unpacks it.
PACKINGS = {
    ".gz": ((b"\x1f\x8b",), "isal.igzip"),
    ".bz2": (tuple(b"BZh%d1AY" % level for level in range(1, 10)), "bz2"),
    ".xz": ((b"\xfd7zXZ\x00",), "lzma"),
}
# One thread's share at a time, which also lets Ctrl-C through.
BYTES_AT_ONCE = 1 << 22
# This reaches past the largest user block before an HDF5 file's first bytes.
_START_BYTES = 4200
_collected: ContextVar[tuple[list[str], list[str]] | None] = ContextVar("collected", default=None)


def in_threads(
    work: Callable[[Any], Result], items: Sequence[Any], threads: int
) -> Iterator[Result]:
    """As `map`. Only a few results wait for their turn, and none is begun after an error."""
    if threads == 1 or len(items) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def padded(data: bytes) -> Bytes:
    return np.frombuffer(data + bytes(PADDING), np.uint8)


def unpadded(content: Bytes) -> memoryview:
    return content[:-PADDING].data


class File:
    """An input, which may be a pipe, with the options and the threads to read it with."""

    def __init__(self, path: PathLike, threads: int | None = 1, **options: Any) -> None:
        self.path, self.options = path, read_options(options)
        self.run = Runtime(thread_count(threads), isa_code())
        self._content: Bytes | None = None
        self._stored_start = b""  # and so it stays for a pipe, which can be read only once
        if path != STREAM and os.path.isfile(path):
            with open(path, "rb") as file:
                self._stored_start = file.read(_START_BYTES)
        # Whether it lies on the disk as it is to be read: neither packed nor a pipe.
        self.is_plain = bool(self._stored_start) and not _unpacker(self._stored_start)
        # It is called with a buffer and the number of bytes in it, as these are unpacked.
        self.watcher: Callable[[Bytes, int], None] = lambda content, size: None

    @property
    def content(self) -> Bytes:
        """All its bytes, unpacked, and followed by the PADDING zeros that the text kernels need."""
        if self._content is None:
            self._content = self._read_in_pieces() if self.is_plain else self._read_in_order()
        return self._content

    @property
    def start(self) -> bytes:
        """The first bytes of its content."""
        return self._stored_start if self.is_plain else bytes(unpadded(self.content)[:_START_BYTES])

    def open(self) -> IO[bytes]:
        """Its content, for a library that may need only a part."""
        return open(self.path, "rb") if self.is_plain else io.BytesIO(unpadded(self.content))

    def _read_in_order(self) -> Bytes:
        if self.path != STREAM and os.path.isdir(self.path):
            raise InputError("this is a folder, not a file")
        with nullcontext(sys.stdin.buffer) if self.path == STREAM else open(self.path, "rb") as raw:
            if self._stored_start:
                content = self._unpacked(raw, self._stored_start)
            else:
                content = self._read_all(raw, 0)
                if _unpacker(start := content[:8].tobytes()):
                    content = self._unpacked(io.BytesIO(unpadded(content)), start)
        if len(content) == PADDING:
            raise InputError("the file is empty")
        return content

    def _read_in_pieces(self) -> Bytes:
        self.options.check_size(size := os.path.getsize(self.path), "the file")
        content = np.empty(size + PADDING, np.uint8)
        content[size:] = 0

        def read(start: int) -> int:
            with open(self.path, "rb") as file:
                file.seek(start)
                return file.readinto(content[:size][start : start + BYTES_AT_ONCE].data)

        if sum(in_threads(read, range(0, size, BYTES_AT_ONCE), self.run.threads)) < size:
            raise InputError("the file was cut short while it was being read")
        return content

    def _unpacked(self, packed: IO[bytes], start: bytes) -> Bytes:
        # A gzip file ends in its size, short of multiples of 4 GB. Room that stays unused is free.
        size = packed.seek(max(packed.seek(0, os.SEEK_END) - 4, 0))
        stated = int.from_bytes(packed.read(4), "little")
        packed.seek(0)
        expected = min(max(4 * size, min(stated, 100 * size)), self.options.max_gb * 1e9)
        library = import_module(_unpacker(start))
        try:
            with library.open(packed) as file:
                return self._read_all(file, int(expected))
        except EOFError:
            raise InputError("the compressed file is cut off: copy or download it again") from None
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise InputError(f"the compressed file is damaged ({error})") from None

    def _read_all(self, file: Any, expected: int) -> Bytes:
        content, size = np.empty(expected + 2 * PADDING, np.uint8), 0
        while count := file.readinto(content[size:-PADDING][:BYTES_AT_ONCE].data):
            size += count
            self.options.check_size(size, "the file")
            if size + PADDING == len(content):
                content, full = np.empty(2 * size + BYTES_AT_ONCE, np.uint8), content
                content[:size] = full[:size]
            if expected:
                self.watcher(content, size)
        content[size : size + PADDING] = 0
        return content[: size + PADDING]


def _unpacker(start: bytes) -> str:
    return next((module for magic, module in PACKINGS.values() if start.startswith(magic)), "")


def split_name(path: PathLike) -> tuple[str, str, str]:
    """'a/b.TSV.gz' as 'a/b', '.tsv' and '.gz'."""
    stem, packing = os.path.splitext(path)
    if packing.lower() not in PACKINGS:
        return stem, packing.lower(), ""
    stem, ending = os.path.splitext(stem)
    return stem, ending.lower(), packing.lower()


class Output:
    """An open file, which packs what it is given as its name asks.

    Digits gain little from the slower levels. A gzip file is one member, as R's gzcon needs.
    """

    def __init__(self, file: IO[bytes], packing: str, threads: int | None) -> None:
        self.file, self.packing = file, packing
        self.run = Runtime(thread_count(threads), isa_code())
        module = "isal.isal_zlib" if packing == ".gz" else packing and PACKINGS[packing][1]
        self.library: Any = module and import_module(module)
        self.checksum = self.size = 0

    def write(self, data: Any) -> None:
        self.write_blocks(lambda block: block, [data])

    def write_blocks(self, make: Callable[[Any], Any], items: Sequence[Any]) -> None:
        """The bytes that `make` gives for each item. They are made and packed on threads."""
        blocks = in_threads(lambda item: self._packed(make(item)), items, self.run.threads)
        for packed, checksum, size in blocks:
            self.file.write(packed)
            if size:
                self.checksum = self.library.crc32_combine(self.checksum, checksum, size)
                self.size += size

    def _packed(self, data: Any) -> tuple[Any, int, int]:
        """With the checksum and the size of `data`, if gzip's trailer needs them."""
        if self.packing == ".gz":
            deflate = self.library.compressobj(1, wbits=-15)
            packed = deflate.compress(data) + deflate.flush(self.library.Z_SYNC_FLUSH)
            return packed, self.library.crc32(data), len(data)
        settings = {"preset": 1} if self.packing == ".xz" else {}
        return self.library.compress(data, **settings) if self.packing else data, 0, 0


@contextmanager
def output(path: PathLike, threads: int | None = 1) -> Iterator[Output]:
    """A file that takes its name only once it is whole."""
    with atomic(path) as file:
        out = Output(file, split_name(path)[2], threads)
        if out.packing == ".gz":
            file.write(b"\x1f\x8b\x08\0\0\0\0\0\x04\xff")  # RFC 1952: deflate, no name or time
        yield out
        if out.packing == ".gz":  # An empty last block, and the trailer.
            file.write(b"\x03\0" + struct.pack("<II", out.checksum, out.size % 2**32))


@contextmanager
def damage_in(kind: str) -> Iterator[None]:
    """Libraries raise errors of every class for a damaged file, and Rust's are no Exception."""
    try:
        yield
    except (InputError, MemoryError, MissingExtraError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"the file is cut off, damaged or not {kind} ({reason})") from error


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name before the message of an InputError."""
    try:
        yield
    except InputError as error:
        if not isinstance(error, OptionError):
            error.args = (f"{_name_of(path)}: {error}",)
        raise


def _name_of(path: PathLike) -> str:
    return "standard input" if path == STREAM else os.fspath(path)


def tell(path: PathLike | None, cautions: Sequence[str], remarks: Sequence[str] = ()) -> None:
    """Give a FileWarning for each caution, and one FileNote for the remarks."""
    if kept := _collected.get():
        kept[0].extend(cautions)
        kept[1].extend(remarks)
        return
    name = "" if path is None else f"{_name_of(path)}: "
    for caution in cautions:
        warn_caller(FileWarning(name + caution))
    if remarks:
        warn_caller(FileNote(name + "; ".join(remarks)))


@contextmanager
def collecting() -> Iterator[tuple[list[str], list[str]]]:
    """Keep the cautions and the remarks that `tell` gets on this thread, and give no warning."""
    kept: tuple[list[str], list[str]] = [], []
    token = _collected.set(kept)
    try:
        yield kept
    finally:
        _collected.reset(token)
