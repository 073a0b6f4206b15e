"""Flags that give a label for each sample, as a file or as the name of a column or annotation."""

import os
from typing import Any

import click

from .._system.files import STREAM
from ..errors import OptionError, renaming_option
from ..io.labels import BATCH_HEADINGS, Column
from ..io.table import Table
from ..selection.annotations import annotated
from .inputs import sheet_labels
from .paths import claim_input

# Of a sample sheet that is given for one of these options, the column with such a heading is meant.
HEADINGS = {
    "batches": BATCH_HEADINGS,
    "subjects": ("pair", "subject", "patient", "donor"),
    "patients": ("patient", "subject", "donor"),
}


def is_file(given: str) -> bool:
    return given == STREAM or (os.path.exists(given) and not os.path.isdir(given))


def file_or_name(ctx: click.Context, param: click.Parameter, given: str | None) -> str | None:
    """A flag's callback, which keeps any output from replacing the file."""
    return claim_input(given) if given is not None and is_file(given) else given


def sample_labels(
    table: Table, given: str, option: str, column: Column, required: bool = True
) -> list[Any]:
    """From the file of that name, or else from the table's own sample annotation of that name."""
    if is_file(given):
        return sheet_labels(given, table.samples, column, required)
    if not table.annotations.samples:
        raise OptionError(option, f"names the file '{given}', which does not exist")
    try:
        return annotated(table, given, option)
    except OptionError as error:
        raise OptionError(option, f"is not a file, so it {error.problem}") from None


def further_labels(table: Table, label_file: str, given: str, option: str) -> list[Any]:
    """From the file `given`, or else from that column of `label_file`, or that annotation."""
    if option in HEADINGS and is_file(given):
        return sheet_labels(given, table.samples, HEADINGS[option])
    if os.path.isfile(label_file) and not is_file(given):
        try:
            with renaming_option("label_column", option):
                return sheet_labels(label_file, table.samples, given)
        except OptionError:
            if not table.annotations.samples:
                raise
    return sample_labels(table, given, option, None)


known_labels_flag = click.option(
    "--labels",
    "--groups",
    "labels",
    metavar="FILE|NAME",
    callback=file_or_name,
    help="Known classes of the samples, to show beside the results and not to find them: a table, "
    "a CLS file, or the name of a sample annotation in INPUT.",
)
labels_flag = click.option(
    "--labels",
    "--groups",
    "labels",
    metavar="FILE|NAME",
    required=True,
    callback=file_or_name,
    help="Each sample's class: a table, which is matched by sample name, a CLS file, or the name "
    "of a sample annotation in INPUT (AnnData, GEO, GCT).",
)
