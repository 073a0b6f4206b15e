"""The report of one imputation."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from .. import plot
from ..core.codes import NO_CODES
from ..core.design import Design
from ..core.matrix import Matrix, as_matrix
from ..core.report import Report
from ..evaluation.diagnostics import (
    HiddenCheck,
    IntensityProfile,
    View,
    check_on_hidden_cells,
    gap_model,
)
from ..imputation.table import METHODS
from ..plot.imputation import draw_check
from ..plot.ranking import WAYS
from .choices import choices, model_sentence
from .document import Document
from .parts import Listing, Part, Picture
from .wording import SOFTWARE, decimals, dimensions, fact_rows, percent, settings_phrase

CAUSES = "random", "structural", "censored"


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
