"""`gaussian`, and `auto`, which refines it with a normal for each gene."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log
from typing import Any, ClassVar

import numpy as np

from ..arrays import Doubles, Indexes
from ..normal.em import Settings
from ..normal.factors import Factors
from ..normal.model import Model, Prediction, fit_model
from ..normal.rows import Rows
from ..options import Option, option
from ..runtime import Runtime
from .method import Fill, Method, Problem

# The model is fitted on a sample of genes, which is what keeps its cost linear.
MOST_SAMPLED_GENES = 32_768
MOST_SAMPLED_CELLS = 1 << 24
BLOCK_CELLS = 1 << 22


@dataclass(frozen=True)
class GaussianOptions:
    local: ClassVar[bool] = False

    ridge: float | None = option(
        None, "Added to each variance, in median eigenvalues of the covariance.", minimum=0
    )
    scale: str | None = option(
        None, "Model the values as they are, or on a log-like scale.", choices=("linear", "log")
    )
    censored: bool | None = option(None, "Whether values go missing because they are low.")
    max_iter: int = option(100, "Most iterations of EM.", minimum=1)
    standard_errors: bool = option(False, "Report a standard error for each fill.")


@dataclass(frozen=True)
class AutoOptions(GaussianOptions):
    local: ClassVar[bool] = True


def sampled_genes(genes: int, samples: int, run: Runtime) -> Indexes:
    count = min(MOST_SAMPLED_GENES, max(MOST_SAMPLED_CELLS // samples, 2 * samples))
    if genes <= count:
        return np.arange(genes)
    return np.sort(run.random(0).choice(genes, count, replace=False))


@dataclass(frozen=True)
class Filler:
    """A model fitted on the genes `sampled`. What it gives a gene depends on no other in its block.

    Genes lie along the matrix's long axis. `groups` is a row of labels for the columns, or, if the
    samples are the long axis, a column of labels for the rows.
    """

    model: Model
    sampled: Indexes
    groups: Indexes | None

    @classmethod
    def fit(
        cls,
        sample: Doubles,
        sampled: Indexes,
        extremes: tuple[float, float],
        groups: Indexes | None,
        options: GaussianOptions,
        run: Runtime,
    ) -> tuple["Filler", Rows]:
        """Also returns the sample on the model's scale."""
        settings = Settings(options.ridge, options.censored, options.max_iter)
        logarithmic = None if options.scale is None else options.scale == "log"
        model, rows = fit_model(
            sample, extremes, _groups_of(groups, sampled), settings, logarithmic, options.local, run
        )
        return cls(model, sampled, groups), rows

    def predict(
        self, rows: Rows, genes: Indexes, run: Runtime, noise: Doubles | None = None
    ) -> Prediction:
        """`rows` is on the model's scale, and `genes` are its places in the whole matrix."""
        places = np.minimum(self.sampled.searchsorted(genes), self.sampled.size - 1)
        in_pool = np.where(self.sampled[places] == genes, places, -1)
        return self.model.predict(rows, in_pool, _groups_of(self.groups, genes), run, noise)

    def chosen(self) -> dict[str, Any]:
        return {
            "ridge": self.model.normal.ridge,
            "scale": "linear" if self.model.scale.bend is None else "log",
            "censored": self.model.detection is not None,
        }

    def details(self, absent_cells: int) -> dict[str, Any]:
        model, scale = self.model, self.model.scale
        # Lengths on the log-like scale are given in log2 units.
        unit = scale.unit / (1 if scale.bend is None else log(2))
        details: dict[str, Any] = {
            "covariance": "low-rank" if isinstance(model.normal, Factors) else "full",
            "local": model.local is not None,
            "fitted_genes": self.sampled.size,
        }
        if model.accuracy is not None:
            details["hidden_cells"] = model.accuracy.cells
            details["estimated_rmse"] = model.accuracy.rmse * unit
            details["estimated_nrmse"] = model.accuracy.nrmse
        if model.detection is not None:
            details["detection_limit"] = float(np.median(scale.outward(model.detection.limit)))
            details["detection_softness"] = float(model.detection.softness * unit)
            details["dropout_rate"] = model.detection.dropout
            details["absent_cells"] = absent_cells
        return details


