"""The report of new samples that a model filled."""

from functools import partial
from typing import Any

import numpy as np

from .. import plot
from ..core.alignment import as_samples, names_or_numbers
from ..core.matrix import Matrix
from ..core.report import Report
from ..imputation.table import METHODS
from .document import Document
from .parts import Listing, Part, Picture
from .wording import SOFTWARE, dimensions, fact_rows, percent, settings_phrase

LOADINGS = "ridge regression on the cohort's principal axes, over the genes that it held"


def new_samples_report(filled: Any, report: Report, *, source: str = "") -> Document:
    """From both results of `model.transform(X, return_report=True)`."""
    after = as_samples(filled)
    before = Matrix(np.where(report.filled, np.nan, after.values), after.genes, after.samples)
    genes, samples = after.values.shape
    names, counts = names_or_numbers(after.samples, samples), report.filled.sum(axis=0).tolist()
    by_sample = [
        {"sample": str(name), "filled": count, "observed": observed}
        for name, count, observed in zip(
            names, counts, (before.values == before.values).sum(axis=0).tolist(), strict=True
        )
    ]
    facts = report.to_dict() | {"filled_by_sample": by_sample}
    headline = {
        **dimensions(genes, samples),
        f"cells filled ({percent(report.filled.mean())})": f"{sum(counts):,}",
        "genes absent from the input": f"{report.details['absent_genes']:,}",
        "method": report.method,
    }
    spread = Picture(
        "Observed and filled values",
        "Each curve has area 1. Estimates carry no noise, so they usually spread less than "
        "measurements do.",
        partial(plot.observed_and_filled, before, Matrix(after.values)),
    )
    sections: dict[str, list[Part]] = {
        "Fills": [spread] if report.filled.any() else [],
        "Details": [
            Listing("Settings and findings", [*fact_rows(report.parameters | report.details)]),
            Listing("Samples", by_sample),
        ],
    }
    paragraph = _paragraph(report, sum(counts))
    return Document(
        "impute", "New samples", source, facts, headline, paragraph, sections, report.warnings
    )


def _paragraph(report: Report, cells: int) -> str:
    runs, settings = report.details["runs"], {"method": report.method, **report.parameters}
    return (
        f"A model was fitted to a cohort of {report.details['cohort_samples']:,} samples with "
        f"{METHODS[report.method].cited}, using {SOFTWARE} ({settings_phrase(settings)}). In "
        f"{report.filled.shape[1]:,} new sample(s), {cells:,} missing values were then filled, "
        f"each sample on its own, with {LOADINGS if runs == 'loadings' else METHODS[runs].cited}."
    )
