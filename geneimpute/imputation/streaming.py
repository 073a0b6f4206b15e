"""Fill a matrix on disk, a block at a time, under a memory budget."""

import mmap
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import lcm
from typing import Any

import numpy as np

from ..arrays import Doubles, Indexes
from ..design import Design
from ..errors import InputError, OptionError
from ..matrix import Matrix
from ..memory import available_memory, require_memory, size_in_words
from ..normal.adjacent import STRETCH
from ..options import Option
from ..runtime import Progress, Runtime, running
from ..survey import Survey, survey
from .api import report_of, warn_of_cautions
from .blocks import BlockModel, checked_block, genes_to_fit, joined_surveys
from .filler import BLOCK_CELLS, MOST_SAMPLED_GENES, whole_stretches, working_bytes
from .gaussian import normal_method_named
from .table import DEFAULT_METHOD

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
    groups: Sequence[Any] | None = None,
    batches: Sequence[Any] | None = None,
    clip: bool = True,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the completion of `source` into `out`, and return the facts of `Report.to_dict`.

    source, out: genes x samples arrays that can be sliced, such as np.memmap, Zarr and h5py's.
    method: auto or gaussian. The fills are those of `impute`, unless the budget is so tight that
        the model must be fitted on fewer genes.
    memory: what the job may add to the process, in bytes or as text such as "500M" or "2GB".
        By default, what is available.
    errors: a third array, which receives the standard errors.
    """
    chosen = normal_method_named(method)
    settings = chosen.settings(options)
    if settings.standard_errors and errors is None:
        raise OptionError("errors", "must be an array that can receive the standard errors")
    settings = replace(settings, standard_errors=errors is not None)
    clip = Option("clip", bool).check(clip)
    _check_arrays(source, {"out": out} | ({} if errors is None else {"errors": errors}))
    names = Matrix(np.empty((0, source.shape[1])))
    design = Design.of(names, groups, batches)
    stored = _Stored(source)

    with running(threads, seed, progress) as run:
        budget = _Budget(memory, stored.genes, stored.samples, run.threads)
        blocks = stored.blocks("surveying", budget.block_genes(0), run)
        found = joined_surveys([survey(block, run) for _, block in blocks])
        missing = 1 - found.sample_counts.sum() / (stored.genes * stored.samples)
        genes = genes_to_fit(found, run, budget.sampled_genes(missing))
        sample = stored.rows(genes, budget.block_genes(0), run)
        model = BlockModel.fit(sample, genes, found, design, stored.turned, settings, clip, run)
        del sample

        counts = np.zeros(4)
        for start, block in stored.blocks("filling", budget.block_genes(missing), run):
            fill = model.fill(block, start, run.quiet())
            stored.write(out, start, fill.values)
            if errors is not None:
                stored.write(errors, start, fill.standard_errors())
            counts += 0 if fill.counts is None else fill.counts
            del fill

    summary = model.summary(stored.turned, counts)
    found = found.turned() if stored.turned else found
    cautions = warn_of_cautions(chosen, names, found, summary)
    report = report_of(chosen, settings, summary, np.empty((0, 0), bool), cautions, run)
    return report.to_dict() | _counts(found)


def _counts(found: Survey) -> dict[str, int]:
    genes, samples = found.gene_counts.size, found.sample_counts.size
    seen = np.count_nonzero(found.gene_counts) * np.count_nonzero(found.sample_counts)
    return {
        "genes": genes,
        "samples": samples,
        "filled_cells": genes * samples - int(found.sample_counts.sum()),
        "fallback_cells": genes * samples - int(seen),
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
        both = isinstance(array, np.ndarray) and isinstance(source, np.ndarray)
        if array is source or (both and np.may_share_memory(array, source)):
            raise OptionError(
                name, "is the source itself, which a stopped job would leave half filled"
            )


class _Budget:
    """How many genes may be held at a time. It refuses a job that cannot fit."""

    def __init__(self, memory: int | str | None, genes: int, samples: int, threads: int) -> None:
        self.genes, self.samples, self.threads = genes, samples, threads
        self.given = memory is not None
        self.total = available_memory() if memory is None else _bytes_in(memory)
        self.sampled_genes(0)

    def _needed(self, fitted: int, filled: int, missing: float) -> float:
        working = working_bytes(fitted, filled, self.samples, missing, self.threads)
        return working + SURVEY_BYTES_PER_GENE * self.genes

    def sampled_genes(self, missing: float) -> int:
        self.fitted = min(MOST_SAMPLED_GENES, self.genes)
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
        genes = max(BLOCK_CELLS // self.samples, 1)
        while genes > STRETCH and self._needed(self.fitted, genes, missing) > self.total:
            genes = genes * 7 // 8
        return genes


def _bytes_in(memory: int | str) -> float:
    """Units are powers of 1024, as SLURM's are."""
    parts = re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)(?:i?b)?", str(memory).strip().lower())
    if parts is None:
        raise OptionError("memory", f"must be a size such as 500M or 2GB, not {memory!r}")
    return float(parts[1]) * UNITS[parts[2]]


@dataclass(frozen=True)
class _Stored:
    """An array on disk, seen with its long axis as the genes."""

    array: Any

    @property
    def turned(self) -> bool:
        return bool(self.array.shape[0] < self.array.shape[1])

    @property
    def genes(self) -> int:
        return int(max(self.array.shape))

    @property
    def samples(self) -> int:
        return int(min(self.array.shape))

    def _span(self, start: int, size: int) -> tuple[slice, slice]:
        span = slice(start, min(start + size, self.genes))
        return (slice(None), span) if self.turned else (span, slice(None))

    def blocks(self, stage: str, size: int, run: Runtime) -> Iterator[tuple[int, Doubles]]:
        # Whole chunks where they fit, so that none is decompressed twice.
        chunk = (getattr(self.array, "chunks", None) or (1, 1))[self.turned]
        both = lcm(chunk, STRETCH)
        size = size // both * both or whole_stretches(size)
        for start in range(0, self.genes, size):
            yield start, checked_block(self.array[self._span(start, size)], start, self.turned)
            _release(self.array)
            run.tick(stage, min(start + size, self.genes), self.genes)

    def rows(self, genes: Indexes, size: int, run: Runtime) -> Doubles:
        rows = np.empty((genes.size, self.samples))
        for start, block in self.blocks("sampling", size, run):
            within = slice(*genes.searchsorted([start, start + len(block)]))
            rows[within] = block[genes[within] - start]
        return rows

    def write(self, target: Any, start: int, block: Doubles) -> None:
        target[self._span(start, len(block))] = block.T if self.turned else block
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
