"""Carry the uncertainty of fills into other tests: Rubin's rules, and precision weights."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from ..arrays import Doubles
from ..core.design import Design
from ..core.matrix import as_matrix
from ..core.report import Report
from ..errors import InputError, OptionError
from .preparation import LogScale
from .study import q_values
from .variances import Prior


def pool(estimates: Any, standard_errors: Any, df: Any = None) -> pd.DataFrame:
    """Pool one analysis of each of `multiple_imputations` by Rubin's rules.

    With m imputations, the variance is the mean of the squared errors, plus (1 + 1/m) times the
    variance between the estimates. The degrees of freedom are Barnard and Rubin's (1999).

    Parameters
    ----------
    estimates, standard_errors : array of imputations x genes, or a list of Series
        A list of numbers serves for a single estimate.
    df : number or array, optional
        The degrees of freedom that the analysis has on complete data. By default, infinite.

    Returns
    -------
    DataFrame
        A row for each gene: `estimate`, `se`, `p`, `q`, `t`, `df`, and `missing_share`, the share
        of the variance that the gaps cause.

    Examples
    --------
    >>> import geneimpute as gi
    >>> gi.pool([1.0, 1.2, 1.4], [0.3, 0.3, 0.3])[["estimate", "se"]].round(3)
       estimate     se
    0       1.2  0.379
    """
    values, errors = _stacked(estimates, "estimates"), _stacked(standard_errors, "standard_errors")
    count = len(values)
    if values.shape != errors.shape:
        raise InputError(f"estimates has shape {values.shape}, but standard_errors {errors.shape}")
    if count < 2:
        raise OptionError("estimates", f"must come from two imputations or more, not {count}")
    if (errors < 0).any():
        raise OptionError("standard_errors", "must not be negative")
    names = [
        each.index
        for each in (*_items(estimates), *_items(standard_errors), df, *_items(df))
        if isinstance(each, pd.Series)
    ]
    if any(not index.equals(names[0]) for index in names):
        raise InputError("the estimates, errors and df must list the same genes in the same order")
    try:
        complete = np.broadcast_to(np.asarray(np.inf if df is None else df, float), values.shape)
    except (TypeError, ValueError):
        raise OptionError("df", "must be a number, or hold one for each gene") from None
    if (complete <= 0).any():
        raise OptionError("df", "must be above 0")
    mean, between = values.mean(axis=0), (1 + 1 / count) * values.var(axis=0, ddof=1)
    total, complete = (errors**2).mean(axis=0) + between, complete.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = between / total
        observed = (1 - 2 / (complete + 3)) * complete * (1 - share)
        freedom = 1 / (share**2 / (count - 1) + np.where(np.isinf(complete), 0, 1 / observed))
        # A gene without gaps keeps the test that it had.
        freedom = np.where(np.ptp(values, axis=0) == 0, complete, freedom)
        t = mean / np.sqrt(total)
    p = 2 * stdtr(freedom, -np.abs(t))
    tests = {"p": p, "q": q_values(p), "t": t, "df": np.where(np.isnan(t), np.nan, freedom)}
    columns = {"estimate": mean, "se": np.sqrt(total), **tests, "missing_share": share}
    return pd.DataFrame(columns, names[0] if names else None)


def _items(given: Any) -> list[Any]:
    if isinstance(given, pd.DataFrame):
        return [row for _, row in given.iterrows()]
    return list(given) if isinstance(given, list | tuple) else []


def _stacked(given: Any, option: str) -> Doubles:
    try:
        values = np.array(given, np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise OptionError(option, "must hold as many numbers for each imputation") from None
    if values.ndim > 2:
        raise OptionError(option, f"must be imputations x genes, not of shape {values.shape}")
    return values[:, None] if values.ndim == 1 else values


def precision_weights(
    filled: Any,
    report: Report,
    groups: Any = None,
    *,
    units: str | None = None,
    layer: str | None = None,
) -> Any:
    """Weights for limma's `lmFit`, by which a fill counts for less than a measurement.

    An observed cell has weight 1. A fill has 1 - e^2 / s^2, the share of the replicates' variance
    s^2 that it explains, given its standard error e; both are on the log scale. That is often 0,
    and must be: limma counts any cell of positive weight as a whole degree of freedom. In a group
    with no value, only the surest fill counts, by s^2 / (s^2 + e^2), so that it can be tested.

    Parameters
    ----------
    filled, report
        The results of ``impute(X, standard_errors=True, return_report=True)``.
    groups : sequence, Series, mapping or str, optional
        Each sample's group, within which s is measured.
    units : str, optional
        What the values are, if not what the report says.
    layer : str, optional
        The layer of an AnnData object.

    Returns
    -------
    Like `filled`. A fill that no model made has weight 0, and so has a gap that was left.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(50, 6))
    >>> X[0, 0] = np.nan
    >>> filled, report = gi.impute(X, standard_errors=True, return_report=True)
    >>> weights = gi.precision_weights(filled, report)
    >>> bool(weights[0, 0] < 1), float(weights[0, 1])
    (True, 1.0)
    """
    matrix = as_matrix(filled, layer)
    if not isinstance(report, Report):
        raise OptionError("report", "must be the one that impute gives with return_report=True")
    if report.filled.shape != matrix.values.shape:
        raise InputError(
            f"filled has shape {matrix.values.shape}, but the report is of {report.filled.shape}"
        )
    # With `genes=`, the other genes keep their gaps.
    gaps, errors = report.filled | np.isnan(matrix.values), report.per_cell.get("standard_error")
    if not gaps.any():
        return matrix.wrap(np.ones_like(matrix.values))
    if errors is None:
        raise OptionError("report", "has no standard errors: impute with standard_errors=True")
    if units is None and report.units is not None and not report.units.rival:
        units = report.units.name
    design = Design.of(matrix, groups)
    scale, observed = LogScale.of(np.where(gaps, np.nan, matrix.values), units, None, [], None)
    errors = errors * scale.slopes(matrix.values)
    numbers = np.zeros(gaps.shape[1], np.intp) if design.groups is None else design.groups
    members = 1.0 * (numbers[:, None] == np.unique(numbers))
    values, counts = np.nan_to_num(scale.logs(observed.values)), ~gaps @ members
    residuals = (values - (values @ members / counts.clip(1)) @ members.T) * ~gaps
    scatter = (residuals**2).sum(1, keepdims=True), (counts - 1).clip(0).sum(1, keepdims=True)
    prior = Prior.fit(*scatter)
    noise = prior.moderated(*scatter, np.exp(prior.slopes))
    ratios = np.where(np.isnan(errors), np.inf, errors**2 / noise[:, None])
    weights = np.where(gaps, (1 - ratios).clip(0), 1)
    for group in range(len(design.group_names)):
        genes, samples = np.flatnonzero(counts[:, group] == 0), np.flatnonzero(numbers == group)
        surest = samples[ratios[genes][:, samples].argmin(axis=1)]
        weights[np.ix_(genes, samples)] = 0
        weights[genes, surest] = 1 / (1 + ratios[genes, surest])
    return matrix.wrap(weights.astype(matrix.values.dtype, copy=False))
