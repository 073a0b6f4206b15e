"""`geneimpute select`, `classify` and `predict`."""

import os
from collections.abc import Iterator
from typing import Any

import click

import geneimpute as gi

from .._system.files import STREAM
from ..errors import OptionError, require
from ..io.writing import write_results
from ..options import checked_options
from ..selection.classification import FOLDS, REPEATS
from ..selection.classifier import PIPELINE_HOLDS_VALUES, UNLIKE, Classifier
from ..selection.cohort import LEAST_SHARES, NORMALISE
from ..selection.pipeline import GENES_TRIED, RANKS_TRIED, ClassifierOptions, pipeline_options
from ..selection.ranking import GENES, ScoreOptions
from . import shared
from .console import say
from .flags import argument, flag, flag_of, flags_of, sizes_flag
from .paths import INPUT, RESULTS, Prefix
from .shared import Labelled, OfMatrix, OnCluster, labels_flag, load_as, prefix_flag

GENES_SHOWN = 10


class Select(Labelled, OfMatrix):
    """Rank the genes of INPUT by how well they tell the samples' classes apart. Gaps are allowed.

    \b
    Example:
      geneimpute select expression.tsv --labels groups.tsv --genes 50 -o markers.tsv
    """

    labels: str = shared.CLASSES
    genes: int | None = flag_of(GENES, "--genes", "--top")
    output: str | None = flag("The ranking.  [default: standard output]", "-o", type=RESULTS)
    report: str | None = shared.REPORT
    options: dict[str, Any] = flags_of(ScoreOptions)

    def run(self) -> None:
        checked_options(ScoreOptions, self.options, "select")
        matrix = self.read()
        classes = self.labels_for(matrix, "labels")
        ranking = gi.rank_genes(matrix, classes, **self.given("genes", "threads"), **self.options)
        if self.output or self.report != STREAM:
            write_results(self.output or STREAM, ranking.to_frame(), gap=None)
        if self.report:
            page = gi.reports.selection_report(ranking, matrix, classes, source=self.source)
            page.write(self.report)
        say(
            str(ranking.normalisation),
            f"Ranked {len(ranking):,} genes by {ranking.score} over {len(ranking.classes)} "
            f"classes, and chose {len(ranking.order):,}.",
        )


def _tuned_among(noun: str, usual: tuple[int, ...]) -> str:
    return (
        f"For the paper's pipeline: how many {noun}, or several to choose among.  "
        f"[default: {','.join(map(str, usual))}]"
    )


def _class_weight(option: str, given: tuple[str, ...]) -> str | dict[str, float] | None:
    if len(given) == 1 and given[0].lower() in LEAST_SHARES:
        return given[0]
    try:
        pairs = [text.rsplit("=", 1) for text in given]
        return {name.strip(): float(weight) for name, weight in pairs} or None
    except ValueError:
        problem = f"must be balanced, auto, none or CLASS=WEIGHT, not {' '.join(given)!r}"
        raise OptionError(option, problem) from None


