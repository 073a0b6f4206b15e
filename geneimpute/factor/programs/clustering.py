"""Group the factors of many restarts into programmes."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Doubles, Floats, Indexes
from ...core.runtime import Runtime
from .counts import reciprocal

# A factor is an outlier if it is far from its nearest neighbours, this share of the runs in number.
NEIGHBOUR_SHARE = 0.3
KMEANS_STARTS, KMEANS_STEPS = 10, 100


@dataclass(frozen=True)
class Grouping:
    """`medians` is genes x programmes, with columns of length 1, or 0 if no factor is left."""

    medians: Doubles
    stability: float
    kept: float


def grouped(factors: Floats, rank: int, outlier_distance: float, run: Runtime) -> Grouping:
    """`factors` is (runs * rank) x genes, with rows of length 1 or 0."""
    points = factors.astype(np.float64)
    gram = points @ points.T
    lengths = gram.diagonal()
    distances = np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * gram, 0))
    np.fill_diagonal(distances, 0)
    # Stability is that of all the factors: dropping those that disagree would flatter a rank.
    rng = run.random(5, rank)
    labels = _kmeans(gram, rank, rng)
    stability = silhouette(distances, labels)

    neighbours = max(int(NEIGHBOUR_SHARE * len(points) / rank), 1)
    apart = np.sort(distances, axis=1)[:, 1 : neighbours + 1].mean(axis=1)
    kept = (apart < outlier_distance) & (lengths > 0)
    medians = np.zeros((points.shape[1], rank))
    if kept.any():
        labels = labels if kept.all() else _kmeans(gram[np.ix_(kept, kept)], rank, rng)
        for label in np.unique(labels):
            medians[:, label] = np.median(points[kept][labels == label], axis=0)
    medians *= reciprocal(np.linalg.norm(medians, axis=0))
    return Grouping(medians, stability, float(kept.mean()))


def silhouette(distances: Doubles, labels: Indexes) -> float:
    """The mean of (b - a) / max(a, b): a is the distance to one's own cluster, b to the next."""
    members = labels[:, None] == np.unique(labels)
    if members.shape[1] < 2:
        return 0.0
    sums, sizes = distances @ members, members.sum(axis=0)
    mates = members @ sizes - 1
    own = sums[members] / np.maximum(mates, 1)
    other = np.where(members, np.inf, sums / sizes).min(axis=1)
    return float(np.mean((mates > 0) * (other - own) * reciprocal(np.maximum(own, other))))


def _kmeans(gram: Doubles, count: int, rng: np.random.Generator) -> Indexes:
    """Lloyd's method from greedy k-means++ starts. It needs only the points' inner products."""
    lengths, size = gram.diagonal(), len(gram)
    squares = np.maximum(lengths[:, None] + lengths - 2 * gram, 0)
    best, lowest = np.zeros(size, np.intp), np.inf
    for _ in range(KMEANS_STARTS):
        centres = [rng.integers(size)]
        nearest = squares[centres[0]]
        while len(centres) < count and nearest.max() > 1e-12:
            candidates = rng.choice(size, 2 + int(np.log(count)), p=nearest / nearest.sum())
            outcomes = np.minimum(nearest, squares[candidates])
            choice = outcomes.sum(axis=1).argmin()
            centres, nearest = [*centres, candidates[choice]], outcomes[choice]
        labels = squares[centres].argmin(axis=0)
        for _ in range(KMEANS_STEPS):
            members = labels[:, None] == np.unique(labels)
            weights = members / members.sum(axis=0)
            products = gram @ weights
            costs = (weights * products).sum(axis=0) - 2 * products
            previous, labels = labels, costs.argmin(axis=1)
            if (labels == previous).all():
                break
        if (cost := costs.min(axis=1).sum()) < lowest:
            best, lowest = labels, cost
    return best
