"""What `geneimpute impute` does with one matrix: in memory, as random completions, or on disk."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._system.files import STREAM
from ..core.matrix import Matrix
from ..core.report import envelope
from ..core.units import Units
from ..errors import OptionError, renaming_option, some_of
from ..imputation.api import fit, impute
from ..imputation.multiple import COUNT, multiple_imputations
from ..imputation.table import CHUNKED_METHODS
from ..io.options import listed
from ..io.output import is_page, split_name, write_json
from ..io.table import Table
from ..io.writing import format_of, samples_file, write
from ..reports.wording import causes_sentence
from .console import progress_bar, say
from .flags import number_or_text
from .inputs import Source
from .labels import design_for
from .paths import claim_output
from .preparation import Preparation


@dataclass(frozen=True)
class Request:
    """The command's flags. `arguments` are those that go to the library as they are."""

    source: Source
    output: str
    output_format: str | None
    report: str | None
    standard_errors: str | None
    mask: str | None
    precision_weights: str | None
    imputations: int | None
    preparation: Preparation
    memory: str | None
    dataset: str | None
    reference: str | None
    genes: str | None
    save_model: str | None
    include_cohort: bool
    groups: str | None
    batches: str | None
    arguments: dict[str, Any]

    def refuse(self, mode: str, *flags: str) -> None:
        given = vars(self) | vars(self.preparation)
        for name in flags:
            if given[name] is not None:
                raise OptionError(name, f"cannot be used with {mode}")

    def read(self, outputs: list[str], reader: Callable[[int | None], Table]) -> Table:
        """Also checks the outputs, and claims the files of annotations that go beside them."""
        for path in outputs:
            format_of(path, self.output_format)
        table = reader(self.arguments["threads"])
        for path in outputs:
            if beside := samples_file(table, path, self.output_format):
                claim_output(beside)
        return table

    def prepared(self, outputs: list[str]) -> tuple[Table, dict[str, Any], list[str]]:
        """The matrix, its groups and batches, and a sentence for each step that was taken."""
        table = self.read(outputs, self.source.read)
        design = design_for(table, self.groups, self.batches)
        table, steps = self.preparation.apply(table, design["groups"])
        return table, design, steps

    def write(self, results: list[Table], outputs: list[str]) -> None:
        for result, path in zip(results, outputs, strict=True):
            write(result, path, format=self.output_format, threads=self.arguments["threads"])
        if beside := samples_file(results[0], outputs[0], self.output_format):
            say(f"The annotations that {outputs[0]} cannot hold are in {beside}.")


def fill_in_memory(request: Request) -> None:
    arguments = request.arguments
    if request.standard_errors or request.precision_weights:
        CHUNKED_METHODS.named(arguments["method"])
        arguments = arguments | {"standard_errors": True}
    if request.genes is not None:
        request.refuse("--genes", "save_model", "precision_weights")
    if request.save_model:
        # New samples would not be on the normalised cohort's level.
        request.refuse("--save-model", "normalise")
    extras = request.standard_errors, request.precision_weights, request.mask
    outputs = [request.output, *filter(None, extras)]
    table, design, steps = request.prepared(outputs)
    with progress_bar() as progress:
        arguments = arguments | design | {"progress": progress}
        if request.save_model:
            model = fit(table, **arguments)
            assert model.filled is not None
            filled, done = table.wrap(model.filled), model.report
            model.save(request.save_model, request.include_cohort)
        else:
            genes = genes_for(table.genes, request.genes)
            filled, done = impute(table, genes=genes, return_report=True, **arguments)
    results = [filled]
    if request.standard_errors:
        # Observed cells, and fills that no model made, are left missing.
        errors = done.per_cell.get("standard_error", np.full(table.values.shape, np.nan))
        results.append(table.wrap(errors.astype(table.values.dtype, copy=False)))
    if request.precision_weights:
        from ..abundance.pooling import precision_weights

        results.append(beside(table, precision_weights(filled, done, design["groups"]).values))
    if request.mask:
        results.append(beside(table, done.filled))
    request.write(results, outputs)
    if request.report:
        from ..reports import imputation_report

        page = imputation_report(
            table, filled, done, **design, steps=steps, source=request.source.name
        )
        page.write(request.report)
    for step in steps:
        say(step)
    _say_facts(done.to_dict())
    if done.filled.any():
        say("To test for changes, run geneimpute differential on the matrix with its gaps.")


def draw_completions(request: Request, count: int) -> None:
    method = CHUNKED_METHODS.named(request.arguments["method"]).name
    of_one_fit = "save_model", "report", "standard_errors", "precision_weights"
    request.refuse("--imputations", "genes", *of_one_fit)
    numbered = _numbered(request.output, count)
    outputs = [*numbered, *filter(None, [request.mask])]
    table, design, steps = request.prepared(outputs)
    with progress_bar() as progress:
        results = multiple_imputations(
            table, count, progress=progress, **design, **request.arguments
        )
    gaps = np.isnan(table.values)
    request.write(results + [beside(table, gaps)] * bool(request.mask), outputs)
    for step in steps:
        say(step)
    say_filled(int(np.count_nonzero(gaps)), gaps.shape, method)
    say(str(table.units))
    say(f"The completions are in {some_of(numbered, 3)}.")


