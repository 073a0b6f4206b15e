"""Mahalanobis KNN. The defaults are the repaired form."""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import xlogy

from geneimpute.arrays import Doubles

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


def mknn(
    X: Doubles,
    k: int = 20,
    first_fill: str = "sknn",
    shrinkage: float = 0.25,
    min_candidates: int | None = None,
    min_covariance_genes: int = 128,
    observed_only: bool = True,
    correct: bool = True,
    wave: int = 384,
) -> Doubles:
    n, m = X.shape
    missing = np.isnan(X)
    if first_fill == "sknn":
        current = sknn(X, k)
    else:
        current = np.where(missing, np.nanmean(X, axis=1, keepdims=True), X)
    profiles = unit_profiles(current)
    if min_candidates is None:
        min_candidates = max(500, 16_000 // m)
    count = n if n < 5 * m else 5 * m if n <= 10 * m else 10 * m
    count = min(max(count, min_candidates, k), n - 1)
    size = min(max(2 * m, min_covariance_genes), count) // 2 * 2

    def fill(gene: int, correlations: Doubles) -> Doubles:
        correlations[gene] = -np.inf
        ranked = nearest(np.floor((1 - correlations) * 2**33 + 0.5), count)
        if count < 2 * m:
            S = np.cov(current[ranked[:m]].T)
        else:
            S = (np.cov(current[ranked[:size:2]].T) + np.cov(current[ranked[1:size:2]].T)) / 2
        S = (1 - shrinkage) * S + shrinkage * np.trace(S) / m * np.eye(m)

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
