"""KNN and sequential KNN."""

import numpy as np

from geneimpute.arrays import Doubles, Indexes


def nearest(squared: Doubles, k: int) -> Indexes:
    """Positions of the k smallest finite values. Values equal to 36 bits tie, lower index first."""
    ranks = (squared.view(np.int64) + (1 << 15)) >> 16
    k = min(k, len(ranks))
    near = np.flatnonzero((ranks <= np.partition(ranks, k - 1)[k - 1]) & np.isfinite(squared))
    return near[np.argsort(ranks[near], kind="stable")[:k]]


def donor_mean(donors: Doubles, squared: Doubles, weighted: bool = True) -> Doubles:
    """Weighted by 1/d; if any donor has d = 0, only such donors count."""
    if not weighted:
        return donors.mean(axis=0)
    weights = squared == 0 if (squared == 0).any() else squared**-0.5
    return donors[0] + weights @ (donors - donors[0]) / weights.sum()


def squared_distances(X: Doubles, gene: int) -> Doubles:
    """Mean squared difference over shared columns; infinite with none, and to the gene itself."""
    squares = (X - X[gene]) ** 2
    shared = (~np.isnan(squares)).sum(axis=1)
    squared = np.where(shared > 0, np.nansum(squares, axis=1) / shared.clip(1), np.inf)
    squared[gene] = np.inf
    return squared


def knn_gene(X: Doubles, gene: int, k: int, donors: str, weighted: bool) -> Doubles:
    missing = np.isnan(X)
    squared = squared_distances(X, gene)
    if donors == "complete":
        squared[missing.any(axis=1)] = np.inf
    row = X[gene].copy()
    for column in np.flatnonzero(missing[gene]):
        absent = missing[:, column]
        near = nearest(np.where(absent, np.inf, squared) if donors == "cell" else squared, k)
        near = near[~absent[near]]
        if near.size:
            row[column] = donor_mean(X[near, column], squared[near], weighted)
        else:
            row[column] = np.nanmean(X[:, column])
    return row


def knn(X: Doubles, k: int = 10, donors: str = "cell", weighted: bool = True) -> Doubles:
    filled = X.copy()
    for gene in np.flatnonzero(np.isnan(X).any(axis=1)):
        filled[gene] = knn_gene(X, gene, k, donors, weighted)
    return filled


def sknn(X: Doubles, k: int = 10) -> Doubles:
    missing = np.isnan(X)
    order = np.argsort(missing.sum(axis=1), kind="stable")
    start = max(k, int((~missing).all(axis=1).sum()))
    pool = X[order]
    for position, gene in enumerate(order[:start]):
        if missing[gene].any():
            pool[position] = knn_gene(X, gene, k, "cell", True)

    squared = np.full(len(X), np.inf)
    position_of = np.argsort(order)
    for position in range(start, len(X)):
        gaps = missing[order[position]]
        differences = pool[:position] - np.nan_to_num(pool[position])
        np.square(differences, out=differences)
        squared[order[:position]] = differences @ ~gaps / (~gaps).sum()
        near = nearest(squared, k)
        pool[position, gaps] = donor_mean(pool[position_of[near]][:, gaps], squared[near])
    return pool[position_of]
