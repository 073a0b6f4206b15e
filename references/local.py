"""lls, biills and bibpca from a given first fill, gene by gene and cell by cell."""

import numpy as np

from geneimpute.arrays import Doubles, Indexes

PCA_STEPS = 20


def nearest(
    values: Doubles, filled: Doubles, gene: int, count: int, similarity: str = "distance"
) -> Indexes:
    if similarity == "distance":
        remoteness = (filled - filled[gene]) ** 2 @ ~np.isnan(values[gene])
    else:
        centred = filled - filled.mean(axis=1, keepdims=True)
        remoteness = -np.abs(centred @ centred[gene]) / np.linalg.norm(centred, axis=1)
    remoteness[gene] = np.inf
    return np.argsort(remoteness, kind="stable")[:count]


def regress(a: Doubles, b: Doubles, known: Doubles, ridge: float, center: bool) -> Doubles:
    """The combination of the rows of `a` that gives `known`, applied to `b`."""
    a_means, b_means = a.mean(axis=0) * center, b.mean(axis=0) * center
    a, b, known = a - a_means, b - b_means, known - a_means
    if len(a) < a.shape[1]:
        return b_means + np.linalg.solve(a @ a.T + ridge * np.eye(len(a)), a @ known) @ b
    return b_means + np.linalg.solve(a.T @ a + ridge * np.eye(a.shape[1]), known) @ a.T @ b


def lls(
    values: Doubles, filled: Doubles, k: int, ridge: float, similarity: str, center: bool = True
) -> Doubles:
    result, gaps = values.copy(), np.isnan(values)
    for gene in np.flatnonzero(gaps.any(axis=1)):
        u, donors = gaps[gene], filled[nearest(values, filled, gene, k, similarity)]
        result[gene, u] = regress(donors[:, ~u], donors[:, u], values[gene, ~u], ridge, center)
    return result


def block_bpca(block: Doubles, known: Doubles) -> float:
    """Fit Bayesian PCA to a complete block; predict the last column of a row from the others."""
    n, m = block.shape
    means = block.mean(axis=0)
    scatter = (block - means).T @ (block - means) / n
    variances, axes = np.linalg.eigh(scatter * n / (n - 1))
    rank = min(m - 1, n // 2)
    w = axes[:, -rank:] * np.sqrt(variances[-rank:])
    tau = 1 / variances[:-rank].sum()
    alpha = m / (tau * (w * w).sum(axis=0))
    w_covariance = np.eye(rank)
    for _ in range(PCA_STEPS):
        r_inverse = np.linalg.inv(np.eye(rank) + tau * w.T @ w + w_covariance)
        t = tau * scatter @ w @ r_inverse
        spread = np.linalg.inv(r_inverse + tau * t.T @ w @ r_inverse + np.diag(alpha) / n)
        w, w_covariance = t @ spread, spread * m / n
        tau = m / (np.trace(scatter) - np.trace(t.T @ w))
        alpha = m / (tau * (w * w).sum(axis=0) + np.diag(w_covariance))
    r = np.eye(rank) + tau * w[:-1].T @ w[:-1] + w_covariance
    return means[-1] + w[-1] @ np.linalg.solve(r, tau * w[:-1].T @ (known - means[:-1]))


def cell_blocks(
    values: Doubles,
    filled: Doubles,
    k: int,
    threshold: float,
    ridge: float | None,
    reach: int = 3,
    max_samples: int = 48,
) -> Doubles:
    """One round of biills, or bibpca if `ridge` is None."""
    result, gaps = values.copy(), np.isnan(values)
    for gene in np.flatnonzero(gaps.any(axis=1)):
        o = np.flatnonzero(~gaps[gene])
        pool = filled[nearest(values, filled, gene, reach * k)]
        centred = pool[:k] - pool[:k].mean(axis=0)
        squares = (pool[:, o] - values[gene, o]) ** 2
        for j in np.flatnonzero(gaps[gene]):
            bearing = np.abs(centred[:, j] @ centred[:, o])
            rows = pool[np.argsort(squares @ bearing**2, kind="stable")[:k]]
            best = np.argsort(-bearing, kind="stable")[:max_samples]
            inputs = o[best[bearing[best] >= threshold * bearing.max()]]
            known = values[gene, inputs]
            if ridge is None:
                result[gene, j] = block_bpca(rows[:, [*inputs, j]], known)
            else:
                result[gene, j] = regress(rows[:, inputs], rows[:, j], known, ridge, True)
    return result
