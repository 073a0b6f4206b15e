"""The reports of an imputation, of new samples that a model filled, and of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from .. import plot
from ..core.alignment import as_samples, names_or_numbers
from ..core.codes import NO_CODES
from ..core.design import Design
from ..core.matrix import Matrix, as_matrix
from ..core.report import Report
from ..errors import some_of
from ..evaluation.api import labels, printable, problems
from ..evaluation.diagnostics import (
    HiddenCheck,
    IntensityProfile,
    View,
    check_on_hidden_cells,
    gap_model,
)
from ..imputation.table import METHODS
from ..plot.imputation import WAYS, draw_check
from .document import Document, Listing, Part, Picture
from .wording import (
    SOFTWARE,
    causes_sentence,
    decimals,
    dimensions,
    fact_rows,
    joined,
    percent,
    settings_phrase,
    shown,
)

CAUSES = "random", "structural", "censored"
LOADINGS = "ridge regression on the cohort's principal axes, over the genes that it held"


def imputation_report(
    X: Any,
    filled: Any,
    report: Report,
    *,
    groups: Any = None,
    batches: Any = None,
    steps: Sequence[str] = (),
    source: str = "",
) -> Document:
    """From the input and both results of `impute(X, return_report=True)`.

    It repeats the imputation with more cells hidden, to measure its accuracy: at random, and also
    like the real gaps if those follow batches, or by intensity if they lie under a limit.
    `steps` are sentences on what was done before, for the methods paragraph.
    """
    matrix = as_matrix(X)
    # Numbers that were taken for gaps are gaps here too.
    left = np.isnan(as_matrix(filled).values)  # in the genes that `genes` did not name
    matrix = replace(matrix, values=np.where(report.filled | left, np.nan, matrix.values))
    known = (report.units, NO_CODES) if report.units else None
    view = View.of(matrix := replace(matrix, known=known))
    profile = IntensityProfile.of(view)
    causes = {why: report.details.get(f"{why}_cells", 0) for why in CAUSES}
    design = Design.of(matrix, groups, batches)
    gaps = gap_model(view, report, design)
    low = bool(gaps.parameters.get("censored"))
    ways = ["random", *(["matched"] if gaps.share("structural") else ["intensity"] if low else [])]
    tried = ways if report.filled.any() else []
    checks = [c for way in tried if (c := check_on_hidden_cells(view, report, way, design))]
    genes, samples = matrix.values.shape
    facts: dict[str, Any] = report.to_dict() | {
        "missing_by_sample": _missing_by_sample(matrix),
        "diagnostic_genes": len(view.values),
        "diagnostic_log_offset": view.log_offset,
        "missing_by_intensity": asdict(profile),
        "gaps_gather_at_low_intensity": low,
        "hidden_cell_checks": [_check_facts(check) for check in checks],
    }
    headline = {
        **dimensions(genes, samples),
        f"cells filled ({percent(report.filled.mean())})": f"{facts['filled_cells']:,}",
        "method": report.method,
    }
    for why, count in causes.items():
        if count > sum(causes.values()) / 200:
            headline[f"of the gaps taken as {why}"] = f"{count / sum(causes.values()):.0%}"
    for check in checks:
        headline[f"NRMSE, hidden {WAYS[check.hide]}"] = decimals(check.score.nrmse)
    run = {name: facts[name] for name in ("fallback_cells", "converged", "iterations", "seed")}
    sections: dict[str, list[Part]] = {
        "Model": [Listing(f"What {report.method} did", rows)] if (rows := choices(report)) else [],
        "Gaps": _gap_pictures(matrix, low) if report.filled.any() else [],
        "Fills": [_distributions(matrix, filled), *(_accuracy(check, view) for check in checks)],
        "Groups": [] if groups is None else _group_pictures(matrix, filled, groups),
        "Details": [
            Listing(
                "Settings and findings", [*fact_rows(report.parameters | report.details | run)]
            ),
            Listing("Samples, by share missing", _worst_first(facts["missing_by_sample"])),
        ],
    }
    paragraph = " ".join(
        [
            *([str(report.units)] if report.units else []),
            *steps,
            _paragraph(report, checks, view, int(left.sum())),
        ]
    )
    return Document(
        "impute", "Imputation", source, facts, headline, paragraph, sections, report.warnings
    )


def _missing_by_sample(matrix: Matrix) -> list[dict[str, Any]]:
    counts = np.isnan(matrix.values).sum(axis=0).tolist()
    names = range(len(counts)) if matrix.samples is None else matrix.samples
    return [
        {"sample": str(name), "missing": count, "share": count / len(matrix.values)}
        for name, count in zip(names, counts, strict=True)
    ]


def _worst_first(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    ordered = sorted(rows, key=lambda row: -row["missing"])
    return [row | {"share": f"{row['share']:.1%}"} for row in ordered]


def _check_facts(check: HiddenCheck) -> dict[str, Any]:
    return {
        "hide": check.hide,
        "cells": check.truth.size,
        "nrmse": check.score.nrmse,
        "rmse": check.score.rmse,
        "bias": check.score.bias,
        "nrmse_of_gene_means": check.baseline.nrmse,
    }


def _gap_pictures(matrix: Matrix, low: bool) -> list[Part]:
    verdict = (
        "Gaps gather at low values, as they do under a detection limit. Fills should then lie "
        "below the observed values."
        if low
        else "The model has no detection limit for these gaps. A fall to the right can also come "
        "from batches that lack faint genes."
    )
    return [
        Picture(
            "Pattern of gaps",
            "Each row is a band of genes of like mean. A dark column is a poor sample.",
            partial(plot.gaps, matrix),
        ),
        Picture("Gaps against intensity", verdict, partial(plot.missing_by_intensity, matrix)),
    ]


def _group_pictures(matrix: Matrix, filled: Any, groups: Any) -> list[Part]:
    return [
        Picture(
            "Samples before and after filling",
            "Groups that part only after filling differ in their gaps, or in the fills alone. To "
            "test for changes, use geneimpute differential on the matrix with its gaps.",
            partial(plot.pca_before_and_after, matrix, filled, groups),
        ),
        Picture(
            "Gaps by group",
            "Each dot is a sample. A group with more gaps lacks genes, or had shallower runs.",
            partial(plot.gaps_by_group, matrix, groups),
        ),
    ]


def _distributions(matrix: Matrix, filled: Any) -> Picture:
    return Picture(
        "Observed and filled values",
        "Each curve has area 1. Estimates carry no noise, so they usually spread less than "
        "measurements do.",
        partial(plot.observed_and_filled, matrix, filled),
    )


def _accuracy(check: HiddenCheck, view: View) -> Picture:
    return Picture(
        f"Accuracy on cells hidden {WAYS[check.hide]}",
        f"{check.truth.size:,} observed cells were hidden and filled again. NRMSE is "
        f"{decimals(check.score.nrmse)}, against {decimals(check.baseline.nrmse)} for each "
        f"gene's mean; bias is {check.score.bias:+.3g}. Perfect fills would lie on the line. "
        "Real gaps may be harder to fill than cells that were measured.",
        partial(draw_check, check, view.unit),
    )


def _paragraph(report: Report, checks: list[HiddenCheck], view: View, left: int) -> str:
    genes, samples = report.filled.shape
    if not report.filled.any():
        where = " in the chosen genes" * bool(left)
        return f"The matrix of {genes:,} genes and {samples:,} samples had no missing value{where}."
    # Without local covariances, auto is gaussian.
    method = "gaussian" if report.details.get("local") is False else report.method
    settings = settings_phrase({"method": report.method, **report.parameters, "seed": report.seed})
    text = (
        f"In a matrix of {genes:,} genes and {samples:,} samples, {report.filled.sum():,} missing "
        f"values ({percent(report.filled.mean())}) were filled with "
        f"{METHODS[method].cited}, using {SOFTWARE} ({settings}).{model_sentence(report)}"
    )
    if report.fallback.any():
        text += f" Of these, {report.fallback.sum():,} got a simpler estimate."
    text += f" Only the chosen genes were filled; {left:,} gaps in others were left." * bool(left)
    subset = f" of {len(view.values):,} evenly spaced genes" if len(view.values) < genes else ""
    scale = "" if view.log_offset is None else " on a log2 scale"
    for check in checks:
        text += (
            f" With {check.truth.size:,} observed values{subset} hidden "
            f"{WAYS[check.hide]}, the normalised root mean squared error{scale} was "
            f"{decimals(check.score.nrmse)}."
        )
    return text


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
    paragraph = _new_samples_paragraph(report, sum(counts))
    return Document(
        "impute", "New samples", source, facts, headline, paragraph, sections, report.warnings
    )


def _new_samples_paragraph(report: Report, cells: int) -> str:
    runs, settings = report.details["runs"], {"method": report.method, **report.parameters}
    return (
        f"A model was fitted to a cohort of {report.details['cohort_samples']:,} samples with "
        f"{METHODS[report.method].cited}, using {SOFTWARE} ({settings_phrase(settings)}). In "
        f"{report.filled.shape[1]:,} new sample(s), {cells:,} missing values were then filled, "
        f"each sample on its own, with {LOADINGS if runs == 'loadings' else METHODS[runs].cited}."
    )


def comparison_report(table: Any, *, source: str = "") -> Document:
    """From the table that `compare` returned."""
    genes, samples = table.attrs["genes"], table.attrs["samples"]
    names = labels(table)
    headline = dimensions(genes, samples)
    for row in table[table["rank"] == 1].drop_duplicates(["hide", "rate"]).itertuples():
        caption = f"is best with {percent(row.rate)} hidden {WAYS[row.hide]}"
        headline[f"{caption} (NRMSE {decimals(row.nrmse)})"] = names[row.Index]
    captions = {
        "nrmse": "Lower is better. Bars span one standard deviation each way, over the repeats.",
        "bias": "The mean of fill minus truth. Above zero, fills are too high.",
        "seconds": "For one imputation, with any tuning.",
    }
    pictures: list[Part] = [
        Picture(title, captions[measure], partial(plot.comparison, table, measure))
        for title, measure in (("Error", "nrmse"), ("Bias", "bias"), ("Time", "seconds"))
        if table[measure].notna().any()
    ]
    results = table.astype(object).where(table.notna(), None).to_dict("records")
    return Document(
        "compare",
        "Comparison of imputation methods",
        source,
        table.attrs | {"results": results},
        headline,
        _comparison_paragraph(table),
        {"Results": [*pictures, *_rankings(table)]},
        problems(table),
    )


def _rankings(table: Any) -> list[Listing]:
    return [
        Listing(
            f"Ranking, {percent(rate)} hidden {WAYS[way]}",
            [{key: row[key] for key in list(row)[2:]} for row in printable(part)],
        )
        for (way, rate), part in table.groupby(["hide", "rate"], sort=False)
    ]


def _comparison_paragraph(table: Any) -> str:
    facts = table.attrs
    offset = facts["log_offset"]
    scale = "" if offset is None else f" of log2(value + {offset:g})"
    methods = "; ".join(f"{name}, {METHODS[name].cited}" for name in table["method"].unique())
    return (
        f"Imputation methods were compared on a matrix of {facts['genes']:,} genes and "
        f"{facts['samples']:,} samples, using {SOFTWARE} (seed = {facts['seed']}). In each of "
        f"{facts['repeats']} repeat(s), {joined(map(percent, table['rate'].unique()))} of the "
        f"observed values were hidden {joined(WAYS[way] for way in table['hide'].unique())}, and "
        f"every method filled the same cells. Methods were ranked by the root mean squared error"
        f"{scale}, divided by the standard deviation of the hidden values (NRMSE). They were: "
        f"{methods}."
    )


def choices(report: Report) -> list[dict[str, str]]:
    """Rows for a listing; none for other methods, or if there was nothing to fit."""
    if "covariance" not in report.details:
        return []
    details, logged = report.details, report.parameters["scale"] == "log"
    rows = {
        "Gaps": model_sentence(report).strip(),
        "Scale": "Log-like, which suits raw intensities and counts. Fills are on the input's scale."
        if logged
        else "Linear: the values were modelled as they are.",
        "Covariance": f"{details['covariance'].capitalize()}, fitted to "
        f"{details['fitted_genes']:,} {_lines(report)} with a ridge of "
        f"{shown(report.parameters['ridge'])}"
        + (", then refined for each from those most like it." if details["local"] else "."),
    }
    if "hidden_cells" in details:
        rows["Tuning"] = (
            f"On {details['hidden_cells']:,} hidden cells. The real gaps' expected NRMSE is "
            f"{details['estimated_nrmse']:.3f} on the model's scale."
        )
    return [{"choice": name, "outcome": text} for name, text in rows.items()]


def model_sentence(report: Report) -> str:
    """For the methods paragraph, with a space in front."""
    sentences = design_sentence(report.details), causes_sentence(report.details)
    return "".join(f" {sentence}" for sentence in sentences if sentence)


def _lines(report: Report) -> str:
    genes, samples = report.filled.shape
    return "genes" if genes >= samples else "samples"


def design_sentence(details: Mapping[str, Any]) -> str:
    """The groups and batches that the user gave, if any."""
    parts = [
        f"the {kind} {some_of(names, 12)}"
        for kind, key in (("groups", "groups"), ("batches", "declared_batches"))
        if (names := details.get(key))
    ]
    return f"The model was given {', and '.join(parts)}." if parts else ""
