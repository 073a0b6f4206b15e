"""`impute` on a Dask array. Its tasks run wherever Dask would run them; none holds the whole."""

from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from ..arrays import Doubles, Indexes
from ..design import Design
from ..errors import InputError
from ..isa import isa_code
from ..matrix import Matrix, float_type
from ..memory import require_memory
from ..normal.adjacent import STRETCH
from ..runtime import Runtime, running
from ..survey import Survey, survey
from ..threads import thread_count
from .api import impute, report_of, warn_of_cautions
from .blocks import BlockModel, checked_block, genes_to_fit, joined_surveys
from .filler import GaussianOptions
from .method import Fill, Method
from .report import Report

# Dask ships py.typed, but leaves most of these without annotations.
lazily: Any = delayed
arrays: Any = da


@dataclass(frozen=True)
class _Tasks:
    """What every task knows. Blocks are cut across the long axis, whose lines count as genes."""

    turned: bool
    threads: int | None
    blocks: int
    isa: int
    seed: int

    def runtime(self, run: Runtime) -> Runtime:
        """A worker uses the caller's instruction set, or the widest that it has."""
        return replace(run, isa=min(self.isa, isa_code()))

    def block_threads(self) -> int:
        # Dask runs the blocks side by side already.
        return self.threads or max(thread_count() // self.blocks, 1)


def impute_dask_array(
    X: Any,
    method: Method[Any],
    settings: Any,
    labels: tuple[Any, Any],
    clip: bool,
    threads: int | None,
    run: Runtime,
) -> tuple[Any, Report]:
    """Survey and fit now, so that errors and warnings come now; fill when it is computed."""
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"expected a matrix of genes x samples, not an array of shape {X.shape}")
    if not isinstance(settings, GaussianOptions):
        return _gathered(X, method, settings, labels, clip, run)

    names = Matrix(np.empty((0, X.shape[1])))
    axis = int(X.shape[0] < X.shape[1])
    design = lazily(Design.of(names, *labels), traverse=False)
    cut = X if X.numblocks[1 - axis] == 1 else X.rechunk({axis: "auto", 1 - axis: -1})
    # Each cut moves down to the start of its stretch, since a gene's fills depend on all of that.
    edges = np.unique(np.cumsum([0, *cut.chunks[axis][:-1]]) // STRETCH * STRETCH)
    cut = cut.rechunk({axis: tuple(np.diff(edges, append=cut.shape[axis]).tolist())})
    tasks = _Tasks(bool(axis), threads, cut.npartitions, run.isa, run.seed)
    # As a plain argument, Dask would take the dataclass apart and rebuild it in every task.
    shared = lazily(tasks, traverse=False)
    starts = np.cumsum([0, *cut.chunks[axis]]).tolist()
    blocks = list(zip(cut.to_delayed(optimize_graph=False).ravel(), starts, strict=False))

    run.tick("surveying and fitting", 0, 2)
    whole = lazily(joined_surveys)([lazily(_survey)(*block, shared) for block in blocks]).persist()
    found: Survey = whole.compute()
    run.tick("surveying and fitting", 1, 2)
    genes = genes_to_fit(found, run)
    wanted = np.split(genes, genes.searchsorted(starts[1:-1]))
    sample = [
        lazily(_take)(*block, rows, shared)
        for block, rows in zip(blocks, wanted, strict=True)
        if rows.size
    ]
    options = lazily(settings, traverse=False)
    model = lazily(_fit)(sample, genes, whole, design, options, clip, shared).persist()
    summary = lazily(_summary)(model, tasks.turned).compute()
    run.tick("surveying and fitting", 2, 2)

    layers = arrays.map_blocks(
        _fill,
        cut,
        model,
        shared,
        new_axis=0,
        chunks=((1 + settings.standard_errors,), *cut.chunks),
        meta=np.empty((0, 0, 0)),
    )
    filled = layers[0].astype(float_type(X.dtype)).rechunk(X.chunks)
    found = found.turned() if tasks.turned else found
    summary = replace(
        summary,
        per_cell={"standard_error": layers[1].rechunk(X.chunks)}
        if settings.standard_errors
        else {},
    )
    cautions = warn_of_cautions(method, names, found, summary)
    gaps = arrays.isnan(arrays.ma.filled(X.astype(np.float64), np.nan))
    empty_genes = arrays.from_array(found.gene_counts == 0, (X.chunks[0],))
    empty_samples = arrays.from_array(found.sample_counts == 0, (X.chunks[1],))
    summary = replace(summary, fallback=empty_genes[:, None] | empty_samples)
    return filled, report_of(method, settings, summary, gaps, cautions, run)


def _gathered(
    X: Any,
    method: Method[Any],
    settings: Any,
    labels: tuple[Any, Any],
    clip: bool,
    run: Runtime,
) -> tuple[Any, Report]:
    """A method that needs all the genes at once runs in this process."""
    require_memory(
        2 * X.nbytes, f"gathering this array for {method.name}", "use auto, which works in blocks"
    )
    filled, report = impute(
        X.compute(),
        method.name,
        groups=labels[0],
        batches=labels[1],
        clip=clip,
        threads=run.threads,
        seed=run.seed,
        progress=run.progress,
        return_report=True,
        **vars(settings),
    )
    return arrays.from_array(filled, X.chunks, name=False), report


def _survey(cells: Any, start: int, tasks: _Tasks) -> Survey:
    with running(tasks.block_threads()) as run:
        return survey(checked_block(cells, start, tasks.turned), tasks.runtime(run))


def _take(cells: Any, start: int, genes: Indexes, tasks: _Tasks) -> Doubles:
    return checked_block(cells, start, tasks.turned)[genes - start]


def _fit(
    sample: list[Doubles],
    genes: Indexes,
    found: Survey,
    design: Design,
    options: GaussianOptions,
    clip: bool,
    tasks: _Tasks,
) -> BlockModel:
    with running(tasks.threads, tasks.seed) as run:
        rows = np.concatenate(sample)
        return BlockModel.fit(
            rows, genes, found, design, tasks.turned, options, clip, tasks.runtime(run)
        )


def _summary(model: BlockModel, turned: bool) -> Fill:
    # Only filling every block would count the gaps by cause.
    return model.summary(turned, None)


def _fill(cells: Any, model: BlockModel, tasks: _Tasks, block_info: Any = None) -> Doubles:
    """The block's completion and, if wanted, its standard errors, one above the other."""
    start = block_info[0]["array-location"][tasks.turned][0]
    with running(tasks.block_threads(), tasks.seed) as run:
        fill = model.fill(checked_block(cells, start, tasks.turned), start, tasks.runtime(run))
    layers = fill.values[None]
    if model.options.standard_errors:
        layers = np.stack([fill.values, fill.standard_errors()])
    return layers.transpose(0, 2, 1) if tasks.turned else layers
