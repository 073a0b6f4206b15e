"""A normal for each gene, from the genes that resemble it; csrc/local.h has the method."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...._kernels import linalg
from ...._kernels.local import Estimator
from ....arrays import Doubles, Indexes, Singles
from ....core.runtime import Runtime
from .covariance import Normal
from .rows import Conditional, Places, Rows

FEWEST_GENES = 64
GENES_PER_CLUSTER = 128
CLUSTERING_ROUNDS = 2
LONGEST_LIST = 3000
# Similarity is the cosine after whitening by the covariance to the power -WHITENING. Full
# whitening (0.5) would drown the shared programmes in noise, and none would see only the largest.
WHITENING = 0.36
# A constant feature of this many median lengths makes flat genes resemble each other.
CONSTANT_FEATURE = 0.7
# Pool genes are scaled down to this spread at most, so that one wild value harms no neighbour.
LARGEST_SPREAD = 50.0
GENES_PER_TASK = 256


@dataclass(frozen=True)
class Similarity:
    """The cosine of x and y is (x' metric y + intercept) times their inverse lengths."""

    metric: Singles
    intercept: float

    @classmethod
    def of(cls, normal: Normal, deviations: Singles, run: Runtime) -> "Similarity":
        values, vectors = np.linalg.eigh(normal.regularised())
        # Directions of next to no variance, such as a row sum of zero, hold only rounding.
        values = np.maximum(values, 0.1 * np.median(values))
        metric = ((vectors * values ** (-2 * WHITENING)) @ vectors.T).astype(np.float32)
        some = np.ascontiguousarray(deviations[:: len(deviations) // 256 + 1])
        inverse_length = cls(metric, 1e-12).features(some, run)[1]
        return cls(metric, float(CONSTANT_FEATURE / np.median(inverse_length)) ** 2)

    def features(self, deviations: Singles, run: Runtime) -> tuple[Singles, Singles]:
        """x' metric, and the inverse length, for each row."""
        features = linalg.product(deviations, self.metric, run.threads, run.isa)
        squares = np.maximum(np.einsum("ij,ij->i", features, deviations), 0)
        return features, 1 / np.sqrt(squares + np.float32(self.intercept))


@dataclass(frozen=True)
class Centres:
    """Features times `directions`, plus `offsets`, rank the clusters by likeness to a gene."""

    directions: Singles
    offsets: Singles

    def likeness(self, features: Singles, run: Runtime) -> Singles:
        scores = linalg.product(features, self.directions, run.threads, run.isa)
        scores += self.offsets
        return scores

    def cosines(self, features: Singles, inverse_length: Singles) -> Iterator[Singles]:
        """Clusters x genes, a few clusters at a time."""
        for top in range(0, self.offsets.size, 24):
            cosines = self.directions.T[top : top + 24] @ features.T
            cosines += self.offsets[top : top + 24, None]
            cosines *= inverse_length
            yield cosines

    def nearest(self, features: Singles, run: Runtime) -> Indexes:
        # In bands, so that the scores stay in cache.
        bands = range(0, len(features), 2048)
        return np.concatenate(
            [self.likeness(features[top : top + 2048], run).argmax(axis=1) for top in bands]
        )


@dataclass(frozen=True)
class LocalModel:
    """The fields of csrc/local.h's model, and the clusters with their lists of pool genes."""

    pool: Singles
    inverse_length: Singles
    reliability: Singles
    covariance: Doubles
    uncertainty: Doubles
    similarity: Similarity
    centres: Centres
    members: NDArray[np.int32]
    member_weights: Singles
    neighbours: int
    cluster_prior: float = 0.3
    gene_prior: float = 100.0
    steps: int = 1

    @classmethod
    def of(cls, normal: Normal, posterior: Conditional, run: Runtime) -> "LocalModel":
        pool, reliability = _pool(posterior)
        similarity = Similarity.of(normal, pool, run)
        features, inverse_length = similarity.features(pool, run)
        centres = _cluster(pool, features, inverse_length, similarity, run)
        lists = [
            _lists(cosines, reliability) for cosines in centres.cosines(features, inverse_length)
        ]
        members, weights = (np.concatenate(parts) for parts in zip(*lists, strict=True))
        return cls(
            pool,
            inverse_length,
            reliability,
            normal.regularised(),
            _uncertainty(normal),
            similarity,
            centres,
            members,
            weights,
            neighbours=min(len(pool) // 3, 2 * LONGEST_LIST // 5),
        )

    def refreshed(self, normal: Normal, posterior: Conditional, run: Runtime) -> "LocalModel":
        """The same clusters and lists, over a better completion of the same genes."""
        pool, reliability = _pool(posterior)
        return replace(
            self,
            pool=pool,
            inverse_length=self.similarity.features(pool, run)[1],
            reliability=reliability,
            covariance=normal.regularised(),
            uncertainty=_uncertainty(normal),
        )

    def estimate(self, rows: Rows, deviations: Singles, places: Places, run: Runtime) -> Singles:
        """Gaps x estimates."""
        features, inverse_length = self.similarity.features(deviations, run)
        kernel = Estimator(
            self, rows, deviations, features, inverse_length, places.in_pool, run.threads, run.isa
        )
        clusters = self.centres.nearest(features, run).astype(np.int16)
        genes = places.to_fill(rows)
        if places.wanted is not None:
            kernel.estimates[:] = 0
        genes = genes[np.argsort(clusters[genes], kind="stable")]
        tasks = _tasks(np.bincount(clusters[genes]))
        for start, stop in run.slabs("local", len(tasks), 4 * run.threads):
            kernel.run(genes, tasks[start:stop])
        return kernel.estimates


def _pool(posterior: Conditional) -> tuple[Singles, Singles]:
    pool, spreads = posterior.deviations, np.minimum(posterior.spreads, LARGEST_SPREAD)
    if (wild := np.flatnonzero(posterior.spreads > LARGEST_SPREAD)).size:
        pool = pool.copy()
        pool[wild] *= np.sqrt(LARGEST_SPREAD / posterior.spreads[wild, None])
    return pool, (spreads**-0.5).astype(np.float32)


def _uncertainty(normal: Normal) -> Doubles:
    """What the pool's scatter lacks of the regularised covariance."""
    return normal.regularised() - normal.covariance + normal.uncertainty


def _cluster(
    pool: Singles, features: Singles, inverse_length: Singles, similarity: Similarity, run: Runtime
) -> Centres:
    """Spherical k-means."""

    def centres_of(genes: Indexes, starts: Indexes) -> Centres:
        scales = inverse_length[genes]
        totals = np.add.reduceat(scales, starts)
        means = np.add.reduceat(pool[genes] * scales[:, None], starts)
        means /= totals[:, None]
        scales = similarity.features(means, run)[1]
        return Centres(np.ascontiguousarray(means.T * scales), similarity.intercept * scales)

    # A cluster's set-up is cubic in the columns, so with many it must serve more genes.
    count = max(len(pool) // max(GENES_PER_CLUSTER, pool.shape[1] // 4), 1)
    centres = centres_of(run.random(2).choice(len(pool), count, replace=False), np.arange(count))
    for _ in range(CLUSTERING_ROUNDS):
        clusters = centres.nearest(features, run).astype(np.int16)
        genes = np.argsort(clusters, kind="stable")
        centres = centres_of(genes, np.flatnonzero(np.diff(clusters[genes], prepend=-1)))
    return centres


def _lists(cosines: Singles, reliability: Singles) -> tuple[NDArray[np.int32], Singles]:
    """Each cluster's most similar genes, and weights that fall to zero part way down the list."""
    genes = cosines.shape[1]
    listed = min(LONGEST_LIST, genes)
    members = np.argpartition(cosines, genes - listed, axis=1)[:, genes - listed :].astype(np.int32)
    members.sort(axis=1)
    cosines = np.take_along_axis(cosines, members, axis=1)
    unweighted = listed - min(LONGEST_LIST // 2, 3 * genes // 5)
    floor = np.partition(cosines, unweighted, axis=1)[:, unweighted, None]
    weights = np.maximum(cosines - floor + np.float32(1e-6), 0) * reliability[members]
    return members, weights / weights.sum(axis=1, keepdims=True)


def _tasks(sizes: Indexes) -> Indexes:
    """(cluster, start, stop), the longest first, with large clusters split for the threads."""
    tasks = [
        (cluster, start, min(start + GENES_PER_TASK, stop))
        for cluster, (size, stop) in enumerate(zip(sizes, sizes.cumsum(), strict=True))
        for start in range(stop - size, stop, GENES_PER_TASK)
    ]
    tasks.sort(key=lambda task: task[1] - task[2])
    return np.array(tasks, np.intp).reshape(-1, 3)
