"""`geneimpute impute`."""

import os
from typing import Any

import click
import numpy as np

from .._system.files import STREAM
from ..core.report import Report
from ..errors import OptionError, renaming_option, some_of
from ..imputation.api import impute
from ..imputation.multiple import COUNT, multiple_imputations
from ..imputation.table import CHUNKED_METHODS, DEFAULT_METHOD, METHODS
from ..io.formats.table import STORE_KINDS
from ..io.output import split_name
from ..io.table import Table
from ..io.writing import FORMAT, format_of, samples_file, write
from ..reports.causes import causes_sentence
from .console import progress_bar, say
from .design import design_flags, design_for, genes_flag, genes_for
from .flags import Callback, choice_flag, option_flags, seed_flag, threads_flag
from .inputs import Source, matrix_input
from .models import cohort_model, fitted, save_model_flag
from .paths import MATRIX_INPUT, MATRIX_OUTPUT, claim_output
from .preparation import Preparation, preparation_flags
from .report import report_flag


def method_flags(callback: Callback) -> Callback:
    """Add the arguments `method`, `groups`, `batches`, `no_clip` and `options`."""
    summaries = {name: method.summary for name, method in METHODS.items()}
    flags = [
        choice_flag("--method", DEFAULT_METHOD, "Methods", summaries),
        design_flags,
        click.option("--no-clip", is_flag=True, help="Let fills leave the data's evident range."),
        option_flags(
            {name: method.options for name, method in METHODS.items()}, skip=["standard_errors"]
        ),
    ]
    for flag in reversed(flags):
        callback = flag(callback)
    return callback


@click.command("impute")
@click.option(
    "-o",
    "--output",
    type=MATRIX_OUTPUT,
    metavar="FILE",
    required=True,
    help="The filled matrix. Its ending gives the format; '-' is standard output.",
)
@click.option(
    "--output-format",
    type=click.Choice(FORMAT.choices, case_sensitive=False),
    metavar="NAME",
    help=f"The format, whatever the ending: {', '.join(FORMAT.choices)}.",
)
@report_flag
@click.option(
    "--standard-errors",
    type=MATRIX_OUTPUT,
    metavar="FILE",
    help="Write each fill's standard error to this matrix (auto, gaussian).",
)
@click.option(
    "--mask",
    type=MATRIX_OUTPUT,
    metavar="FILE",
    help="Write a matrix with 1 for each filled cell and 0 for each observed one.",
)
@click.option(
    "--precision-weights",
    type=MATRIX_OUTPUT,
    metavar="FILE",
    help="Write precision weights for limma, under 1 for the fills (auto, gaussian).",
)
@click.option(
    "--imputations",
    type=int,
    metavar="N",
    help="Write N random completions, as filled.1.tsv and so on (auto, gaussian).",
)
@click.option(
    "--memory",
    metavar="SIZE",
    help="Fill an npy, Zarr or HDF5 file in blocks, within this much: 2G (auto, gaussian).",
)
@click.option("--dataset", metavar="NAME", help="The array to fill in a Zarr or HDF5 file.")
@click.option(
    "--reference",
    type=MATRIX_INPUT,
    metavar="FILE",
    help="Fill INPUT's samples from this cohort, or saved model. Genes are matched by name.",
)
@genes_flag
@preparation_flags
@save_model_flag
@method_flags
@threads_flag
@seed_flag
@matrix_input
def command(
    source: Source,
    output: str,
    output_format: str | None,
    method: str,
    report: str | None,
    standard_errors: str | None,
    mask: str | None,
    precision_weights: str | None,
    imputations: int | None,
    preparation: Preparation,
    memory: str | None,
    dataset: str | None,
    reference: str | None,
    genes: str | None,
    save_model: str | None,
    groups: str | None,
    batches: str | None,
    no_clip: bool,
    threads: int | None,
    seed: int,
    options: dict[str, Any],
) -> None:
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
    # A wrong option or name should not cost the time of reading.
    METHODS.named(method).settings(options)
    arguments: dict[str, Any] = options | {"method": method, "clip": not no_clip}
    arguments |= {"threads": threads, "seed": seed}
    ending = split_name(output)[1]
    in_blocks = memory is not None or dataset or os.path.isdir(source.path)
    in_blocks = in_blocks or (ending in STORE_KINDS and not output_format)
    if standard_errors or precision_weights or imputations is not None or in_blocks:
        CHUNKED_METHODS.named(method)
    if genes is not None:
        _refuse("--genes", reference=reference, imputations=imputations, save_model=save_model)
        _refuse("--genes", precision_weights=precision_weights)
    if in_blocks:
        from .impute_blocks import fill_in_blocks

        _refuse(
            "a matrix that is filled in blocks",
            imputations=imputations,
            output_format=output_format,
            reference=reference,
            save_model=save_model,
            mask=mask,
            precision_weights=precision_weights,
            **vars(preparation),
        )
        paths = output, standard_errors
        arguments["genes"] = genes_for(None, genes)
        facts = fill_in_blocks(
            source, dataset, paths, report, (groups, batches), memory=memory, **arguments
        )
        _say_filled(facts["filled_cells"], (facts["genes"], facts["samples"]), facts["method"])
        _say_chosen(facts["parameters"], facts["details"])
        return

    outputs = [output]
    of_one_fit = {
        "report": report,
        "standard_errors": standard_errors,
        "precision_weights": precision_weights,
    }
    if reference:
        _refuse(
            "--reference", imputations=imputations, mask=mask, **of_one_fit, **vars(preparation)
        )
    if imputations is not None:
        _refuse("--imputations", save_model=save_model, **of_one_fit)
        outputs = _numbered(output, imputations)
    if save_model:
        # New samples would not be on the normalised cohort's level.
        _refuse("--save-model", normalise=preparation.normalise)
    outputs += filter(None, (standard_errors, precision_weights, mask))
    for path in outputs:
        format_of(path, output_format)
    table = source.read(threads)
    besides = [samples_file(table, path, output_format) for path in outputs]
    for beside in filter(None, besides):
        claim_output(beside)
    if reference:
        with progress_bar() as progress:
            model = cohort_model(
                source, reference, (groups, batches), progress=progress, **arguments
            )
        table = table.wrap(model.decoded(table, source.missing).values)
        filled = model.transform(table, missing=[], threads=threads)
        write(filled, output, format=output_format, threads=threads)
        if save_model:
            model.save(save_model)
        _say_transferred(table, filled, model.method.name)
        return
    design = design_for(table.samples, groups, batches)
    table, steps = preparation.apply(table, design["groups"], source.missing)

    with progress_bar() as progress:
        arguments |= design | {"progress": progress}
        if imputations:
            results = multiple_imputations(table, imputations, missing=source.missing, **arguments)
        else:
            arguments |= {"standard_errors": True} if standard_errors or precision_weights else {}
            if save_model:
                model = fitted(source, table, **arguments)
                filled, done = table.wrap(model.filled), model.report
            else:
                arguments |= {"genes": genes_for(table.genes, genes), "missing": source.missing}
                filled, done = impute(table, return_report=True, **arguments)
            results = [filled]
            if standard_errors:
                results.append(_standard_errors(table, done))
            if precision_weights:
                from ..abundance import pooling

                shares = pooling.precision_weights(filled, done, design["groups"]).values
                results.append(_beside(table, shares))
    cells = (results[0].values != table.values) if imputations else done.filled
    if mask:
        results.append(_beside(table, cells))
    for result, path in zip(results, outputs, strict=True):
        write(result, path, format=output_format, threads=threads)
    if save_model:
        model.save(save_model)
    if report:
        from ..reports import imputation_report

        page = imputation_report(table, filled, done, **design, steps=steps, source=source.name)
        page.write(report)

    for step in steps:
        say(step)
    _say_filled(int(np.count_nonzero(cells)), table.values.shape, method.lower())
    if imputations:
        say(f"The completions are in {some_of(outputs[:imputations], 3)}.")
    else:
        _say_chosen(done.parameters, done.details)
    if besides[0]:
        say(f"The annotations that {outputs[0]} cannot hold are in {besides[0]}.")
    if cells.any() and not imputations:
        say("To test for changes, run geneimpute differential on the matrix with its gaps.")


