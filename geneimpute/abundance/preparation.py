"""Steps before filling or testing: the log2 scale, a filter on valid values, and normalisation."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..arrays import Doubles, Floats, Mask
from ..core.codes import Missing
from ..core.design import Design
from ..core.intake import intake
from ..core.matrix import Matrix, check_scale
from ..core.units import BITS, UNITS, Declared, Units
from ..errors import InputError, OptionError
from ..options import Option

LOG = Option("log", bool, optional=True)
# Added to a proportion and to its complement, so that 0 and 1 have finite odds.
PROPORTION_OFFSET = 0.001
WITHIN = Option("within", str, optional=True, choices=("total", "any", "each"))
NORMALISATION = Option("method", str, choices=("median", "ratio"))
# Ratios are taken on the genes with fewest gaps: all complete ones, and at least this share.
LEAST_SHARE = 0.1


def units_by_log(units: str | None, log: bool | None) -> str | None:
    """`log` is short for two `units`."""
    units, log = UNITS.check(units), LOG.check(log)
    if log is not None and units is not None and log == (units in BITS):
        raise OptionError("log", f"contradicts `units={units}`: give only `units`")
    return units if units or log is None else "linear" if log else "log2"


@dataclass(frozen=True)
class LogScale:
    """`offset` is added to linear values before their logs are taken."""

    units: Units
    offset: float = 0.0

    @classmethod
    def of(
        cls,
        X: Any,
        units: str | None,
        log: bool | None,
        missing: Missing,
        layer: str | None,
        threads: int | None = 1,
    ) -> tuple["LogScale", Matrix]:
        """The scale, and the matrix as taken in."""
        matrix = intake(X, units_by_log(units, log), missing, layer, threads)
        known, (lowest, highest, _) = matrix.units.certain(), matrix.extremes
        check_scale(max(-lowest, highest, 0))
        too_high = known.name == "proportion" and highest > 1
        if too_high or (known.name not in BITS and lowest < 0):
            row, column = np.argwhere(matrix.values == (highest if too_high else lowest))[0]
            raise OptionError(
                "log" if log else "units",
                f"cannot take these values for {known.name}, as {matrix.cell(row, column)} is "
                f"{matrix.values[row, column]:g}: mend such values or mark them as missing. For "
                "values that are logs already, pass `units=log2`",
            )
        return cls(known, float(lowest == 0 and known.name in ("linear", "counts"))), matrix

    @property
    def sentence(self) -> str:
        return f"{self.units}" + f" They were tested as {self.formula}." * (self.formula != "x")

    @property
    def formula(self) -> str:
        """What a test makes of a value x."""
        if self.units.name == "counts":
            return "log2 counts per million"
        if self.units.name == "proportion":
            return f"log2((x + {PROPORTION_OFFSET}) / (1 - x + {PROPORTION_OFFSET}))"
        if self.units.name in BITS:
            return "x" if self.units.name == "log2" else f"{BITS[self.units.name]:.4g} x"
        return "log2(x + 1)" if self.offset else "log2(x)"

    def logs(self, values: Floats) -> Doubles:
        values = values.astype(np.float64, copy=False)
        if self.units.name == "proportion":
            return np.log2((values + PROPORTION_OFFSET) / (1 - values + PROPORTION_OFFSET))
        if self.units.name in BITS:
            return values * BITS[self.units.name]
        return np.log2(values + self.offset)

    def slopes(self, values: Floats) -> Doubles | float:
        """The derivative of `logs`."""
        if self.units.name == "proportion":
            return BITS["ln"] * sum(
                1 / (x.clip(0) + PROPORTION_OFFSET) for x in (values, 1 - values)
            )
        return BITS.get(self.units.name) or BITS["ln"] / (values + self.offset).clip(1e-30)

    def shifted(self, values: Floats, shifts: Doubles) -> Floats:
        """The values, in their units, after their logs have risen by `shifts`. Zeros stay zero."""
        if self.units.name in BITS:
            return values + shifts / BITS[self.units.name]
        scaled = values * np.exp2(shifts)
        return scaled / (scaled + 1 - values) if self.units.name == "proportion" else scaled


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
