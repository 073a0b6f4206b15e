"""One method on one set of hidden cells, and a way to hide cells as the matrix lacks them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from ..arrays import Doubles, Floats, Indexes
from ..core.design import Design
from ..core.holdout import hide_at_random, hide_batches, hide_low_values, without
from ..core.runtime import Runtime, running
from ..core.survey import Survey, survey
from ..core.units import Units
from ..imputation.gaussian.method import GAUSSIAN
from ..imputation.method import Problem
from ..imputation.table import METHODS
from ..missingness.causes import BatchOrConditionError
from .candidates import Candidate

Score = dict[str, Any]

# A cause of fewer gaps than this share is not copied.
LEAST_SHARE = 0.1
CAUSES = "random", "structural", "censored"


@dataclass(frozen=True)
class Conditions:
    """What all trials share. With a `log_offset`, errors are those of log2(value + offset)."""

    design: Design
    log_offset: float | None
    threads: int | None
    seed: int
    units: Units | None


def log_offset(values: Floats) -> float:
    """The smallest positive value: 1 for counts, and next to nothing for intensities."""
    positive = values[values > 0]
    return float(positive.min()) if positive.size else 1.0


def on_scale(values: Doubles, offset: float | None) -> Doubles:
    return values if offset is None else np.log2(np.maximum(values, 0) + offset)


def errors_of(fills: Doubles, truth: Doubles) -> Score:
    """NRMSE is NaN if the true values are all equal."""
    difference = fills - truth
    rmse = float(np.sqrt(np.mean(difference**2)))
    spread = float(truth.std()) if truth.max() > truth.min() else np.nan
    return {"nrmse": rmse / spread, "rmse": rmse, "bias": float(difference.mean())}


def fill_hidden(
    values: Doubles, cells: Indexes, candidate: Candidate, conditions: Conditions
) -> tuple[Doubles, Doubles, Score]:
    """The fills of the cells and their true values, on the scale of the errors; and how it went.

    `fallback` is the share of the cells that got a simpler estimate.
    """
    method, holed = METHODS[candidate.method], without(values, cells)
    settings = method.settings(dict(candidate.options))
    with running(conditions.threads, conditions.seed) as run:
        began = perf_counter()
        problem = Problem(holed, run, conditions.design, None, conditions.units)
        fill = method.complete(problem, settings)
        seconds = perf_counter() - began
    fills, truth = (on_scale(x.take(cells), conditions.log_offset) for x in (fill.values, values))
    fallback = 0.0 if fill.fallback is None else float(fill.fallback.take(cells).mean())
    return fills, truth, {"seconds": seconds, "fallback": fallback, "converged": fill.converged}


def run_trial(
    values: Doubles, cells: Indexes, candidate: Candidate, conditions: Conditions
) -> Score:
    """The job that `compare` repeats, or sends to workers."""
    fills, truth, outcome = fill_hidden(values, cells, candidate, conditions)
    return errors_of(fills, truth) | outcome


@dataclass(frozen=True)
class GapModel:
    """What a fit took the gaps for: the `details` and `parameters` of its report.

    `ambiguous` says that `auto` would stop and ask about this matrix.
    """

    details: Mapping[str, Any]
    parameters: Mapping[str, Any]
    ambiguous: bool = False

    @classmethod
    def of(cls, values: Doubles, design: Design, units: Units | None, run: Runtime) -> "GapModel":
        """As the default method sees them. Sets in doubt are copied whole, whatever their cause."""
        problem = Problem(values, run.quiet(), design, None, units)
        if not problem.survey.gene_counts.any():
            return cls({}, {})
        try:
            fill = GAUSSIAN.complete(problem, GAUSSIAN.settings({}))
        except BatchOrConditionError:
            found = cls.of(values, replace(design, found_batches=True), units, run)
            return replace(found, ambiguous=True)
        return cls(fill.details, fill.chosen)

    def shares(self) -> dict[str, float]:
        """Of the gaps, by cause."""
        counts = {why: self.details.get(f"{why}_cells", 0) for why in CAUSES}
        return {why: count / max(sum(counts.values()), 1) for why, count in counts.items()}

    def share(self, cause: str) -> float:
        """0 if it is small."""
        return share if (share := self.shares()[cause]) >= LEAST_SHARE else 0.0

    @property
    def at_random(self) -> bool:
        return not (self.share("structural") or self.share("censored"))

    def for_trials(self, design: Design) -> Design:
        """Hidden cells may add a limit, or sets, but the batches stay what they were taken for."""
        if self.ambiguous:
            return design
        found = design.found_batches or (design.batches is None and self.share("structural") > 0)
        return replace(design, found_batches=found, settled=True)

    def hide(self, values: Doubles, found: Survey, count: int, rng: np.random.Generator) -> Indexes:
        """A `Hider`: whole batches, then low values, then any cells, in the shares of the gaps."""
        structural, censored = self.share("structural"), self.share("censored")
        batches = self.details.get("batches", [])
        cells = hide_batches(values, found, round(structural * count), rng, batches)
        for hider, share in (self._hide_low, censored), (hide_at_random, 1 - structural - censored):
            if (wanted := round(share * count)) > 0:
                left = without(values, cells)
                with running(1) as run:
                    cells = np.union1d(cells, hider(left, survey(left, run), wanted, rng))
        return cells

    def _hide_low(
        self, values: Doubles, found: Survey, count: int, rng: np.random.Generator
    ) -> Indexes:
        """The cells that the fitted curve would miss next, were its limits higher."""
        if self.parameters["scale"] == "log":
            values = on_scale(values, log_offset(values))
        if self.details["limits"] == "by gene":
            # Each gene's lowest values, whatever its level and its spread.
            ranks = values.argsort(axis=1).argsort(axis=1) + rng.random((len(values), 1))
            shares = np.where(np.isnan(values), np.nan, ranks / found.gene_counts.clip(1)[:, None])
            return hide_low_values(shares, found, count, rng, 0)
        softness = self.details["detection_softness"] / (np.nanstd(values) or 1)
        return hide_low_values(values, found, count, rng, softness)
