"""Check one chunk of a matrix, join the surveys of all, and report on the whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import Floats, Mask
from ...core.codes import refuse_codes, with_gaps_for
from ...core.matrix import Matrix, as_floats, as_matrix, dense_cells
from ...core.report import Report
from ...core.runtime import Runtime
from ...core.survey import Survey
from ..cautions import report_of, warn_of_cautions
from ..gaussian.plan import Plan
from ..named import without_others
from ..problem import Fill


def checked_chunk(cells: Any, start: int, transposed: bool, codes: list[float] | None) -> Floats:
    """Rows from `start` on, or columns if `transposed`, as genes, in float32 or float64.

    The numbers `codes` are gaps. With None, a chunk that seems to hold a code is refused: the
    others could not be made to agree.
    """
    places = [range(start, start + cells.shape[transposed]), range(cells.shape[not transposed])]
    genes, samples = places[::-1] if transposed else places
    matrix = as_matrix(Matrix(as_floats(dense_cells(cells), genes, samples), genes, samples))
    values = matrix.values
    if codes is None:
        refuse_codes(matrix)
    elif codes:
        values = with_gaps_for(values, codes)
    return np.ascontiguousarray(values.T if transposed else values)


def joined_surveys(parts: Sequence[Survey]) -> Survey:
    """The survey of a matrix, from those of its blocks in order."""
    counts = np.sum([part.sample_counts for part in parts], axis=0)
    sums = np.sum([part.sample_means * part.sample_counts for part in parts], axis=0)
    overall = sums.sum() / max(counts.sum(), 1)
    gene_counts = np.concatenate([part.gene_counts for part in parts])
    return Survey(
        gene_counts,
        np.where(gene_counts > 0, np.concatenate([part.gene_means for part in parts]), overall),
        counts,
        np.where(counts > 0, sums / np.maximum(counts, 1), overall),
        min(part.lowest for part in parts),
        max(part.highest for part in parts),
    )


def report_of_chunks(
    method: str, plan: Plan, options: Any, summary: Fill, named: Mask | None, run: Runtime
) -> tuple[Report, Survey]:
    """Warn, and give a report that has no arrays, with the survey of the matrix as it was given."""
    whole = plan.survey.transposed() if plan.transposed else plan.survey
    summary = summary.transposed() if plan.transposed else summary
    unnamed = Matrix(np.empty((0, 0)))
    cautions = warn_of_cautions(method, None, unnamed, without_others(whole, named), summary)
    return report_of(method, options, summary, np.empty((0, 0), bool), cautions, run), whole
