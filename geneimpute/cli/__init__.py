"""The `geneimpute` command. Each subcommand is a class whose attributes declare its flags.

They share `flags` (the declarations), `shared` (the flags that several take, with what these do),
`paths` (files in and out) and `console` (progress, warnings, errors and signals).
"""

import os
import sys
from importlib import import_module

import click

from .._system.files import together
from .._version import __version__
from .console import reporting

# In the context's `meta`: the files that `paths` has claimed, to be replaced all or none.
OUTPUTS = "geneimpute.outputs"
# Each one's module and summary. A module loads only when it is run, so `--help` needs no NumPy.
SUBCOMMANDS = {
    "impute": ("impute", "Fill the gaps of a matrix."),
    "inspect": ("inspect", "Describe a matrix, its gaps, and this installation."),
    "compare": ("compare", "Rank the imputation methods on a matrix."),
    "differential": ("differential", "Test genes for changes between groups, gaps and all."),
    "nmf": ("nmf", "Factorise a matrix into metagenes, and cluster its samples."),
    "bicluster": ("bicluster", "Find genes that move together in some samples."),
    "block": ("bicluster", "Show the bicluster from which bisa fills one gap."),
    "select": ("selection", "Rank the genes that tell classes of samples apart."),
    "classify": ("selection", "Build a classifier of samples, and measure its accuracy."),
    "predict": ("selection", "Classify new samples with a saved model."),
    "batch": ("batch", "Fill many matrices, and resume after a stop."),
}


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        if "numpy" not in sys.modules:
            # BLAS is held to one thread anyway, and its idle pool would spin against our own.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        module = import_module(f".{SUBCOMMANDS[cmd_name][0]}", __name__)
        return getattr(module, cmd_name.title()).command()

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in SUBCOMMANDS.items()])

    def invoke(self, ctx: click.Context) -> None:
        with reporting(), together() as ctx.meta[OUTPUTS]:
            super().invoke(ctx)


def _show_version(ctx: click.Context, param: click.Parameter, wanted: bool) -> None:
    if not wanted:
        return
    from .._kernels.cpu import has_openmp
    from .._system.isa import instruction_set
    from .._system.threads import thread_count

    with reporting():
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
