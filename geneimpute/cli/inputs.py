"""The matrix that a subcommand reads: its argument, and the flags that say how to read it."""

from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import click

from ..core.intake import intake
from ..core.matrix import Matrix
from ..io.options import LISTS, ReadOptions, read_options
from ..io.reading import read_table
from ..io.table import Table
from .flags import Callback, option_flags
from .paths import MATRIX_INPUT

Kind = TypeVar("Kind", bound=Matrix)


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

    def read(self, threads: int | None = None, path: str | None = None) -> Table:
        """The matrix, with its units and codes settled. `path` reads another one alike."""
        return self.taken_in(self.read_new(threads, path))

    def read_new(self, threads: int | None = None, path: str | None = None) -> Table:
        """Samples for a model, which knows their codes."""
        return read_table(path or self.path, threads=threads, **self.options)

    def taken_in(self, matrix: Kind) -> Kind:
        """Its codes include the numbers that reading made gaps, since a model must know them."""
        zero_is_gap = isinstance(matrix, Table) and matrix.annotations.zero_is_gap
        marks = read_options(self.options).gap_numbers(zero_is_gap)
        taken = intake(matrix, self.options.get("units"), self.missing)
        return cast(Kind, taken.with_facts(known=(taken.units, taken.codes.along_with(marks))))


reading_flags = option_flags(ReadOptions, into="reading", section="Reading the input", lists=LISTS)


def matrix_input(callback: Callback) -> Callback:
    """Add the argument INPUT and the reading flags. The command gets them as `source`."""

    @wraps(callback)
    def gather(input_path: str, reading: dict[str, Any], **arguments: Any) -> Any:
        return callback(source=Source(input_path, reading), **arguments)

    return click.argument("input_path", metavar="INPUT", type=MATRIX_INPUT)(reading_flags(gather))
