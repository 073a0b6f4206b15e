"""Plain NumPy: conditioning a normal, and the regression of a gene on weighted neighbours."""

import numpy as np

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
