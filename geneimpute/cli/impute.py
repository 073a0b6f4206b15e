"""`geneimpute impute`."""

from typing import Any

import click
import numpy as np

from ..errors import some_of
from ..imputation.api import impute
from ..imputation.table import DEFAULT_METHOD, METHODS, method_named
from ..io.writing import FORMAT, format_of, samples_file, write
from .console import progress_bar, say
from .flags import Callback, choice_flag, option_flags, seed_flag, threads_flag
from .inputs import Source, label_column_flag, labels_for, matrix_input
from .paths import INPUT, OUTPUT, claim_output
from .report import report_flag


def method_flags(callback: Callback) -> Callback:
    """Add the arguments `method`, `groups`, `no_clip` and `options`."""
    summaries = {name: method.summary for name, method in METHODS.items()}
    flags = [
        choice_flag("--method", DEFAULT_METHOD, "Methods", summaries),
        click.option("--groups", type=INPUT, help="Each sample's group: a label or CLS file."),
        label_column_flag,
        click.option("--no-clip", is_flag=True, help="Let fills leave the data's evident range."),
        option_flags({name: method.options for name, method in METHODS.items()}),
    ]
    for flag in reversed(flags):
        callback = flag(callback)
    return callback


@click.command("impute")
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    required=True,
    help="The filled matrix. Its ending gives the format; '-' is standard output.",
)
@click.option(
    "--output-format",
    type=click.Choice(FORMAT.choices, case_sensitive=False),
    metavar="NAME",
    help=f"The format, whatever the ending: {', '.join(FORMAT.choices)}.",
)
@report_flag
@method_flags
@threads_flag
@seed_flag
@matrix_input
def command(
    source: Source,
    output: str,
    output_format: str | None,
    method: str,
    report: str | None,
    groups: str | None,
    no_clip: bool,
    threads: int | None,
    seed: int,
    options: dict[str, Any],
) -> None:
    """Fill the gaps of the matrix in INPUT. Observed values, labels and annotations are kept.

    INPUT is TSV, CSV, a GEO series matrix, GCT, PCL, CDT, MaxQuant's proteinGroups, a workbook,
    h5ad, Parquet or npy, compressed or not; '-' is standard input.

    \b
    Examples:
      geneimpute impute expression.tsv -o filled.tsv
      geneimpute impute arrays.gct.gz -o filled.gct --method knn --k 15 --report report.html
    """
    # A wrong option or name should not cost the time of reading.
    method_named(method).settings(options)
    format_of(output, output_format)
    table = source.read(threads)
    if beside := samples_file(table, output, output_format):
        claim_output(beside)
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
    write(filled, output, format=output_format, threads=threads)
    if report:
        from ..reports import imputation_report

        imputation_report(table, filled, facts, groups=labels, source=source.name).write(report)
    genes, samples = table.values.shape
    say(
        f"Filled {np.count_nonzero(facts.filled):,} gaps in {genes:,} genes x {samples:,} samples "
        f"with {facts.method}."
    )
    if notes := table.annotations.genes + table.annotations.samples:
        say(f"Not taken for data: {some_of([note.name for note in notes])}.")
    if beside:
        say(f"The annotations that {output} cannot hold are in {beside}.")
