"""Fill a matrix on disk, a chunk at a time, under a memory budget."""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import lcm
from typing import Any

import numpy as np

from ..._system.memory import available_memory, require_memory, size_in_words
from ...arrays import Floats, Indexes, Mask
from ...core.codes import Missing, checked_codes
from ...core.design import Design, Labels
from ...core.matrix import Matrix, float_type
from ...core.runtime import Progress, Runtime, running
from ...core.survey import Survey, survey
from ...core.units import Units
from ...errors import InputError, OptionError
from ..cautions import refuse_zeros_of_counts
from ..gaussian.fit import fit
from ..gaussian.plan import Plan, block_genes, orientations, sample_size, working_bytes
from ..gaussian.rows import SEGMENT
from ..named import Genes, named_rows, over_chunk
from ..problem import CLIP
from ..table import CHUNKED_METHODS, DEFAULT_METHOD
from .chunks import checked_chunk, joined_surveys, report_of_chunks

# A tight budget shrinks the sample that the model is fitted on, but not below this.
FEWEST_SAMPLED_GENES = 8192
SURVEY_BYTES_PER_GENE = 24
UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def impute_blocks(
    source: Any,
    out: Any,
    method: str = DEFAULT_METHOD,
    *,
    memory: int | str | None = None,
    errors: Any = None,
    groups: Labels = None,
    batches: Labels = None,
    genes: Genes = None,
    units: str | None = None,
    missing: Missing = None,
    clip: bool = True,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Fill a matrix that is larger than memory, from one array on disk into another.

    Parameters
    ----------
    source, out : arrays of genes x samples
        Any that can be sliced, such as np.memmap, Zarr's and h5py's.
    method : {"auto", "gaussian"}
        The fills are those of `impute`, unless the budget is so tight that the model must be
        fitted on fewer genes.
    memory : int or str, optional
        What the job may add to the process: bytes, or text such as "500M". By default, all.
    errors : array, optional
        A third array, which receives the standard errors.
    groups, batches, genes, units, missing, clip, threads, seed, progress, **options
        As for `impute`, except that a number which seems to mark gaps must be named.

    Returns
    -------
    dict
        The facts of `Report.to_dict`.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> source = np.random.default_rng(0).normal(size=(100, 5))
    >>> source[0, 0] = np.nan
    >>> gi.impute_blocks(source, np.empty((100, 5)), memory="500M")["filled_cells"]
    1
    """
    chosen = CHUNKED_METHODS.named(method)
    settings = chosen.settings(options)
    if settings.standard_errors and errors is None:
        raise OptionError("errors", "must be an array that can receive the standard errors")
    settings = replace(settings, standard_errors=errors is not None)
    clip = CLIP.check(clip)
    _check_arrays(source, {"out": out} | ({} if errors is None else {"errors": errors}))
    design = Design.of(Matrix(np.empty((0, source.shape[1]))), groups, batches)
    named = named_rows(genes, None, source.shape[0])
    stated = Units.given(units)
    codes = None if missing is None else checked_codes(missing)

    with running(threads, seed, progress) as run:
        itemsize = np.dtype(float_type(source.dtype)).itemsize
        for transposed, tried in orientations(source.shape, settings):
            length, samples = source.shape[::-1] if transposed else source.shape
            budget = _Budget(memory, length, samples, itemsize, run.threads)
            stored = _OnDisk(source, transposed, budget, codes)
            whole = stored.survey(run)
            # The survey has looked for codes that were not named, so later passes need not.
            stored = replace(stored, codes=codes or [])
            most = budget.sampled_genes(whole.missing_share)
            plan = Plan.of(whole, design, stated, transposed, tried, clip, most)
            if model := fit(plan, stored.gather(plan.genes, run), np.arange(plan.genes.size), run):
                break
        assert model is not None
        refuse_zeros_of_counts(codes or (), model.units, whole)
        counts, converged = np.zeros(4), True
        for start, chunk in stored.chunks("filling", whole.missing_share, run):
            cells = over_chunk(named, start, len(chunk), stored.transposed)
            fill = model.fill(chunk, start, run.quiet(), None, cells)
            stored.write(out, start, fill.values)
            if errors is not None:
                stored.write(errors, start, fill.standard_errors())
            counts += 0 if fill.counts is None else fill.counts
            converged &= fill.converged
            del fill

    summary = model.summary(counts, not converged)
    report, whole = report_of_chunks(chosen.name, plan, settings, summary, named, run)
    return report.to_dict() | _counts(whole, named)


def _counts(found: Survey, named: Mask | None) -> dict[str, int]:
    counts = found.gene_counts if named is None else found.gene_counts[named]
    samples = found.sample_counts.size
    seen = np.count_nonzero(counts) * np.count_nonzero(found.sample_counts)
    return {
        "genes": found.gene_counts.size,
        "samples": samples,
        "filled_cells": counts.size * samples - int(counts.sum()),
        "fallback_cells": counts.size * samples - int(seen),
    }


def _check_arrays(source: Any, outputs: dict[str, Any]) -> None:
    shape = getattr(source, "shape", ())
    if len(shape) != 2 or 0 in shape or not hasattr(source, "dtype"):
        raise InputError(f"expected an array of genes x samples, not one of shape {shape}")
    needed = np.dtype(np.float32 if source.dtype.kind == "f" else np.float64)
    needed = np.promote_types(needed, source.dtype) if source.dtype.kind == "f" else needed
    for name, array in outputs.items():
        if getattr(array, "shape", None) != shape:
            raise OptionError(name, f"must be an array of the source's shape, {shape}")
        if array.dtype.kind != "f" or (name == "out" and array.dtype.itemsize < needed.itemsize):
            raise OptionError(name, f"holds {array.dtype}, but the values need {needed}")
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            raise OptionError(name, "is read-only")
        if _overlap(array, source):
            raise OptionError(
                name, "is the source itself, which a stopped job would leave half filled"
            )
    if _overlap(outputs["out"], outputs.get("errors")):
        raise OptionError("errors", "is the same array as `out`: give each its own")


def _overlap(one: Any, other: Any) -> bool:
    in_memory = isinstance(one, np.ndarray) and isinstance(other, np.ndarray)
    return one is other or (in_memory and np.shares_memory(one, other))


class _Budget:
    """How many genes may be held at a time. It refuses a job that cannot fit."""

    def __init__(
        self,
        memory: int | str | None,
        genes: int,
        samples: int,
        itemsize: int,
        threads: int,
    ) -> None:
        self.genes, self.samples, self.itemsize, self.threads = genes, samples, itemsize, threads
        self.given = memory is not None
        self.total = available_memory() if memory is None else _bytes_in(memory)
        self.sampled_genes(0)

    def _needed(self, fitted: int, filled: int, missing: float) -> float:
        working = working_bytes(fitted, filled, self.samples, missing, self.threads, self.itemsize)
        return working + SURVEY_BYTES_PER_GENE * self.genes

    def sampled_genes(self, missing: float) -> int:
        self.fitted = sample_size(self.genes, self.samples)
        while (needed := self._needed(self.fitted, 0, missing)) > self.total:
            if self.fitted <= FEWEST_SAMPLED_GENES:
                if self.given:
                    raise OptionError(
                        "memory", f"must be at least {size_in_words(needed + 1e6)} for this matrix"
                    )
                require_memory(needed, "filling this matrix in blocks", "give the job more memory")
                break
            self.fitted = max(self.fitted * 7 // 8, FEWEST_SAMPLED_GENES)
        return self.fitted

    def block_genes(self, missing: float) -> int:
        genes = block_genes(self.samples, self.threads)
        while genes > SEGMENT and self._needed(self.fitted, genes, missing) > self.total:
            genes = genes * 7 // 8
        return genes


def _bytes_in(memory: int | str) -> float:
    """Units are powers of 1024, as SLURM's are."""
    parts = re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)(?:i?b)?", str(memory).strip().lower())
    if parts is None:
        raise OptionError("memory", f"must be a size such as 500M or 2GB, not {memory!r}")
    return float(parts[1]) * UNITS[parts[2]]


