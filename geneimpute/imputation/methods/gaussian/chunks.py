"""The normal model as an imputer: its options, its fit to a sample, and its fills of chunks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import log
from typing import Any, ClassVar

import numpy as np

from ...._system.memory import require_memory
from ....arrays import Doubles, Indexes, KeepsAlignment
from ....core.design import Design
from ....core.runtime import Runtime
from ....core.survey import Survey, survey
from ....options import option
from ...problem import Fill, Problem
from ...rules import finished, has_inner_gaps, on_observed_part
from .adjacent import SEGMENT, segment_edges
from .covariance import MOST_PARTS
from .em import MOST_COLUMNS, MOST_GAPS, Settings
from .factors import Factors
from .model import GaussianModel, Places, Prediction, fit_model
from .rows import Rows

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
        None,
        "GaussianModel the values as they are, or on a log-like scale.",
        choices=("linear", "log"),
    )
    censored: bool | None = option(None, "Whether values go missing because they are low.")
    max_iter: int = option(100, "Most iterations of EM.", minimum=1)
    standard_errors: bool = option(False, "Report a standard error for each fill.")


@dataclass(frozen=True)
class AutoOptions(GaussianOptions):
    local: ClassVar[bool] = True


def sampled_genes(genes: Indexes, samples: int, most: int | None = None) -> Indexes:
    """Places in `genes`: whole segments, one drawn from each equal part of the matrix."""
    count = _sample_size(most or MOST_SAMPLED_GENES, samples)
    if genes.size <= count:
        return np.arange(genes.size)
    edges = segment_edges(genes)
    segments = edges.size - 1
    parts = max(segments * count // genes.size, 1)
    bounds = np.arange(parts + 1) * segments // parts
    drawn = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    return np.concatenate([np.arange(edges[at], edges[at + 1]) for at in drawn])


def whole_segments(genes: int) -> int:
    """The most rows, up to `genes`, that a block may hold; but at least one segment."""
    return max(genes // SEGMENT, 1) * SEGMENT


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
class ChunkModel(KeepsAlignment):
    """A model fitted on the genes `sampled`. A gene's fills depend on it and on its segment alone.

    So it fills chunks of whole segments in any order. Genes lie along the long axis, and are
    numbered as in the user's matrix. `model` is None if there was nothing to fit.
    """

    whole: Survey
    options: GaussianOptions
    clip: bool
    sampled: Indexes
    model: GaussianModel | None = None

    @staticmethod
    def require_memory(whole: Survey, threads: int) -> None:
        """For a matrix that is filled as one chunk."""
        genes, samples = whole.gene_counts.size, whole.sample_counts.size
        missing = 1 - whole.sample_counts.sum() / (genes * samples)
        block = min(genes, BLOCK_CELLS // samples)
        require_memory(
            8 * genes * samples + working_bytes(genes, block, samples, missing, threads),
            "filling this matrix in memory",
            "fill it on disk with impute_blocks, or --memory on the command line",
        )

    @classmethod
    def fit(
        cls,
        sample: Doubles,
        genes: Indexes,
        whole: Survey,
        design: Design,
        transposed: bool,
        options: GaussianOptions,
        clip: bool,
        run: Runtime,
    ) -> "ChunkModel":
        """`sample` holds the rows `genes`, and is used up."""
        # Every worker of a cluster gets the model, so it holds nothing for each gene.
        slim = replace(whole, gene_counts=np.empty(0, np.intp), gene_means=np.empty(0))
        if not has_inner_gaps(whole):
            return cls(slim, options, clip, genes)
        samples = np.flatnonzero(whole.sample_counts)
        model = fit_model(
            sample if samples.size == sample.shape[1] else sample.take(samples, axis=1),
            Places(genes, np.arange(genes.size)),
            (whole.lowest, whole.highest),
            design.take(genes if transposed else samples),
            transposed,
            Settings(options.ridge, options.censored, options.max_iter),
            None if options.scale is None else options.scale == "log",
            options.local,
            # The fills are estimates, not draws: nothing is gained by letting them follow the seed.
            replace(run, seed=0),
        )
        return cls(slim, options, clip, genes, model)

    def fill(self, chunk: Doubles, start: int, run: Runtime, own: Survey | None = None) -> Fill:
        """`chunk` holds the rows from `start` on, and `own` is its survey, if that is at hand."""

        def fill_part(model: GaussianModel, values: Doubles, genes: Indexes) -> Fill:
            filled, counts = np.empty(values.shape), np.zeros(4)
            wanted = self.options.standard_errors
            errors = {"standard_error": np.full(values.shape, np.nan)} if wanted else {}
            for top, rows, places, quiet in self._blocks(model, values, genes, run):
                prediction = model.predict(rows, places, quiet)
                filled[top:].put(rows.gaps, model.scale.inverse(prediction.fills))
                for array in errors.values():
                    array[top:].put(rows.gaps, model.standard_errors(prediction))
                counts += prediction.counts()
            return replace(self.summary(counts), values=filled, per_cell=errors)

        return self._completed(fill_part, chunk, start, run, own)

    def draws(self, chunk: Doubles, start: int, run: Runtime, own: Survey) -> Iterator[Fill]:
        """Random completions of a chunk, without end."""
        rng = run.random(7)
        centres: dict[int, Prediction] = {}

        def draw_part(model: GaussianModel, values: Doubles, genes: Indexes) -> Fill:
            filled = np.empty(values.shape)
            for top, rows, places, _ in self._blocks(model, values, genes, run.quiet()):
                if top not in centres:
                    centres[top] = model.predict(rows, places, run.quiet())
                noise = rng.standard_normal(rows.gaps.size)
                # The local normals move the centres, but the scatter comes from the global one.
                replace(model, local=None).predict(rows, places, run.quiet(), noise)
                filled[top:].put(rows.gaps, model.drawn(centres[top], noise))
            return replace(self.summary(None), values=filled)

        while True:
            yield self._completed(draw_part, chunk, start, run, own)

    def _completed(
        self,
        fill_part: Callable[[GaussianModel, Doubles, Indexes], Fill],
        chunk: Doubles,
        start: int,
        run: Runtime,
        own: Survey | None,
    ) -> Fill:
        assert start % SEGMENT == 0
        own, whole, model = own or survey(chunk, run), self.whole, self.model
        overall = np.average(whole.sample_means, weights=whole.sample_counts)
        means = np.where(own.gene_counts > 0, own.gene_means, overall)
        both = replace(whole, gene_counts=own.gene_counts, gene_means=means)
        genes = start + np.flatnonzero(own.gene_counts)
        if model is None:
            fill = Fill(chunk.copy())
        else:
            problem = Problem(chunk, run)
            fill = on_observed_part(
                lambda part: fill_part(model, part.values, genes), problem, both
            )
        return finished(fill, chunk, both, None, self.clip, run)

    def _blocks(
        self, model: GaussianModel, values: Doubles, genes: Indexes, run: Runtime
    ) -> Iterator[tuple[int, Rows, Places, Runtime]]:
        """A few million cells at a time: the first row, and the rows on the model's scale."""
        edges, count = segment_edges(genes), max(-(-values.size // BLOCK_CELLS), 1)
        cuts = np.unique(edges[np.arange(count + 1) * (edges.size - 1) // count])
        for top, stop in pairwise(map(int, cuts)):
            near = np.minimum(self.sampled.searchsorted(genes[top:stop]), self.sampled.size - 1)
            in_pool = np.where(self.sampled[near] == genes[top:stop], near, -1)
            rows = Rows(model.scale.transform(values[top:stop]))
            yield top, rows, Places(genes[top:stop], in_pool), run if count == 1 else run.quiet()
            if count > 1:
                run.tick("filling", stop, len(values))

    def summary(self, counts: Doubles | None) -> Fill:
        """What the report says of the model, with no values. `counts` are those of all chunks."""
        if (model := self.model) is None:
            return Fill(np.empty((0, 0)))
        chosen = {
            "ridge": model.normal.ridge,
            "scale": "linear" if model.scale.cofactor is None else "log",
            # A limit that acts in part is weighed again when the run is repeated.
            "censored": model.detection is not None and (model.detection.strength == 1 or None),
        }
        return Fill(
            np.empty((0, 0)),
            chosen,
            converged=model.converged,
            iterations=model.iterations,
            details=self._details(model, counts),
            never_seen=None if model.never_seen is None else model.never_seen[None],
            counts=counts,
        )

    def _details(self, model: GaussianModel, counts: Doubles | None) -> dict[str, Any]:
        scale, design = model.scale, model.gaps.design
        # Lengths on the log-like scale are given in log2 units.
        unit = scale.unit / (1 if scale.cofactor is None else log(2))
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
            details["detection_limit"] = float(np.median(scale.inverse(detection.limit)))
            details["detection_softness"] = float(detection.softness * unit)
            details["dropout_rate"] = detection.dropout
        return details
