"""Run the steps of a test, and gather its table."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ..arrays import Doubles, Indexes, Mask
from ..core.jobs import in_bands, side_by_side
from ..core.matrix import Matrix
from ..core.runtime import Runtime
from ..core.units import log_counts
from ..options import option
from .detection import found_batches
from .engine import Engine
from .genes import Genes, even_sample, low_counts_and_depths, sorted_runs
from .plan import StudyPlan, indicators
from .preparation import LogScale
from .variances import Trend

# Why a gene was not tested, in the order in which they are tried.
REASONS = (
    "",
    "too few reads",
    "fewer than two values in the groups compared",
    "all of its values are equal",
    "one group has no value, which a batch or another term may explain",
    "one group has no value",
    "its values are confounded with another term",
)
# Beyond this the F distribution is at its limit, to eight digits.
MOST_FREEDOM = 1e10
# Gaps with a t under this are explained as well by another term, and so say nothing at all.
SILENT_T = 0.02
ONE_THREAD = Runtime(threads=1, isa=0)


@dataclass(frozen=True)
class Settings:
    min_fold_change: float = option(
        1.0, "Test for a change of more than this factor, such as 1.2.", minimum=1
    )
    log: bool | None = option(None, "Short for the units linear and, if negated, log2.")
    gaps: bool = option(True, "Count gaps as evidence of a low level.")
    trend: bool = option(True, "Let the expected variance follow the intensity or the count.")
    equal_variances: bool | None = option(
        None,
        "Give all groups one variance. By default they have one only if gaps and trend are both "
        "off, which is limma's test.",
    )

    @property
    def pools_variances(self) -> bool:
        if self.equal_variances is None:
            return not (self.gaps or self.trend)
        return self.equal_variances

    @property
    def is_limma(self) -> bool:
        return self.pools_variances and not (self.gaps or self.trend)


@dataclass(frozen=True)
class Study:
    """`sample` are the rows from which the `engine` learnt, and `usable` those that it can fit.

    found_batches: sets x samples, which lack genes together though the design does not name them.
    depths, missing_shares: by sample. Only counts have depths, and genes that are `too_low`.
    """

    plan: StudyPlan
    genes: Genes
    too_low: Mask
    usable: Mask
    sample: Indexes
    engine: Engine
    found_batches: Mask
    depths: Doubles | None
    missing_shares: Doubles

    @classmethod
    def of(
        cls, matrix: Matrix, scale: LogScale, plan: StudyPlan, options: Settings, run: Runtime
    ) -> "Study":
        too_low, depths, logs = np.zeros(len(matrix.values), bool), None, scale.logs
        if scale.units.name == "counts":
            too_low, depths = low_counts_and_depths(matrix, plan, run)
            logs = partial(log_counts, depths=depths)
        genes, missing = Genes.of(matrix, logs, plan, run)
        # A constant gene lies on a floor, or is an empty row of a count table. limma tests it.
        usable = ~too_low & (genes.gaps <= plan.groups.size - 2)
        usable &= (genes.spreads > 0) | (genes.gaps > 0) | options.is_limma
        batches, equal = np.zeros((0, 0), bool), options.pools_variances
        if options.is_limma:
            # limma learns from every gene.
            sample = np.flatnonzero(usable)
            engine = Engine.learn(plan.layout, genes, None, equal, run, usable)
            return cls(plan, genes, too_low, usable, sample, engine, batches, depths, missing)
        sample = even_sample(genes.levels, usable, plan.groups.size, run)
        some = genes.take(sample)
        trend = None
        if options.trend:
            trend = Trend.of(some.levels, some.spreads, some.gaps > 0, depths is None)
        # Counts and proportions have no detection limit.
        censored = options.gaps and scale.units.name not in ("counts", "proportion")
        censored &= bool((usable & (genes.gaps > 0)).any())
        batches = _undeclared_batches(some, plan, run) if censored else batches
        if len(batches):
            genes = _without_lost_batches(genes, batches, run)
        elif trend and depths is not None:
            plain = Engine.learn(plan.layout, some, trend, True, run)
            genes = _with_count_weights(genes, usable, depths, plain, plan, run)
        some = some if genes.weights is None else genes.take(sample)
        engine = Engine.learn(plan.layout, some, trend, equal, run)
        if censored:
            engine = engine.with_gaps(some, bool((usable & genes.lacks_group).any()), run)
        return cls(plan, genes, too_low, usable, sample, engine, batches, depths, missing)

    def tables(self, threshold: float, index: Any, run: Runtime) -> list[pd.DataFrame]:
        """One for each contrast. `threshold` is the least log2 fold change."""
        fits = self.engine.fit(self.genes, run, self.usable, self.plan.tests, threshold)
        # As in limma, a t has no more freedom than all genes together.
        pooled = sum(
            in_bands(lambda rows: fits.scatter[rows, ..., 1].sum(), (self.usable.size, 8), run)
        )
        return [
            pd.DataFrame(self._columns(at, fits.results[:, at], pooled, run), index, copy=False)
            for at in range(len(self.plan.tests))
        ]

    def _columns(self, at: int, results: Doubles, pooled: float, run: Runtime) -> dict[str, Any]:
        genes, compared, rows = self.genes, self.plan.compared[at], len(self.plan.tests[at])
        count, sizes = len(results), [f"n_{group}" for group in self.plan.group_names]
        figures = ["log2fc", "se", "p", "q", "t", *["F"] * (rows > 1), "df", "mean"]
        kinds: dict[str, Any] = dict.fromkeys(figures, float) | dict.fromkeys(sizes, int)
        kinds |= {"on_off": bool, "reason": np.int8}
        columns: dict[str, Any] = {name: np.empty(count, kind) for name, kind in kinds.items()}

        def finish(part: slice) -> None:
            seen, too_low = genes.seen[part][:, compared], self.too_low[part]
            total, empty = seen.sum(axis=1), (seen == 0).any(axis=1)
            estimate, error, near, far, freedom, bounded = results[part].T
            silent = (bounded > 0) & (far < SILENT_T) & (rows == 1)
            tested = self.usable[part] & np.isfinite(near + error) & (total > 1) & ~silent
            if rows == 1:
                freedom = np.minimum(freedom, pooled)
                found = {"log2fc": estimate, "se": error, "t": np.sign(estimate) * near.clip(0)}
            else:
                found = {"F": near**2}
            found |= {"p": p_values(near, far, freedom, rows, bounded), "df": freedom}
            found = {name: np.where(tested, column, np.nan) for name, column in found.items()}
            causes = [tested, too_low, total < 2, ~self.usable[part]]
            causes += [empty & (self.engine.detection is not None), empty]
            found |= {"reason": np.select(causes, range(6), 6), "on_off": empty & tested}
            total[(total == 0) | too_low] = np.nan
            found["mean"] = genes.sums[part] @ compared / total
            found |= zip(sizes, genes.seen[part].T, strict=True)
            for name, column in columns.items():
                column[part] = found.get(name, np.nan)

        in_bands(finish, (count, 8), run)
        reasons = np.array(REASONS, object)[columns["reason"]]
        return columns | {"q": q_values(columns["p"], run), "reason": reasons}


def _undeclared_batches(genes: Genes, plan: StudyPlan, run: Runtime) -> Mask:
    """The sets that the gaps show, but for those that the design already has a term for."""
    sets = found_batches(genes.values, plan.groups, run)
    if not len(sets):
        return sets
    columns = plan.basis.loadings
    if plan.subjects is not None:
        columns = np.column_stack([columns, indicators(plan.subjects)])
    fitted = columns @ np.linalg.lstsq(columns, 1.0 * sets.T, rcond=None)[0]
    return sets[np.abs(fitted - sets.T).max(axis=0) > 1e-6]


def _without_lost_batches(genes: Genes, batches: Mask, run: Runtime) -> Genes:
    """The gaps of a batch that wholly lacks a gene get no weight."""
    weights, members = np.empty(genes.values.shape, np.float32), batches.astype(np.float32)

    def weigh(rows: slice) -> None:
        lost = (genes.values[rows] == genes.values[rows]) @ members.T == 0
        weights[rows] = lost @ members == 0

    in_bands(weigh, (len(weights), genes.values.shape[1]), run)
    return replace(genes, weights=weights)


def _with_count_weights(
    genes: Genes, usable: Mask, depths: Doubles, engine: Engine, plan: StudyPlan, run: Runtime
) -> Genes:
    """As in voom (Law et al. 2014), a cell has the variance of genes with its fitted count."""
    weights, basis = np.zeros(genes.values.shape, np.float32), np.linalg.qr(plan.basis.loadings)[0]
    offsets, trend, prior = np.log2(depths) - np.log2(depths).mean(), engine.trend, engine.priors[0]
    assert trend is not None

    def weigh(part: slice) -> None:
        rows = part.start + np.flatnonzero(usable[part])
        values, levels = genes.values[rows], genes.levels[rows, None]
        fitted = np.where(values == values, values, levels) @ basis @ basis.T
        weights[rows] = trend.typical(prior, levels) / trend.typical(prior, fitted + offsets)

    in_bands(weigh, (len(weights), genes.values.shape[1]), run)
    return replace(genes, weights=weights)


def p_values(near: Doubles, far: Doubles, freedom: Doubles, rows: int, bounded: Doubles) -> Doubles:
    """From the kernel's fields of those names, for a test of so many `rows`.

    Against a threshold, p is the sum of two tails (McCarthy and Smyth 2009).

    Where gaps alone speak of a row, exp(-deviance / 2) is the very chance of missing all those
    cells. That is the tail of chi-squared on two degrees of freedom, so such a row counts twice.
    """
    counted, freedom = rows + np.rint(bounded), np.minimum(freedom, MOST_FREEDOM)
    nearer = fdtrc(counted, freedom, near**2 * rows / counted)
    if np.array_equal(near, far, equal_nan=True):
        return nearer
    farther = fdtrc(counted, freedom, far**2 / counted)
    return np.minimum((np.where(near < 0, 2 - nearer, nearer) + farther) / 2, 1)


def q_values(p: Doubles, run: Runtime = ONE_THREAD) -> Doubles:
    """Benjamini and Hochberg's adjustment, over the p that are not NaN."""
    q, bands = np.full(p.size, np.nan), sorted_runs(p, p == p, run)
    starts = np.cumsum([0, *map(len, bands)])

    def adjusted(at: int) -> Doubles:
        ranks = np.arange(starts[at + 1], starts[at], -1)
        return np.minimum.accumulate(p[bands[at][::-1]] * (starts[-1] / ranks))[::-1]

    # A q is the least adjusted p from its own rank up, within its band and in those above.
    within = side_by_side(adjusted, range(len(bands)), run)
    least = np.array([each[0] if each.size else 1.0 for each in within])
    above = np.minimum.accumulate(least[::-1])[::-1]
    caps = np.append(above[1:], 1.0)
    side_by_side(lambda at: q.put(bands[at], within[at].clip(max=caps[at])), range(len(bands)), run)
    return q
