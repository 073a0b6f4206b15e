"""`geneimpute impute`: in memory, from a reference, as random completions, or on disk."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

import geneimpute as gi

from .._system.files import STREAM
from ..core.matrix import Matrix
from ..core.model_file import is_model_file
from ..core.report import envelope
from ..core.units import Units
from ..errors import OptionError, some_of
from ..imputation.api import COUNT
from ..imputation.model import Model
from ..imputation.table import CHUNKED_METHODS, DEFAULT_METHOD, METHODS
from ..io.files import split_name
from ..io.formats import STORE_KINDS
from ..io.labels import read_names
from ..io.options import listed
from ..io.table import Table
from ..io.writing import FORMAT, format_of, is_page, samples_file, write, write_json
from ..reports.wording import causes_sentence
from .console import say
from .flags import flag, flag_of, flags_of, number_or_text
from .paths import MATRIX_INPUT, MATRIX_OUTPUT, claim_output
from .shared import (
    INCLUDE_COHORT,
    REPORT,
    SAVE_MODEL,
    SEED,
    Designed,
    Prepared,
    is_file,
    labels_flag,
    load_as,
)


class Filling(Designed):
    """The flags that `impute` and `batch` share."""

    method: str = flag(
        "One of the methods below.",
        listing={"Methods": [(name, method.summary) for name, method in METHODS.items()]},
        metavar="NAME",
        default=DEFAULT_METHOD,
        show_default=True,
    )
    no_clip: bool = flag("Let fills leave the data's evident range.", is_flag=True)
    options: dict[str, Any] = flags_of(METHODS, skip=["standard_errors"])
    seed: int = SEED


def _matrix_output(help: str, *spellings: str, **settings: Any) -> Any:
    return flag(help, *spellings, type=MATRIX_OUTPUT, metavar="FILE", **settings)


class Impute(Filling, Prepared):
    """Fill the gaps of the matrix in INPUT. Observed values, labels and annotations are kept.

    INPUT is TSV, CSV, a GEO, GCT or PCL file, a search engine's table, a workbook, h5ad, Parquet,
    npy or a 10x folder, compressed or not; '-' is standard input. With --memory, it is npy, Zarr
    or HDF5.

    \b
    Examples:
      geneimpute impute expression.tsv -o filled.tsv
      geneimpute impute arrays.gct.gz -o filled.gct --method knn --k 15 --report report.html
      geneimpute impute patient.tsv -o filled.tsv --reference cohort.model
      geneimpute impute betas.zarr -o filled.zarr --memory 2G
    """

    output: str = _matrix_output(
        "The filled matrix. Its ending gives the format; '-' is standard output.",
        "-o",
        required=True,
    )
    output_format: str | None = flag_of(FORMAT, help="The format, whatever the ending.")
    report: str | None = REPORT
    standard_errors: str | None = _matrix_output(
        "Write each fill's standard error to this matrix (auto, gaussian)."
    )
    mask: str | None = _matrix_output(
        "Write a matrix with 1 for each filled cell and 0 for each observed one."
    )
    precision_weights: str | None = _matrix_output(
        "Write precision weights for limma, under 1 for the fills (auto, gaussian)."
    )
    imputations: int | None = flag_of(
        COUNT, help="Write N random completions, as filled.1.tsv and so on (auto, gaussian)."
    )
    memory: str | None = flag(
        "Fill an npy, Zarr or HDF5 file in blocks, within this much: 2G (auto, gaussian).",
        metavar="SIZE",
    )
    dataset: str | None = flag("The array to fill in a Zarr or HDF5 file.", metavar="NAME")
    reference: str | None = flag(
        "Fill INPUT's samples from this cohort, or saved model. Genes are matched by name.",
        type=MATRIX_INPUT,
        metavar="FILE",
    )
    genes: str | None = labels_flag(
        "Fill only these: names between commas, or a file whose first column holds them.",
        metavar="NAMES",
    )
    save_model: str | None = SAVE_MODEL
    include_cohort: bool = INCLUDE_COHORT

    def run(self) -> None:
        # A wrong option or name should not cost the time of reading.
        self.check_preparation()
        METHODS.named(self.method).settings(self.options)
        if self.save_model and not (self.include_cohort or self.reference):
            METHODS.named(self.method).check_shareable()
        arguments = self.options | self.given("method", "seed") | {"clip": not self.no_clip}
        to_store = split_name(self.output)[1] in STORE_KINDS and not self.output_format
        if self.memory is not None or self.dataset or to_store or os.path.isdir(self.input):
            self._fill_in_blocks(arguments)
        elif self.reference:
            self._fill_from(self.reference, arguments)
        elif self.imputations is not None:
            self._draw_completions(self.imputations, arguments)
        else:
            self._fill_in_memory(arguments)

    def _fill_in_memory(self, arguments: dict[str, Any]) -> None:
        if self.standard_errors or self.precision_weights:
            CHUNKED_METHODS.named(self.method)
            arguments = arguments | {"standard_errors": True}
        if self.genes is not None:
            self._refuse("--genes", "save_model", "precision_weights")
        if self.save_model:
            # New samples would not be on the normalised cohort's level.
            self._refuse("--save-model", "normalise")
        table, design, steps = self._prepared_for([self.output])
        if self.save_model:
            model = self.compute(gi.fit, table, **arguments, **design)
            assert model.filled is not None
            filled, done = table.wrap(model.filled), model.report
            model.save(self.save_model, self.include_cohort)
        else:
            arguments = arguments | design | {"genes": self._genes(table.genes)}
            filled, done = self.compute(gi.impute, table, return_report=True, **arguments)
        self._write({self.output: filled}, done.filled, done)
        if self.precision_weights:
            weights = gi.precision_weights(filled, done, design["groups"]).values
            self._save(_with_zeros(table, weights), self.precision_weights)
        if self.report:
            facts: dict[str, Any] = design | {"steps": steps, "source": self.source}
            gi.reports.imputation_report(table, filled, done, **facts).write(self.report)
        say(*steps)
        _say_facts(done.to_dict())
        if done.filled.any():
            say("To test for changes, run geneimpute differential on the matrix with its gaps.")

    def _fill_from(self, reference: str, arguments: dict[str, Any]) -> None:
        """From a saved model, or from one of the cohort there, which is read like the input."""
        self._refuse("--reference", "imputations", "precision_weights", "min_valid", "normalise")
        table = self._read_for([self.output])
        if os.path.isfile(reference) and is_model_file(reference):
            model = load_as(reference, Model)
            model.refuse_options(**self.given("groups", "batches"), **arguments)
        else:
            cohort = self.read(reference)
            model = self.compute(gi.fit, cohort, **self.design(cohort), **arguments)
        if self.save_model:
            model.save(self.save_model, self.include_cohort)
        filled, done = self.compute(
            model.transform,
            table,
            genes=self._genes(model.genes),
            units=self.reading.get("units"),
            missing=self.missing,
            standard_errors=bool(self.standard_errors),
            return_report=True,
        )
        self._write({self.output: filled}, done.filled, done)
        if self.report:
            gi.reports.new_samples_report(filled, done, source=self.source).write(self.report)
        _say_filled(int(np.count_nonzero(done.filled)), filled.values.shape, model.method.name)
        if absent := done.details["absent_genes"]:
            say(f"{absent:,} of those genes were absent from the input.")

    def _draw_completions(self, count: int, arguments: dict[str, Any]) -> None:
        method = CHUNKED_METHODS.named(self.method).name
        of_one_fit = "save_model", "report", "standard_errors", "precision_weights"
        self._refuse("--imputations", "genes", *of_one_fit)
        paths = _numbered(self.output, count)
        table, design, steps = self._prepared_for(paths)
        results = self.compute(gi.multiple_imputations, table, count, **design, **arguments)
        gaps = np.isnan(table.values)
        self._write(dict(zip(paths, results, strict=True)), gaps)
        say(*steps)
        _say_filled(int(np.count_nonzero(gaps)), gaps.shape, method)
        say(str(table.units), f"The completions are in {some_of(paths, 3)}.")

    def _fill_in_blocks(self, arguments: dict[str, Any]) -> None:
        from ..io.stores import check_target, created, opened, transposed

        reading, mode = self.reading, "a matrix that is filled in blocks"
        CHUNKED_METHODS.named(self.method)
        self._refuse(mode, "imputations", "output_format", "reference", "save_model", "mask")
        self._refuse(mode, "precision_weights", "min_valid", "normalise")
        for name in reading.keys() - {"transpose", "units", "missing", "encoding"}:
            raise OptionError(name, f"does not apply to {mode}")
        if self.report and is_page(self.report):
            raise OptionError("report", f"must be a JSON file for {mode}")
        missing: Any = self.missing
        if missing is None and (marks := listed(reading.get("missing"))):
            missing = list(map(number_or_text, marks))
        arguments = arguments | {"memory": self.memory, "missing": missing}
        arguments |= {"units": reading.get("units"), "genes": self._genes(None)}
        paths = [*filter(None, (self.output, self.standard_errors))]
        with ExitStack() as stack:
            store = stack.enter_context(opened(self.input, self.dataset))
            for path in paths:
                check_target(path, self.input)
            targets = (created(path, store, path == self.output) for path in paths)
            arrays = [store.array, *map(stack.enter_context, targets)]
            if reading.get("transpose", False) != store.is_anndata:
                arrays = list(map(transposed, arrays))
            arguments |= self.design(Matrix(np.empty((0, arrays[0].shape[1]))))
            errors = arrays[2] if self.standard_errors else None
            facts = self.compute(gi.impute_blocks, *arrays[:2], errors=errors, **arguments)
        if self.report:
            write_json(self.report, envelope("impute", self.source) | facts)
        _say_facts(facts)

    def _genes(self, names: Sequence[Any] | None) -> list[Any] | None:
        """The argument `genes`, from the flag. Without the matrix's `names`, rows count from 0."""
        if self.genes is None:
            return None
        known = {} if names is None else {str(name): name for name in names}
        if self.genes in known:
            words = [self.genes]
        elif is_file(self.genes):
            words = read_names(self.genes, known, self.reading.get("encoding"))
        else:
            words = listed(self.genes)
        if names is not None:
            return [known.get(word, word) for word in words]
        if not all(word.isdecimal() for word in words):
            raise OptionError("genes", "must be row numbers, from 0, for a matrix filled in blocks")
        return list(map(int, words))

    def _refuse(self, mode: str, *flags: str) -> None:
        for name, value in self.given(*flags).items():
            if value is not None:
                raise OptionError(name, f"cannot be used with {mode}")

    def _read_for(self, outputs: list[str]) -> Table:
        """Also checks the outputs, and claims the files of annotations that go beside them."""
        paths = [*outputs, *filter(None, (self.standard_errors, self.precision_weights, self.mask))]
        for path in paths:
            format_of(path, self.output_format)
        table = self.read_new()
        for path in paths:
            if beside := samples_file(table, path, self.output_format):
                claim_output(beside)
        return table

    def _prepared_for(self, outputs: list[str]) -> tuple[Table, dict[str, Any], list[str]]:
        """The matrix, its groups and batches, and a sentence for each step that was taken."""
        table = self.taken_in(self._read_for(outputs))
        design = self.design(table)
        table, steps = self.prepare(table, design["groups"])
        return table, design, steps

    def _write(self, results: dict[str, Table], fills: Any, done: gi.Report | None = None) -> None:
        """The filled matrices by their paths, with the mask of `fills` and the standard errors."""
        for path, table in results.items():
            self._save(table, path)
        path, table = next(iter(results.items()))
        if self.mask:
            self._save(_with_zeros(table, fills), self.mask)
        if self.standard_errors and done:
            # Observed cells, and fills that no model made, are left missing.
            errors = done.per_cell.get("standard_error", np.full(fills.shape, np.nan))
            self._save(table.wrap(errors.astype(table.values.dtype)), self.standard_errors)
        if beside := samples_file(table, path, self.output_format):
            say(f"The annotations that {path} cannot hold are in {beside}.")

    def _save(self, table: Table, path: str) -> None:
        write(table, path, format=self.output_format, threads=self.threads)


