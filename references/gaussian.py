"""Plain NumPy: conditioning a normal, with and without a limit, and what corrects its fills."""

import numpy as np
from scipy.special import ndtr

from geneimpute.arrays import Doubles


def condition(row: Doubles, mean: Doubles, covariance: Doubles) -> tuple[Doubles, Doubles, float]:
    """The mean and covariance of the gaps, and the observed cells' squared Mahalanobis distance."""
    u = np.isnan(row)
    o = ~u
    deviation = row[o] - mean[o]
    inverse = np.linalg.inv(covariance[np.ix_(o, o)])
    slopes = covariance[np.ix_(u, o)] @ inverse
    left = covariance[np.ix_(u, u)] - slopes @ covariance[np.ix_(o, u)]
    return mean[u] + slopes @ deviation, left, float(deviation @ inverse @ deviation)


def under_limits(
    mean: Doubles, covariance: Doubles, limits: Doubles, softness: float, draws: int = 400_000
) -> tuple[Doubles, Doubles]:
    """The means and variances of a normal whose cells were all missed, by weighted draws."""
    cells = np.random.default_rng(0).multivariate_normal(mean, covariance, draws)
    weights = ndtr((limits - cells) / softness).prod(axis=1)
    means = np.average(cells, 0, weights)
    return means, np.average((cells - means) ** 2, 0, weights)


def residuals(completed: Doubles, mean: Doubles, covariance: Doubles) -> Doubles:
    """By how many sd the other cells of its row miss each cell."""
    precision = np.linalg.inv(covariance)
    return (completed - mean) @ precision / np.sqrt(precision.diagonal())


def likeness_means(z: Doubles, cells: Doubles) -> Doubles:
    """Four means of the pool's `cells`, genes x columns, whose likenesses to a gene are `z`."""
    weights = np.array([z, z**2, np.maximum(z - 1, 0) ** 2, np.maximum(z - 2, 0) ** 2])
    return (weights @ cells).T / (np.abs(weights).sum(axis=1) + 1)


def adjacent_means(scores: Doubles, away: Doubles, likeness: Doubles) -> Doubles:
    """Six means of one column's `scores`, in rows so far `away` from a gene and so alike."""
    scores = scores.clip(-5, 5) * (away > 0)
    lags = [scores[away == lag].sum() / 4 for lag in (1, 2)]
    windows = [scores[away <= reach].mean() for reach in (5, 20, 100)]
    return np.array([*lags, *windows, (likeness * scores)[away <= 3].sum()])


def gaussian(values: Doubles, iterations: int = 10) -> Doubles:
    """Textbook EM for a multivariate normal, with no ridge and no weights."""
    gaps = np.isnan(values)
    filled = np.where(gaps, np.nanmean(values, axis=0), values)
    uncertainty = np.zeros((values.shape[1],) * 2)
    for _ in range(iterations):
        mean = filled.mean(axis=0)
        covariance = np.cov(filled, rowvar=False, bias=True) + uncertainty / len(values)
        uncertainty = np.zeros_like(uncertainty)
        for gene in np.flatnonzero(gaps.any(axis=1)):
            filled[gene, gaps[gene]], left, _ = condition(values[gene], mean, covariance)
            uncertainty[np.ix_(gaps[gene], gaps[gene])] += left
    return filled


def tuned_ridge(X: Doubles, truth: Doubles) -> Doubles:
    """Fill one block of gaps by regression on the other samples, with the best penalty."""
    genes, samples = np.isnan(X).any(axis=1), np.isnan(X).any(axis=0)
    means = X[~genes].mean(axis=0)
    left, lengths, right = np.linalg.svd((X - means)[~genes][:, ~samples], full_matrices=False)
    targets = left.T @ (X - means)[~genes][:, samples]
    scores = (X - means)[genes][:, ~samples] @ right.T
    fills = [
        means[samples] + scores * (lengths / (lengths**2 + penalty)) @ targets
        for penalty in np.median(lengths**2) * np.geomspace(1e-3, 1e3, 25)
    ]
    filled, block = X.copy(), np.ix_(genes, samples)
    filled[block] = min(fills, key=lambda fill: np.sum((fill - truth[block]) ** 2))
    return filled
