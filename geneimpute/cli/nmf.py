"""`geneimpute nmf`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import click
import pandas as pd

import geneimpute as gi

from .._system.files import STREAM
from ..core.intake import check_units
from ..core.matrix import Matrix
from ..errors import OptionError, renaming_option
from ..factor.api import DEFAULT_SOLVER, SOLVERS, needs_logs, nmf
from ..factor.consensus import DEFAULT_RUNS, consensus
from ..factor.preparation import PreparationOptions
from ..factor.programs import OUTLIER_DISTANCE, Programs, programs
from ..factor.rank import choose_rank
from ..factor.result import Factorisation
from ..options import Option, checked_options
from .console import progress_bar
from .flags import cluster_flags, flag_of, option_flags, seed_flag, sizes_flag, threads_flag
from .inputs import Source, matrix_input
from .labels import is_file, known_classes_flag, label_column_flag, labels_for
from .models import include_cohort_flag, save_model_flag
from .nmf_files import claim_files, metagene_tables, named, program_tables, read_matrix, write_all
from .paths import MATRIX_INPUT, report_flag
from .prefix import Prefix, prefix_flag

GENES_SHOWN = 8
METHOD = Option("method", str, DEFAULT_SOLVER, "The solver.", choices=tuple(SOLVERS))
TOP = Option("top", int, 50, "Genes to list for each metagene.", minimum=1)
RUNS = Option(
    "runs",
    int,
    help="Cluster the samples by the consensus of N random restarts, and keep the best fit. It is "
    f"{DEFAULT_RUNS} where --log has ranks to choose among, and 20 with --programs.",
    optional=True,
    minimum=0,
)


@dataclass(frozen=True)
class _Job:
    """The flags that both modes take. `arguments` are the library's."""

    source: Source
    rank: list[int] | None
    project: str | None
    top: int
    output: Prefix | None
    report: str | None
    save_model: str | None
    include_cohort: bool
    arguments: dict[str, Any]

    @property
    def choosing(self) -> bool:
        return self.rank is None or len(self.rank) > 1

    def read(self, path: str | None = None) -> Matrix:
        return read_matrix(self.source, self.arguments["threads"], path)

    def claim(self, parts: list[str]) -> dict[str, str]:
        parts = [*parts, "genes", "clusters", *["projected"] * bool(self.project)]
        return claim_files(self.source, self.output, parts)


@click.command("nmf")
@sizes_flag(
    "-r", "--rank", help="The number of metagenes, or several to choose among.  [default: 2-10]"
)
@flag_of(METHOD)
@flag_of(RUNS)
@known_classes_flag
@label_column_flag
@click.option("--programs", is_flag=True, help="Find the gene programmes of single cells' counts.")
@flag_of(OUTLIER_DISTANCE)
@click.option(
    "--checkpoint",
    type=click.Path(file_okay=False),
    metavar="FOLDER",
    help="With --programs: keep finished restarts here, so that a job that was killed resumes.",
)
@click.option("--project", type=MATRIX_INPUT, help="New samples to express in the factors.")
@flag_of(TOP)
@prefix_flag(
    "PREFIX.W.tsv, .H.tsv, .genes.tsv and .clusters.tsv; and .ranks, .consensus, .outliers and "
    ".projected where they apply; with --programs, .usages, .spectra and .scores in place of W and "
    "H. If PREFIX ends in .h5ad, it also names a copy of an h5ad INPUT with the factors in it",
    h5ad=True,
)
@save_model_flag
@include_cohort_flag
@report_flag
@option_flags(PreparationOptions, "preparation", section="Preparing the matrix")
@option_flags({name: solver.options for name, solver in SOLVERS.items()})
@cluster_flags
@threads_flag
@seed_flag
@matrix_input
def command(
    programs: bool,
    runs: int | None,
    labels: str | None,
    outlier_distance: float,
    checkpoint: str | None,
    preparation: dict[str, Any],
    options: dict[str, Any],
    **flags: Any,
) -> None:
    """Factorise the matrix in INPUT into metagenes: INPUT ~ W H. Gaps are left out of the fit.

    A table of raw counts is prepared for subtypes, as by --log, unless the method is kl.

    \b
    Examples:
      geneimpute nmf counts.tsv -o subtypes --report subtypes.html
      geneimpute nmf ratios.tsv --negatives split --rank 2-8 --runs 30 -o metagenes
      geneimpute nmf cells.h5ad --layer counts --programs --rank 5-15 -o found.h5ad
    """
    shared = {name: flags.pop(name) for name in ("method", "executor", "threads", "seed")}
    job = _Job(**flags, arguments=shared | options | preparation)
    solver = SOLVERS[shared["method"]]
    solver.restarter(options, runs) if runs else solver.settings(options)
    rule = checked_options(PreparationOptions, preparation, "nmf").rule
    if job.project and not job.output:
        raise OptionError("project", "needs --output, to name the file of the projected samples")
    if programs:
        if foreign := [*preparation.keys() - {"variable_genes"}, *["labels"] * bool(labels)]:
            raise OptionError(foreign[0], "does not go with --programs")
        job.arguments.update({"runs": runs} if runs else {}, outlier_distance=outlier_distance)
        lines = _find_programs(job, checkpoint)
    elif checkpoint or outlier_distance != OUTLIER_DISTANCE.default:
        raise OptionError("checkpoint" if checkpoint else "outlier_distance", "needs --programs")
    elif job.output and job.output.h5ad and rule == "split":
        raise OptionError("negatives", "split gives each gene two rows, which varm cannot hold")
    else:
        lines = _find_metagenes(job, runs, labels)
    click.echo("\n".join(lines), err=job.report == STREAM)


