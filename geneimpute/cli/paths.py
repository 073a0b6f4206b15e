"""Types for path arguments. Using them refuses a bad output before any work is done.

The outputs that a command claims, by these types or by `claim_output`, are replaced all or none.
"""

import os
import stat
import sys
import warnings
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import click

from .._system.files import STREAM, check_writable, file_identity
from ..errors import FileWarning, InputError, OptionError, require
from ..io.files import split_name
from ..io.formats import mtx
from ..io.writing import SAMPLES_ENDING, format_of, is_page, results_format
from . import OUTPUTS

_CLAIMS = "geneimpute.paths"


def claim_input(path: str) -> str:
    """Note a file that the command reads, so that no output can replace it."""
    return _claim(path, "input")


def claim_output(path: str) -> str:
    """Check a file that the command will write. For names that it derives from a prefix."""
    check_writable(path)
    click.get_current_context().meta[OUTPUTS].add(path)
    return _claim(path, "output")


def _retire(paths: Iterable[str], outputs: Iterable[str]) -> None:
    """Remove, when the `outputs` are replaced, those of `paths` that were written with them."""
    meta = click.get_current_context().meta
    stamps = {os.stat(path).st_mtime_ns for path in outputs if os.path.isfile(path)}
    for path in filter(os.path.isfile, paths):
        if not stamps or file_identity(path) in meta[_CLAIMS]:
            continue
        if os.stat(path).st_mtime_ns in stamps:
            meta[OUTPUTS].remove(path)
        else:
            message = f"{path} is left as it is, and is no part of this run's results"
            warnings.warn(FileWarning(message), stacklevel=2)


def _claim(path: str, role: str) -> str:
    """A file in the role 'beside' goes with an output: it is replaced or removed with it."""
    claims = click.get_current_context().meta.setdefault(_CLAIMS, {})
    if path == STREAM:
        if (STREAM, role) in claims:
            raise InputError(f"only one {role} can be '{STREAM}'")
        claims[STREAM, role] = role, path
    identity = _stream_identity(role) if path == STREAM else file_identity(path)
    if identity is None:
        return path
    earlier, name = claims.get(identity, (None, path))
    name = name if path == STREAM else path
    if earlier and (earlier == "input") != (role == "input"):
        raise InputError(f"{name} is an input, which is never overwritten: choose another name")
    if earlier == role == "output":
        raise InputError(f"{name} is named for two outputs")
    claims[identity] = role, path
    return path


def _stream_identity(role: str) -> Hashable | None:
    """That of the file which the shell has put behind '-', if it is one."""
    with suppress(OSError, ValueError, AttributeError):
        status = os.fstat((sys.stdin if role == "input" else sys.stdout).fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


class _Input(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        path = str(super().convert(value, param, ctx))
        # A 10x folder stands for its matrix, and the names beside that are inputs too.
        path = os.fspath(mtx.matrix_in(path))
        for names in filter(None, mtx.companions(path)):
            claim_input(names)
        return claim_input(path)


class _Output(click.Path):
    """`check` refuses a name that cannot be written."""

    def __init__(self, check: Callable[[str], object] = str, dir_okay: bool = False) -> None:
        super().__init__(dir_okay=dir_okay, readable=False, allow_dash=True)
        self.check = check

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        self.check(path := str(super().convert(value, param, ctx)))
        store = path.rstrip(os.sep + (os.altsep or ""))
        return claim_output(store if store.lower().endswith(".zarr") else path)


def _claim_samples_file(path: str) -> None:
    if os.path.isfile(path + SAMPLES_ENDING):
        _claim(path + SAMPLES_ENDING, "beside")


INPUT = _Input(exists=True, dir_okay=False, allow_dash=True)
OUTPUT, RESULTS = _Output(), _Output(results_format)
REPORT_OUTPUT = _Output(lambda path: is_page(path) and require("matplotlib", "plot"))
# A Zarr store is a folder.
MATRIX_INPUT = _Input(exists=True, allow_dash=True)
MATRIX_OUTPUT = _Output(_claim_samples_file, dir_okay=True)


@dataclass(frozen=True)
class Prefix:
    """'run' gives run.W.tsv, 'run.csv.gz' gives run.W.csv.gz, and a folder gives folder/W.tsv.

    Where `of` allows it, 'run.h5ad' gives run.W.tsv too, and is kept as `h5ad`.
    """

    stem: str
    ending: str = ".tsv"
    h5ad: str | None = None

    @classmethod
    def of(cls, given: str, h5ad: bool = False) -> "Prefix":
        if given == STREAM:
            raise OptionError("output", "names several files, so it cannot be standard output")
        if os.path.isdir(given) or not os.path.basename(given):
            return cls(os.path.join(given, ""))
        stem, ending, packing = split_name(given)
        if h5ad and format_of(given) == "h5ad":
            return cls(f"{stem}.", h5ad=given)
        if format_of(given) not in ("tsv", "csv"):
            raise OptionError("output", f"is written as TSV or CSV, so it cannot be named {given}")
        if ending in (".tsv", ".csv", ".txt"):
            return cls(f"{stem}.", ending + packing)
        return cls(f"{given[: len(given) - len(packing)]}.", ".tsv" + packing)

    def claim(self, parts: Iterable[str], optional: Iterable[str]) -> dict[str, str]:
        """Each part's file. Of the `optional` parts, a rerun must not leave an older one behind."""
        files = {part: claim_output(self.stem + part + self.ending) for part in parts}
        _retire([self.stem + part + self.ending for part in optional], files.values())
        return files
