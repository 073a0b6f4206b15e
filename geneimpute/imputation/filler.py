"""The normal model as an imputer: its options, its fit to a sample, and its fills of blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import log
from typing import Any, ClassVar

import numpy as np

from ..arrays import Doubles, Indexes
from ..design import Design
from ..normal.adjacent import STRETCH, stretch_edges
from ..normal.covariance import MOST_PARTS
from ..normal.em import MOST_COLUMNS, MOST_GAPS, Settings
from ..normal.factors import Factors
from ..normal.model import Model, Places, Prediction, fit_model
from ..normal.rows import Rows
from ..options import option
from ..runtime import Runtime
from .method import Fill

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


def sampled_genes(genes: Indexes, samples: int, run: Runtime, most: int | None = None) -> Indexes:
    """Places in `genes`: whole stretches, one drawn from each equal part of the matrix."""
    count = _sample_size(most or MOST_SAMPLED_GENES, samples)
    if genes.size <= count:
        return np.arange(genes.size)
    edges = stretch_edges(genes)
    stretches = edges.size - 1
    parts = max(stretches * count // genes.size, 1)
    bounds = np.arange(parts + 1) * stretches // parts
    drawn = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    return np.concatenate([np.arange(edges[at], edges[at + 1]) for at in drawn])


def whole_stretches(genes: int) -> int:
    """The most rows, up to `genes`, that a block may hold; but at least one stretch."""
    return max(genes // STRETCH, 1) * STRETCH


def _sample_size(most: int, samples: int) -> int:
    return min(most, MOST_SAMPLED_GENES, max(MOST_SAMPLED_CELLS // samples, 2 * samples))


def working_bytes(fitted: int, filled: int, samples: int, missing: float, threads: int) -> float:
    """A bound on the memory to fit on so many genes, and then to fill so many at a time."""
    fitted = _sample_size(fitted, samples)
    side = min(samples, MOST_COLUMNS)
    gaps = min(samples, 3 * missing * samples + 8, 2 * MOST_GAPS)
    per_thread = 24 * side**2 + 18_000 * side + 512 * gaps**2 + 1e6
    squares = 8 * side**2 * (14 + 2 * min(MOST_PARTS, fitted / (4 * side)))
    model = 6e6 + threads * per_thread + squares + fitted * (4 * samples + 200)
    fitting = fitted * (samples * (20 + 90 * missing) + 420)
    return model + max(fitting, filled * (samples * (56 + 120 * missing) + 100))


@dataclass(frozen=True)
class Block:
    """Rows from `start` on, on the model's scale; `genes` are their places in the whole matrix."""

    start: int
    genes: Indexes
    rows: Rows

    def put(self, target: Doubles, turned: bool, by_gap: Doubles) -> None:
        if turned:
            target[self.rows.gap_columns, self.rows.gap_genes + self.start] = by_gap
        else:
            target[self.start :].put(self.rows.gaps, by_gap)


