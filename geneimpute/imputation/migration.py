"""Open a model of format 1 or 2. It holds its cohort, so what new samples need is learned anew."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..core.codes import Codes
from ..core.model_file import expect, expect_array, migration
from ..core.report import Report
from ..core.runtime import running
from ..core.scale import Scale, sorted_cells
from ..core.survey import survey
from .model import Model
from .transfer.base import FilledCohort
from .transfer.learning import learn_loadings
from .transfer.limit import Limit

RETIRED = "Regression", "Limit", "Donors", "LocalRegression", "Metagenes", "GeneLevels"
for _tag in *RETIRED, "LowDraws", "HalfMinima":
    migration(_tag, before=3)(dict)


@migration("Model", before=3)
def relearned(old: dict[str, Any]) -> Model:
    method, filled, report, genes = old["method"], old["filled"], old["report"], old["genes"]
    expect(isinstance(report, Report), "the report")
    expect_array(filled, "the cohort", (None, None), np.floating)
    report.check(len(filled))
    expect(report.filled.shape == filled.shape and not report.filled.all(), "the cohort's gaps")
    chosen = old.get("parameters") or report.parameters
    method.settings(chosen)
    observed = np.ascontiguousarray(np.where(report.filled, np.nan, filled), np.float64)
    cells = sorted_cells(observed)
    logged = chosen.get("scale") == "log" and cells[-1] > 0
    scale = Scale.logarithmic(cells) if logged else Scale.of(cells, None)
    limit = _limit(report.details, scale, cells[0]) if chosen.get("censored") else None
    if method.transfer is learn_loadings:
        # Those files had every axis. Partners make up for the half that is no longer kept.
        method = replace(method, transfer=partial(learn_loadings, partners=True))
    with running(None, report.seed) as run:
        found = survey(observed, run)
        facts = report.filled, found, None, old["options"], chosen, scale, limit
        cohort = FilledCohort(np.ascontiguousarray(filled), observed, *facts)
        codes = Codes(old.get("codes", ()), old.get("codes_named", False), found.lowest == 0)
        return method.model_of(cohort, old["clip"], genes, report, codes, run)


def _limit(details: dict[str, Any], scale: Scale, lowest: float) -> Limit:
    """Those files kept the detection curve only in their report, in log2 units on a log scale."""
    level = float(scale.transform(np.array([details.get("detection_limit", lowest)]))[0])
    if "detection_limit" not in details:
        return Limit.unknown(level)
    softness = details["detection_softness"] / scale.report_unit
    by_gene = details.get("limits") == "by gene"
    return Limit(level, 0.0, max(softness, 0.01), details["dropout_rate"], by_gene=by_gene)
