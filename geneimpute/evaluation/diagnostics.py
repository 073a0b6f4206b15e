"""Facts that show whether to trust the fills of one matrix."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ..arrays import Doubles, Floats, Mask
from ..core.codes import NO_CODES
from ..core.design import Design
from ..core.holdout import HIDE, HIDERS, count_at_rate
from ..core.intake import intake
from ..core.matrix import Matrix
from ..core.report import Report
from ..core.runtime import running
from ..core.survey import survey
from ..imputation.table import METHODS
from .candidates import Candidate
from .trial import (
    Conditions,
    GapModel,
    Score,
    errors_of,
    fill_hidden,
    log_offset,
    on_scale,
    run_trial,
)

# Of a larger matrix, diagnostics see evenly spaced genes that make up about this many cells.
MOST_CELLS = 2_000_000
FEWEST_GENES = 2000
CHECK_RATE = 0.05
INTENSITY_BINS = 20


def gene_step(values: Floats) -> int:
    return -(-len(values) // max(FEWEST_GENES, MOST_CELLS // values.shape[1]))


@dataclass(frozen=True)
class View:
    """The genes that diagnostics look at, and the scale on which they are best seen."""

    values: Doubles
    log_offset: float | None

    @classmethod
    def of(cls, X: Any) -> "View":
        """Raw intensities and counts are seen logged."""
        matrix = intake(X, missing=[])
        part = np.ascontiguousarray(matrix.values[:: gene_step(matrix.values)], np.float64)
        raw = matrix.units.is_amount and not (part < 0).any()
        return cls(part, log_offset(part) if raw else None)

    @property
    def unit(self) -> str:
        return "value" if self.log_offset is None else "log2 value"

    def scaled(self, values: Doubles | None = None) -> Doubles:
        return on_scale(self.values if values is None else values, self.log_offset)

    def genes_by_intensity(self) -> tuple[Doubles, Any]:
        """Observed means in ascending order, and those genes' gaps. Empty genes have no mean."""
        gaps = np.isnan(self.values)
        counts = (~gaps).sum(axis=1)
        seen = np.flatnonzero(counts)
        means = np.nansum(self.scaled(), axis=1)[seen] / counts[seen]
        order = np.argsort(means, kind="stable")
        return means[order], gaps[seen[order]]

    def missing_by_intensity(self) -> dict[str, Doubles]:
        """Genes in bins of equal size, by their mean: its median, and the share missing."""
        means, gaps = self.genes_by_intensity()
        bins = np.array_split(np.arange(means.size), np.clip(means.size // 10, 1, INTENSITY_BINS))
        return {
            "intensity": np.array([np.median(means[rows]) for rows in bins if rows.size]),
            "missing": np.array([gaps[rows].mean() for rows in bins if rows.size]),
        }


@dataclass(frozen=True)
class HiddenCheck:
    """True values and fills of hidden cells, on the view's scale, and their `score` for JSON."""

    truth: Doubles
    fills: Doubles
    score: Score


def as_imputed(matrix: Matrix, gaps: Mask, report: Report) -> Matrix:
    """In the units of the reported imputation, and without the numbers that it took for gaps."""
    known = (report.units, NO_CODES) if report.units else None
    return replace(matrix, values=np.where(gaps, np.nan, matrix.values), known=known)


def gap_model(view: View, report: Report, design: Design) -> GapModel:
    """The report's own, if its method weighs the causes of gaps; else the default method's."""
    if "random_cells" in report.details:
        return GapModel(report.details, report.parameters)
    with running(report.threads, report.seed) as run:
        return GapModel.of(view.values, design, report.units, run)


def check_on_hidden_cells(
    view: View, report: Report, hide: str, design: Design, gaps: GapModel
) -> HiddenCheck | None:
    """Repeat the reported imputation with more cells hidden. None if no cell can be spared."""
    values = view.values
    if hide == "matched" or Candidate(report.method).weighs_causes:
        design = gaps.for_trials(design)
    with running(report.threads, report.seed) as run:
        found, rng = survey(values, run), run.random(len(HIDERS), HIDE.choices.index(hide))
        cells = HIDERS.get(hide, gaps.hide)(values, found, count_at_rate(found, CHECK_RATE), rng)
    if cells.size == 0:
        return None
    names = [field.name for field in fields(METHODS[report.method].options)]
    candidate = Candidate(report.method, tuple((name, report.parameters[name]) for name in names))
    conditions = Conditions(design, view.log_offset, report.threads, report.seed, report.units)
    fills, truth, _ = fill_hidden(values, cells, candidate, conditions)
    baseline = run_trial(values, cells, Candidate("mean"), conditions)["nrmse"]
    score = {"hide": hide, "cells": cells.size, **errors_of(fills, truth)}
    return HiddenCheck(truth, fills, score | {"nrmse_of_gene_means": baseline})
