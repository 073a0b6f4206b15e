"""Write a file whole or not at all, and a set of files all or none."""

import errno
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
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


class FileSet:
    """Files that take their names together, once the last of them is whole."""

    def __init__(self) -> None:
        self.unwritten: set[str] = set()
        # By target. A file with no draft is to be removed.
        self.drafts: dict[str, str | None] = {}

    def __contains__(self, path: PathLike) -> bool:
        return _target(path) in self.unwritten or _target(path) in self.drafts

    def add(self, path: PathLike) -> None:
        self.unwritten.add(_target(path))

    def remove(self, path: PathLike) -> None:
        """An older file that would pass for one of the set goes when the set is replaced."""
        check_writable(path)
        self.drafts.setdefault(os.path.join(os.getcwd(), path), None)

    def size(self, path: PathLike) -> int:
        """Of a file that has been written."""
        return os.path.getsize(self.drafts.get(_target(path)) or path)

    def _replace(self) -> None:
        """All old files step aside first, so that not even a kill leaves old beside new."""
        drafts = {target: draft for target, draft in self.drafts.items() if draft}
        if len(self.drafts) == len(drafts) == 1 and not os.path.isdir(*drafts):
            with _naming(*drafts):
                os.replace(*drafts.values(), *drafts)
            return
        # One time stamp shows a later run which files belong together.
        with suppress(OSError):
            stamp = max((os.stat(draft).st_mtime_ns for draft in drafts.values()), default=0)
            for draft in drafts.values():
                os.utime(draft, ns=(stamp, stamp))
        olds = {target: _hidden_name(target, "old") for target in self.drafts}
        try:
            for target, old in olds.items():
                with suppress(FileNotFoundError):
                    os.rename(target, old)
            for target, draft in drafts.items():
                with _naming(target):
                    os.replace(draft, target)
        except BaseException:
            for target, old in olds.items():
                if target in drafts and not os.path.lexists(drafts[target]):
                    _remove(target)
                with suppress(OSError):
                    os.rename(old, target)
            raise
        for old in olds.values():
            _remove(old)


_open_set: ContextVar[FileSet | None] = ContextVar("open_set", default=None)


@contextmanager
def together(*paths: PathLike) -> Iterator[FileSet]:
    """Hold back what `atomic` writes to these paths, and to any that are added, until the end.

    One that was not written after all is removed, as it would pass for a member. If the first
    path belongs to a set that is already open, the others join that one.
    """
    files = _open_set.get()
    if files is not None and paths and paths[0] in files:
        files.unwritten.update(map(_target, paths))
        yield files
        return
    files = FileSet()
    files.unwritten.update(map(_target, paths))
    token = _open_set.set(files)
    try:
        yield files
        for absent in filter(os.path.isfile, files.unwritten - {_target(STREAM)}):
            files.remove(absent)
        files.unwritten.clear()
    finally:
        _open_set.reset(token)
        try:
            # Also after an error that came too late to harm them, as a closed pipe may.
            if not files.unwritten:
                files._replace()
        finally:
            for draft in filter(None, files.drafts.values()):
                _remove(draft)


@contextmanager
def atomic(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that takes the name `path` only once it is whole. '-' is standard output."""
    if path != STREAM and file_identity(path) is not None:
        with atomic_name(path) as draft, open(draft, "x+b") as file:
            with suppress(OSError):
                os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
            yield file
        return
    with together(path) as files:
        if path == STREAM:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            with _naming(path), open(path, "wb") as device:
                yield device
        files.unwritten.discard(_target(path))


@contextmanager
def atomic_name(path: PathLike) -> Iterator[str]:
    """A fresh name for a file or a folder, which becomes `path` if the block ends well."""
    check_writable(path)
    target = _target(path)
    with together(path) as files:
        draft = files.drafts[target] = _hidden_name(target, "part")
        with _naming(path, draft):
            yield draft
        files.unwritten.discard(target)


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


def _hidden_name(target: str, ending: str) -> str:
    return f"{_draft_stem(target)}.{os.urandom(4).hex()}.{ending}"


def remove_drafts(paths: Iterable[PathLike]) -> None:
    """Delete what a killed process left while it was writing these files."""
    stems = {_draft_stem(_target(path)) for path in paths}
    for folder in filter(os.path.isdir, set(map(os.path.dirname, stems))):
        for name in os.listdir(folder):
            draft = os.path.join(folder, name)
            if name.endswith((".part", ".old")) and draft.rsplit(".", 2)[0] in stems:
                with suppress(OSError):
                    os.unlink(draft)
