"""`geneimpute impute`."""

from typing import Any

import click

from ..imputation.api import impute
from ..imputation.table import DEFAULT_METHOD, METHODS
from ..io.writing import write
from .console import progress_bar, say
from .flags import option_flags, seed_flag, threads_flag
from .inputs import Source, labels_for, matrix_input
from .paths import INPUT, OUTPUT
from .report import report_flag


@click.command("impute")
@click.option("-o", "--output", type=OUTPUT, required=True, help="The filled matrix.")
@click.option("--method", default=DEFAULT_METHOD, show_default=True, help=", ".join(METHODS))
@report_flag
@click.option("--groups", type=INPUT, help="Each sample's group: a label file or a CLS file.")
@click.option("--no-clip", is_flag=True, help="Let fills leave the evident range of the data.")
@threads_flag
@seed_flag
@matrix_input
@option_flags({name: method.options for name, method in METHODS.items()})
def command(
    source: Source,
    output: str,
    method: str,
    report: str | None,
    groups: str | None,
    no_clip: bool,
    threads: int | None,
    seed: int,
    options: dict[str, Any],
) -> None:
    """Fill the gaps of the matrix in INPUT. Observed values and labels are kept."""
    table = source.read(threads)
    labels = labels_for(table, groups) if groups else None
    with progress_bar() as progress:
        filled, facts = impute(
            table,
            method,
            groups=labels,
            clip=not no_clip,
            threads=threads,
            seed=seed,
            progress=progress,
            return_report=True,
            **options,
        )
    write(filled, output)
    if report:
        from ..reports import imputation_report

        imputation_report(table, filled, facts, groups=labels, source=source.name).write(report)
    say(f"Filled {facts.filled.sum():,} of {facts.filled.size:,} cells with {facts.method}.")
