"""ACSP and the two-class gene scores, for matrices without gaps, and winsorising, in NumPy."""

import numpy as np

BLOCK_CELLS = 1 << 16  # of the genes x samples x samples distances, so that a block stays in cache


def acsp(x, share=0.8):
    """Each row's mean and sd without its outliers, and the mask of the values kept."""
    n = x.shape[1]
    count = min(n, max(2, int(share * n + 0.5)))
    kept = np.zeros(x.shape, bool)
    block = max(1, BLOCK_CELLS // n**2)
    for top in range(0, len(x), block):
        rows = x[top : top + block]
        width = rows.std(axis=1, ddof=1)
        width[width == 0] = 1
        distances = np.abs(rows[:, :, None] - rows[:, None, :])
        nearest = np.sort(distances, axis=2)[:, :, 1:count]
        strength = np.exp(nearest**2 * (-0.5 / width**2)[:, None, None]).sum(axis=2)
        centre = (strength >= strength.max(axis=1, keepdims=True) - 1e-9).argmax(axis=1)
        order = np.argsort(distances[np.arange(len(rows)), centre], axis=1, kind="stable")
        np.put_along_axis(kept[top : top + block], order[:, :count], True, axis=1)
    values = x[kept].reshape(len(x), count)
    return values.mean(axis=1), values.std(axis=1, ddof=1), kept


def scores(x, in_first, score="rfsc", share=0.8):
    (m1, s1, _), (m2, s2, _) = acsp(x[:, in_first], share), acsp(x[:, ~in_first], share)
    floor = np.maximum(0.05 * x.std(axis=1, ddof=1), 1e-12)
    s1, s2 = np.maximum(s1, floor), np.maximum(s2, floor)
    s2n = np.abs(m1 - m2) / (s1 + s2)
    return s2n if score == "s2n" else 0.5 * s2n + 0.5 * np.log((s1**2 + s2**2) / (2 * s1 * s2))


def winsorised(x, limit):
    """Each row clipped twice to `limit` sds from its mean, and standardised, with 0 for gaps."""
    for _ in range(2):
        mean, sd = np.nanmean(x, axis=1, keepdims=True), np.nanstd(x, axis=1, keepdims=True)
        x = np.clip(x, mean - limit * sd, mean + limit * sd)
    mean, sd = np.nanmean(x, axis=1, keepdims=True), np.nanstd(x, axis=1, keepdims=True)
    return np.nan_to_num((x - mean) / sd)
