"""Fit the whole model to a sample of genes, and tune it on hidden cells."""

from dataclasses import dataclass, replace

import numpy as np

from ..._system.memory import release_freed_memory
from ...arrays import Doubles, Floats, Indexes
from ...core.runtime import Runtime
from ...core.scale import Scale
from ...core.survey import survey
from ...core.units import Units
from ...missingness.summaries import Additive
from ..problem import has_inner_gaps
from .covariance import first_covariance
from .em import EM
from .limit import LimitFit
from .model import Fitted, GaussianModel
from .partners import FEWEST_GENES, Search, is_sorted_by_values
from .plan import Plan
from .predict import Conditioned
from .reading import Reading, genes_are_rows
from .rows import Rows, on_scale
from .scales import choose_scale
from .trial import Trial, like_structural_gaps
from .tuning import tuned, with_expected_error

# The first estimates come from so many cells, but from at least so many genes.
START_CELLS, START_GENES = 60_000, 192
# Passes of EM before a limit is looked for.
FIRST_PASSES = 2
# If the trial hid less than this share of the cells, putting them back would gain about 0.1%.
# Past so many columns a second fit costs ever more for each cell, so the share grows with them.
NEGLIGIBLE_SHARE, CHEAP_COLUMNS = 0.005, 100
# Weak factors take up the programmes of a few genes, which partners predict far better. So
# residuals are taken under a ridge that is larger by this share of the noise and the ridge.
EXTRA_RIDGE = 0.5
# So many genes give a column's variance to about 6%.
COLUMN_GENES = 512


def fit(plan: Plan, matrix: Floats, rows: Indexes, run: Runtime) -> GaussianModel | None:
    """Fit to `matrix[rows]`, the plan's genes. None means: try the next of `orientations`."""
    whole, options = plan.survey, plan.options
    # Every worker of a cluster gets the model, so it holds nothing for each gene of the matrix.
    slim = replace(whole, gene_counts=np.empty(0, np.intp), gene_means=np.empty(0))
    if (units := plan.units) is None:
        units = Units.of_values(matrix, whole.lowest, whole.highest)
        plan = replace(plan, units=units)
    if not has_inner_gaps(whole):
        return GaussianModel(slim, options, plan.clip, units)
    # The fills are estimates, not draws: nothing is gained by letting them follow the seed.
    run = replace(run, seed=0)
    if (fitting := _Fitting.start(plan, matrix, rows, run)) is None:
        return None
    em = fitting.em
    em.iterate(options.max_iter)
    local = options.local and em.trial is not None and rows.size >= FEWEST_GENES
    adjacent = local and not is_sorted_by_values(em.rows.values, em.covariance.mean)
    fitted = fitting.result(local, adjacent)
    if (trial := em.trial) is not None:
        fitted = tuned(fitted, trial, run)
        negligible = NEGLIGIBLE_SHARE * max(fitted.columns.size / CHEAP_COLUMNS, 1)
        if trial.hidden.cells.size > negligible * em.rows.values.size or trial.structural.any():
            em.restore_hidden_cells(options.max_iter)
            tuning = {name: getattr(fitted, name) for name in ("weights", "accuracy", "low")}
            fitted = replace(fitting.result(local, adjacent), **tuning)
        fitted = with_expected_error(fitted, matrix, rows, em.order, run)
    model = GaussianModel(slim, options, plan.clip, units, fitted, em.iterations, em.converged)
    size = em.rows.values.nbytes
    del em, fitting
    release_freed_memory(size)
    return model