def _groups_of(groups: Indexes | None, genes: Indexes) -> Indexes | None:
    return groups if groups is None or len(groups) == 1 else groups[genes]


class Fitted:
    """A problem turned so that its long axis is the rows, with the model fitted to it."""

    def __init__(self, problem: Problem, options: GaussianOptions) -> None:
        self.run, found = problem.run, problem.survey
        self.turned = problem.values.shape[0] < problem.values.shape[1]
        self.values = self.turn(problem.values)
        groups = None if problem.groups is None else self.turn(problem.groups[None])
        sampled = sampled_genes(len(self.values), self.values.shape[1], self.run)
        whole = sampled.size == len(self.values)
        sample = self.values if whole else self.values[sampled]
        self.filler, rows = Filler.fit(
            sample, sampled, (found.lowest, found.highest), groups, options, self.run
        )
        self._rows = rows if whole else None

    def turn(self, array: Any) -> Any:
        return array.T if self.turned else array

    def blocks(self) -> Iterator[tuple[Indexes, Rows]]:
        """The genes of each block, and their rows on the model's scale."""
        n, m = self.values.shape
        if self._rows is not None:
            yield np.arange(n), self._rows
            return
        for genes in np.array_split(np.arange(n), -(-n * m // BLOCK_CELLS)):
            block = self.values[genes[0] : genes[-1] + 1]
            yield genes, Rows(self.filler.model.scale.inward(block))
            self.run.tick("filling", int(genes[-1]) + 1, n)

    def predictions(self) -> Iterator[tuple[Indexes, Prediction]]:
        run = self.run if self._rows is not None else self.run.quiet()
        return ((genes, self.filler.predict(rows, genes, run)) for genes, rows in self.blocks())

    def put(self, target: Doubles, genes: Indexes, rows: Rows, by_gap: Doubles) -> None:
        """Write into the gaps of a matrix that lies the way of the problem."""
        if self.turned:
            target[rows.gap_columns, rows.gap_genes + genes[0]] = by_gap
        else:
            target[genes[0] :].put(rows.gaps, by_gap)

    def answer(self, filled: Doubles, absent_cells: int, **per_cell: Doubles) -> Fill:
        model = self.filler.model
        unseen = model.never_seen()
        return Fill(
            filled,
            self.filler.chosen(),
            converged=model.converged,
            iterations=model.iterations,
            details=self.filler.details(absent_cells),
            per_cell=per_cell,
            never_seen=None if unseen is None else self.turn(unseen[None]),
        )


def fill_gaussian(problem: Problem, options: GaussianOptions) -> Fill:
    fitted = Fitted(problem, options)
    model, absent_cells = fitted.filler.model, 0
    filled = np.empty_like(problem.values)
    errors = {"standard_error": np.full_like(filled, np.nan)} if options.standard_errors else {}
    for genes, prediction in fitted.predictions():
        fitted.put(filled, genes, prediction.rows, model.scale.outward(prediction.fills))
        for array in errors.values():
            fitted.put(array, genes, prediction.rows, model.standard_errors(prediction))
        absent_cells += prediction.absent_cells
    return fitted.answer(filled, absent_cells, **errors)


GAUSSIAN = Method(
    "gaussian", "One multivariate normal, fitted by EM.", GaussianOptions, fill_gaussian
)
AUTO = Method(
    "auto",
    "A normal for each gene, from similar genes; it tunes itself on hidden cells.",
    AutoOptions,
    fill_gaussian,
)


def normal_method_named(name: str) -> Method[Any]:
    """For what only these two methods can do."""
    methods: dict[str, Method[Any]] = {AUTO.name: AUTO, GAUSSIAN.name: GAUSSIAN}
    return methods[Option("method", str, choices=tuple(methods)).check(name)]
