"""`geneimpute bicluster`."""

from typing import Any

import click

from .._system.files import STREAM
from ..bicluster.api import COUNT, DELTA, METHOD, METHODS, biclusters
from ..io.output import write_results
from .console import progress_bar
from .flags import flag_of, option_flags, seed_flag, threads_flag
from .inputs import Source, matrix_input
from .labels import known_classes_flag, label_column_flag, labels_for
from .paths import OUTPUT, report_flag
from .prefix import check_plain_table


@click.command("bicluster")
@flag_of(DELTA)
@flag_of(COUNT)
@flag_of(METHOD)
@known_classes_flag
@label_column_flag
@click.option(
    "-o", "--output", type=OUTPUT, help="Each bicluster's genes and samples, as TSV or CSV."
)
@report_flag
@option_flags({name: method.options for name, method in METHODS.items()})
@threads_flag
@seed_flag
@matrix_input
def command(
    source: Source,
    labels: str | None,
    output: str | None,
    report: str | None,
    options: dict[str, Any],
    **settings: Any,
) -> None:
    """Find genes of INPUT that move together in some of its samples, the best first.

    \b
    Example:
      geneimpute bicluster expression.tsv --count 5 -o members.tsv --report biclusters.html
    """
    METHODS[settings["method"]].settings(options)
    if output:
        check_plain_table(output)
    matrix = source.read(settings["threads"])
    known = labels_for(matrix, labels, "labels")
    with progress_bar() as progress:
        found = biclusters(matrix, progress=progress, **settings, **options)
    if output:
        write_results(output, found.members(), gap=None)
    if report:
        from ..reports import bicluster_report

        bicluster_report(matrix, found, labels=known, source=source.name).write(report)
    click.echo(str(found), err=STREAM in (output, report))