class Classify(Labelled, OnCluster, OfMatrix):
    """Learn the classes of the samples in INPUT, and measure that by nested cross-validation.

    Every step is redone in each fold without the samples that it is scored on. Gaps are allowed,
    and better left than imputed beforehand.

    \b
    Example:
      geneimpute classify expression.tsv --labels groups.tsv --predict new.tsv -o tumours
    """

    labels: str = shared.CLASSES
    patients: str | None = labels_flag(
        "Each sample's patient, whose samples stay in one fold: a table, or the name of a sample "
        "annotation or of a column in the label file."
    )
    class_weight: str | dict[str, float] | None = flag(
        "How much a class's samples count; repeat it for others. 'balanced' evens the classes, "
        "and 'none' the samples.  [default: a small class counts for half of the largest]",
        metavar="CLASS=X",
        multiple=True,
        parse=_class_weight,
    )
    normalise: str = flag_of(NORMALISE)
    predict: str | None = flag("New samples to classify. Genes are matched by name.", type=INPUT)
    unlike: str = flag_of(UNLIKE)
    genes: list[int] | None = sizes_flag(_tuned_among("genes", GENES_TRIED))
    rank: list[int] | None = sizes_flag(_tuned_among("metagenes", RANKS_TRIED))
    folds: int = flag_of(FOLDS)
    repeats: int = flag_of(REPEATS)
    output: Prefix | None = prefix_flag(
        "PREFIX.confusion.tsv, .genes.tsv, .samples.tsv and, with --predict, .predictions.tsv"
    )
    save_model: str | None = shared.SAVE_MODEL
    include_cohort: bool = shared.INCLUDE_COHORT
    report: str | None = shared.REPORT
    options: dict[str, Any] = flags_of(ClassifierOptions)
    seed: int = shared.SEED

    def run(self) -> None:
        pipeline = pipeline_options(self.genes, self.rank, self.options, "classify")
        if pipeline and self.save_model and not self.include_cohort:
            raise OptionError("include_cohort", PIPELINE_HOLDS_VALUES)
        if self.patients == self.labels and os.path.isfile(self.labels):
            problem = "is the label file: give the name of its column of patients"
            raise OptionError("patients", problem)
        require("sklearn", "sklearn")
        parts = ["confusion", "genes", "samples", *(["predictions"] if self.predict else [])]
        files = self.output.claim(parts, ["predictions"]) if self.output else {}
        table = self.read()
        classes = self.labels_for(table, "labels")
        arguments = self.options | {"patients": self.labels_for(table, "patients", self.labels)}
        new = self.read_new(self.predict) if self.predict else None
        arguments |= self.given("class_weight", "normalise", "genes", "rank", "folds", "repeats")
        found = self.compute(
            gi.classify, table, classes, **self.given("seed", "executor"), **arguments
        )
        predictions = None
        if new is not None:
            predictions = found.classifier.predict(
                new, **self.given("unlike", "missing", "threads")
            )

        if self.save_model:
            found.save(self.save_model, self.include_cohort)
        results = [found.confusion_table(), found.gene_table(), found.sample_columns(), predictions]
        for path, result in zip(files.values(), results, strict=False):
            write_results(path, result, gap=None)
        if self.report:
            page = gi.reports.classification_report(found, predictions, source=self.source)
            page.write(self.report)
        best = found.stability.head(GENES_SHOWN).items()
        lines = [
            str(found),
            "Best genes, with the share of the folds that chose each:",
            ", ".join(f"{gene} {share:.0%}" for gene, share in best),
        ]
        if predictions is not None and not files:
            lines += ["Predictions:", *_prediction_lines(predictions)]
        click.echo("\n".join(lines), err=self.report == STREAM)
        if files:
            say(f"Wrote {', '.join(files.values())}.")


class Predict(OfMatrix):
    """Classify the samples in INPUT with MODEL, a file from `classify --save-model`.

    Genes are matched by name. A sample that is unlike the training samples gets no class, but a
    reason; if no sample gets a class, the status is 1.

    \b
    Example:
      geneimpute predict tumours.model patient.tsv
    """

    model: str = argument(type=INPUT)
    output: str | None = flag("Write the classes and all probabilities.", "-o", type=RESULTS)
    unlike: str = flag_of(UNLIKE)

    def run(self) -> None:
        classifier = load_as(self.model, Classifier)
        predictions = classifier.predict(
            self.read_new(), **self.given("unlike", "missing", "threads")
        )
        if self.output:
            write_results(self.output, predictions, gap=None)
        else:
            click.echo("\n".join(_prediction_lines(predictions)))
        if predictions["class"].isna().all():
            click.get_current_context().exit(1)


def _prediction_lines(predictions: Any) -> Iterator[str]:
    """Each sample with its class and that class's probability, and any reason to doubt it."""
    chances = predictions.filter(like="probability_").max(axis=1)
    for (sample, name), chance, reason in zip(
        predictions["class"].items(), chances, predictions["reason"], strict=True
    ):
        if name is None:
            yield f"{sample}\t\tno class: {reason}"
        else:
            yield f"{sample}\t{name}\t{chance:.3f}" + f"\ta guess: {reason}" * bool(reason)
