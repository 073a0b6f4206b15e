"""The matrix that a subcommand reads: its argument, and the flags that say how to read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from ..core.matrix import Matrix
from ..io.labels import Column, read_labels
from ..io.options import LISTS, ReadOptions, read_options
from ..io.reading import read_table
from ..io.table import Table
from .flags import Callback, option_flags
from .paths import MATRIX_INPUT

_LABEL_COLUMN = "geneimpute.label_column"


@dataclass(frozen=True)
class Source:
    """The argument INPUT, and the reading flags that were given."""

    path: str
    options: dict[str, Any]

    @property
    def name(self) -> str:
        """For a report, which may be passed on: it tells nothing of the user's folders."""
        return "standard input" if self.path == "-" else click.format_filename(self.path, True)

    @property
    def missing(self) -> list[float] | None:
        """The library's argument of that name."""
        return read_options(self.options).codes_to_find()

    def gap_numbers(self, matrix: Matrix) -> tuple[float, ...]:
        """Those that reading made gaps, so that a fit never saw them. Its model must know them."""
        zero_is_gap = isinstance(matrix, Table) and matrix.annotations.zero_is_gap
        return tuple(read_options(self.options).gap_numbers(zero_is_gap))

    def read(self, threads: int | None = None, path: str | None = None) -> Table:
        """The matrix, which any function of the library takes. `path` reads another one alike."""
        return read_table(path or self.path, threads=threads, **self.options)


def sheet_labels(
    path: str, samples: Sequence[Any], column: Column, required: bool = True
) -> list[str]:
    """`read_labels`, in the encoding that the command was given."""
    encoding = click.get_current_context().params.get("encoding")
    return read_labels(path, samples, column, encoding, required=required)


def label_column() -> str | None:
    """What `label_column_flag` was given, if the command has it."""
    return click.get_current_context().meta.get(_LABEL_COLUMN)


def _note_label_column(ctx: click.Context, param: click.Parameter, name: str | None) -> None:
    ctx.meta[_LABEL_COLUMN] = name


label_column_flag = click.option(
    "--label-column",
    metavar="NAME",
    expose_value=False,
    callback=_note_label_column,
    help="The label file's column to use, if it has several.",
)

reading_flags = option_flags(ReadOptions, into="reading", section="Reading the input", lists=LISTS)


def matrix_input(callback: Callback) -> Callback:
    """Add the argument INPUT and the reading flags. The command gets them as `source`."""

    @wraps(callback)
    def gather(input_path: str, reading: dict[str, Any], **arguments: Any) -> Any:
        return callback(source=Source(input_path, reading), **arguments)

    return click.argument("input_path", metavar="INPUT", type=MATRIX_INPUT)(reading_flags(gather))
