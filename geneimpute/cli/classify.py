"""`geneimpute classify`."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Any

import click

from .._system.files import STREAM
from ..errors import OptionError, require
from ..io.output import write_results
from ..selection.classifier import PIPELINE_HOLDS_VALUES, UNLIKE, Trainer
from ..selection.cohort import LEAST_SHARES, NORMALISE
from ..selection.pipeline import GENES_TRIED, RANKS_TRIED, ClassifierOptions
from ..selection.validation import FOLDS, REPEATS, classify
from .console import progress_bar, say
from .flags import cluster_flags, flag_of, option_flags, seed_flag, sizes_flag, threads_flag
from .inputs import Source, matrix_input
from .labels import classes_flag, label_column_flag, labels_flag, labels_for
from .models import include_cohort_flag, save_model_flag
from .paths import INPUT, report_flag
from .prefix import Prefix, prefix_flag

GENES_SHOWN = 10


def _tuned_among(noun: str, usual: tuple[int, ...]) -> str:
    return (
        f"For the paper's pipeline: how many {noun}, or several to choose among.  "
        f"[default: {','.join(map(str, usual))}]"
    )


def _class_weight(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> str | dict[str, float] | None:
    if len(given) == 1 and given[0].lower() in LEAST_SHARES:
        return given[0]
    try:
        pairs = [text.rsplit("=", 1) for text in given]
        return {name.strip(): float(weight) for name, weight in pairs} or None
    except ValueError:
        problem = f"must be balanced, auto, none or CLASS=WEIGHT, not {' '.join(given)!r}"
        raise OptionError("class_weight", problem) from None


@click.command("classify")
@classes_flag
@label_column_flag
@labels_flag(
    "--patients",
    help="Each sample's patient, whose samples stay in one fold: a table, or the name of a sample "
    "annotation or of a column in the label file.",
)
@click.option(
    "--class-weight",
    metavar="CLASS=X",
    multiple=True,
    callback=_class_weight,
    help="How much a class's samples count; repeat it for others. 'balanced' evens the classes, "
    "and 'none' the samples.  [default: a small class counts for half of the largest]",
)
@flag_of(NORMALISE)
@click.option("--predict", type=INPUT, help="New samples to classify. Genes are matched by name.")
@flag_of(UNLIKE)
@sizes_flag("--genes", help=_tuned_among("genes", GENES_TRIED))
@sizes_flag("--rank", help=_tuned_among("metagenes", RANKS_TRIED))
@flag_of(FOLDS)
@flag_of(REPEATS)
@prefix_flag("PREFIX.confusion.tsv, .genes.tsv, .samples.tsv and, with --predict, .predictions.tsv")
@save_model_flag
@include_cohort_flag
@report_flag
@option_flags(ClassifierOptions)
@cluster_flags
@threads_flag
@seed_flag
@matrix_input
def command(
    source: Source,
    labels: str,
    patients: str | None,
    predict: str | None,
    unlike: str,
    output: Prefix | None,
    report: str | None,
    save_model: str | None,
    include_cohort: bool,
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
    pipeline = Trainer.wants_pipeline(settings["genes"], settings["rank"], options, "classify")
    if pipeline and save_model and not include_cohort:
        raise OptionError("include_cohort", PIPELINE_HOLDS_VALUES)
    if patients == labels and os.path.isfile(labels):
        raise OptionError("patients", "is the label file: give the name of its column of patients")
    require("sklearn", "sklearn")
    parts = ["confusion", "genes", "samples", *(["predictions"] if predict else [])]
    files = output.claim(parts) if output else {}
    table = source.read(threads)
    classes = labels_for(table, labels, "labels")
    settings["patients"] = labels_for(table, patients, "patients", labels)
    new = source.read_new(threads, predict) if predict else None
    with progress_bar() as progress:
        settings |= options | {"executor": executor, "threads": threads, "progress": progress}
        found = classify(table, classes, **settings)
    predictions = None
    if new is not None:
        arguments: dict[str, Any] = {"missing": source.missing, "threads": threads}
        predictions = found.classifier.predict(new, unlike=unlike, **arguments)

    if save_model:
        found.save(save_model, include_cohort)
    results = [found.confusion_table(), found.gene_table(), found.sample_columns(), predictions]
    for path, result in zip(files.values(), results, strict=False):
        write_results(path, result, gap=None)
    if report:
        from ..reports import classification_report

        classification_report(found, predictions, source=source.name).write(report)
    best = found.stability.head(GENES_SHOWN).items()
    lines = [
        str(found),
        "Best genes, with the share of the folds that chose each:",
        ", ".join(f"{gene} {share:.0%}" for gene, share in best),
    ]
    if predictions is not None and not files:
        lines += ["Predictions:", *prediction_lines(predictions)]
    click.echo("\n".join(lines), err=report == STREAM)
    if files:
        say(f"Wrote {', '.join(files.values())}.")


def prediction_lines(predictions: Any) -> Iterator[str]:
    """Each sample with its class and that class's probability, and any reason to doubt it."""
    chances = predictions.filter(like="probability_").max(axis=1)
    for (sample, name), chance, reason in zip(
        predictions["class"].items(), chances, predictions["reason"], strict=True
    ):
        if name is None:
            yield f"{sample}\t\tno class: {reason}"
        else:
            yield f"{sample}\t{name}\t{chance:.3f}" + f"\ta guess: {reason}" * bool(reason)
