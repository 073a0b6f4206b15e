"""The kernels of `differential`, one gene at a time, in plain NumPy and SciPy."""

import numpy as np
from scipy import stats
from scipy.interpolate import CubicHermiteSpline
from scipy.special import expit


def least_squares(y, design, contrast, weights=None):
    """Residual squares, their freedom, the contrast's estimate and its unscaled variance."""
    seen = ~np.isnan(y) & (True if weights is None else weights > 0)
    roots = np.sqrt(np.ones(y.size) if weights is None else weights)[seen]
    X, y = design[seen] * roots[:, None], y[seen] * roots
    inverse = np.linalg.pinv(X, 1e-10)
    squares = np.sum((y - X @ inverse @ y) ** 2)
    freedom = y.size - round(np.trace(inverse @ X))
    if not np.allclose(contrast @ inverse @ X, contrast, atol=1e-8):
        return squares, freedom, np.nan, np.nan
    return squares, freedom, contrast @ inverse @ y, np.sum((contrast @ inverse) ** 2)


def detection_log_likelihood(odds, seen, cells, ceilings, effects, weights):
    """Of one gene's counts in two groups, given that both hold it, but for a constant."""
    p = ceilings[:, None] * expit(odds[:, None] + effects)
    seen, cells = seen[:, None], cells[:, None]
    counts = (p**seen * (1 - p) ** (cells - seen)).prod(axis=0)
    held = (1 - (1 - p) ** cells).prod(axis=0)
    return np.log(counts @ weights / (held @ weights))


def count_curve(seen, cells, odds, grid, chances, spread):
    """The log likelihood of each difference between log odds on `grid`, less that of 0."""
    first, second = chances ** seen[:, None] * (1 - chances) ** (cells - seen)[:, None]
    level = (seen[0] * grid[:, None] + seen[1] * grid) / seen.sum()
    table = np.outer(first, second) * stats.t.pdf(level, 3, odds, spread)
    sums = np.array([np.trace(table, offset) for offset in range(1 - grid.size, grid.size)])
    return np.log(sums / sums[grid.size - 1])


def joint_test(curve, changes, cells, estimate, se, freedom):
    """The likeliest change by the values and the counts, and twice the log likelihood ratio."""
    counts = CubicHermiteSpline(changes, curve, np.gradient(curve, changes))

    def height(change):
        values = -(freedom - 0.5) / 2 * np.log1p(((change - estimate) / se) ** 2 / freedom)
        return values + counts(change) * cells.sum() / (cells.sum() + 2)

    tried = np.linspace(changes[0], changes[-1], 100_001)
    best = tried[height(tried).argmax()]
    return best, 2 * (height(best) - height(0.0))
