"""The model of `differential`, one gene at a time, in plain NumPy and SciPy."""

import numpy as np
from scipy import stats
from scipy.optimize import minimize


def covariance(variances, subjects, subject_variance):
    return np.diag(variances) + subject_variance * (subjects[:, None] == subjects)


def least_squares(y, design, rows, V):
    """Under the covariance V: the estimates of `rows`, and their covariance. None if the observed
    cells do not determine them."""
    seen = ~np.isnan(y)
    root = np.linalg.inv(np.linalg.cholesky(V[np.ix_(seen, seen)]))
    inverse = np.linalg.pinv(root @ design[seen], 1e-10)
    if not np.allclose(rows @ inverse @ root @ design[seen], rows, atol=1e-8):
        return None
    return rows @ inverse @ root @ y[seen], rows @ inverse @ (rows @ inverse).T


def moderated_welch(y, groups, typical, ratios, gene_scatter, group_scatter):
    """The t of group 1 against group 0, and its degrees of freedom."""
    parts = [y[groups == group] for group in range(groups.max() + 1)]
    sizes = np.array([part.size for part in parts])
    squares, freedom = np.array([part.var() * part.size for part in parts]), sizes - 1
    borrowed = 1 / (1 + group_scatter * freedom)
    count = 1 + gene_scatter * borrowed @ freedom
    common = (typical + gene_scatter * borrowed @ (squares / ratios)) / count
    variances = ((ratios * common + group_scatter * squares) * borrowed / sizes)[:2]
    shares, borrowed = variances / variances.sum(), borrowed[:2]
    doubt = group_scatter * borrowed @ shares**2 + gene_scatter * (borrowed @ shares) ** 2 / count
    return (parts[1].mean() - parts[0].mean()) / np.sqrt(variances.sum()), 1 / doubt


def log_likelihood(y, means, ease, variance, detection):
    """Of a gene's values and gaps, but for a constant. `ease` is u + v, by sample."""
    seen, curve = ~np.isnan(y), detection
    values = stats.norm.logpdf(y, means, variance**0.5)
    values += stats.norm.logcdf(y + ease, curve.limits, curve.softness)
    under = stats.norm.cdf(curve.limits, means + ease, np.sqrt(curve.softness**2 + variance))
    return values[seen].sum() + np.log(curve.dropout + (1 - curve.dropout) * under)[~seen].sum()


def deviance(y, groups, variance, detection, change=0.0):
    """Of that change between two groups, under a known variance; and the likeliest change."""
    scales = np.sqrt(0.83 * np.array([detection.gene_variance, *[detection.group_variance] * 2]))

    def loss(point, fixed):
        level, shift, effects = point[0], point[1] if fixed is None else fixed, point[2:]
        ease = effects[0] + effects[1:][groups]
        prior = stats.t.logpdf(effects, 4, scale=scales).sum()
        return -log_likelihood(y, level + shift * groups, ease, variance, detection) - prior

    start = np.r_[np.nanmean(y), np.zeros(4)]
    free, bound = (minimize(loss, start, (fixed,), tol=1e-9) for fixed in (None, change))
    return 2 * (bound.fun - free.fun), free.x[1]
