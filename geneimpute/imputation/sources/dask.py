"""`impute` on a Dask array. Its tasks run wherever Dask would run them; none holds the whole."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from ..._system.isa import isa_code
from ..._system.memory import require_memory
from ..._system.threads import thread_count
from ...arrays import Floats, Indexes, Mask
from ...core.codes import Missing, checked_codes
from ...core.design import Design, Labels
from ...core.intake import intake
from ...core.matrix import Matrix, float_type
from ...core.report import Report
from ...core.runtime import Runtime, running
from ...core.survey import Survey, survey
from ...core.units import Units
from ...errors import InputError
from ..cautions import refuse_zeros_of_counts
from ..gaussian.fit import fit
from ..gaussian.model import GaussianModel
from ..gaussian.plan import GaussianOptions, Plan, orientations, sample_size, working_bytes
from ..gaussian.rows import SEGMENT
from ..method import Method
from ..named import Genes, named_rows, over_chunk
from .chunks import checked_chunk, joined_surveys, report_of_chunks

# Dask ships py.typed, but leaves most of these without annotations.
lazily: Any = delayed
arrays: Any = da


@dataclass(frozen=True)
class _Tasks:
    """What every task knows. Chunks are cut across the model's rows, which count as genes."""

    transposed: bool
    codes: list[float] | None
    threads: int | None
    chunks: int
    isa: int

    @contextmanager
    def running(self, alone: bool = False) -> Iterator[Runtime]:
        """A worker uses the caller's instruction set, or the widest that it has."""
        # Dask runs the chunks side by side already.
        with running(
            self.threads or max(thread_count() // (1 if alone else self.chunks), 1)
        ) as run:
            yield replace(run, isa=min(self.isa, isa_code()))

    def survey(self, cells: Any, start: int) -> Survey:
        with self.running() as run:
            return survey(checked_chunk(cells, start, self.transposed, self.codes), run)

    def require_memory(self, genes: int, samples: int, missing: float, itemsize: int) -> None:
        """A task, since it is a worker that must hold the fit, and beside it the sample's parts."""
        with self.running(alone=True) as run:
            needed = working_bytes(genes, 0, samples, missing, run.threads, itemsize)
        needed += sample_size(genes, samples) * samples * itemsize
        remedy = "give the workers more memory, or use impute_blocks, which fits on fewer genes"
        require_memory(needed, "fitting a model to this array", remedy, _worker_limit())

    def take(self, cells: Any, start: int, genes: Indexes) -> Floats:
        return checked_chunk(cells, start, self.transposed, self.codes or [])[genes - start]

    def fit(self, plan: Plan, parts: list[Floats]) -> GaussianModel | None:
        with self.running(alone=True) as run:
            return fit(plan, np.concatenate(parts), np.arange(plan.genes.size), run)

    def gaps(self, cells: Any) -> Mask:
        return np.isnan(checked_chunk(cells, 0, False, self.codes or []))

    def fill(
        self, cells: Any, model: GaussianModel, named: Mask | None, block_info: Any = None
    ) -> Floats:
        """The chunk's completion and, if wanted, its standard errors, one above the other."""
        start = block_info[0]["array-location"][self.transposed][0]
        with self.running() as run:
            chunk = checked_chunk(cells, start, self.transposed, self.codes or [])
            fill = model.fill(
                chunk, start, run, None, over_chunk(named, start, len(chunk), self.transposed)
            )
        layers = fill.values[None]
        if model.options.standard_errors:
            layers = np.stack([fill.values, fill.standard_errors()], dtype=chunk.dtype)
        return layers.transpose(0, 2, 1) if self.transposed else layers


def _worker_limit() -> float:
    """The memory past which a worker of a cluster is killed."""
    if (distributed := sys.modules.get("distributed")) is not None:
        with suppress(ValueError):  # this is no worker
            return float(distributed.get_worker().memory_manager.memory_limit or math.inf)
    return math.inf


class _InDask:
    """A Dask array, cut into chunks of whole segments."""

    def __init__(
        self, X: Any, codes: list[float] | None, transposed: bool, threads: int | None, isa: int
    ) -> None:
        self.transposed = transposed
        axis = int(self.transposed)
        cut = X if X.numblocks[1 - axis] == 1 else X.rechunk({axis: "auto", 1 - axis: -1})
        # Each cut moves down to the start of its segment, on all of which a gene's fills depend.
        self.starts = np.unique(
            np.cumsum([0, *cut.chunks[axis][:-1]]) // SEGMENT * SEGMENT
        ).tolist()
        self.cut = cut.rechunk({axis: tuple(np.diff(self.starts, append=X.shape[axis]).tolist())})
        self.tasks = _Tasks(self.transposed, codes, threads, self.cut.npartitions, isa)
        delayed_chunks = self.cut.to_delayed(optimize_graph=False).ravel()
        self.chunks = list(zip(delayed_chunks, self.starts, strict=True))

    def survey(self, run: Runtime) -> Survey:
        run.tick("surveying and fitting", 0, 2)
        parts = [lazily(self.tasks.survey)(*chunk) for chunk in self.chunks]
        return lazily(joined_surveys)(parts).compute()

    def fit(self, plan: Plan, run: Runtime) -> Any:
        """The model, which is left on the cluster."""
        survey, genes = plan.survey, plan.genes
        sizes = survey.gene_counts.size, survey.sample_counts.size
        itemsize = np.dtype(float_type(self.cut.dtype)).itemsize
        lazily(self.tasks.require_memory)(*sizes, survey.missing_share, itemsize).compute()
        run.tick("surveying and fitting", 1, 2)
        wanted = zip(self.chunks, np.split(genes, genes.searchsorted(self.starts[1:])), strict=True)
        parts = [lazily(self.tasks.take)(*chunk, rows) for chunk, rows in wanted if rows.size]
        return lazily(self.tasks.fit)(lazily(plan, traverse=False), parts).persist()


def impute_dask_array(
    X: Any,
    method: Method[Any],
    settings: Any,
    labels: tuple[Labels, Labels],
    genes: Genes,
    units: str | None,
    missing: Missing,
    clip: bool,
    threads: int | None,
    run: Runtime,
) -> tuple[Any, Report]:
    """Survey and fit now, so that errors and warnings come now; fill when it is computed."""
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"expected a matrix of genes x samples, not an array of shape {X.shape}")
    design = Design.of(Matrix(np.empty((0, X.shape[1]))), *labels)
    named = named_rows(genes, None, X.shape[0])
    if not isinstance(settings, GaussianOptions):
        # A method that needs all the genes at once runs in this process.
        job, remedy = f"gathering this array for {method.name}", "use auto, which works in blocks"
        require_memory(2 * X.nbytes, job, remedy)
        matrix = intake(X.compute(), units, missing)
        gathered, report = method.impute(matrix, design, settings, clip, run, named)
        return arrays.from_array(gathered, X.chunks, name=False), report()

    codes = None if missing is None else checked_codes(missing)
    for transposed, tried in orientations(X.shape, settings):
        source = _InDask(X, codes, transposed, threads, run.isa)
        plan = Plan.of(source.survey(run), design, Units.given(units), transposed, tried, clip)
        model = source.fit(plan, run)
        if lazily(bool)(model).compute():
            break
    # Only filling every chunk would count the gaps by cause.
    summary = model.summary(None).compute()
    run.tick("surveying and fitting", 2, 2)
    refuse_zeros_of_counts(codes or (), summary.units, plan.survey)
    facts, whole = report_of_chunks(method.name, plan, settings, summary, named, run)

    chunks = (1 + settings.standard_errors,), *source.cut.chunks
    meta = np.empty((0, 0, 0), float_type(X.dtype))
    layers = arrays.map_blocks(
        source.tasks.fill, source.cut, model, lazily(named), new_axis=0, chunks=chunks, meta=meta
    )
    errors = {"standard_error": layers[1].rechunk(X.chunks)} if settings.standard_errors else {}
    gaps = source.cut.map_blocks(source.tasks.gaps, meta=np.empty((0, 0), bool)).rechunk(X.chunks)
    empty_genes = arrays.from_array(whole.gene_counts == 0, (X.chunks[0],))
    empty_samples = arrays.from_array(whole.sample_counts == 0, (X.chunks[1],))
    fallback = empty_genes[:, None] | empty_samples
    if named is not None:
        rows = arrays.from_array(named, (X.chunks[0],))[:, None]
        gaps, fallback = gaps & rows, fallback & rows
    facts = replace(facts, filled=gaps, fallback=fallback, per_cell=errors)
    return layers[0].rechunk(X.chunks), facts
