"""`geneimpute select`."""

from typing import Any

import click

from .._system.files import STREAM
from ..io.output import write_results
from ..options import checked_options
from ..selection.ranking import GENES, rank_genes
from ..selection.scores import ScoreOptions
from .console import say
from .flags import option_flags, threads_flag
from .inputs import Source, matrix_input
from .labels import classes_flag, label_column_flag, labels_for
from .paths import OUTPUT, report_flag
from .prefix import check_plain_table


@click.command("select")
@classes_flag
@label_column_flag
@click.option("--genes", "--top", "genes", type=int, metavar="N", help=GENES.help)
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
    matrix = source.read(threads)
    classes = labels_for(matrix, labels, "labels")
    ranking = rank_genes(matrix, classes, genes=genes, threads=threads, **options)
    if output or report != STREAM:
        write_results(output or STREAM, ranking.to_frame(), gap=None)
    if report:
        from ..reports import selection_report

        selection_report(ranking, matrix, classes, source=source.name).write(report)
    say(str(ranking.normalisation))
    say(
        f"Ranked {len(ranking):,} genes by {ranking.score} over {len(ranking.classes)} classes, "
        f"and chose {len(ranking.order):,}."
    )
