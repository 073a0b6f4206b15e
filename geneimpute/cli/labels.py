"""Flags that give a label for each sample, as a file or as the name of a column or annotation."""

import os
from collections.abc import Sequence
from typing import Any

import click

from .._system.files import STREAM
from ..core.design import FOUND, labels_of
from ..core.matrix import Matrix
from ..errors import OptionError, renaming_option
from ..io.labels import BATCH_HEADINGS, Column, read_labels
from .flags import Callback
from .paths import claim_input

# Of a sample sheet that is given for one of these options, the column with such a heading is meant.
HEADINGS = {
    "batches": BATCH_HEADINGS,
    "subjects": ("pair", "subject", "patient", "donor"),
    "patients": ("patient", "subject", "donor"),
}
WHERE = "a label file, or the name of a column of the sheet or of an annotation in INPUT"


def is_file(given: str) -> bool:
    return given == STREAM or (os.path.exists(given) and not os.path.isdir(given))


def file_or_name(ctx: click.Context, param: click.Parameter, given: str | None) -> str | None:
    """A flag's callback, which keeps any output from replacing the file."""
    return claim_input(given) if given is not None and is_file(given) else given


def labels_flag(*names: str, help: str, required: bool = False) -> Callback:
    return click.option(
        *names, metavar="FILE|NAME", callback=file_or_name, required=required, help=help
    )


def _column_flag(name: str, help: str) -> Callback:
    def note(ctx: click.Context, param: click.Parameter, column: str | None) -> None:
        ctx.meta[f"geneimpute.{param.name}"] = column

    return click.option(name, metavar="NAME", expose_value=False, callback=note, help=help)


def named_column(flag: str) -> str | None:
    """What "label_column" or "batch_column" was given, if the command has that flag."""
    return click.get_current_context().meta.get(f"geneimpute.{flag}")


label_column_flag = _column_flag("--label-column", "The label file's column, if it has several.")
_CLASSES = (
    "a table, which is matched by sample name, a CLS file, or the name of a sample annotation"
)
classes_flag = labels_flag(
    "--labels", "--groups", "labels", required=True, help=f"Each sample's class: {_CLASSES}."
)
known_classes_flag = labels_flag(
    *("--labels", "--groups", "labels"),
    help=f"Known classes, to show beside the results and not to find them: {_CLASSES}.",
)


def design_flags(callback: Callback) -> Callback:
    """Add the arguments `groups` and `batches`."""
    batches = f"Each sample's platform, plex or study: {WHERE}. 'found' takes what the gaps show."
    flags = [
        labels_flag("--groups", help=f"Each sample's group: {_CLASSES}."),
        label_column_flag,
        labels_flag("--batches", help=batches),
        _column_flag("--batch-column", "The column of the batches' file, if it has several."),
    ]
    for flag in reversed(flags):
        callback = flag(callback)
    return callback


def design_for(matrix: Matrix, groups: str | None, batches: str | None) -> dict[str, Any]:
    """The arguments `groups` and `batches` of the library's functions."""
    found = batches is not None and batches.lower() == FOUND and not is_file(batches)
    return {
        "groups": labels_for(matrix, groups, "groups"),
        "batches": FOUND if found else labels_for(matrix, batches, "batches", groups),
    }


def labels_for(matrix: Matrix, given: str | None, option: str, sheet: str | None = None) -> Any:
    """From the file `given`, or else from that column of the file `sheet`, or that annotation."""
    if given is None:
        return None
    samples = range(matrix.values.shape[1]) if matrix.samples is None else matrix.samples
    if is_file(given):
        column = named_column("label_column") if option not in HEADINGS else None
        column = named_column("batch_column") if option == "batches" else column
        return _read(given, samples, column or HEADINGS.get(option))
    if sheet is not None and os.path.isfile(sheet):
        try:
            with renaming_option("label_column", option):
                return _read(sheet, samples, given)
        except OptionError:
            if not matrix.sample_notes():
                raise
    if not matrix.sample_notes():
        raise OptionError(option, f"names the file '{given}', which does not exist")
    try:
        return labels_of(given, matrix, option)
    except OptionError as error:
        raise OptionError(option, f"is not a file, so it {error.problem}") from None


def _read(path: str, samples: Sequence[Any], column: Column) -> list[str]:
    return read_labels(path, samples, column, click.get_current_context().params.get("encoding"))
