"""Settle once what a matrix's numbers are, and which of them are gaps.

The user's word comes first, the file's second, and the values last. The result carries its `units`
and `codes`, and no later step guesses again.
"""

from dataclasses import replace
from typing import Any

from ..errors import InputError
from .codes import Codes, Missing
from .matrix import Matrix, as_matrix
from .units import FROM_FILE, GIVEN, LOG_INTENSITIES, Declared, Units


def intake(
    data: Any,
    units: str | None = None,
    missing: Missing = None,
    layer: str | None = None,
    threads: int | None = 1,
) -> Matrix:
    """Any kind of matrix, with NaN for its codes. One that has been taken in passes through."""
    stated = Units.given(units)
    if isinstance(data, Matrix) and data.known is not None:
        return data if stated is None else replace(data, known=(stated, data.codes))
    matrix = as_matrix(data, layer, threads)
    declared = matrix.declared
    if stated is not None:
        declared = Declared(stated).witnessed(matrix.shown_values)
    elif declared is not None and not declared.holds_for(matrix.shown_values):
        declared = None
    stated = declared.units if declared else None
    codes = Codes.of(matrix, missing, stated)
    matrix = codes.as_gaps(matrix)
    return matrix.with_facts(known=(_units_of(matrix, stated), codes), declared=declared)


def check_units(new: Matrix, units: str | None, trained: Units | None) -> None:
    """Refuse samples that are said, by `units` or their file, to be in other units than a model's.

    Their values are not asked: one sample is too few, and each model has its own test of those.
    """
    stated, declared = Units.given(units), new.declared
    if stated is None and declared is not None and declared.holds_for(new.shown_values):
        stated = _units_of(new, declared.units)
    if stated is None or trained is None or not stated.is_stated or stated.name == trained.name:
        return
    # Logs that were only assumed to be log2 may have any base, and counts are amounts.
    if stated.is_log != trained.is_log or (stated.is_log and trained.is_stated):
        raise InputError(
            f"the new samples are {stated.name} ({stated.reason}), but the model was fitted to "
            f"{trained.name} ({trained.reason}): put both in the same units"
        )


def _units_of(matrix: Matrix, declared: Units | None) -> Units:
    if declared is not None and declared.reason == GIVEN:
        return declared
    lowest, highest, _ = matrix.extremes
    judged = Units.of_values(matrix.shown_values, lowest, highest)
    if declared is None:
        return judged
    # A file may outlive its values: counts are put back into an AnnData that was logged, and a
    # program's table is logged and saved with all of its headings.
    logged = lowest < 0 or LOG_INTENSITIES[0] <= lowest <= highest <= LOG_INTENSITIES[1]
    stale = judged.name == "counts" if declared.is_log else judged.is_log and logged
    return judged if stale and declared.reason == FROM_FILE else declared