def _find_programs(job: _Job, checkpoint: str | None) -> Iterator[str]:
    by_rank = ["usages_by_rank", "genes_by_rank"] * job.choosing
    files, source = job.claim(["usages", "spectra", "scores", "ranks", *by_rank]), job.source
    matrix, new = source.taken_in(job.read()), job.read(job.project) if job.project else None
    with progress_bar() as progress:
        arguments: dict[str, Any] = job.arguments | {"progress": progress}
        found = programs(matrix, job.rank, checkpoint=checkpoint, **arguments)
    if files:
        results = dict(program_tables(found, job.top))
        if new is not None:
            usages = found.project(source.taken_in(new), threads=arguments["threads"])
            usages = pd.DataFrame(usages).to_numpy()
            results["projected"] = named(usages.T, new.samples, found.names, "cell")
        write_all(source, results, found.annotate, files, arguments["threads"])
    if job.save_model:
        found.save(job.save_model, job.include_cohort)
    if job.report:
        gi.reports.programs_report(found, source=source.name).write(job.report)
    yield str(found)
    yield from _top_genes(found, "cell")


def _find_metagenes(job: _Job, runs: int | None, labels: str | None) -> Iterator[str]:
    source, arguments, table = job.source, dict(job.arguments), job.source.taken_in(job.read())
    executor, threads = arguments.pop("executor"), arguments["threads"]
    # Only a table has the file's annotations.
    by_name = labels and table.sparse and not is_file(labels)
    known = labels_for(source.read_new(threads) if by_name else table, labels, "labels")
    new = table.codes.in_new_samples(job.read(job.project), source.missing) if job.project else None
    if new is not None:
        check_units(new, None, table.units)
    solver = SOLVERS[arguments["method"]]
    if not table.sparse and needs_logs(table, solver):
        arguments.setdefault("log", True)
    if runs is None:
        runs = DEFAULT_RUNS if arguments.get("log") and job.choosing else 0
    if not runs and executor is not None:
        raise OptionError("runs", "is needed: it is the restarts that go to a cluster")
    extras = {"ranks": job.choosing, "consensus": runs, "outliers": solver.name == "mrcnmf"}
    files = job.claim(["W", "H", *(part for part, wanted in extras.items() if wanted)])

    choice = agreement = None
    with progress_bar() as progress:
        arguments |= {"progress": progress}
        if job.rank is None or job.choosing:
            with renaming_option("ranks", "rank"):
                choice = choose_rank(table, job.rank, runs=runs, executor=executor, **arguments)
            rank = choice.subtypes or choice.rank
            agreement = choice.consensus.get(rank)
        else:
            rank = job.rank[0]
            if runs:
                agreement = consensus(table, rank, runs=runs, executor=executor, **arguments)
        fit = agreement.best if agreement else nmf(table, rank, **arguments)

    if files:
        results = dict(metagene_tables(fit, agreement, job.top))
        if choice:
            results["ranks"] = choice.table().astype(object).where(choice.table().notna(), "NA")
        if new is not None:
            projected = fit.coefficients_of(new, threads)
            results["projected"] = named(projected, fit.metagenes, new.samples, "metagene")
        write_all(source, results, fit.annotate, files, threads)
    if job.save_model:
        fit.save(job.save_model, job.include_cohort)
    if job.report:
        page = gi.reports.nmf_report(fit, agreement, choice, labels=known, source=source.name)
        page.write(job.report)

    yield str(fit.non_negative).replace(". ", ".\n")
    if choice:
        yield str(choice)
    yield f"Rank {fit.rank} by {fit.method}: loss {fit.loss:.6g} in {fit.iterations} iterations."
    if agreement:
        yield agreement.verdict
    yield from _top_genes(fit, "sample")
    if known:
        clusters = pd.Series((agreement or fit).clusters + 1, name="cluster")
        yield pd.crosstab(pd.Series(known, name="label"), clusters).to_string()


def _top_genes(found: Factorisation | Programs, noun: str) -> Iterator[str]:
    clusters = found.clusters
    for number, (name, genes) in enumerate(found.top_genes(GENES_SHOWN).items()):
        led = (clusters == number).sum()
        yield f"{name}, strongest in {led} {noun}(s): {', '.join(map(str, genes))}"
