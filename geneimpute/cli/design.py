"""The flags that give the samples' groups and batches, and the genes to fill."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ..errors import OptionError
from ..io.labels import BATCH_HEADINGS
from .flags import Callback
from .inputs import label_column, label_column_flag, sheet_labels
from .paths import INPUT

_BATCH_COLUMN = "geneimpute.batch_column"

genes_flag = click.option(
    "--genes",
    metavar="NAMES",
    help="Fill only these: names between commas, or a file whose first column holds them.",
)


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
        "groups": sheet_labels(groups, samples, label_column()) if groups else None,
        "batches": sheet_labels(batches, samples, batch_column() or BATCH_HEADINGS)
        if batches
        else None,
    }


def genes_for(names: Sequence[Any] | None, genes: str | None) -> list[Any] | None:
    """The argument `genes`, from the flag. Without the matrix's `names`, rows count from 0."""
    if genes is None:
        return None
    known = {} if names is None else {str(name): name for name in names}
    if genes in known:
        words = [genes]
    elif os.path.exists(genes):
        lines = Path(genes).read_text("utf-8-sig", "replace").splitlines()
        firsts = (line if line in known else re.split(r"[\t,;]", line)[0] for line in lines)
        words = [word for first in firsts if (word := first.strip().strip('"'))]
        # A table of a clock's coefficients starts with a heading.
        if len(words) > 1 and not (words[0] in known or words[0].isdecimal()):
            words = words[bool(re.search(r"[\t,;]", lines[0])) or _is_heading(words[0]) :]
    else:
        words = [word.strip() for word in genes.split(",") if word.strip()]
    if names is not None:
        return [known.get(word, word) for word in words]
    if not all(word.isdecimal() for word in words):
        raise OptionError("genes", "must be row numbers, from 0, for a matrix filled in blocks")
    return [int(word) for word in words]


def _is_heading(word: str) -> bool:
    return re.fullmatch(r"(gene|probe|cpg|protein|id|name|symbol)\D*", word.lower()) is not None