def fill_in_blocks(request: Request) -> None:
    from ..imputation.sources.disk import impute_blocks
    from ..io.stores import check_target, created, opened, transposed

    source, mode = request.source, "a matrix that is filled in blocks"
    CHUNKED_METHODS.named(request.arguments["method"])
    others = "imputations", "output_format", "reference", "save_model", "mask", "precision_weights"
    request.refuse(mode, *others, "min_valid", "normalise")
    for name in source.options.keys() - {"transpose", "units", "missing", "encoding"}:
        raise OptionError(name, f"does not apply to {mode}")
    if request.report and is_page(request.report):
        raise OptionError("report", f"must be a JSON file for {mode}")
    missing: Any = source.missing
    if missing is None and (marks := listed(source.options.get("missing"))):
        missing = list(map(number_or_text, marks))
    arguments: dict[str, Any] = request.arguments | {"memory": request.memory, "missing": missing}
    arguments |= {"units": source.options.get("units"), "genes": genes_for(None, request.genes)}
    paths = [*filter(None, (request.output, request.standard_errors))]
    with ExitStack() as stack:
        store = stack.enter_context(opened(source.path, request.dataset))
        for path in paths:
            check_target(path, source.path)
        arrays = [store.array]
        arrays += [stack.enter_context(created(path, store, path == paths[0])) for path in paths]
        if source.options.get("transpose", False) != store.is_anndata:
            arrays = list(map(transposed, arrays))
        values, out, errors = (*arrays, None)[:3]
        assert values is not None
        arguments |= design_for(
            Matrix(np.empty((0, values.shape[1]))), request.groups, request.batches
        )
        progress = stack.enter_context(progress_bar())
        facts = impute_blocks(values, out, errors=errors, progress=progress, **arguments)
    if request.report:
        write_json(request.report, envelope("impute", source.name) | facts)
    _say_facts(facts)


def genes_for(names: Sequence[Any] | None, genes: str | None) -> list[Any] | None:
    """The argument `genes`, from the flag. Without the matrix's `names`, rows count from 0."""
    if genes is None:
        return None
    known = {} if names is None else {str(name): name for name in names}
    if genes in known:
        words = [genes]
    elif os.path.exists(genes):
        lines = Path(genes).read_text("utf-8-sig", "replace").splitlines()
        firsts = (line if line in known else re.split(r"[\t,;]", line)[0] for line in lines)
        words = [word for first in firsts if (word := first.strip().strip('"'))]
        # A table of a clock's coefficients starts with a heading.
        if len(words) > 1 and not (words[0] in known or words[0].isdecimal()):
            words = words[bool(re.search(r"[\t,;]", lines[0])) or _is_heading(words[0]) :]
    else:
        words = [word.strip() for word in genes.split(",") if word.strip()]
    if names is not None:
        return [known.get(word, word) for word in words]
    if not all(word.isdecimal() for word in words):
        raise OptionError("genes", "must be row numbers, from 0, for a matrix filled in blocks")
    return [int(word) for word in words]


def _is_heading(word: str) -> bool:
    return re.fullmatch(r"(gene|probe|cpg|protein|id|name|symbol)\D*", word.lower()) is not None


def _numbered(output: str, count: int) -> list[str]:
    """The files of the completions, claimed: filled.1.tsv and so on."""
    if output == STREAM:
        raise OptionError("imputations", "needs a file name to number, not standard output")
    with renaming_option("count", "imputations"):
        COUNT.check(count)
    stem = split_name(output)[0]
    if os.path.exists(stale := f"{stem}.{count + 1}{output[len(stem) :]}"):
        raise OptionError(
            "imputations", f"would leave {stale} looking like one of them: remove the older files"
        )
    return [claim_output(f"{stem}.{at}{output[len(stem) :]}") for at in range(1, count + 1)]


def beside(table: Table, cells: np.ndarray) -> Table:
    """A matrix that holds zeros, so it must not pass for a format in which they are gaps."""
    values = cells.astype(table.values.dtype)
    plain = table.annotations.zero_is_gap
    return Table(values, table.genes, table.samples) if plain else table.wrap(values)


def say_filled(gaps: int, shape: tuple[int, ...], method: str) -> None:
    say(f"Filled {gaps:,} gaps in {shape[0]:,} genes x {shape[1]:,} samples with {method}.")


def _say_facts(facts: dict[str, Any]) -> None:
    """Those of `Report.to_dict`."""
    say_filled(facts["filled_cells"], (facts["genes"], facts["samples"]), facts["method"])
    say(str(Units(**facts["units"])))
    if facts["parameters"].get("scale") == "log":
        say("They were modelled on a log scale; the fills are on the input's.")
    if facts["parameters"].get("logged"):
        say("Half of a minimum was taken on that log scale.")
    if causes := causes_sentence(facts["details"]):
        say(causes)
