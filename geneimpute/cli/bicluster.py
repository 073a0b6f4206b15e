"""`geneimpute bicluster`."""

from typing import Any

import click

from .._system.files import STREAM
from ..bicluster.api import COUNT, DELTA, METHOD, METHODS, biclusters, search_settings
from ..core.codes import without_codes
from ..io.output import write_results
from .console import progress_bar
from .flags import option_flags, seed_flag, threads_flag
from .inputs import Source, matrix_input
from .paths import OUTPUT
from .prefix import check_plain_table
from .report import report_flag


@click.command("bicluster")
@click.option(
    "--delta",
    type=float,
    metavar="X",
    help="The highest mean squared residue.  [default: a third of the median gene's variance]",
)
@click.option(
    "--count", type=int, metavar="N", default=COUNT.default, show_default=True, help="How many."
)
@click.option(
    "--method",
    metavar="|".join(METHODS),
    default=METHOD.default,
    show_default=True,
    help="The search.",
)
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
    delta: float | None,
    count: int,
    method: str,
    output: str | None,
    report: str | None,
    options: dict[str, Any],
    threads: int | None,
    seed: int,
) -> None:
    """Find genes of INPUT that move together in some of its samples, the best first.

    \b
    Example:
      geneimpute bicluster expression.tsv --count 5 -o members.tsv --report biclusters.html
    """
    DELTA.check(delta)
    COUNT.check(count)
    search_settings(method, options)
    if output:
        check_plain_table(output)
    # Here, so that the report shows gaps too.
    table = without_codes(source.read(threads), source.missing)
    with progress_bar() as progress:
        options |= {"threads": threads, "seed": seed, "progress": progress}
        found = biclusters(table, delta, count, method, missing=[], **options)
    if output:
        write_results(output, found.members())
    if report:
        from ..reports import bicluster_report

        bicluster_report(table, found, source=source.name).write(report)
    click.echo(str(found), err=STREAM in (output, report))
