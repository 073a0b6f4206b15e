"""NMF, GNMF and MRCNMF in plain NumPy. X is genes x samples, and X ~ W H."""

import numpy as np

EPS = 1e-12


def random_start(x, rank, seed=0):
    rng = np.random.default_rng(seed)
    w, h = rng.random((len(x), rank)), rng.random((x.shape[1], rank)).T
    w /= np.linalg.norm(w, axis=0)
    model = w @ h
    return w, np.ascontiguousarray(h * np.nansum(x * model) / np.sum(model**2))


def finish(w, h):
    lengths = np.maximum(np.linalg.norm(w, axis=0), EPS)
    return w / lengths, h * lengths[:, None]


def adjacency(x, neighbours=5):
    squares = np.einsum("ij,ij->j", x, x)
    distances = squares[:, None] + squares - 2 * x.T @ x
    np.fill_diagonal(distances, np.inf)
    joined = np.zeros_like(distances)
    np.put_along_axis(joined, np.argsort(distances, axis=1, kind="stable")[:, :neighbours], 1, 1)
    return np.maximum(joined, joined.T)


def gnmf(x, w, h, iterations, smoothing=0.1, neighbours=5):
    """With no smoothing, this is Lee and Seung's update for the squared error."""
    joined = adjacency(x, neighbours) if smoothing else np.zeros((x.shape[1],) * 2)
    degrees = joined.sum(axis=0)
    for _ in range(iterations):
        w = w * (x @ h.T) / np.maximum(w @ (h @ h.T), EPS)
        above = w.T @ x + smoothing * h @ joined
        h = h * above / np.maximum((w.T @ w) @ h + smoothing * h * degrees, EPS)
    return w, h


def weighted_mu(x, weights, w, h, iterations):
    for _ in range(iterations):
        w = w * ((weights * x) @ h.T) / np.maximum((weights * (w @ h)) @ h.T, EPS)
        h = h * (w.T @ (weights * x)) / np.maximum(w.T @ (weights * (w @ h)), EPS)
    return w, h


def weighted_kl(x, weights, w, h, iterations):
    for _ in range(iterations):
        w = w * ((weights * x / np.maximum(w @ h, EPS)) @ h.T) / np.maximum(weights @ h.T, EPS)
        h = h * (w.T @ (weights * x / np.maximum(w @ h, EPS))) / np.maximum(w.T @ weights, EPS)
    return w, h


def soft(a, threshold):
    return a - np.clip(a, -threshold, threshold)


def shrink_singular_values(a, amount):
    if len(a) < a.shape[1]:
        return shrink_singular_values(a.T, amount).T
    squares, vectors = np.linalg.eigh(a.T @ a)
    kept = np.maximum(1 - amount / np.sqrt(np.maximum(squares, 1e-300)), 0)
    return a @ ((vectors * kept) @ vectors.T)


def mrcnmf(
    x, w, h, *, smoothing=0.1, outlier_cut=1.345, low_rank=0.1, neighbours=5,
    hold=200, growth=1.1, tol=1e-6, max_iter=1000,
):  # fmt: skip
    """With whole decompositions. Returns W, H, the outliers, the iterations and the objective."""
    rank, size = len(h), np.linalg.norm(x)
    left, singular, right = np.linalg.svd(x, full_matrices=False)
    residual = x - (left[:, :rank] * singular[:rank]) @ right[:rank]
    noise = max(1.4826 * np.median(np.abs(residual)), 1e-3 * np.sqrt(np.mean(x**2)))
    gamma, eta = outlier_cut * noise, low_rank * singular[rank - 1]
    joined = adjacency(x, neighbours)
    laplacian = np.diag(joined.sum(axis=0)) - joined
    frequencies, modes = np.linalg.eigh(laplacian)

    w, h = finish(w, h)
    z, model, penalty = h.copy(), w @ h, 2.0
    e, j_multiplier, h_multiplier = np.zeros_like(x), np.zeros_like(x), np.zeros_like(h)
    for iteration in range(1, max_iter + 1):
        blend = (x - e + penalty * model - j_multiplier) / (1 + penalty)
        j = shrink_singular_values(blend, eta / (1 + penalty))
        t = j + j_multiplier / penalty
        a, b = t @ h.T, h @ h.T
        for k in np.flatnonzero(b.diagonal() > EPS):
            column = np.maximum(w[:, k] + (a[:, k] - w @ b[:, k]) / b[k, k], 0)
            w[:, k] = column / max(1, np.linalg.norm(column))
        a, b = penalty * (w.T @ t + z) - h_multiplier, penalty * (w.T @ w + np.eye(rank))
        for k in range(rank):
            h[k] = np.maximum(h[k] + (a[k] - b[k] @ h) / b[k, k], 0)
        z = ((penalty * h + h_multiplier) @ modes / (smoothing * frequencies + penalty)) @ modes.T
        e = soft(x - j, gamma)
        previous, model = model, w @ h
        apart = j - model
        j_multiplier += penalty * apart
        h_multiplier += penalty * (h - z)
        worst = max(
            np.linalg.norm(apart) / size,
            np.linalg.norm(h - z) / max(np.linalg.norm(h), EPS),
            np.linalg.norm(model - previous) / size,
        )
        if worst < tol:
            break
        if iteration >= hold:
            penalty = min(growth * penalty, 1e8)

    e = soft(x - model, gamma)
    objective = (
        np.sum((x - model - e) ** 2) / 2
        + eta * np.linalg.svd(np.linalg.qr(w, mode="r") @ h, compute_uv=False).sum()
        + gamma * np.abs(e).sum()
        + smoothing * np.trace(h @ laplacian @ h.T) / 2
    )
    return *finish(w, h), e, iteration, objective