def _numbered(output: str, count: int) -> list[str]:
    """The files of the completions, claimed: filled.1.tsv and so on."""
    if output == STREAM:
        raise OptionError("imputations", "needs a file name to number, not standard output")
    stem = split_name(output)[0]
    if os.path.exists(stale := f"{stem}.{count + 1}{output[len(stem) :]}"):
        raise OptionError(
            "imputations", f"would leave {stale} looking like one of them: remove the older files"
        )
    return [claim_output(f"{stem}.{at}{output[len(stem) :]}") for at in range(1, count + 1)]


def _with_zeros(table: Table, cells: np.ndarray) -> Table:
    """A matrix that holds zeros, so it must not pass for a format in which they are gaps."""
    values = cells.astype(table.values.dtype)
    plain = table.annotations.zero_is_gap
    return Table(values, table.genes, table.samples) if plain else table.wrap(values)


def _say_filled(gaps: int, shape: tuple[int, ...], method: str) -> None:
    say(f"Filled {gaps:,} gaps in {shape[0]:,} genes x {shape[1]:,} samples with {method}.")


def _say_facts(facts: dict[str, Any]) -> None:
    """Those of `Report.to_dict`."""
    _say_filled(facts["filled_cells"], (facts["genes"], facts["samples"]), facts["method"])
    say(str(Units(**facts["units"])))
    if facts["parameters"].get("scale") == "log":
        say("They were modelled on a log scale; the fills are on the input's.")
    if facts["parameters"].get("logged"):
        say("Half of a minimum was taken on that log scale.")
    if causes := causes_sentence(facts["details"]):
        say(causes)
