"""`geneimpute nmf`."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import click

from ..arrays import Floats
from ..errors import OptionError, renaming_option
from ..factor.api import nmf
from ..factor.consensus import Consensus, consensus, restart_settings
from ..factor.negatives import NEGATIVES
from ..factor.rank import RankChoice, choose_rank
from ..factor.result import Factorisation
from ..factor.table import DEFAULT_SOLVER, SOLVERS, solver_named
from ..io.output import STREAM, write_results
from ..io.table import Annotations, Table
from ..io.writing import write
from .cluster import cluster_flags
from .console import progress_bar, say
from .flags import option_flags, seed_flag, threads_flag
from .inputs import Source, matrix_input
from .paths import INPUT
from .prefix import Prefix, prefix_flag
from .report import report_flag
from .sizes import sizes_flag

GENES_SHOWN = 8


@click.command("nmf")
@sizes_flag(
    "-r",
    "--rank",
    help="The number of metagenes, or several to choose among on held-out cells.  [default: 2-10]",
)
@click.option(
    "--method", metavar="|".join(SOLVERS), default=DEFAULT_SOLVER, show_default=True, help="Solver."
)
@click.option(
    "--negatives",
    metavar="|".join(NEGATIVES.choices),
    default=NEGATIVES.default,
    show_default=True,
    help="For log ratios: start each gene at zero, separate up from down, or undo log2.",
)
@click.option(
    "--runs",
    type=click.IntRange(0),
    metavar="N",
    default=0,
    help="Cluster the samples by the consensus of N random restarts, and keep the best fit.",
)
@click.option("--project", type=INPUT, help="New samples to express in the metagenes.")
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    default=50,
    show_default=True,
    help="Genes to list for each metagene.",
)
@prefix_flag(
    "PREFIX.W.tsv, .H.tsv, .genes.tsv and .clusters.tsv; and .ranks, .consensus, .outliers and "
    ".projected where they apply"
)
@report_flag
@option_flags({name: solver.options for name, solver in SOLVERS.items()})
@cluster_flags
@threads_flag
@seed_flag
@matrix_input
def command(
    source: Source,
    rank: list[int] | None,
    method: str,
    negatives: str,
    runs: int,
    project: str | None,
    top: int,
    output: Prefix | None,
    report: str | None,
    options: dict[str, Any],
    executor: Executor | None,
    threads: int | None,
    seed: int,
) -> None:
    """Factorise the matrix in INPUT into metagenes: INPUT ~ W H. Gaps are left out of the fit.

    \b
    Examples:
      geneimpute nmf expression.tsv --rank 3 -o metagenes
      geneimpute nmf ratios.tsv --negatives split --rank 2-8 --runs 30 --report nmf.html
    """
    solver = solver_named(method)
    solver.settings(options)
    NEGATIVES.check(negatives)
    if runs:
        restart_settings(solver, options, runs)
    elif executor is not None:
        raise OptionError("runs", "is needed: it is the restarts that go to a cluster")
    if project and not output:
        raise OptionError("project", "needs --output, to name the file of the projected samples")
    choosing = rank is None or len(rank) > 1
    extras = {
        "ranks": choosing,
        "consensus": runs,
        "outliers": solver.name == "mrcnmf",
        "projected": project,
    }
    parts = ["W", "H", "genes", "clusters", *(part for part, wanted in extras.items() if wanted)]
    files = output.claim(parts) if output else {}
    table = source.read(threads)
    new = source.read(threads, project) if project else None

    choice = agreement = None
    with progress_bar() as progress:
        shared: dict[str, Any] = {"negatives": negatives, "threads": threads, "seed": seed}
        shared |= options | {"progress": progress}
        if rank is None or choosing:
            with renaming_option("ranks", "rank"):
                choice = choose_rank(table, rank, method, runs=runs, executor=executor, **shared)
            chosen, agreement = choice.rank, choice.consensus.get(choice.rank)
        else:
            chosen = rank[0]
            if runs:
                agreement = consensus(table, chosen, method, runs=runs, executor=executor, **shared)
        fit = agreement.best if agreement else nmf(table, chosen, method, **shared)

    # Everything is worked out before anything is written, so that an error leaves no partial set.
    results = dict(_results(table, fit, agreement, choice, new, top, threads)) if files else {}
    for part, content in results.items():
        if isinstance(content, Table):
            write(content, files[part], threads=threads)
        else:
            write_results(files[part], content)
    if report:
        from ..reports import nmf_report

        nmf_report(fit, agreement, choice, source=source.name).write(report)
    click.echo("\n".join(_summary(fit, agreement, choice)), err=report == STREAM)
    if results:
        say(f"Wrote {', '.join(files[part] for part in results)}.")


def _results(
    table: Table,
    fit: Factorisation,
    agreement: Consensus | None,
    choice: RankChoice | None,
    new: Table | None,
    top: int,
    threads: int | None,
) -> Iterator[tuple[str, Any]]:
    """Matrices as Tables, and other tables as their columns."""

    def named(values: Floats, rows: Any, columns: Sequence[Any], corner: str) -> Table:
        return Table(values, rows, columns, annotations=Annotations(id_name=corner))

    yield "W", named(fit.loadings, fit.rows, fit.metagenes, "gene")
    yield "H", named(fit.coefficients, fit.metagenes, table.samples, "metagene")
    yield "genes", fit.top_gene_columns(top)
    clusters = {"sample": table.samples, "metagene": fit.clusters + 1}
    if agreement:
        clusters["consensus_cluster"] = agreement.clusters + 1
        yield "consensus", named(agreement.shares, table.samples, table.samples, "sample")
    yield "clusters", clusters
    if choice:
        facts = choice.to_dict()
        scores = ["held_out_error", *(("cophenetic", "dispersion") if choice.consensus else ())]
        columns = {name: ["NA" if x is None else x for x in facts[name]] for name in scores}
        yield "ranks", {"rank": choice.ranks, **columns}
    if fit.outlier_values is not None:
        yield "outliers", named(fit.outlier_values, fit.rows, table.samples, "gene")
    if new is not None:
        projected = fit.coefficients_of(new, threads)
        yield "projected", named(projected, fit.metagenes, new.samples, "metagene")


def _summary(
    fit: Factorisation, agreement: Consensus | None, choice: RankChoice | None
) -> Iterator[str]:
    if choice:
        yield str(choice)
    yield f"Rank {fit.rank} by {fit.method}: loss {fit.loss:.6g} in {fit.iterations} iterations."
    if agreement:
        yield (
            f"The best of {len(agreement.losses)} restarts; their cophenetic correlation is "
            f"{agreement.cophenetic:.4f}."
        )
    for number, (name, genes) in enumerate(fit.top_genes(GENES_SHOWN).items()):
        led = (fit.clusters == number).sum()
        yield f"{name}, strongest in {led} sample(s): {', '.join(map(str, genes))}"
