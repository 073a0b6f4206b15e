"""`geneimpute impute`: its flags, and which of its modes they ask for."""

import os
from typing import Any

import click

from ..imputation.table import DEFAULT_METHOD, METHODS
from ..io.formats.table import STORE_KINDS
from ..io.output import split_name
from ..io.writing import FORMAT
from .flags import Callback, choice_flag, option_flags, seed_flag, threads_flag
from .impute_modes import Request, draw_completions, fill_in_blocks, fill_in_memory
from .impute_reference import fill_from_reference
from .inputs import matrix_input
from .labels import design_flags
from .models import include_cohort_flag, save_model_flag
from .paths import MATRIX_INPUT, MATRIX_OUTPUT, report_flag
from .preparation import preparation_flags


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
@click.option(
    "--genes",
    metavar="NAMES",
    help="Fill only these: names between commas, or a file whose first column holds them.",
)
@preparation_flags
@save_model_flag
@include_cohort_flag
@method_flags
@threads_flag
@seed_flag
@matrix_input
def command(
    method: str,
    no_clip: bool,
    threads: int | None,
    seed: int,
    options: dict[str, Any],
    **flags: Any,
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
    shared = {"method": method, "clip": not no_clip, "threads": threads, "seed": seed}
    request = Request(**flags, arguments=options | shared)
    if request.save_model and not (request.include_cohort or request.reference):
        METHODS.named(method).check_shareable()
    to_store = split_name(request.output)[1] in STORE_KINDS and not request.output_format
    if (
        request.memory is not None
        or request.dataset
        or to_store
        or os.path.isdir(request.source.path)
    ):
        fill_in_blocks(request)
    elif request.reference:
        fill_from_reference(request)
    elif request.imputations is not None:
        draw_completions(request, request.imputations)
    else:
        fill_in_memory(request)
