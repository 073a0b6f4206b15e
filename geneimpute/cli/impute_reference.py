"""`geneimpute impute --reference`: new samples, from a cohort or a saved model."""

import numpy as np

from .console import progress_bar, say
from .impute_modes import Request, say_filled
from .models import cohort_model


def fill_from_reference(request: Request) -> None:
    others = "imputations", "mask", "report", "standard_errors", "precision_weights", "genes"
    request.refuse("--reference", *others, "min_valid", "normalise")
    source, threads, outputs = request.source, request.arguments["threads"], [request.output]
    table = request.read(outputs, source.read_new)
    assert request.reference is not None
    with progress_bar() as progress:
        labels = request.groups, request.batches
        model = cohort_model(
            source, request.reference, labels, progress=progress, **request.arguments
        )
    table = table.wrap(model.decoded(table, source.missing).values)
    filled = model.transform(table, missing=[], threads=threads)
    request.write([filled], outputs)
    if request.save_model:
        model.save(request.save_model)
    # `filled` also has the model's genes that the table lacks.
    before, after = (int(np.count_nonzero(~np.isnan(each.values))) for each in (table, filled))
    say_filled(after - before, filled.values.shape, model.method.name)
    if absent := len(filled.genes) - len(table.genes):
        say(f"{absent:,} of those genes were absent from the input.")
