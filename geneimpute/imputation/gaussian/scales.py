"""Choose the scale on which the normal model sees a matrix."""

from dataclasses import replace

import numpy as np

from ...arrays import Doubles, Floats, Indexes
from ...core.runtime import Runtime
from ...core.scale import Scale, sorted_cells, wants_logs
from ...errors import OptionError
from ...missingness.summaries import Additive
from .covariance import first_covariance
from .em import EM
from .plan import Plan
from .rows import Rows, on_scale
from .trial import Trial

# Skewed data is presumed to need the log-like scale, unless it has negative values. To overturn
# that, the other scale's error on hidden cells must be below this share of the presumed one's.
# The error is the product of the mean absolute errors as measured on each of the two scales.
OVERTURNING_SHARE = 0.85
# The sd of the log of genes' sds at which they start to be put on one scale, and at which they
# wholly are. The public sets of log ratios have 0.3 to 0.5.
SCALING_RAMP = (0.6, 1.0)
TRIAL_SHAPE = (1500, 48)


def choose_scale(
    matrix: Floats, rows: Indexes, columns: Indexes, plan: Plan, run: Runtime
) -> Scale:
    """Skewed values that are no logs are tried on the log-like scale; hidden cells then decide."""
    cells, options = sorted_cells(matrix, rows, columns), plan.options
    if options.scale == "log" and plan.survey.highest <= 0:
        raise OptionError("scale", "can be log only if some observed value is above zero")
    logs = plan.units is not None and plan.units.is_log
    linear, logarithmic = Scale.of(cells, None), options.scale == "log"
    # Genes that were put on one scale would share no limit. A plan is turned for a limit's sake.
    if (logs or cells[0] < 0) and not (options.censored or plan.turned or logarithmic):
        some = matrix[rows[:: rows.size // 256 + 1]].astype(np.float64)
        if scaling_power := _scaling_power(some, linear):
            return replace(linear, scaling_power=scaling_power)
    tried = options.scale is None and not logs and wants_logs(cells)
    if cells[-1] <= 0 or not (logarithmic or tried):
        return linear
    logged = Scale.logarithmic(cells)
    if logarithmic:
        return logged
    presumed, other = (logged, linear) if cells[0] >= 0 else (linear, logged)
    rng = run.random(6)
    lines = (
        rng.permutation(each)[:most]
        for each, most in zip((rows, columns), TRIAL_SHAPE, strict=True)
    )
    part = matrix[np.ix_(*lines)]
    part = part[(part == part).any(axis=1)]
    return other if _predicts_better(other, presumed, part, run) else presumed


def _scaling_power(values: Doubles, scale: Scale) -> float:
    """`Scale.scaling_power`: above 0 only for genes with one centre but very different sds."""
    some = scale.transform(values)
    counts = np.count_nonzero(some == some, axis=1)
    some, counts = np.where(some == some, some, 0)[counts > 2], counts[counts > 2]
    squares, means = np.einsum("ij,ij->i", some, some) / counts, some.sum(axis=1) / counts
    varied = squares > (1 + 1e-9) * means**2
    if varied.sum() < 16:
        return 0.0
    squares, means = squares[varied], means[varied]
    # Chance alone gives the log of a root mean square of n values a variance of 1 / (2n - 2).
    before, after = (_spread(1 - means**2 / squares, by) for by in (squares, 1.0))
    excess = before - max(after, 1 / (2 * (counts.mean() - 1)))
    if excess <= SCALING_RAMP[0] ** 2:
        return 0.0
    # Intensities are left alone: their levels make up their size, or large ones have one sign.
    rising = np.mean(means[squares >= np.quantile(squares, 0.75)] > 0)
    if np.median(means**2 / squares) > (0.8 if 0.15 < rising < 0.85 else 0.25):
        return 0.0
    return float(np.interp(excess**0.5, SCALING_RAMP, (0, 1)))


def _spread(shares: Doubles, squares: Doubles | float) -> float:
    """The variance of the log of genes' sds, whose squares are those `shares` of the `squares`."""
    low, high = np.sort(np.log(shares * squares) / 2)[[shares.size // 20, -1 - shares.size // 20]]
    return float((high - low) / 3.29) ** 2


def _predicts_better(other: Scale, presumed: Scale, part: Doubles, run: Runtime) -> bool:
    errors, scales, order = [], (other, presumed), np.arange(len(part))
    for scale in scales:
        values = on_scale(part, order, np.arange(part.shape[1]), scale, run)[0]
        if (trial := Trial.choose(values, order, order[:0], run)) is None:
            return False
        covariance = first_covariance(Additive.of(values), len(part), run)
        rows = Rows.of(values, run).hide(trial.hidden.cells)
        EM(rows, order, covariance, None, None, run.quiet()).iterate(3)
        known = trial.hidden.truth.astype(np.float64)
        truth = scale.inverse(known)
        fills = scale.inverse(
            values.take(trial.hidden.cells).clip(known.min(), known.max(), dtype="d")
        )
        errors.append([np.abs(on.transform(fills) - on.transform(truth)).mean() for on in scales])
    return bool(np.prod(errors[0]) < OVERTURNING_SHARE * np.prod(errors[1]))
