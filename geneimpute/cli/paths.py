"""Types for path arguments. Using them refuses a bad output before any work is done.

@click.option("--labels", type=INPUT)
@click.option("-o", "--output", type=OUTPUT)
"""

import os
from typing import Any

import click

from ..errors import InputError
from ..io.output import STREAM, check_writable, file_identity


def claim_input(path: str) -> str:
    """Note a file that the command reads, so that no output can replace it."""
    return _claim(path, "input")


def claim_output(path: str) -> str:
    """Check a file that the command will write. For names that it derives from a prefix."""
    check_writable(path)
    return _claim(path, "output")


def _claim(path: str, role: str) -> str:
    claims = click.get_current_context().meta.setdefault("geneimpute.paths", {})
    identity = (STREAM, role) if path == STREAM else file_identity(path)
    if identity is None:
        return path
    if identity in claims:
        if path == STREAM:
            raise InputError(f"only one {role} can be '{STREAM}'")
        if claims[identity] != role:
            raise InputError(f"{path} is an input, which is never overwritten: choose another name")
        if role == "output":
            raise InputError(f"{path} is named for two outputs")
    claims[identity] = role
    return path


class _Input(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return claim_input(str(super().convert(value, param, ctx)))


class _Output(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        path = str(super().convert(value, param, ctx))
        store = path.rstrip(os.sep)
        return claim_output(store if store.lower().endswith(".zarr") else path)


# A Zarr store is a folder.
MATRIX_INPUT = _Input(exists=True, allow_dash=True)
MATRIX_OUTPUT = _Output(readable=False, allow_dash=True)
INPUT = _Input(exists=True, dir_okay=False, allow_dash=True)
OUTPUT = _Output(dir_okay=False, readable=False, allow_dash=True)