@dataclass(frozen=True)
class _Fitting:
    """A fit in progress. `em` holds the plan's genes in `columns`, scaled, over `divisors`."""

    plan: Plan
    columns: Indexes
    scale: Scale
    divisors: Doubles | None
    reading: Reading
    em: EM

    @classmethod
    def start(cls, plan: Plan, matrix: Floats, rows: Indexes, run: Runtime) -> "_Fitting | None":
        """Read the gaps, hide the trial's cells, and look for a limit after the first passes."""
        whole, options = plan.survey, plan.options
        # Columns and genes are taken in orders that their values give, so the user's do not matter.
        columns = np.flatnonzero(whole.sample_counts)
        columns = columns[np.argsort(whole.sample_means[columns], kind="stable")]
        scale = choose_scale(matrix, rows, columns, plan, run)
        values, divisors = on_scale(matrix, rows, columns, scale, run)
        if scale.cofactor is not None:
            # So that raw values and their logs are taken in one order.
            by_level = np.argsort(survey(values, run).sample_means, kind="stable")
            columns, values = columns[by_level], values.take(by_level, axis=1)
        given = Rows.of(values, run)
        order = given.gaps.keys.argsort()[run.random(2).permutation(rows.size)]
        start = Additive.of(values[order[: max(START_CELLS // columns.size, START_GENES)]])

        # Given groups, batches or censored=True, the genes are the user's rows. Otherwise the
        # values decide, so that a matrix and its transpose are read alike.
        by_rows = not plan.transposed
        if not (plan.design.declared or options.censored):
            by_rows = plan.turned or genes_are_rows(start, rows.size)
        as_given, samples = by_rows != plan.transposed, columns if by_rows else plan.genes
        design = replace(plan.design, columns=samples, in_rows=True)
        design = plan.design.take(samples) if as_given else design
        reading, summaries = Reading.of(values, start, order, design, by_rows, as_given, run)
        batches = like_structural_gaps(values, reading, summaries, order, run)
        if (trial := Trial.choose(values, order, batches, run)) is not None:
            given = given.hide(trial.hidden.cells)
        covariance = first_covariance(start, rows.size, run)
        em = EM(given, order, covariance, reading.blocks(summaries), trial, run)
        em.iterate(min(FIRST_PASSES, options.max_iter))

        if options.censored is not False and divisors is None:
            genes = order[: em.genes(em.iterations - 1).size]
            hidden = np.empty(0, np.intp) if trial is None else trial.among(given.gaps)
            limit = LimitFit.find(given, genes, hidden, reading, summaries, options.censored, run)
            if limit is not None and not by_rows and plan.may_turn:
                return None
            if limit is not None:
                em.take_limit(limit, limit.reading.blocks(summaries))
        if plan.turned and em.limit is None:
            return None
        return cls(plan, columns, scale, divisors, reading, em)

    def result(self, local: bool, adjacent: bool) -> Fitted:
        """The model as EM has left it, with the genes that it was fitted on.

        The user's ridge applies only here, not during EM, so a reported ridge gives the same fills.
        """
        em, options, run, genes = self.em, self.plan.options, self.em.run, self.plan.genes
        ridge = em.ridge if options.ridge is None else options.ridge
        precision, shrunk = em.current if ridge == em.ridge else em.precision(ridge), None
        if local or options.standard_errors:
            shrunk = em.precision(ridge + EXTRA_RIDGE * (1 + ridge))
        reading = self.reading if em.limit is None else em.limit.reading
        pool = Conditioned.of(em.rows, genes, self.divisors, reading, precision, shrunk, run)
        bounds = self.scale.bounds(self.plan.survey.lowest, self.plan.survey.highest)
        fitted = Fitted(self.columns, self.scale, bounds, ridge, precision, shrunk, pool)
        if em.limit is not None and not em.restored:
            fitted = replace(fitted, low=em.limit.low_fills(em.rows))
        if shrunk is None or pool.packed is None:
            return fitted
        spreads = pool.packed.column_spreads(np.sort(em.order[:COLUMN_GENES]), run)
        if not local:
            return replace(fitted, column_spreads=spreads)
        search, targets = Search.of(pool.packed, genes, em.order, shrunk, adjacent, run)
        pool = replace(pool, targets=targets)
        return replace(fitted, column_spreads=spreads, search=search, pool=pool)
