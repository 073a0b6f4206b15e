"""The `impute` function."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ..arrays import Mask
from ..codes import Missing, without_codes
from ..containers import library_of
from ..design import Design
from ..errors import ConvergenceWarning, FallbackWarning, some_of
from ..isa import instruction_set
from ..matrix import Matrix, as_matrix
from ..options import Option
from ..runtime import Progress, Runtime, running
from ..survey import Survey
from .method import Fill, Method, Problem
from .report import Report, versions
from .rules import complete
from .table import DEFAULT_METHOD, method_named


def impute(
    X: Any,
    method: str = DEFAULT_METHOD,
    *,
    groups: Sequence[Any] | None = None,
    batches: Sequence[Any] | None = None,
    missing: Missing = None,
    clip: bool = True,
    layer: str | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    return_report: bool = False,
    **options: Any,
) -> Any:
    """Fill the gaps of a genes x samples matrix.

    Returns a new object of the kind given, with its labels; float32 stays float32, and observed
    values come back bit for bit. The result is the same at any thread count.

    X: an array, a pandas or polars frame, or AnnData (samples in rows), with NaN for gaps.
        For a Dask array, see docs/clusters.md.
    method: a name from docs/imputation.md, which also lists each method's `options`.
    groups: one label per sample, for its biological condition. auto and gaussian use them.
    batches: the same, for its platform, plex or study. By default they are found from the gaps.
    missing: numbers that mark gaps, besides NaN. By default they are looked for; [] says none do.
    clip: keep non-negative data non-negative, and data within [0, 1] within it.
    layer: the AnnData layer to fill in place of X.
    threads: by default, as many as `thread_count()` finds.
    progress: called with (stage, done, total) as the work advances.
    return_report: return `(filled, Report)`.
    """
    chosen = method_named(method)
    settings = chosen.settings(options)
    clip = Option("clip", bool).check(clip)
    if library_of(X) == "dask" and layer is None:
        from .dask_arrays import impute_dask_array

        with running(threads, seed, progress) as run:
            results = impute_dask_array(X, chosen, settings, (groups, batches), clip, threads, run)
        return results if return_report else results[0]

    matrix = without_codes(as_matrix(X, layer), missing)
    with running(threads, seed, progress) as run:
        values = matrix.values.astype(np.float64, copy=False)
        problem = Problem(values, run, Design.of(matrix, groups, batches))
        fill = complete(chosen, problem, settings, clip)

    cautions = warn_of_cautions(chosen, matrix, problem.survey, fill)
    filled = matrix.wrap(fill.values.astype(matrix.values.dtype, copy=False))
    if not return_report:
        return filled
    return filled, report_of(chosen, settings, fill, np.isnan(values), cautions, run)


def report_of(
    method: Method[Any],
    settings: Any,
    fill: Fill,
    gaps: Mask,
    cautions: list[Warning],
    run: Runtime,
) -> Report:
    return Report(
        method=method.name,
        parameters=asdict(settings) | fill.chosen,
        filled=gaps,
        fallback=np.zeros(gaps.shape, bool) if fill.fallback is None else fill.fallback,
        converged=fill.converged,
        iterations=fill.iterations,
        details=fill.details,
        per_cell=fill.per_cell,
        warnings=tuple(map(str, cautions)),
        seed=run.seed,
        threads=run.threads,
        instruction_set=instruction_set(),
        versions=versions(),
    )


def warn_of_cautions(
    method: Method[Any], matrix: Matrix, found: Survey, fill: Fill
) -> list[Warning]:
    cautions: list[Warning] = []
    for axis, (kind, other, counts, name) in enumerate(
        [
            ("gene", "sample", found.gene_counts, matrix.gene),
            ("sample", "gene", found.sample_counts, matrix.sample),
        ]
    ):
        if empty := [name(int(index)) for index in np.flatnonzero(counts == 0)]:
            source = f"{other} means" if method.constant is None else f"{method.constant:g}"
            if fill.never_seen is not None and fill.never_seen.shape[axis] == 1:
                source = "low values"
            cautions.append(
                FallbackWarning(
                    f"{len(empty)} {kind}(s) with no observed value, filled with {source}: "
                    + some_of(empty)
                )
            )
    if fill.fallback is not None:
        others = fill.fallback & (found.gene_counts > 0)[:, None] & (found.sample_counts > 0)
        if others.any():
            first = matrix.cell(*divmod(int(others.argmax()), others.shape[1]))
            cautions.append(
                FallbackWarning(
                    f"{method.name} could not fill {others.sum()} cell(s), the first at {first}; "
                    "they got a simpler estimate"
                )
            )
    if not fill.converged:
        cautions.append(
            ConvergenceWarning(
                f"{method.name} did not converge in {fill.iterations} iterations: raise max_iter"
            )
        )
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    return cautions
