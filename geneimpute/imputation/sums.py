"""A weighted sum of new samples' genes, such as an epigenetic clock, and its interval."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Doubles, Indexes
from ..core.alignment import Aligned
from ..core.names import examples, gene_rows
from ..core.runtime import Runtime
from ..core.scale import NORMAL_95
from ..errors import OptionError, some_of
from ..options import Option
from .transfer.loadings import Loadings

if TYPE_CHECKING:
    from .model import Model

INTERCEPT = Option("intercept", float)


def weighted_sums(
    model: "Model", aligned: Aligned, weights: Any, intercept: float, run: Runtime
) -> pd.DataFrame:
    if not isinstance(model.transfer, Loadings):
        raise OptionError("weights", "need a model from auto, gaussian, bpca or svd")
    (rows, numbers), intercept = _by_row(weights, model), INTERCEPT.check(intercept)
    named = np.bincount(rows, minlength=model.gene_count) > 0
    filled, report = model.fill(aligned, run, named, errors=True, reporting=True)
    assert report is not None
    # With a row for each sample, its sums are the same alone as in any batch.
    values = (filled[rows].T.astype(np.float64, order="C") * numbers).sum(axis=1) + intercept
    gaps = report.filled[rows]
    terms = np.where(gaps, report.per_cell["standard_error"][rows], 0) * numbers[:, None]

    seen = ~np.isnan(aligned.given.values)
    if aligned.rows is not None:
        seen = seen[aligned.rows] & (aligned.rows >= 0)[:, None]
    alike: dict[bytes, list[int]] = {}
    for at, bits in enumerate(np.packbits(seen, axis=0).T):
        alike.setdefault(bits.tobytes(), []).append(at)
    errors = np.empty(values.size)
    for samples in alike.values():
        own = seen[:, samples[0]].copy(), rows, terms[:, samples]
        errors[samples] = np.sqrt(model.transfer.variances_of_sums(*own, run))
    table = {"value": values, "se": errors, "low": values - NORMAL_95 * errors}
    table |= {"high": values + NORMAL_95 * errors, "filled": gaps.sum(axis=0)}
    names = range(values.size) if aligned.given.samples is None else list(aligned.given.samples)
    return pd.DataFrame(table, pd.Index(names, name="sample", tupleize_cols=False))


def _by_row(weights: Any, model: "Model") -> tuple[Indexes, Doubles]:
    if not hasattr(weights, "items") or not len(weights) or np.ndim(weights) > 1:
        raise OptionError("weights", "must be a Series or a mapping, of a number for each gene")
    names, given = zip(*weights.items(), strict=True)
    numbers = pd.to_numeric(pd.Series(given), errors="coerce").to_numpy(np.float64)
    if wrong := [f"'{names[at]}'" for at in np.flatnonzero(~np.isfinite(numbers))]:
        raise OptionError("weights", f"must be numbers, which is not so for {some_of(wrong)}")
    known = range(model.gene_count) if model.genes is None else model.genes
    rows = gene_rows(names, known)
    if unknown := [f"'{names[at]}'" for at in np.flatnonzero(rows < 0)]:
        raise OptionError(
            "weights",
            f"name {len(unknown)} gene(s) that the model lacks, or name them twice: "
            f"{some_of(unknown)}. It has {examples(known)}. Pass a constant as the intercept",
        )
    return rows, numbers
