"""The flags that give the samples' groups and batches."""

from collections.abc import Sequence
from typing import Any

import click

from ..io.labels import read_labels
from .flags import Callback
from .inputs import label_column, label_column_flag
from .paths import INPUT

_BATCH_COLUMN = "geneimpute.batch_column"


def design_flags(callback: Callback) -> Callback:
    """Add the arguments `groups` and `batches`, which are paths."""
    flags = [
        click.option("--groups", type=INPUT, help="Each sample's group: a label or CLS file."),
        label_column_flag,
        click.option(
            "--batches",
            type=INPUT,
            help="Each sample's platform, plex or study: a label file.  [default: from the gaps]",
        ),
        click.option(
            "--batch-column",
            metavar="NAME",
            expose_value=False,
            callback=lambda ctx, param, name: ctx.meta.update({_BATCH_COLUMN: name}),
            help="The column of the batches' file to use, if it has several.",
        ),
    ]
    for flag in reversed(flags):
        callback = flag(callback)
    return callback


def batch_column() -> str | None:
    return click.get_current_context().meta.get(_BATCH_COLUMN)


def design_for(samples: Sequence[Any], groups: str | None, batches: str | None) -> dict[str, Any]:
    """The arguments `groups` and `batches` of the library's functions."""
    return {
        "groups": read_labels(groups, samples, label_column()) if groups else None,
        "batches": read_labels(batches, samples, batch_column()) if batches else None,
    }
