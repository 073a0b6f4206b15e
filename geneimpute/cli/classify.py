"""`geneimpute classify`."""

from concurrent.futures import Executor
from typing import Any

import click

from ..errors import require
from ..io.output import STREAM, write_results
from ..options import checked_options
from ..selection.pipeline import ClassifierOptions
from ..selection.tuning import GENES_TRIED, RANKS_TRIED
from ..selection.validation import FOLDS, REPEATS, classify
from .cluster import cluster_flags
from .console import progress_bar, say
from .flags import option_flags, seed_flag, threads_flag
from .inputs import Source, label_column_flag, labels_for, matrix_input
from .paths import INPUT
from .prefix import Prefix, prefix_flag
from .report import report_flag
from .select import labels_flag
from .sizes import sizes_flag

GENES_SHOWN = 10


def _tuned_among(noun: str, usual: tuple[int, ...]) -> str:
    return f"How many {noun}, or several to choose among.  [default: {','.join(map(str, usual))}]"


@click.command("classify")
@labels_flag
@label_column_flag
@click.option("--predict", type=INPUT, help="New samples to classify. Genes are matched by name.")
@sizes_flag("--genes", help=_tuned_among("genes", GENES_TRIED))
@sizes_flag("--rank", help=_tuned_among("metagenes", RANKS_TRIED))
@click.option("--folds", metavar="N", default=FOLDS.default, show_default=True, help="Outer folds.")
@click.option(
    "--repeats", metavar="N", default=REPEATS.default, show_default=True, help="Draws of the folds."
)
@prefix_flag("PREFIX.confusion.tsv, .genes.tsv, .samples.tsv and, with --predict, .predictions.tsv")
@report_flag
@option_flags(ClassifierOptions)
@cluster_flags
@threads_flag
@seed_flag
@matrix_input
def command(
    source: Source,
    labels: str,
    predict: str | None,
    output: Prefix | None,
    report: str | None,
    options: dict[str, Any],
    executor: Executor | None,
    threads: int | None,
    **settings: Any,
) -> None:
    """Learn the classes of the samples in INPUT, and measure that by nested cross-validation.

    Every step is redone in each fold without the samples that it is scored on. Gaps are allowed,
    and better left than imputed beforehand.

    \b
    Example:
      geneimpute classify expression.tsv --labels groups.tsv --predict new.tsv -o tumours
    """
    checked_options(ClassifierOptions, options, "classify")
    require("sklearn", "sklearn")
    parts = ["confusion", "genes", "samples", *(["predictions"] if predict else [])]
    files = output.claim(parts) if output else {}
    table = source.read(threads)
    classes = labels_for(table, labels)
    new = source.read(threads, predict) if predict else None
    with progress_bar() as progress:
        settings |= options | {"executor": executor, "threads": threads, "progress": progress}
        found = classify(table, classes, **settings)
    genes = found.gene_columns()
    predictions = None if new is None else found.predict_columns(new, threads)

    results = [found.confusion_columns(), genes, found.sample_columns(), predictions or {}]
    for path, columns in zip(files.values(), results, strict=False):
        write_results(path, columns)
    if report:
        from ..reports import classification_report

        classification_report(found, predictions, source=source.name).write(report)
    best = zip(genes["gene"][:GENES_SHOWN], genes["stability"], strict=False)
    lines = [
        str(found),
        "Best genes, with the share of the folds that chose each:",
        ", ".join(f"{gene} {share:.0%}" for gene, share in best),
    ]
    if predictions and not files:
        pairs = zip(predictions["sample"], predictions["class"], strict=True)
        lines += ["Predictions:", *(f"{sample}\t{name}" for sample, name in pairs)]
    click.echo("\n".join(lines), err=report == STREAM)
    if files:
        say(f"Wrote {', '.join(files.values())}.")
