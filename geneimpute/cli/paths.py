"""Types for path arguments. Using them refuses a bad output before any work is done.

The outputs that a command claims, by these types or by `claim_output`, are replaced all or none.

@click.option("--labels", type=INPUT)
@click.option("-o", "--output", type=OUTPUT)
"""

import os
import stat
import sys
import warnings
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

import click

from .._system.files import STREAM, check_writable, file_identity
from ..errors import FileWarning, InputError, require
from ..io.output import SAMPLES_ENDING, is_page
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


def retire(paths: Iterable[str], outputs: Iterable[str]) -> None:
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
        if os.path.isdir(path) or ".mtx" in path.lower():
            # A 10x folder stands for its matrix, and the names beside that are inputs too.
            from ..io.formats import mtx

            path = (mtx.matrix_in(path) if os.path.isdir(path) else None) or path
            for names in filter(None, mtx.companions(path)):
                claim_input(names)
        return claim_input(path)


class _Output(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        path = str(super().convert(value, param, ctx))
        if self is MATRIX_OUTPUT and os.path.isfile(path + SAMPLES_ENDING):
            _claim(path + SAMPLES_ENDING, "beside")
        store = path.rstrip(os.sep + (os.altsep or ""))
        return claim_output(store if store.lower().endswith(".zarr") else path)


# A Zarr store is a folder.
MATRIX_INPUT = _Input(exists=True, allow_dash=True)
MATRIX_OUTPUT = _Output(readable=False, allow_dash=True)
INPUT = _Input(exists=True, dir_okay=False, allow_dash=True)
OUTPUT = _Output(dir_okay=False, readable=False, allow_dash=True)


def _can_be_drawn(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    if path and is_page(path):
        require("matplotlib", "plot")
    return path


report_flag = click.option(
    "--report",
    type=OUTPUT,
    callback=_can_be_drawn,
    help="Write a report: a page with pictures if FILE ends in .html, else its facts as JSON.",
)