@dataclass(frozen=True)
class _OnDisk:
    """An array on disk, whose rows are the genes or, if `transposed`, whose columns are."""

    array: Any
    transposed: bool
    budget: _Budget
    codes: list[float] | None

    def _span(self, start: int, size: int) -> tuple[slice, slice]:
        span = slice(start, min(start + size, self.budget.genes))
        return (slice(None), span) if self.transposed else (span, slice(None))

    def chunks(
        self, stage: str, missing: float, run: Runtime, holding: Indexes | None = None
    ) -> Iterator[tuple[int, Floats]]:
        """Each with its first row: all of them, or those `holding` one of these rows."""
        size, genes = self.budget.block_genes(missing), self.budget.genes
        # The store's own chunks whole, where they fit, so that none is decompressed twice.
        stored = (getattr(self.array, "chunks", None) or (1, 1))[self.transposed]
        both = lcm(int(np.max(stored)), SEGMENT)
        size = size // both * both or max(size // SEGMENT, 1) * SEGMENT
        starts = np.arange(0, genes, size) if holding is None else np.unique(holding // size) * size
        for start in starts.tolist():
            cells = self.array[self._span(start, size)]
            yield start, checked_chunk(cells, start, self.transposed, self.codes)
            del cells
            _release(self.array)
            run.tick(stage, min(start + size, genes), genes)

    def survey(self, run: Runtime) -> Survey:
        return joined_surveys([survey(chunk, run) for _, chunk in self.chunks("surveying", 0, run)])

    def gather(self, genes: Indexes, run: Runtime) -> Floats:
        rows = np.empty((genes.size, self.budget.samples), float_type(self.array.dtype))
        for start, chunk in self.chunks("sampling", 0, run, genes):
            within = slice(*genes.searchsorted([start, start + len(chunk)]))
            rows[within] = chunk[genes[within] - start]
        return rows

    def write(self, target: Any, start: int, chunk: Floats) -> None:
        target[self._span(start, len(chunk))] = chunk.T if self.transposed else chunk
        _release(target)


def _release(array: Any) -> None:
    """Hand a mapped file's pages back to the system's cache: they count as the process's memory."""
    mapping = array
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    # A copy-on-write map would lose its changes.
    shared = isinstance(array, np.memmap) and array.mode != "c"
    if shared and isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)
