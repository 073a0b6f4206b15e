"""What the user is told of a fill: warnings, and the report."""

from collections.abc import Container
from dataclasses import asdict
from typing import Any

import numpy as np

from .._system.isa import instruction_set
from ..arrays import Mask
from ..core.matrix import Matrix
from ..core.report import Report, versions
from ..core.runtime import Runtime
from ..core.survey import Survey
from ..core.units import Units
from ..errors import ConvergenceWarning, FallbackWarning, Note, OptionError, some_of, warn_caller
from .problem import Fill


def report_of(
    method: str,
    settings: Any,
    fill: Fill,
    gaps: Mask,
    cautions: list[Warning],
    run: Runtime,
) -> Report:
    return Report(
        method=method,
        parameters=asdict(settings) | fill.chosen,
        filled=gaps,
        fallback=np.zeros(gaps.shape, bool) if fill.fallback is None else fill.fallback,
        converged=fill.converged,
        iterations=fill.iterations,
        details=fill.details,
        per_cell=fill.per_cell,
        warnings=tuple(map(str, cautions)),
        units=fill.units,
        **this_run(run),
    )


def this_run(run: Runtime) -> dict[str, Any]:
    """The fields of a report that tell how it was made."""
    software = {"instruction_set": instruction_set(), "versions": versions()}
    return {"seed": run.seed, "threads": run.threads} | software


def refuse_zeros_of_counts(codes: Container[float], units: Units, survey: Survey) -> None:
    """Filling them from the counts that are left would multiply the mean."""
    if 0 in codes and units.name == "counts" and survey.missing_share > 0.5:
        raise OptionError(
            "missing",
            "cannot be 0 for sparse counts: a zero says that the gene is faint or off, and filling "
            f"{survey.missing_share:.0%} of the cells from the positive counts would raise them "
            "all. Use the counts as they are, or find their programmes. If the values are no "
            "counts, pass `units=linear`",
        )


def warn_of_cautions(
    method: str, constant: float | None, matrix: Matrix, survey: Survey, fill: Fill
) -> list[Warning]:
    cautions: list[Warning] = []
    for axis, (kind, other, counts, name) in enumerate(
        [
            ("gene", "sample", survey.gene_counts, matrix.gene),
            ("sample", "gene", survey.sample_counts, matrix.sample),
        ]
    ):
        if survey.observed_shape[axis] < counts.size:
            empty = [name(int(index)) for index in np.flatnonzero(counts == 0)]
            source = f"{other} means" if constant is None else f"{constant:g}"
            if fill.never_seen is not None and fill.never_seen.shape[axis] == 1:
                source = "low values"
            cautions.append(
                FallbackWarning(
                    f"{len(empty)} {kind}(s) with no observed value, filled with {source}: "
                    + some_of(empty)
                )
            )
    if fill.fallback is not None:
        others = fill.fallback & (survey.gene_counts > 0)[:, None] & (survey.sample_counts > 0)
        if others.any():
            first = matrix.cell(*divmod(int(others.argmax()), others.shape[1]))
            cautions.append(
                FallbackWarning(
                    f"{method} could not fill {others.sum()} cell(s), the first at {first}; "
                    "they got a simpler estimate"
                )
            )
    if fill.units and fill.units.name == "counts" and not survey.missing_share:
        cautions.append(
            Note(
                "nothing was filled: these are counts without gaps, and a count of zero is a "
                "measurement. differential, nmf and classify take counts as they are"
            )
        )
    if not fill.converged:
        cautions.append(
            ConvergenceWarning(
                f"{method} did not converge in {fill.iterations} iterations: raise max_iter"
            )
        )
    for caution in cautions:
        warn_caller(caution)
    return cautions
