"""svd and bpca for a fixed number of steps, gene by gene, as the papers write them."""

import numpy as np

from geneimpute.arrays import Doubles


def svd(values: Doubles, rank: int, steps: int, shrink: bool = True) -> Doubles:
    gaps = np.isnan(values)
    centre = np.nanmean(values, axis=0)
    d = np.where(gaps, 0, values - centre)

    def model() -> tuple[Doubles, Doubles]:
        _, lengths, axes = np.linalg.svd(d, full_matrices=False)
        if not shrink:
            return axes[:rank].T, np.zeros((rank, rank))
        noise = (lengths[rank:] ** 2).sum() / (d.shape[1] - rank)
        return axes[:rank].T * np.sqrt(lengths[:rank] ** 2 - noise), noise * np.eye(rank)

    for _ in range(steps):
        w, ridge = model()
        for row, u in zip(d, gaps, strict=True):
            row[u] = w[u] @ np.linalg.pinv(w[~u].T @ w[~u] + ridge) @ w[~u].T @ row[~u]
    w, ridge = model()
    return np.where(gaps, d @ w @ np.linalg.solve(w.T @ w + ridge, w.T) + centre, values)


def bpca(values: Doubles, rank: int, steps: int) -> Doubles:
    n, m = values.shape
    gaps = np.isnan(values)
    centre = np.nanmean(values, axis=0)
    d = np.where(gaps, 0, values - centre)
    _, lengths, axes = np.linalg.svd(d / np.sqrt(n - 1), full_matrices=False)
    w = axes[:rank].T * lengths[:rank]
    tau = (m - rank) / (lengths[rank:] ** 2).sum()
    alpha = m / (tau * (w * w).sum(axis=0))
    w_covariance = np.eye(rank)
    scores = np.empty((n, rank))
    for _ in range(steps):
        r = np.eye(rank) + tau * w.T @ w + w_covariance
        t, s = np.zeros_like(w), 0.0
        for row, u, x in zip(d, gaps, scores, strict=True):
            c = np.linalg.inv(r - tau * w[u].T @ w[u])
            x[:] = tau * c @ w[~u].T @ row[~u]
            row[u] = w[u] @ x
            t += np.outer(row, x) / n
            t[u] += w[u] @ c / n
            s += (row @ row + u.sum() / tau + np.trace(w[u] @ c @ w[u].T)) / n
        r_inverse = np.linalg.inv(r)
        spread = np.linalg.inv(r_inverse + tau * t.T @ w @ r_inverse + np.diag(alpha) / n)
        w, w_covariance = t @ spread, spread * m / n
        tau = m / (s - np.trace(t.T @ w))
        alpha = m / (tau * (w * w).sum(axis=0) + np.diag(w_covariance))
    return np.where(gaps, scores @ w.T + centre, values)
