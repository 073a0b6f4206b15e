"""Write files whole or not at all."""

import csv
import errno
import io
import json
import os
import stat
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any

PathLike = str | os.PathLike[str]
STREAM = "-"


def file_identity(path: PathLike) -> Hashable | None:
    """Equal for all names of one file, existing or not. None for a device or a pipe."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def is_page(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith((".html", ".htm"))


def check_writable(path: PathLike) -> None:
    """Fail now, not after the work, if the file's folder is absent or closed."""
    if path == STREAM or file_identity(path) is None:
        return
    folder = os.path.dirname(os.path.realpath(path))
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
    check_writable(path)
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:50]}.{os.urandom(4).hex()}.part")
    try:
        if file_identity(path) is None:
            with open(path, "wb") as file:
                yield file
            return
        with open(draft, "x+b") as file:
            with suppress(OSError):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
        os.replace(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, draft):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            os.unlink(draft)


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def write_json(path: PathLike, facts: Any) -> None:
    """NumPy values become plain ones, and NaN and infinity, which JSON lacks, become null."""
    plain = json.loads(
        json.dumps(facts, default=lambda value: value.tolist()), parse_constant=lambda name: None
    )
    write_text(path, json.dumps(plain, indent=2) + "\n")


def write_results(path: PathLike, columns: Mapping[str, Iterable[Any]]) -> None:
    """A plain table of named columns, from a dict or a DataFrame (whose index is left out)."""
    text = io.StringIO()
    separator = "," if os.fspath(path).lower().endswith(".csv") else "\t"
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*(columns[name] for name in columns), strict=True))
    write_text(path, text.getvalue())
