"""`geneimpute predict`."""

import click

from ..io.output import results_format, write_results
from ..selection.classifier import UNLIKE, Classifier
from .classify import prediction_lines
from .flags import flag_of, threads_flag
from .inputs import Source, matrix_input
from .models import load_as
from .paths import INPUT, OUTPUT


@click.command("predict")
@click.argument("model", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, help="Write the classes and all probabilities.")
@flag_of(UNLIKE)
@threads_flag
@matrix_input
def command(
    model: str, source: Source, output: str | None, unlike: str, threads: int | None
) -> None:
    """Classify the samples in INPUT with MODEL, a file from `classify --save-model`.

    Genes are matched by name. A sample that is unlike the training samples gets no class, but a
    reason; if no sample gets a class, the status is 1.

    \b
    Example:
      geneimpute predict tumours.model patient.tsv
    """
    if output:
        results_format(output)
    classifier = load_as(model, Classifier)
    predictions = classifier.predict(
        source.read_new(threads), unlike=unlike, missing=source.missing, threads=threads
    )
    if output:
        write_results(output, predictions, gap=None)
    else:
        click.echo("\n".join(prediction_lines(predictions)))
    if predictions["class"].isna().all():
        click.get_current_context().exit(1)
