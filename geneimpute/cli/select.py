"""`geneimpute select`."""

import os
from typing import Any

import click

from .._system.files import STREAM
from ..core.codes import without_codes
from ..errors import OptionError
from ..io.labels import read_labels
from ..io.output import write_results
from ..io.table import Table
from ..options import checked_options
from ..selection.annotations import annotated
from ..selection.ranking import GENES, rank_genes
from ..selection.scores import ScoreOptions
from .console import say
from .flags import option_flags, threads_flag
from .inputs import Source, label_column, label_column_flag, matrix_input
from .paths import OUTPUT, claim_input
from .prefix import check_plain_table
from .report import report_flag


def _is_file(given: str) -> bool:
    return given == STREAM or (os.path.exists(given) and not os.path.isdir(given))


def file_or_name(ctx: click.Context, param: click.Parameter, given: str | None) -> str | None:
    """A flag's callback, which keeps any output from replacing the file."""
    return claim_input(given) if given is not None and _is_file(given) else given


def sample_labels(table: Table, given: str, option: str, column: str | None) -> list[Any]:
    """From the file of that name, or else from the table's own sample annotation of that name."""
    if _is_file(given):
        return read_labels(given, table.samples, column)
    if not table.annotations.samples:
        raise OptionError(option, f"names the file '{given}', which does not exist")
    try:
        return annotated(table, given, option)
    except OptionError as error:
        raise OptionError(option, f"is not a file, so it {error.problem}") from None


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


@click.command("select")
@labels_flag
@label_column_flag
@click.option(
    "--genes",
    "--top",
    "genes",
    type=int,
    metavar="N",
    help="How many to choose.  [default: all, or 50 for clustered_s2n]",
)
@click.option(
    "-o", "--output", type=OUTPUT, help="The ranking, as TSV or CSV.  [default: standard output]"
)
@report_flag
@option_flags(ScoreOptions)
@threads_flag
@matrix_input
def command(
    source: Source,
    labels: str,
    genes: int | None,
    output: str | None,
    report: str | None,
    options: dict[str, Any],
    threads: int | None,
) -> None:
    """Rank the genes of INPUT by how well they tell the samples' classes apart. Gaps are allowed.

    \b
    Example:
      geneimpute select expression.tsv --labels groups.tsv --genes 50 -o markers.tsv
    """
    checked_options(ScoreOptions, options, "select")
    GENES.check(genes)
    if output:
        check_plain_table(output)
    table = source.read(threads)
    classes = sample_labels(table, labels, "labels", label_column())
    matrix = without_codes(table, source.missing)  # here, so that the report shows gaps too
    ranking = rank_genes(matrix, classes, genes=genes, missing=[], threads=threads, **options)
    if output or report != STREAM:
        write_results(output or STREAM, ranking.columns())
    if report:
        from ..reports import selection_report

        selection_report(ranking, matrix, classes, source=source.name).write(report)
    say(
        f"Ranked {len(ranking):,} genes by {ranking.score} over {len(ranking.classes)} classes, "
        f"and chose {len(ranking.order):,}."
    )
