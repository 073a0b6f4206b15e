"""A method that has been fitted."""

import warnings
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Doubles, Floats, Mask
from ..errors import ConvergenceWarning, FallbackWarning, some_of
from ..imputation.method import Fill, Method, Problem
from ..imputation.report import Report
from ..imputation.rules import check_fillable, complete, has_inner_gaps
from ..imputation.table import method_named
from ..matrix import Matrix
from ..runtime import Runtime
from ..survey import Survey, survey
from .shortcuts import shortcut_for
from .training import Shortcut, Training

# The share of a complete training matrix that is hidden, so that a method has gaps to tune on.
TUNING_GAPS = 0.05

Trouble = tuple[type[Warning], str]


class Trained:
    """`filled` and `report` are what `impute` gave. The rest is worked out on first use."""

    def __init__(self, filled: Floats, report: Report, clip: bool) -> None:
        self.filled, self.report, self.clip = filled, report, clip
        self._newcomers: _Newcomers | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Trained, (self.filled, self.report, self.clip)

    def fill(self, matrix: Matrix, run: Runtime) -> Doubles:
        """Samples x genes, completed. No sample's fills depend on the others in `matrix`."""
        samples = np.array(matrix.values.T, np.float64, order="C")
        troubles: dict[Trouble, list[str]] = {}
        for at, sample in enumerate(samples):
            if not (gaps := np.isnan(sample)).any():
                continue
            if (column := self._training_column(sample, gaps)) is not None:
                sample[gaps] = self.filled[gaps, column]
                continue
            self._newcomers = self._newcomers or _Newcomers.of(self, run)
            sample[gaps], trouble = self._newcomers.fills(sample, gaps, run)
            if trouble:
                troubles.setdefault(trouble, []).append(matrix.sample(at))
        for (category, what), names in troubles.items():
            warnings.warn(f"{len(names)} sample(s) {what}: {some_of(names)}", category, 3)
        return samples

    def _training_column(self, sample: Doubles, gaps: Mask) -> int | None:
        for column in self._columns_by_checksum.get(_checksum(sample, gaps), ()):
            same_gaps = np.array_equal(self.report.filled[:, column], gaps)
            if same_gaps and (gaps | (self.filled[:, column] == sample)).all():
                return column
        return None

    @cached_property
    def _columns_by_checksum(self) -> dict[int, list[int]]:
        columns: dict[int, list[int]] = {}
        for column, pair in enumerate(zip(self.filled.T, self.report.filled.T, strict=True)):
            columns.setdefault(_checksum(*pair), []).append(column)
        return columns


def _checksum(sample: Floats, gaps: Mask) -> int:
    return zlib.crc32(sample[~gaps].astype(np.float64, copy=False).data)


@dataclass(frozen=True)
class _Newcomers:
    """Fills samples that were not in the training matrix."""

    method: Method[Any]
    training: Training
    found: Survey
    shortcut: Shortcut | None
    clip: bool

    @classmethod
    def of(cls, trained: Trained, run: Runtime) -> "_Newcomers":
        method, gaps = method_named(trained.report.method), trained.report.filled
        filled, parameters = trained.filled.astype(float, copy=False), trained.report.parameters
        found = survey(np.where(gaps, np.nan, filled), run)
        if None in parameters.values() and not has_inner_gaps(found):
            hidden = run.random(10).random(filled.shape) < TUNING_GAPS
            hidden[0, 0] = False
            problem = Problem(np.where(hidden, np.nan, filled), run)
            parameters = parameters | complete(method, problem, method.settings(parameters)).chosen
        training = Training(filled, gaps, parameters)
        return cls(method, training, found, shortcut_for(method.name, training, run), trained.clip)

    def fills(self, sample: Doubles, gaps: Mask, run: Runtime) -> tuple[Doubles, Trouble | None]:
        if gaps.all():
            constant = self.method.constant
            means = self.found.gene_means if constant is None else np.full(len(gaps), constant)
            return means, (FallbackWarning, "with no observed value got the simplest estimate")
        lowest = min(self.found.lowest, np.fmin.reduce(sample))
        highest = max(self.found.highest, np.fmax.reduce(sample))
        found = replace(self.found, lowest=lowest, highest=highest)
        check_fillable(found)
        if self.shortcut and not np.isnan(fills := self.shortcut(sample, gaps, run)).any():
            return fills.clip(*found.evident_range()) if self.clip else fills, None

        # One seed for all would give every sample the same random draws.
        seed = run.seed ^ _checksum(sample, gaps)
        fill = self._run_again(sample, replace(run, seed=seed))
        fills = fill.values[gaps, -1]
        if not fill.converged:
            return fills, (ConvergenceWarning, "need a larger max_iter to converge")
        if fill.fallback is not None and fill.fallback[gaps, -1].any():
            return fills, (FallbackWarning, "got a simpler estimate in some cells")
        return fills, None

    def _run_again(self, sample: Doubles, run: Runtime) -> Fill:
        """With the training cells complete, a method that goes gene by gene does little work."""
        method, training = self.method, self.training
        values = np.column_stack([training.filled, sample])
        if training.parameters.get("censored") or method.name == "minprob":
            # These learn from where the gaps are.
            values[:, :-1][training.gaps] = np.nan
        problem = Problem(values, run)
        return complete(method, problem, method.settings(training.parameters), self.clip)