@dataclass(frozen=True)
class Filler:
    """A model fitted on the genes `sampled`. A gene's fills depend on it and on its stretch alone.

    Genes lie along the long axis, and are numbered as in the user's matrix.
    """

    model: Model
    sampled: Indexes

    @classmethod
    def fit(
        cls,
        sample: Doubles,
        sampled: Indexes,
        extremes: tuple[float, float],
        design: Design,
        turned: bool,
        options: GaussianOptions,
        run: Runtime,
    ) -> tuple["Filler", Rows]:
        """`sample`, which is C-contiguous, is put on the model's scale and returned as rows."""
        settings = Settings(options.ridge, options.censored, options.max_iter)
        logarithmic = None if options.scale is None else options.scale == "log"
        places = Places(sampled, np.arange(sampled.size))
        # The fills are estimates, not draws, so nothing is gained by letting them follow the seed.
        run = replace(run, seed=0)
        model, rows = fit_model(
            sample, places, extremes, design, turned, settings, logarithmic, options.local, run
        )
        return cls(model, sampled), rows

    def predict(self, block: Block, run: Runtime, noise: Doubles | None = None) -> Prediction:
        places = np.minimum(self.sampled.searchsorted(block.genes), self.sampled.size - 1)
        in_pool = np.where(self.sampled[places] == block.genes, places, -1)
        return self.model.predict(block.rows, Places(block.genes, in_pool), run, noise)

    def blocks(self, values: Doubles, genes: Indexes, run: Runtime) -> Iterator[Block]:
        """`values` holds the rows `genes` of the whole matrix."""
        n = len(values)
        edges, count = stretch_edges(genes), max(-(-values.size // BLOCK_CELLS), 1)
        cuts = np.unique(edges[np.arange(count + 1) * (edges.size - 1) // count])
        for start, stop in pairwise(map(int, cuts)):
            yield Block(start, genes[start:stop], Rows(self.model.scale.inward(values[start:stop])))
            run.tick("filling", stop, n)

    def fill(
        self,
        blocks: Iterable[Block],
        shape: tuple[int, ...],
        turned: bool,
        options: GaussianOptions,
        run: Runtime,
    ) -> Fill:
        """A matrix of `shape`, whose rows are the blocks' or, if `turned`, whose columns are."""
        filled, counts = np.empty(shape), np.zeros(4)
        errors = {"standard_error": np.full(shape, np.nan)} if options.standard_errors else {}
        for block in blocks:
            alone = len(block.genes) == shape[turned]
            prediction = self.predict(block, run if alone else run.quiet())
            block.put(filled, turned, self.model.scale.outward(prediction.fills))
            for array in errors.values():
                block.put(array, turned, self.model.standard_errors(prediction))
            counts += prediction.counts()
        return replace(self.answer(filled, turned, counts), per_cell=errors, counts=counts)

    def answer(self, filled: Doubles, turned: bool, counts: Doubles | None) -> Fill:
        model, unseen = self.model, self.model.never_seen
        chosen = {
            "ridge": model.normal.ridge,
            "scale": "linear" if model.scale.bend is None else "log",
            # A limit that acts in part is weighed again when the run is repeated.
            "censored": model.detection is not None and (model.detection.strength == 1 or None),
        }
        return Fill(
            filled,
            chosen,
            converged=model.converged,
            iterations=model.iterations,
            details=self._details(counts),
            never_seen=None if unseen is None else np.expand_dims(unseen, int(turned)),
        )

    def _details(self, counts: Doubles | None) -> dict[str, Any]:
        model, scale, design = self.model, self.model.scale, self.model.gaps.design
        # Lengths on the log-like scale are given in log2 units.
        unit = scale.unit / (1 if scale.bend is None else log(2))
        details: dict[str, Any] = {
            "covariance": "low-rank" if isinstance(model.normal, Factors) else "full",
            "local": model.local is not None,
            "fitted_genes": self.sampled.size,
            "groups": list(design.group_names),
            "declared_batches": list(design.batch_names),
            "batches": model.gaps.batches(),
        }
        if counts is not None:
            gaps, structural, censored, absent = map(round, counts.tolist())
            censored = min(censored, gaps - structural)
            details["random_cells"] = gaps - structural - censored
            details["structural_cells"], details["censored_cells"] = structural, censored
            details["absent_cells"] = absent
        if model.accuracy is not None:
            details["hidden_cells"] = model.accuracy.cells
            details["estimated_rmse"] = model.accuracy.rmse * unit
            details["estimated_nrmse"] = model.accuracy.rmse / model.accuracy.sd
        if (detection := model.detection) is not None:
            by_gene = detection.by_gene or (model.gaps.transposed and detection.is_uneven)
            details["limits"] = "by gene" if by_gene else "by sample"
            details["detection_limit"] = float(np.median(scale.outward(detection.limit)))
            details["detection_softness"] = float(detection.softness * unit)
            details["dropout_rate"] = detection.dropout
        return details
