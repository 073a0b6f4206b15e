"""The `geneimpute` command. Each subcommand is a module here that defines `command`.

They share `inputs` (reading a matrix), `paths` (files in and out), `flags` (options, threads and
seed) and `console` (progress, warnings, errors and signals).
"""

import os
import sys
from functools import partial
from importlib import import_module

import click

from .._system.files import together
from .._version import __version__
from ..errors import OptionError
from .console import reporting

# In the context's `meta`: the files that `paths` has claimed, to be replaced all or none.
OUTPUTS = "geneimpute.outputs"
# A module loads only when its subcommand runs, so that `--help` needs no NumPy.
SUBCOMMANDS = {
    "impute": "Fill the gaps of a matrix.",
    "inspect": "Describe a matrix, its gaps, and this installation.",
    "compare": "Rank the imputation methods on a matrix.",
    "differential": "Test genes for changes between groups, gaps and all.",
    "nmf": "Factorise a matrix into metagenes, and cluster its samples.",
    "bicluster": "Find genes that move together in some samples.",
    "block": "Show the bicluster from which bisa fills one gap.",
    "select": "Rank the genes that tell classes of samples apart.",
    "classify": "Build a classifier of samples, and measure its accuracy.",
    "predict": "Classify new samples with a saved model.",
    "batch": "Fill many matrices, and resume after a stop.",
}


def _format_options(
    command: click.Command, ctx: click.Context, formatter: click.HelpFormatter
) -> None:
    """The command's own flags first, then those that `flags.option_flags` gave a section."""
    sections: dict[str, list[tuple[str, str]]] = {"Options": []}
    for parameter in command.get_params(ctx):
        if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
            sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        if listing := getattr(parameter, "listing", None):
            sections.update([listing])
    for title, records in sections.items():
        with formatter.section(title):
            formatter.write_dl(records)


def _parse_args(command: click.Command, ctx: click.Context, words: list[str]) -> list[str]:
    """click would keep the last value of a repeated flag, and drop the others in silence."""
    given = command.make_parser(ctx).parse_args(list(words))[2]
    for flag in given:
        single = isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag)
        if single and given.count(flag) > 1:
            raise OptionError(str(flag.name), "can be given only once")
    return click.Command.parse_args(command, ctx, words)


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        if "numpy" not in sys.modules:
            # BLAS is held to one thread anyway, and its idle pool would spin against our own.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        command = import_module(f".{cmd_name}", __name__).command
        command.format_options = partial(_format_options, command)
        command.parse_args = partial(_parse_args, command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUBCOMMANDS.items()))

    def invoke(self, ctx: click.Context) -> None:
        with (
            reporting(lambda: self.get_command(ctx, ctx.invoked_subcommand or "")),
            together() as ctx.meta[OUTPUTS],
        ):
            super().invoke(ctx)


def _show_version(ctx: click.Context, param: click.Parameter, wanted: bool) -> None:
    if not wanted:
        return
    from .._kernels.cpu import has_openmp
    from .._system.isa import instruction_set
    from .._system.threads import thread_count

    with reporting(lambda: None):
        openmp = "OpenMP" if has_openmp() else "built without OpenMP"
        click.echo(f"geneimpute, version {__version__}")
        click.echo(f"kernels: {instruction_set()}, {openmp}, {thread_count()} thread(s)")
    ctx.exit()


@click.group(
    "geneimpute",
    cls=_Subcommands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version, the instruction set and the threads, and exit.",
)
def main() -> None:
    """Impute and analyse incomplete gene-expression matrices. Genes are rows.

    \b
    Example:
      geneimpute impute expression.tsv -o filled.tsv
    """
