"""`geneimpute compare`."""

from collections.abc import Callable
from typing import Any

import click
import pandas as pd

from .._system.files import STREAM
from ..core.holdout import HIDE
from ..errors import InputError, OptionError
from ..evaluation.api import compare, printable, problems
from ..evaluation.candidates import USUAL_METHODS, MethodChoice
from ..imputation.table import METHODS
from ..io.output import results_format, write_results
from ..reports import comparison_report
from .console import progress_bar, say
from .flags import Callback, cluster_flags, number_or_text, seed_flag, threads_flag
from .inputs import Source, matrix_input
from .labels import design_flags, design_for
from .paths import OUTPUT, report_flag

WORDS = {"true": True, "on": True, "false": False, "off": False, "none": None}


def _values(*lists: str) -> list[Any]:
    words = " ".join(lists).replace(",", " ").split()
    return [number_or_text(word) for word in words]


def _list_flag(*names: str, **settings: Any) -> Callable[[Callback], Callback]:
    """Takes values separated by commas, and may be repeated."""
    return click.option(
        *names, multiple=True, callback=lambda ctx, param, given: _values(*given), **settings
    )


@click.command("compare")
@_list_flag(
    "--methods",
    "--method",
    metavar="NAME,...",
    help=f"Any of {', '.join(METHODS)}; or all.  [default: {', '.join(USUAL_METHODS)}]",
)
@_list_flag(
    "--rates",
    "--rate",
    metavar="X,...",
    default=["0.05,0.2"],
    show_default=True,
    help="Shares of the observed cells to hide.",
)
@_list_flag(
    "--hide",
    metavar="|".join(HIDE.choices),
    default=["matched"],
    show_default=True,
    help="Hide any cells, the gaps of other genes, low values, or cells with the causes of the "
    "real gaps. Takes several.",
)
@click.option("--repeats", metavar="N", default=3, show_default=True, help="Draws of the cells.")
@click.option(
    "--sweep",
    multiple=True,
    metavar="[METHOD.]OPTION=V,...",
    help="Values of an option to try, as in k=5,10,20. May be repeated.",
)
@click.option("--log", is_flag=True, help="Score on a log2 scale, for raw intensities and counts.")
@design_flags
@click.option("-o", "--output", type=OUTPUT, help="Write the full table, as TSV or CSV.")
@report_flag
@cluster_flags
@threads_flag
@seed_flag
@matrix_input
def command(
    source: Source,
    methods: list[str],
    sweep: tuple[str, ...],
    groups: str | None,
    batches: str | None,
    output: str | None,
    report: str | None,
    threads: int | None,
    **settings: Any,
) -> None:
    """Rank methods by how well they restore observed cells of INPUT that were hidden from them."""
    choices, swept = _with_sweeps(methods, sweep)
    if output:
        results_format(output)
    matrix = source.read(threads)
    with progress_bar() as progress:
        table = compare(
            matrix,
            choices,
            sweep=swept,
            **design_for(matrix, groups, batches),
            threads=threads,
            progress=progress,
            **settings,
        )
    if output:
        write_results(output, table)
    if STREAM not in (output, report):
        click.echo(pd.DataFrame(printable(table)).to_string(index=False))
    if report:
        comparison_report(table, source=source.name).write(report)
    say(str(matrix.units))
    for problem in problems(table):
        say(f"Warning: {problem}")
    if table["rank"].isna().all():
        raise InputError("every method failed")


def _with_sweeps(
    methods: list[str], sweeps: tuple[str, ...]
) -> tuple[list[MethodChoice], dict[str, list[Any]]]:
    """Each method with the options that were named for it, and the options meant for all."""
    names = [str(name).lower() for name in methods] or list(USUAL_METHODS)
    own: dict[str, dict[str, list[Any]]] = {
        METHODS.named(name).name: {} for name in (METHODS if "all" in names else names)
    }
    shared: dict[str, list[Any]] = {}
    for sweep in sweeps:
        target, equals, listed = sweep.partition("=")
        method, _, option = target.strip().lower().replace("-", "_").rpartition(".")
        if not (option and equals):
            raise OptionError("sweep", f"must be like k=5,10,20, not {sweep!r}")
        if method and method not in own:
            raise OptionError("sweep", f"names '{method}', which is not among the methods")
        values = [WORDS.get(str(value).lower(), value) for value in _values(listed)]
        (own[method] if method else shared).setdefault(option, []).extend(values)
    return list(own.items()), shared
