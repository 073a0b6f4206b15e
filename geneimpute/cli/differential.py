"""`geneimpute differential`."""

import os
import warnings
from dataclasses import replace
from typing import Any

import click
import numpy as np
import pandas as pd

from .._system.files import STREAM
from ..abundance.api import differential
from ..abundance.preparation import units_by_log
from ..abundance.study import Settings
from ..abundance.summary import by_contrast, is_f_test, summary
from ..errors import OptionError, StudyWarning
from ..io import FileNote
from ..io.labels import cautions_on_labels, read_design
from ..io.output import results_format, write_results
from ..io.table import Table, distinct
from ..options import Option
from .console import in_flags, progress_bar, say
from .flags import option_flags, threads_flag
from .inputs import Source, matrix_input
from .labels import WHERE, file_or_name, is_file, label_column_flag, labels_flag, labels_for
from .paths import OUTPUT, report_flag
from .preparation import Preparation, preparation_flags

FDR = Option("fdr", float, 0.05, above=0, below=1)


def _each(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str | None]:
    return [file_or_name(ctx, param, each) for each in given]


@click.command("differential")
@labels_flag(
    "--groups",
    "--design",
    help="Each sample's group: a sample sheet, which is matched by sample name, a CLS file, or the "
    "name of a sample annotation in INPUT (AnnData, GEO, GCT).",
)
@label_column_flag
@click.option(
    "--formula",
    metavar="TEXT",
    help="The model, in the sheet's columns or INPUT's annotations, such as "
    "'~ bait * drug + plate'.",
)
@click.option(
    "--contrast",
    nargs=2,
    multiple=True,
    metavar="GROUP REFERENCE",
    help="The groups to compare, or a group and 'rest'; repeat it for more.  [default: of two "
    "groups, the first in alphabetical order is the reference]",
)
@click.option(
    "--test",
    "tests",
    metavar="TERM",
    multiple=True,
    help="A term of the formula to test, such as bait:drug, or a difference such as "
    "'a - (b + c) / 2'; repeat it for more. A term of several columns gets an F-test.",
)
@labels_flag(
    "--subjects",
    "--pairs",
    help=f"The individual from which each sample came, for repeats and pairs: {WHERE}.",
)
@click.option(
    "--no-subjects", is_flag=True, help="The samples are independent, whatever the sheet suggests."
)
@click.option(
    "--batches",
    metavar="FILE|NAME",
    multiple=True,
    callback=_each,
    help="Each sample's plex, platform or study, likewise; repeat it for more.",
)
@click.option(
    "--covariate",
    "covariates",
    metavar="NAME",
    multiple=True,
    help="A column or annotation of numbers to allow for, such as age; repeat it for more.",
)
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    help="A row for each gene, as TSV, CSV, xlsx or Parquet.  [default: standard output]",
)
@click.option("--hits", type=OUTPUT, help="Also write the changed genes alone, lowest p first.")
@click.option(
    "--fdr",
    type=float,
    metavar="X",
    default=FDR.default,
    show_default=True,
    help="Genes with a lower q count as changed.",
)
@report_flag
@preparation_flags
@option_flags(Settings, into="settings", section="The test")
@threads_flag
@matrix_input
def command(
    source: Source,
    contrast: tuple[tuple[str, str], ...],
    tests: tuple[str, ...],
    output: str | None,
    hits: str | None,
    fdr: float,
    report: str | None,
    preparation: Preparation,
    settings: dict[str, Any],
    threads: int | None,
    **flags: Any,
) -> None:
    """Test each gene of INPUT for a change. Give the matrix with its gaps, or raw counts.

    \b
    Examples:
      geneimpute differential proteinGroups.txt --groups design.tsv -o results.tsv
      geneimpute differential tmt.tsv --groups design.tsv --contrast tumour normal \\
          --batches plex --subjects patient --normalise ratio --report results.html
      geneimpute differential counts.tsv --design design.tsv \\
          --formula '~ genotype * drug' --test genotype:drug -o results.xlsx
    """
    FDR.check(fdr)
    for path in filter(None, (output, hits)):
        results_format(path)
    # --log is short for --units, and must be known before the matrix is taken in.
    units = units_by_log(source.options.get("units"), settings.get("log"))
    table = replace(source, options=source.options | {"units": units}).read(threads)
    design = _design(table, source.options.get("encoding"), **flags)
    if preparation.normalise and table.units.name == "counts":
        say("Counts need no --normalise, as the test allows for their depth.")
        preparation = replace(preparation, normalise=None)
    table, steps = preparation.apply(table, design["groups"])
    asked = [*contrast, *tests]
    # Its advice is said last, where it is seen.
    with (
        progress_bar() as progress,
        warnings.catch_warnings(action="ignore", category=StudyWarning),
    ):
        result = differential(
            table,
            contrast=asked if len(asked) > 1 else next(iter(asked), None),
            **design,
            **settings,
            threads=threads,
            progress=progress,
        )
    whole = _annotated(result, table)
    if output or STREAM not in (report, hits):
        write_results(output or STREAM, whole)
    if hits:
        changed = np.flatnonzero(result["q"] < fdr)
        order = np.lexsort((result["p"].to_numpy()[changed], changed // len(table.genes)))
        write_results(hits, whole.iloc[changed[order]])
    if report:
        from ..reports import differential_report

        notes = table.gene_annotations()
        page = differential_report(result, fdr=fdr, genes=notes, steps=steps, source=source.name)
        page.write(report)

    for sentence in (*steps, *result.attrs["notes"]):
        say(in_flags(sentence, click.get_current_context().command))
    for words, rows in by_contrast(result):
        _say_counts(words, rows, fdr)
    for sentence in result.attrs["warnings"]:
        say(f"Warning: {sentence}")


def _design(
    table: Table,
    encoding: str | None,
    groups: str | None,
    formula: str | None,
    subjects: str | None,
    no_subjects: bool,
    batches: list[str],
    covariates: tuple[str, ...],
) -> dict[str, Any]:
    """The arguments of `differential` that describe the samples."""
    if subjects and no_subjects:
        raise OptionError("subjects", "contradicts --no-subjects")
    sheet = labels = None
    if groups and formula and is_file(groups):
        sheet = read_design(groups, table.samples, encoding)
        for name in filter(formula.__contains__, sheet):
            for caution in cautions_on_labels(sheet[name].dropna().tolist()):
                say(f"Warning: {caution}")
    if groups and (sheet is None or sheet.empty):
        labels = labels_for(table, groups, "groups")
    # How a sheet's names match the samples has been said once. A pipe can be read only once.
    with warnings.catch_warnings(action="ignore", category=FileNote):
        if groups and not formula and os.path.isfile(groups):
            sheet = read_design(groups, table.samples, encoding)
        individuals = subjects and _column(table, subjects, "subjects")
        sets = [_column(table, each, "batches") for each in dict.fromkeys(batches)]
    return {
        "groups": labels,
        "design": sheet,
        "formula": formula,
        "subjects": False if no_subjects else individuals,
        "batches": sets,
        "covariates": list(dict.fromkeys(covariates)),
    }


def _column(table: Table, given: str, option: str) -> Any:
    """The labels in a file, or else the name for `differential` to look up."""
    if not is_file(given):
        return given
    return pd.Series(labels_for(table, given, option), table.samples)


def _say_counts(words: list[str], rows: pd.DataFrame, fdr: float) -> None:
    counts = summary(rows, fdr)
    if is_f_test(rows):
        found = f"{counts['changed']:,} change with {words[0]}"
    else:
        where = "in {} than in {}".format(*words) if len(words) == 2 else f"with {words[0]}"
        found = f"{counts['up']:,} are higher and {counts['down']:,} lower {where}"
    on_off = f", {counts['on_off']:,} of them on/off" if counts["on_off"] else ""
    say(f"Of {counts['tested']:,} genes tested, {found} at q < {fdr:g}{on_off}.")
    for reason, count in counts["untested"].items():
        say(f"Not tested: {count:,} ({reason}).")


def _annotated(result: pd.DataFrame, table: Table) -> pd.DataFrame:
    """With the genes' names before it, and their annotations after."""
    notes = table.gene_annotations().iloc[np.arange(len(result)) % len(table.genes)]
    parts = [pd.DataFrame({"gene": notes.index}), result, notes]
    whole = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    return whole.set_axis(distinct(list(whole)), axis=1)
