"""Steps before filling or testing: a filter on valid values, and normalisation."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..arrays import Doubles, Mask
from ..core.codes import Missing
from ..core.design import Design
from ..core.intake import intake
from ..core.matrix import Matrix
from ..core.units import Declared
from ..errors import InputError, OptionError
from ..options import Option
from .scales import LogScale

WITHIN = Option("within", str, optional=True, choices=("total", "any", "each"))
NORMALISATION = Option("method", str, choices=("median", "ratio"))
# Ratios are taken on the genes with fewest gaps: all complete ones, and at least this share.
LEAST_SHARE = 0.1


def valid_genes(
    X: Any,
    min_valid: float,
    groups: Any = None,
    *,
    within: str | None = None,
    units: str | None = None,
    missing: Missing = None,
    layer: str | None = None,
) -> Mask:
    """Mark the genes that have enough values, as the filters of Perseus and DEP do.

    Parameters
    ----------
    X : array, DataFrame, Table or AnnData
        Genes in rows (AnnData: in columns), with NaN for gaps.
    min_valid : int or float
        The least number of values, or a share of the samples from 0.0 to 1.0.
    groups : sequence, Series, mapping or str, optional
        Each sample's group.
    within : {"total", "any", "each"}, optional
        Count over all samples, in at least one group, or in every group. The default is "any" if
        there are groups, which keeps on/off genes, and else "total".
    units, missing, layer : optional
        As for `impute`.

    Returns
    -------
    ndarray of bool
        True for each gene to keep.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.array([[5, 6, np.nan, np.nan], [5, np.nan, 6, np.nan]])
    >>> gi.valid_genes(X, 2, groups=["a", "a", "b", "b"])
    array([ True, False])
    """
    counted = (isinstance(min_valid, Real) and min_valid > 1) or isinstance(min_valid, Integral)
    min_valid = Option("min_valid", int if counted else float, minimum=0).check(min_valid)
    within = WITHIN.check(within) or ("total" if groups is None else "any")
    matrix = intake(X, units, missing, layer)
    seen = ~np.isnan(matrix.values)
    parts = [seen]
    if within != "total":
        design = Design.of(matrix, groups)
        if not design.group_names:
            raise OptionError("within", f"can be {within} only if the samples have groups")
        parts = [seen[:, design.groups == at] for at in range(len(design.group_names))]
    sizes = [part.shape[1] for part in parts]
    if min_valid > (most := min(sizes) if within == "each" else max(sizes)):
        where = "the matrix" if within == "total" else "a group"
        raise OptionError("min_valid", f"is {min_valid}, but {where} has only {most} samples")
    # 0.7 * 10 is a hair over 7.
    least = [min_valid if counted else math.ceil(round(min_valid * size, 9)) for size in sizes]
    enough = np.column_stack([np.count_nonzero(part, axis=1) for part in parts]) >= least
    return np.all(enough, axis=1) if within == "each" else np.any(enough, axis=1)


def normalise(
    X: Any,
    method: str = "median",
    *,
    units: str | None = None,
    log: bool | None = None,
    missing: Missing = None,
    layer: str | None = None,
) -> Any:
    """Bring the samples to one level. Logs are shifted; intensities, counts and odds are scaled.

    Parameters
    ----------
    X : array, DataFrame, Table or AnnData
        Genes in rows (AnnData: in columns), with NaN for gaps.
    method : {"median", "ratio"}
        "median" gives all samples the same median. "ratio" does so for the ratios to each gene's
        mean, among the genes with fewest gaps. Prefer it if some samples have far more gaps than
        others, since the loss of faint genes raises a sample's median.
    units, log : optional
        What the values are, as for `differential`.
    missing, layer : optional
        As for `impute`.

    Returns
    -------
    Like `X`, on its scale, with its gaps. The samples' average level is kept. A DataFrame has
    the units that were used, and why, in ``attrs["units"]``.

    Examples
    --------
    >>> import geneimpute as gi
    >>> gi.normalise([[20.0, 22.0], [21.0, 23.0], [25.0, 27.0]])
    array([[21., 21.],
           [22., 22.],
           [26., 26.]])
    """
    method = NORMALISATION.check(method)
    scale, matrix = LogScale.of(X, units, log, missing, layer)
    shifts = -sample_levels(matrix, scale, method)
    result = scale.shifted(matrix.values, shifts).astype(matrix.values.dtype, copy=False)
    # Scaled counts are no longer whole, nor do their totals tell the depth.
    known = replace(scale.units, name="linear") if scale.units.name == "counts" else scale.units
    return replace(matrix, declared=Declared(known).witnessed(result)).wrap(result)


def sample_levels(matrix: Matrix, scale: LogScale, method: str) -> Doubles:
    """How far each sample lies over the average one, in log2 units."""
    # Zeros have no ratio.
    positive = np.where(matrix.values > 0, matrix.values, np.nan) if scale.offset else matrix.values
    values = replace(scale, offset=0.0).logs(positive)
    held = ~np.isnan(values).all(axis=0)
    if method == "ratio" and held.any():
        counts = np.count_nonzero(values == values, axis=1)
        values = values[counts >= np.quantile(counts[counts > 0], 1 - LEAST_SHARE, method="lower")]
        values = values - np.nanmean(values, axis=1, keepdims=True)
    levels = column_medians(values)
    if (lacking := held & np.isnan(levels)).any():
        raise InputError(
            f"sample {matrix.sample(int(lacking.argmax()))} has none of the genes that most "
            "samples share, so it has no ratios: drop it, or normalise by the median"
        )
    return np.where(held, levels - levels[held].sum() / max(held.sum(), 1), 0)


def column_medians(values: Doubles) -> Doubles:
    """As `nanmedian`, without its warning for an empty sample."""
    # NaN sorts last, so each sample's observed values lead its row.
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    counts, rows = np.count_nonzero(ordered == ordered, axis=1), np.arange(len(ordered))
    return (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
