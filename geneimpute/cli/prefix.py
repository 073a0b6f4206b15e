"""Outputs that are several tables, named after one prefix."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import click

from .._system.files import STREAM
from ..errors import OptionError
from ..io.output import split_name
from ..io.writing import format_of
from .flags import Callback
from .paths import claim_output, retire

# Each subcommand's tables that only some runs write. A rerun must not leave an older one behind.
_OPTIONAL_PARTS = {
    "nmf": (
        "W",
        "H",
        "ranks",
        "consensus",
        "outliers",
        "projected",
        "usages",
        "spectra",
        "scores",
        "usages_by_rank",
        "genes_by_rank",
    ),
    "classify": ("predictions",),
}


def check_plain_table(path: str) -> None:
    """Fail now if the name asks for another format than TSV or CSV."""
    if format_of(path) not in ("tsv", "csv"):
        raise OptionError("output", f"is written as TSV or CSV, so it cannot be named {path}")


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
        check_plain_table(given)
        if ending in (".tsv", ".csv", ".txt"):
            return cls(f"{stem}.", ending + packing)
        return cls(f"{given[: len(given) - len(packing)]}.", ".tsv" + packing)

    def claim(self, parts: Iterable[str]) -> dict[str, str]:
        """Each part's file, checked before any work is done."""
        files = {part: claim_output(self.stem + part + self.ending) for part in parts}
        optional = _OPTIONAL_PARTS[click.get_current_context().command.name or ""]
        retire([self.stem + part + self.ending for part in optional], files.values())
        return files


def prefix_flag(contents: str, h5ad: bool = False) -> Callback:
    """The command gets `output`, a Prefix or None."""
    return click.option(
        "-o",
        "--output",
        metavar="PREFIX",
        callback=lambda ctx, param, given: None if given is None else Prefix.of(given, h5ad),
        help=f"Write {contents}. End PREFIX in .csv for CSV, or name a folder.",
    )
