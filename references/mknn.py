"""Mahalanobis KNN. The defaults are the repaired form."""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import xlogy

from geneimpute.arrays import Doubles, Mask

from .neighbours import nearest, sknn


def unit_profiles(rows: Doubles) -> Doubles:
    centred = rows - rows.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return centred / np.where(np.ptp(rows, axis=1, keepdims=True) > 1e-13, lengths, np.inf)


def entropy_weights(distances: Doubles) -> Doubles:
    k = len(distances)
    if k == 1 or not distances.any():
        return np.full(k, 1 / k)
    shares = distances / distances.sum()
    variation = 1 + xlogy(shares, shares) / np.log(k)
    return (1 - variation / variation.sum()) / (k - 1)


def leading_axes(current: Doubles, missing: Mask, axes: int) -> tuple[Doubles, Doubles]:
    """The genes' leading basis, and their scaled deviations. Refills `current` on the way."""
    n, m = current.shape
    centre = current.mean(axis=0)
    Z = current - centre
    L = Z[np.arange(axes) * n // axes]
    for refill in (True, True, True, False):
        U = np.linalg.qr(Z @ np.linalg.qr(L.T)[0])[0]
        L = U.T @ Z
        if refill:
            ridge = 0.25 * np.square(Z).sum() / m
            Z[missing] = (U @ np.linalg.solve(L @ L.T + ridge * np.eye(axes), L @ L.T @ L))[missing]
    current[missing] = (Z + centre)[missing]
    return U, Z / np.sqrt(n - 1)


def mknn(
    X: Doubles,
    k: int = 20,
    first_fill: str = "sknn",
    shrinkage: float = 0.25,
    min_candidates: int | None = None,
    min_covariance_genes: int | None = None,
    observed_only: bool = True,
    correct: bool = True,
    wave: int = 384,
    axes: int | None = None,
) -> Doubles:
    n, m = X.shape
    missing = np.isnan(X)
    if first_fill == "sknn":
        current = sknn(X, k)
    else:
        current = np.where(missing, np.nanmean(X, axis=1, keepdims=True), X)
    if axes is None:
        axes = min(m // 2, n // 2, 256) if m > 64 and n > 320 else 0
    axes = min(axes, m, n - 1)
    if axes:
        U, Z = leading_axes(current, missing, axes)
    profiles = unit_profiles(current)
    if min_candidates is None:
        min_candidates = 0 if axes else max(500, 16_000 // m)
    if min_covariance_genes is None:
        min_covariance_genes = 64 if axes else 128
    count = n if n < 5 * m else 5 * m if n <= 10 * m else 10 * m
    count = min_covariance_genes if axes else count
    count = min(max(count, min_candidates, k), n - 1)
    size = min(max(2 * m, min_covariance_genes), count) // 2 * 2

    def fill(gene: int, correlations: Doubles) -> Doubles:
        correlations[gene] = -np.inf
        ranked = nearest(np.floor((1 - correlations) * 2**33 + 0.5), count)
        if axes:
            S = np.cov(current[ranked].T)
        elif count < 2 * m:
            S = np.cov(current[ranked[:m]].T)
        else:
            S = (np.cov(current[ranked[:size:2]].T) + np.cov(current[ranked[1:size:2]].T)) / 2
        trace = np.trace(S)
        if axes:
            L = np.delete(U, gene, 0).T @ np.delete(Z, gene, 0)
            S, trace = 0.2 * S + 0.8 * L.T @ L, 0.2 * trace + 0.8 * np.square(Z).sum()
        S = (1 - shrinkage) * S + shrinkage * trace / m * np.eye(m)

        gaps, row = missing[gene], current[gene].copy()
        used = ~gaps if observed_only else np.ones(m, bool)
        lower = cholesky(S[used][:, used], lower=True, check_finite=False)
        candidates = np.sort(ranked)
        differences = (current[candidates] - row)[:, used]
        whitened = solve_triangular(lower, differences.T, lower=True, check_finite=False)
        squared = np.einsum("ij,ij->j", whitened, whitened)
        near = nearest(squared, k)
        mean = entropy_weights(np.sqrt(squared[near])) @ current[candidates[near]]
        if correct:
            mean[gaps] += S[gaps][:, used] @ cho_solve((lower, True), (row - mean)[used])
        row[gaps] = mean[gaps]
        return row

    order = np.argsort(missing.sum(axis=1), kind="stable")
    order = order[missing[order].any(axis=1)]
    for start in range(0, len(order), wave):
        genes = order[start : start + wave]
        current[genes] = list(map(fill, genes, profiles[genes] @ profiles.T))
        profiles[genes] = unit_profiles(current[genes])
    return current
