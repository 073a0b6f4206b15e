"""`geneimpute impute --reference`: new samples, from a cohort or a saved model."""

import numpy as np

from .console import progress_bar, say
from .impute_modes import Request, beside, genes_for, say_filled
from .models import cohort_model


def fill_from_reference(request: Request) -> None:
    request.refuse("--reference", "imputations", "precision_weights", "min_valid", "normalise")
    source, threads = request.source, request.arguments["threads"]
    outputs = [request.output, *filter(None, (request.standard_errors, request.mask))]
    table = request.read(outputs, source.read_new)
    assert request.reference is not None
    with progress_bar() as progress:
        labels = request.groups, request.batches
        model = cohort_model(
            source, request.reference, labels, progress=progress, **request.arguments
        )
        if request.save_model:
            model.save(request.save_model, request.include_cohort)
        filled, done = model.transform(
            table,
            genes=genes_for(model.genes, request.genes),
            units=source.options.get("units"),
            missing=source.missing,
            threads=threads,
            progress=progress,
            standard_errors=bool(request.standard_errors),
            return_report=True,
        )
    results = [filled]
    if request.standard_errors:
        results.append(filled.wrap(done.per_cell["standard_error"]))
    if request.mask:
        results.append(beside(filled, done.filled))
    request.write(results, outputs)
    if request.report:
        from ..reports import new_samples_report

        new_samples_report(filled, done, source=source.name).write(request.report)
    say_filled(int(np.count_nonzero(done.filled)), filled.values.shape, model.method.name)
    if absent := done.details["absent_genes"]:
        say(f"{absent:,} of those genes were absent from the input.")
