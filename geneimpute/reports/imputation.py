"""The reports of an imputation, of new samples that a model filled, and of a comparison."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import plot
from ..core.alignment import as_samples, names_or_numbers
from ..core.design import Design
from ..core.matrix import Matrix, as_matrix
from ..core.report import Report
from ..errors import some_of
from ..evaluation.api import labels, printable, problems
from ..evaluation.diagnostics import (
    HiddenCheck,
    View,
    as_imputed,
    check_on_hidden_cells,
    gap_model,
)
from ..evaluation.trial import GapModel
from ..imputation.table import METHODS
from ..plot.imputation import WAYS, draw_check
from .document import Document, Listing, Part, Picture, fact_listing
from .wording import (
    SOFTWARE,
    causes_sentence,
    decimals,
    dimensions,
    joined,
    percent,
    rows_of,
    settings_phrase,
    shown,
)

# The top of the page leaves out a cause of fewer gaps than this share.
LEAST_SHOWN_SHARE = 0.005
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
    left = np.isnan(as_matrix(filled).values)  # in the genes that `genes` did not name
    matrix = as_imputed(as_matrix(X), report.filled | left, report)
    view, design = View.of(matrix), Design.of(matrix, groups, batches)
    gaps = gap_model(view, report, design)
    low = bool(gaps.parameters.get("censored"))
    ways = ["random", *(["matched"] if gaps.share("structural") else ["intensity"] if low else [])]
    tried = ways if report.filled.any() else []
    checks = [c for way in tried if (c := check_on_hidden_cells(view, report, way, design, gaps))]
    counts = np.isnan(matrix.values).sum(axis=0)
    samples = _by_sample(matrix, missing=counts, share=counts / len(matrix.values))
    facts: dict[str, Any] = report.to_dict() | {
        "missing_by_sample": rows_of(samples),
        "diagnostic_genes": len(view.values),
        "diagnostic_log_offset": view.log_offset,
        "missing_by_intensity": view.missing_by_intensity(),
        "gaps_gather_at_low_intensity": low,
        "hidden_cell_checks": [check.score for check in checks],
    }
    headline = _headline(report) | {"method": report.method}
    for why, share in GapModel(report.details, {}).shares().items():
        if share > LEAST_SHOWN_SHARE:
            headline[f"of the gaps taken as {why}"] = f"{share:.0%}"
    for score in facts["hidden_cell_checks"]:
        headline[f"NRMSE, hidden {WAYS[score['hide']]}"] = decimals(score["nrmse"])
    worst = samples.sort_values("missing", ascending=False, kind="stable")
    worst["share"] = worst["share"].map("{:.1%}".format)
    run = {name: facts[name] for name in ("fallback_cells", "converged", "iterations", "seed")}
    sections: dict[str, list[Part]] = {
        "Model": _choices(report),
        "Gaps": _gap_pictures(matrix, low) if report.filled.any() else [],
        "Fills": [_distributions(matrix, filled), *(_accuracy(check, view) for check in checks)],
        "Groups": [] if groups is None else _group_pictures(matrix, filled, groups),
        "Details": [
            fact_listing("Settings and findings", report.parameters | report.details | run),
            Listing("Samples, by share missing", rows_of(worst)),
        ],
    }
    units = [str(report.units)] if report.units else []
    paragraph = " ".join([*units, *steps, _paragraph(report, checks, view, int(left.sum()))])
    return Document(
        "impute", "Imputation", source, facts, headline, paragraph, sections, report.warnings
    )


def _by_sample(matrix: Matrix, **columns: Any) -> pd.DataFrame:
    names = names_or_numbers(matrix.samples, matrix.values.shape[1])
    return pd.DataFrame({"sample": [*map(str, names)], **columns})


def _headline(report: Report) -> dict[str, str]:
    cells = {f"cells filled ({percent(report.filled.mean())})": f"{report.filled.sum():,}"}
    return dimensions(*report.filled.shape) | cells


def _choices(report: Report) -> list[Part]:
    """The model of `auto` or `gaussian`; nothing for other methods, or if none was fitted."""
    if "covariance" not in report.details:
        return []
    details, (genes, samples) = report.details, report.filled.shape
    outcomes = {
        "Gaps": " ".join(_model_sentences(report)),
        "Scale": "Log-like, which suits raw intensities and counts. Fills are on the input's scale."
        if report.parameters["scale"] == "log"
        else "Linear: the values were modelled as they are.",
        "Covariance": f"{details['covariance'].capitalize()}, fitted to "
        f"{details['fitted_genes']:,} {'genes' if genes >= samples else 'samples'} with a ridge of "
        f"{shown(report.parameters['ridge'])}"
        + (", then refined for each from those most like it." if details["local"] else "."),
    }
    if "hidden_cells" in details:
        outcomes["Tuning"] = (
            f"On {details['hidden_cells']:,} hidden cells. The real gaps' expected NRMSE is "
            f"{details['estimated_nrmse']:.3f} on the model's scale."
        )
    rows = [{"choice": name, "outcome": text} for name, text in outcomes.items()]
    return [Listing(f"What {report.method} did", rows)]


def _model_sentences(report: Report) -> list[str]:
    """On the groups and batches that the user gave, and on the causes of the gaps, if any."""
    given = [
        f"the {kind} {some_of(names, 12)}"
        for kind, key in (("groups", "groups"), ("batches", "declared_batches"))
        if (names := report.details.get(key))
    ]
    design = f"The model was given {', and '.join(given)}." if given else ""
    return [sentence for sentence in (design, causes_sentence(report.details)) if sentence]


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
    score = check.score
    return Picture(
        f"Accuracy on cells hidden {WAYS[score['hide']]}",
        f"{score['cells']:,} observed cells were hidden and filled again. NRMSE is "
        f"{decimals(score['nrmse'])}, against {decimals(score['nrmse_of_gene_means'])} for each "
        f"gene's mean; bias is {score['bias']:+.3g}. Perfect fills would lie on the line. "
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
        f"{METHODS[method].cited}, using {SOFTWARE} ({settings})."
    )
    text = " ".join([text, *_model_sentences(report)])
    if report.fallback.any():
        text += f" Of these, {report.fallback.sum():,} got a simpler estimate."
    text += f" Only the chosen genes were filled; {left:,} gaps in others were left." * bool(left)
    subset = f" of {len(view.values):,} evenly spaced genes" if len(view.values) < genes else ""
    scale = "" if view.log_offset is None else " on a log2 scale"
    for check in checks:
        text += (
            f" With {check.truth.size:,} observed values{subset} hidden "
            f"{WAYS[check.score['hide']]}, the normalised root mean squared error{scale} was "
            f"{decimals(check.score['nrmse'])}."
        )
    return text


def new_samples_report(filled: Any, report: Report, *, source: str = "") -> Document:
    """From both results of `model.transform(X, return_report=True)`."""
    after = as_samples(filled)
    before = Matrix(np.where(report.filled, np.nan, after.values), after.genes, after.samples)
    counts, observed = report.filled.sum(axis=0), (~np.isnan(before.values)).sum(axis=0)
    by_sample = rows_of(_by_sample(after, filled=counts, observed=observed))
    facts = report.to_dict() | {"filled_by_sample": by_sample}
    headline = _headline(report) | {
        "genes absent from the input": f"{report.details['absent_genes']:,}",
        "method": report.method,
    }
    sections: dict[str, list[Part]] = {
        "Fills": [_distributions(before, Matrix(after.values))] if counts.any() else [],
        "Details": [
            fact_listing("Settings and findings", report.parameters | report.details),
            Listing("Samples", by_sample),
        ],
    }
    runs, settings = report.details["runs"], {"method": report.method, **report.parameters}
    paragraph = (
        f"A model was fitted to a cohort of {report.details['cohort_samples']:,} samples with "
        f"{METHODS[report.method].cited}, using {SOFTWARE} ({settings_phrase(settings)}). In "
        f"{counts.size:,} new sample(s), {counts.sum():,} missing values were then filled, "
        f"each sample on its own, with {LOADINGS if runs == 'loadings' else METHODS[runs].cited}."
    )
    return Document(
        "impute", "New samples", source, facts, headline, paragraph, sections, report.warnings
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
