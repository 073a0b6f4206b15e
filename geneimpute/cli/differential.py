"""`geneimpute differential`."""

import os
import warnings
from typing import Any

import numpy as np
import pandas as pd

import geneimpute as gi

from .._system.files import STREAM
from ..abundance.preparation import units_by_log
from ..abundance.study import Settings
from ..abundance.summary import by_contrast, is_f_test, summary
from ..errors import OptionError, StudyWarning
from ..io import FileNote
from ..io.labels import cautions_on_labels, read_design
from ..io.table import Table, distinct
from ..io.writing import write_results
from ..options import Option
from .console import in_flags, say
from .flags import flag, flag_of, flags_of
from .paths import RESULTS
from .shared import HEADINGS, REPORT, WHERE, Labelled, Prepared, is_file, labels_flag

FDR = Option("fdr", float, 0.05, "Genes with a lower q count as changed.", above=0, below=1)


class Differential(Labelled, Prepared):
    """Test each gene of INPUT for a change. Give the matrix with its gaps, or raw counts.

    \b
    Examples:
      geneimpute differential proteinGroups.txt --groups design.tsv -o results.tsv
      geneimpute differential tmt.tsv --groups design.tsv --contrast tumour normal \\
          --batches plex --subjects patient --normalise ratio --report results.html
      geneimpute differential counts.tsv --design design.tsv \\
          --formula '~ genotype * drug' --test genotype:drug -o results.xlsx
    """

    groups: str | None = labels_flag(
        "Each sample's group: a sample sheet, which is matched by sample name, a CLS file, or the "
        "name of a sample annotation in INPUT (AnnData, GEO, GCT).",
        *("--groups", "--design"),
    )
    formula: str | None = flag(
        "The model, in the sheet's columns or INPUT's annotations, such as '~ bait * drug + plate'."
    )
    contrast: tuple[tuple[str, str], ...] = flag(
        "The groups to compare, or a group and 'rest'; repeat it for more.  [default: of two "
        "groups, the first in alphabetical order is the reference]",
        nargs=2,
        multiple=True,
        metavar="GROUP REFERENCE",
    )
    test: tuple[str, ...] = flag(
        "A term of the formula to test, such as bait:drug, or a difference such as "
        "'a - (b + c) / 2'; repeat it for more. A term of several columns gets an F-test.",
        metavar="TERM",
        multiple=True,
    )
    subjects: str | None = labels_flag(
        f"The individual from which each sample came, for repeats and pairs: {WHERE}.",
        *("--subjects", "--pairs"),
    )
    no_subjects: bool = flag(
        "The samples are independent, whatever the sheet suggests.", is_flag=True
    )
    batches: tuple[str, ...] = labels_flag(
        "Each sample's plex, platform or study, likewise; repeat it for more.", multiple=True
    )
    covariates: tuple[str, ...] = flag(
        "A column or annotation of numbers to allow for, such as age; repeat it for more.",
        "--covariate",
        metavar="NAME",
        multiple=True,
    )
    output: str | None = flag(
        "A row for each gene, as TSV, CSV, xlsx or Parquet.  [default: standard output]",
        "-o",
        type=RESULTS,
    )
    hits: str | None = flag("Also write the changed genes alone, lowest p first.", type=RESULTS)
    fdr: float = flag_of(FDR)
    report: str | None = REPORT
    settings: dict[str, Any] = flags_of(Settings, "The test")

    def run(self) -> None:
        self.check_preparation()
        if self.subjects and self.no_subjects:
            raise OptionError("subjects", "contradicts --no-subjects")
        # --log is short for --units, and must be known before the matrix is taken in.
        self.reading["units"] = units_by_log(self.reading.get("units"), self.settings.get("log"))
        table = self.read()
        design = self._design(table)
        if self.normalise and table.units.name == "counts":
            say("Counts need no --normalise, as the test allows for their depth.")
            self.normalise = None
        table, steps = self.prepare(table, design["groups"])
        asked = [*self.contrast, *self.test]
        design["contrast"] = asked if len(asked) > 1 else next(iter(asked), None)
        # Its advice is said last, where it is seen.
        with warnings.catch_warnings(action="ignore", category=StudyWarning):
            result = self.compute(gi.differential, table, **design, **self.settings)
        self._write(result, table, steps)
        say(*map(in_flags, (*steps, *result.attrs["notes"])))
        for words, rows in by_contrast(result):
            _say_counts(words, rows, self.fdr)
        say(*(f"Warning: {sentence}" for sentence in result.attrs["warnings"]))

    def _design(self, table: Table) -> dict[str, Any]:
        """The arguments of `differential` that describe the samples."""
        groups, formula, encoding = self.groups, self.formula, self.reading.get("encoding")
        sheet = labels = None
        if groups and formula and is_file(groups):
            sheet = read_design(groups, table.samples, encoding)
            for name in filter(formula.__contains__, sheet):
                for caution in cautions_on_labels(sheet[name].dropna().tolist()):
                    say(f"Warning: {caution}")
        if groups and (sheet is None or sheet.empty):
            labels = self.labels_for(table, "groups")
        # How a sheet's names match the samples has been said once. A pipe can be read only once.
        with warnings.catch_warnings(action="ignore", category=FileNote):
            if groups and not formula and os.path.isfile(groups):
                sheet = read_design(groups, table.samples, encoding)
            subjects = self.subjects and self._column(table, self.subjects, "subjects")
            batches = [self._column(table, each, "batches") for each in dict.fromkeys(self.batches)]
        return {
            "groups": labels,
            "design": sheet,
            "formula": formula,
            "subjects": False if self.no_subjects else subjects,
            "batches": batches,
            "covariates": list(dict.fromkeys(self.covariates)),
        }

    def _column(self, table: Table, given: str, option: str) -> Any:
        """The labels in a file, or else the name for `differential` to look up."""
        if not is_file(given):
            return given
        return pd.Series(self.labels_in(given, table, HEADINGS[option]), table.samples)

    def _write(self, result: pd.DataFrame, table: Table, steps: list[str]) -> None:
        whole = _annotated(result, table)
        if self.output or STREAM not in (self.report, self.hits):
            write_results(self.output or STREAM, whole)
        if self.hits:
            changed = np.flatnonzero(result["q"] < self.fdr)
            order = np.lexsort((result["p"].to_numpy()[changed], changed // len(table.genes)))
            write_results(self.hits, whole.iloc[changed[order]])
        if self.report:
            facts = self.given("fdr", "source") | {"genes": table.gene_annotations()}
            gi.reports.differential_report(result, steps=steps, **facts).write(self.report)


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
