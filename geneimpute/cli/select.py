"""`geneimpute select`."""

from typing import Any

import click

from .._system.files import STREAM
from ..core.codes import without_codes
from ..core.units import UNITS
from ..options import checked_options
from ..selection.ranking import GENES, rank_genes
from ..selection.scores import ScoreOptions
from .console import say
from .flags import flag_of, option_flags, threads_flag
from .inputs import Source, label_column, label_column_flag, matrix_input
from .labels import labels_flag, sample_labels
from .paths import OUTPUT
from .prefix import check_plain_table, write_table
from .report import report_flag


@click.command("select")
@labels_flag
@label_column_flag
@click.option("--genes", "--top", "genes", type=int, metavar="N", help=GENES.help)
@click.option(
    "-o", "--output", type=OUTPUT, help="The ranking, as TSV or CSV.  [default: standard output]"
)
@flag_of(UNITS)
@report_flag
@option_flags(ScoreOptions)
@threads_flag
@matrix_input
def command(
    source: Source,
    labels: str,
    genes: int | None,
    units: str | None,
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
    ranking = rank_genes(
        matrix, classes, genes=genes, units=units, missing=[], threads=threads, **options
    )
    if output or report != STREAM:
        write_table(output or STREAM, ranking.to_frame())
    if report:
        from ..reports import selection_report

        selection_report(ranking, matrix, classes, source=source.name).write(report)
    if ranking.normalisation.name != "none":
        say(str(ranking.normalisation))
    say(
        f"Ranked {len(ranking):,} genes by {ranking.score} over {len(ranking.classes)} classes, "
        f"and chose {len(ranking.order):,}."
    )
