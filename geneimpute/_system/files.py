"""Write files whole or not at all."""

import errno
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

PathLike = str | os.PathLike[str]
STREAM = "-"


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
