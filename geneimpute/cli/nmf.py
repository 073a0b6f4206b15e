"""`geneimpute nmf`: metagenes, or the gene programmes of single cells."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click
import numpy as np
import pandas as pd

import geneimpute as gi

from .._system.files import STREAM
from ..arrays import Floats, Indexes
from ..core.intake import check_units
from ..core.matrix import Matrix
from ..core.units import Declared
from ..errors import OptionError, renaming_option
from ..factor.api import DEFAULT_SOLVER, SOLVERS, needs_logs
from ..factor.consensus import DEFAULT_RUNS
from ..factor.preparation import PreparationOptions
from ..factor.programs import OUTLIER_DISTANCE
from ..factor.sparse import sparse_matrix
from ..io.files import File, naming, output
from ..io.formats import format_in, hdf5
from ..io.reading import read_matrix
from ..io.table import Annotations, Table
from ..io.writing import write_results
from ..options import Option, checked_options
from . import shared
from .console import say
from .flags import flag, flag_of, flags_of, sizes_flag
from .paths import MATRIX_INPUT, Prefix, claim_output
from .shared import Labelled, OfMatrix, OnCluster, is_file, prefix_flag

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
# The tables that only some runs write.
_OPTIONAL_PARTS = (
    *("W", "H", "ranks", "consensus", "outliers", "projected"),
    *("usages", "spectra", "scores", "usages_by_rank", "genes_by_rank"),
)


class Nmf(Labelled, OnCluster, OfMatrix):
    """Factorise the matrix in INPUT into metagenes: INPUT ~ W H. Gaps are left out of the fit.

    A table of raw counts is prepared for subtypes, as by --log, unless the method is kl.

    \b
    Examples:
      geneimpute nmf counts.tsv -o subtypes --report subtypes.html
      geneimpute nmf ratios.tsv --negatives split --rank 2-8 --runs 30 -o metagenes
      geneimpute nmf cells.h5ad --layer counts --programs --rank 5-15 -o found.h5ad
    """

    rank: list[int] | None = sizes_flag(
        "The number of metagenes, or several to choose among.  [default: 2-10]", "-r"
    )
    method: str = flag_of(METHOD)
    runs: int | None = flag_of(RUNS)
    labels: str | None = shared.KNOWN_CLASSES
    programs: bool = flag("Find the gene programmes of single cells' counts.", is_flag=True)
    outlier_distance: float = flag_of(OUTLIER_DISTANCE)
    checkpoint: str | None = flag(
        "With --programs: keep finished restarts here, so that a job that was killed resumes.",
        type=click.Path(file_okay=False),
        metavar="FOLDER",
    )
    project: str | None = flag("New samples to express in the factors.", type=MATRIX_INPUT)
    top: int = flag_of(TOP)
    output: Prefix | None = prefix_flag(
        "PREFIX.W.tsv, .H.tsv, .genes.tsv and .clusters.tsv; and .ranks, .consensus, .outliers and "
        ".projected where they apply; with --programs, .usages, .spectra and .scores in place of W "
        "and H. If PREFIX ends in .h5ad, it also names a copy of an h5ad INPUT with the factors in "
        "it",
        h5ad=True,
    )
    save_model: str | None = shared.SAVE_MODEL
    include_cohort: bool = shared.INCLUDE_COHORT
    report: str | None = shared.REPORT
    preparation: dict[str, Any] = flags_of(PreparationOptions, "Preparing the matrix")
    options: dict[str, Any] = flags_of(SOLVERS)
    seed: int = shared.SEED

    @property
    def choosing(self) -> bool:
        return self.rank is None or len(self.rank) > 1

    def run(self) -> None:
        solver, options, preparation = SOLVERS[self.method], self.options, self.preparation
        solver.restarter(options, self.runs) if self.runs else solver.settings(options)
        rule = checked_options(PreparationOptions, preparation, "nmf").rule
        if self.project and not self.output:
            problem = "needs --output, to name the file of the projected samples"
            raise OptionError("project", problem)
        arguments = self.given("method", "seed") | options | preparation
        if self.programs:
            for name in [*preparation.keys() - {"variable_genes"}, *["labels"] * bool(self.labels)]:
                raise OptionError(name, "does not go with --programs")
            lines = self._find_programs(arguments | ({"runs": self.runs} if self.runs else {}))
        elif self.checkpoint or self.outlier_distance != OUTLIER_DISTANCE.default:
            name = "checkpoint" if self.checkpoint else "outlier_distance"
            raise OptionError(name, "needs --programs")
        elif self.output and self.output.h5ad and rule == "split":
            raise OptionError("negatives", "split gives each gene two rows, which varm cannot hold")
        else:
            lines = self._find_metagenes(arguments)
        click.echo("\n".join(lines), err=self.report == STREAM)

    def _find_programs(self, arguments: dict[str, Any]) -> Iterator[str]:
        by_rank = ["usages_by_rank", "genes_by_rank"] * self.choosing
        files = self._claim(["usages", "spectra", "scores", "ranks", *by_rank])
        matrix = self.taken_in(self._read(self.input))
        new = self._read(self.project) if self.project else None
        arguments |= self.given("checkpoint", "outlier_distance", "executor")
        found = self.compute(gi.programs, matrix, self.rank, **arguments)
        results = dict(_program_tables(found, self.top)) if files else {}
        if new is not None:
            usages = pd.DataFrame(found.project(self.taken_in(new), threads=self.threads))
            results["projected"] = _named(usages.to_numpy().T, new.samples, found.names, "cell")
        self._write(found, results, files)
        if self.report:
            gi.reports.programs_report(found, source=self.source).write(self.report)
        yield str(found)
        yield from _top_genes(found, "cell")

    def _find_metagenes(self, arguments: dict[str, Any]) -> Iterator[str]:
        table, new = self.taken_in(self._read(self.input)), None
        # Only a table has the file's annotations.
        by_name = self.labels and table.sparse and not is_file(self.labels)
        known = self.labels_for(self.read_new() if by_name else table, "labels")
        if self.project:
            new = table.codes.in_new_samples(self._read(self.project), self.missing)
            check_units(new, None, table.units)
        if not table.sparse and needs_logs(table, SOLVERS[self.method]):
            arguments.setdefault("log", True)
        if (runs := self.runs) is None:
            runs = DEFAULT_RUNS if arguments.get("log") and self.choosing else 0
        if not runs and self.executor is not None:
            raise OptionError("runs", "is needed: it is the restarts that go to a cluster")
        extras = {"ranks": self.choosing, "consensus": runs, "outliers": self.method == "mrcnmf"}
        files = self._claim(["W", "H", *(part for part, wanted in extras.items() if wanted)])

        choice, restarts = None, arguments | {"runs": runs, "executor": self.executor}
        if self.rank is None or self.choosing:
            with renaming_option("ranks", "rank"):
                choice = self.compute(gi.choose_rank, table, self.rank, **restarts)
            rank = choice.subtypes or choice.rank
            agreement = choice.consensus.get(rank)
        else:
            rank = self.rank[0]
            agreement = self.compute(gi.consensus, table, rank, **restarts) if runs else None
        fit = agreement.best if agreement else self.compute(gi.nmf, table, rank, **arguments)

        results = dict(_metagene_tables(fit, agreement, self.top)) if files else {}
        if choice:
            results["ranks"] = choice.table().astype(object).where(choice.table().notna(), "NA")
        if new is not None:
            projected = fit.coefficients_of(new, self.threads)
            results["projected"] = _named(projected, fit.metagenes, new.samples, "metagene")
        self._write(fit, results, files)
        if self.report:
            page = gi.reports.nmf_report(fit, agreement, choice, labels=known, source=self.source)
            page.write(self.report)

        yield str(fit.non_negative).replace(". ", ".\n")
        if choice:
            yield str(choice)
        outcome = f"loss {fit.loss:.6g} in {fit.iterations} iterations"
        yield f"Rank {fit.rank} by {fit.method}: {outcome}."
        if agreement:
            yield agreement.verdict
        yield from _top_genes(fit, "sample")
        if known:
            clusters = pd.Series((agreement or fit).clusters + 1, name="cluster")
            yield pd.crosstab(pd.Series(known, name="label"), clusters).to_string()

    def _read(self, path: str) -> Matrix:
        """Sparse if the file is."""
        if isinstance(found := read_matrix(path, True, self.threads, self.reading), Table):
            return found
        matrix = sparse_matrix(found.values, found.genes, found.samples)
        return replace(matrix, declared=Declared.by_file(found.units))

    def _claim(self, parts: list[str]) -> dict[str, str]:
        """Each part's file and, if the prefix names one, under 'h5ad' the annotated input's."""
        if self.output is None:
            return {}
        parts = [*parts, "genes", "clusters", *["projected"] * bool(self.project)]
        if self.output.h5ad is None:
            return self.output.claim(parts, _OPTIONAL_PARTS)
        with naming(self.input):
            format = os.path.isfile(self.input) and format_in(File(self.input, **self.reading))
        if format != "h5ad":
            raise OptionError("output", "can end in .h5ad only if the input is an h5ad file")
        for name in filter(self.reading.get, ("transpose", "columns", "annotations")):
            problem = "does not go with an h5ad output, which has all the input's cells"
            raise OptionError(name, problem)
        return self.output.claim(parts, _OPTIONAL_PARTS) | {"h5ad": claim_output(self.output.h5ad)}

    def _write(
        self, found: gi.Factorisation | gi.Programs, results: dict[str, Any], files: dict[str, str]
    ) -> None:
        """The model, and the `results`, among which matrices come as Tables."""
        if self.save_model:
            found.save(self.save_model, self.include_cohort)
        if not files:
            return
        if "h5ad" in files:
            # Only now, so that the fit does not share its memory with the file's other layers.
            data, compression = hdf5.read_anndata(File(self.input, **self.reading))
            found.annotate(data)
            with output(files["h5ad"]) as out:
                hdf5.write_anndata(data, out, compression)
        for part, content in results.items():
            if isinstance(content, Table):
                gi.write(content, files[part], threads=self.threads)
            else:
                write_results(files[part], content, gap=None)
        say(f"Wrote {', '.join(files.values())}.")


def _metagene_tables(
    fit: gi.Factorisation, agreement: gi.Consensus | None, top: int
) -> Iterator[tuple[str, Any]]:
    yield "W", _named(fit.loadings, fit.rows, fit.metagenes, "gene")
    yield "H", _named(fit.coefficients, fit.metagenes, fit.samples, "metagene")
    yield "genes", fit.gene_table(top)
    clusters = {"sample": fit.samples, "metagene": _from_one(fit.clusters)}
    if agreement:
        clusters["consensus_cluster"] = _from_one(agreement.clusters)
        clusters["confidence"] = agreement.confidence.tolist()
        yield "consensus", _named(agreement.shares, fit.samples, fit.samples, "sample")
    yield "clusters", pd.DataFrame(clusters)
    if fit.outlier_values is not None:
        yield "outliers", _named(fit.outlier_values, fit.rows, fit.samples, "gene")


def _program_tables(found: gi.Programs, top: int) -> Iterator[tuple[str, Any]]:
    yield "usages", _named(found.usages.T, found.samples, found.names, "cell")
    yield "spectra", _named(found.spectra, found.genes, found.names, "gene")
    yield "scores", _named(found.scores, found.genes, found.names, "gene")
    yield "genes", found.gene_table(top)
    yield "clusters", pd.DataFrame({"cell": found.samples, "program": _from_one(found.clusters)})
    yield "ranks", found.table()
    if len(found.ranks) > 1:
        each = {rank: found.at_rank(rank) for rank in found.ranks if found.by_rank[rank].kept}
        names = [f"rank_{rank}_{name}" for rank, result in each.items() for name in result.names]
        usages = np.vstack([result.usages for result in each.values()])
        yield "usages_by_rank", _named(usages.T, found.samples, names, "cell")
        genes = {rank: result.gene_table(top) for rank, result in each.items()}
        yield "genes_by_rank", pd.concat(genes, names=["programs", None]).droplevel(1)


def _named(values: Floats, rows: Any, columns: Any, corner: str) -> Table:
    """A matrix to write, whose column of row names is headed `corner`."""
    return Table(values.copy(), rows, columns, annotations=Annotations(id_name=corner))


def _from_one(clusters: Indexes) -> list[int | str]:
    """Clusters numbered as the factors' names are."""
    return [number + 1 if number >= 0 else "NA" for number in clusters.tolist()]


def _top_genes(found: gi.Factorisation | gi.Programs, noun: str) -> Iterator[str]:
    clusters = found.clusters
    for number, (name, genes) in enumerate(found.top_genes(GENES_SHOWN).items()):
        led = (clusters == number).sum()
        yield f"{name}, strongest in {led} {noun}(s): {', '.join(map(str, genes))}"
