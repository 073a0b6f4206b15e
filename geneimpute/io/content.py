"""A file's bytes: unpacked, within the size limit, and padded for the text kernels."""

import io
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._kernels.text import PADDING
from .._system.files import STREAM, PathLike
from ..errors import InputError, MissingExtraError
from .options import ReadOptions

Bytes = NDArray[np.uint8]
Result = TypeVar("Result")
# Called with a buffer and the number of bytes in it, as these arrive.
Watcher = Callable[[Bytes, int], None]

_PACKINGS = {b"\x1f\x8b": "isal.igzip", b"\xfd7zXZ\x00": "lzma"} | {
    b"BZh%d1AY" % level: "bz2" for level in range(1, 10)
}
# One thread's share at a time, which also lets Ctrl-C through.
BYTES_AT_ONCE = 1 << 22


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


def load(
    path: PathLike, options: ReadOptions, threads: int = 1, unpacking: Watcher | None = None
) -> Bytes:
    """The unpacked content of a file or of standard input, followed by PADDING zeros."""
    if os.path.isdir(path) and path != STREAM:
        raise InputError("this is a folder, not a file")
    if path == STREAM or not (os.path.isfile(path) and os.path.getsize(path)):
        if path == STREAM:
            content = _read_all(sys.stdin.buffer, 0, options)
        else:
            with open(path, "rb") as pipe:
                content = _read_all(pipe, 0, options)
        if module := _packing(content[:8].tobytes()):
            content = _unpack(io.BytesIO(unpadded(content)), module, options, unpacking)
    elif module := packing_of(path):
        with open(path, "rb") as file:
            content = _unpack(file, module, options, unpacking)
    else:
        content = _read_in_pieces(path, options, threads)
    if len(content) == PADDING:
        raise InputError("the file is empty")
    return content


def _packing(start: bytes) -> str | None:
    return next((module for magic, module in _PACKINGS.items() if start.startswith(magic)), None)


def packing_of(path: PathLike) -> str | None:
    """The module that unpacks a file, if it is packed."""
    with open(path, "rb") as file:
        return _packing(file.read(8))


def first_bytes(path: PathLike, count: int = 64) -> bytes:
    """The start of a file's unpacked content; nothing if it cannot be unpacked."""
    module = import_module(packing_of(path) or "io")
    try:
        with module.open(path, "rb") as file:
            return file.read(count)
    except Exception:  # `load` names the damage.
        return b""


def _read_in_pieces(path: PathLike, options: ReadOptions, threads: int) -> Bytes:
    options.check_size(size := os.path.getsize(path), "the file")
    content = np.empty(size + PADDING, np.uint8)
    content[size:] = 0

    def read(start: int) -> int:
        with open(path, "rb") as file:
            file.seek(start)
            return file.readinto(content[:size][start : start + BYTES_AT_ONCE].data)

    if sum(in_threads(read, range(0, size, BYTES_AT_ONCE), threads)) < size:
        raise InputError("the file was cut short while it was being read")
    return content


def _unpack(packed: IO[bytes], module: str, options: ReadOptions, watcher: Watcher | None) -> Bytes:
    library = import_module(module)
    # A gzip file ends in its size, short of multiples of 4 GB. Room that stays unused is free.
    size = packed.seek(-4, os.SEEK_END) if packed.read(4)[3:] else 0
    stated = int.from_bytes(packed.read(4), "little") if "gzip" in module else 0
    packed.seek(0)
    expected = min(max(4 * size, min(stated, 100 * size)), options.max_gb * 1e9)
    try:
        with library.open(packed) as file:
            return _read_all(file, int(expected), options, watcher)
    except EOFError:
        raise InputError("the compressed file is cut off: copy or download it again") from None
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"the compressed file is damaged ({error})") from None


def _read_all(
    file: Any, expected: int, options: ReadOptions, watcher: Watcher | None = None
) -> Bytes:
    content, size = np.empty(expected + 2 * PADDING, np.uint8), 0
    while count := file.readinto(content[size:-PADDING][:BYTES_AT_ONCE].data):
        size += count
        options.check_size(size, "the file")
        if size + PADDING == len(content):
            content, full = np.empty(2 * size + BYTES_AT_ONCE, np.uint8), content
            content[:size] = full[:size]
        if watcher:
            watcher(content, size)
    content[size : size + PADDING] = 0
    return content[: size + PADDING]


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