def _refuse(mode: str, **flags: Any) -> None:
    for name, value in flags.items():
        if value is not None:
            raise OptionError(name, f"cannot be used with {mode}")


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


def _standard_errors(table: Table, report: Report) -> Table:
    """Observed cells, and fills that no model made, are left missing."""
    errors = report.per_cell.get("standard_error", np.full(table.values.shape, np.nan))
    return table.wrap(errors.astype(table.values.dtype, copy=False))


def _beside(table: Table, cells: np.ndarray) -> Table:
    """A matrix that holds zeros, so it must not pass for a format in which they are gaps."""
    values = cells.astype(table.values.dtype)
    plain = table.annotations.zero_is_gap
    return Table(values, table.genes, table.samples) if plain else table.wrap(values)


def _say_filled(gaps: int, shape: tuple[int, ...], method: str) -> None:
    say(f"Filled {gaps:,} gaps in {shape[0]:,} genes x {shape[1]:,} samples with {method}.")


def _say_transferred(table: Table, filled: Table, method: str) -> None:
    """`filled` also has the model's genes that the table lacks."""
    before, after = (int(np.count_nonzero(~np.isnan(each.values))) for each in (table, filled))
    _say_filled(after - before, filled.values.shape, method)
    if absent := len(filled.genes) - len(table.genes):
        say(f"{absent:,} of those genes were absent from the input.")


def _say_chosen(parameters: dict[str, Any], details: dict[str, Any]) -> None:
    if parameters.get("scale") == "log":
        say("The values were modelled on a log scale; the fills are on the input's.")
    if parameters.get("logged"):
        say("The values were taken for log2, so half of a minimum is one less than it.")
    if causes := causes_sentence(details):
        say(causes)
