"""Score genes by how well they set each class apart from the rest, and put them in order.

A class's mean and sd come from a reconstruction of ACSP, which leaves its outliers out. The values
are the vertices of a complete graph with Gaussian weights. The one most strongly tied to its
nearest neighbours is the centre, and only the share of the values nearest to it counts.
"""

from dataclasses import dataclass

import numpy as np

from .._kernels import acsp as kernel
from ..arrays import Doubles, Floats, Indexes, Mask, highest
from ..core.runtime import Runtime
from ..errors import OptionError
from ..options import option

USUAL_SHARE = 0.8
# No class's sd counts as less than this share of the gene's, so a constant class scores finitely.
SD_FLOOR = 0.05
CANDIDATES_PER_CLUSTER = 5
MOST_CLUSTERS = 2000
# Values between returns to Python, where Ctrl-C is heard: about 50 ms.
UNINTERRUPTED_VALUES = 2**21


@dataclass(frozen=True)
class ScoreOptions:
    score: str = option(
        "rfsc",
        "s2n is signal to noise, rfsc also rewards unequal spread, and clustered_s2n keeps one "
        "gene of each correlated group.",
        choices=("rfsc", "s2n", "clustered_s2n"),
    )
    keep: float | None = option(
        None,
        "Share of each class's values that ACSP keeps: 0.8 for rfsc, and otherwise all.",
        above=0,
        maximum=1,
    )

    @property
    def share(self) -> float:
        return self.keep or (USUAL_SHARE if self.score == "rfsc" else 1.0)


@dataclass(frozen=True)
class ClassMoments:
    """For each gene. Where `counts`, the values observed, is below 2, the mean and sd are 0.

    Without gaps, one count stands for all the genes.
    """

    means: Doubles
    sds: Doubles
    counts: Indexes


def moments(
    values: Floats,
    gaps: Mask | None,
    members: Indexes,
    share: float,
    run: Runtime,
    kept: Mask | None = None,
) -> tuple[ClassMoments, ClassMoments]:
    """Over the columns `members`: of the values that ACSP keeps, and of all.

    `kept`, shaped like `values`, is set where a value was kept.
    """
    counts = np.array([len(members)], np.intp)
    if gaps is not None:
        counts = counts - gaps.take(members, axis=1).sum(axis=1)
    summary = np.zeros((4, len(values)))
    marks = None if kept is None else kept.view(np.uint8)
    batches, gappy = _batches(counts, len(values)), gaps is not None
    step = max(run.threads, UNINTERRUPTED_VALUES // (kernel.BATCH * max(len(members), 1)))
    step = step if share < 1 else len(values)
    for top in range(0, len(batches), step):
        some = batches[top : top + step]
        kernel.trim(values, members, some, gappy, share, summary, marks, run.threads, run.isa)
    return ClassMoments(summary[0], summary[1], counts), ClassMoments(
        summary[2], summary[3], counts
    )


def _batches(counts: Indexes, genes: int) -> Indexes:
    """Rows of genes with equal counts, of 2 or more. A short row repeats its last gene."""
    if len(counts) == 1:
        order = np.arange(genes + -genes % kernel.BATCH if counts[0] >= 2 else 0)
        order[genes:] = genes - 1
        return order.reshape(-1, kernel.BATCH)
    order, sizes = np.argsort(counts, kind="stable"), np.bincount(counts)
    times = (counts[order] >= 2).astype(np.intp)
    present = 2 + np.flatnonzero(sizes[2:])
    times[sizes.cumsum()[present] - 1] += -sizes[present] % kernel.BATCH
    return order.repeat(times).reshape(-1, kernel.BATCH)


@dataclass(frozen=True)
class ClassScores:
    """Classes x genes: each class against the rest. Two classes have equal scores."""

    scores: Doubles
    means: Doubles
    sds: Doubles
    higher: Mask

    def leaders(self, count: int) -> tuple[Indexes, Indexes]:
        """The best `count` genes, and the class that each was chosen for.

        Beyond two classes they choose in turn, or the most distinct would take every place.
        """
        if len(self.scores) == 2:
            genes = highest(self.scores[0], count)
            return genes, self.higher[1, genes].astype(np.intp)
        return in_turns(self.scores, count)


def in_turns(scores: Floats, count: int) -> tuple[Indexes, Indexes]:
    """`count` genes, as the classes (the rows of `scores`) choose in turn, and who chose each."""
    turns = np.array([highest(row, count) for row in scores])
    points = np.take_along_axis(scores, turns, axis=1)
    # Within a turn the better score goes first, and a score of zero waits until the end.
    place = np.broadcast_to(np.arange(turns.shape[1]), turns.shape)
    queue = np.lexsort((-points.ravel(), place.ravel(), points.ravel() == 0))
    picks = queue[np.sort(np.unique(turns.ravel()[queue], return_index=True)[1])[:count]]
    return turns.ravel()[picks], picks // turns.shape[1]


def class_scores(
    values: Floats, members: list[Indexes], options: ScoreOptions, run: Runtime
) -> ClassScores:
    """`members` lists each class's columns. No other column is read."""
    gaps = np.isnan(values) if np.isnan(values.max()) else None
    found = [moments(values, gaps, columns, options.share, run) for columns in members]
    each, spread = [kept for kept, _ in found], _pooled_sds([whole for _, whole in found])
    sizes = [len(columns) for columns in members]
    scores: list[Doubles] = []
    higher = []
    for own, size, rest in zip(each, sizes, _others(each), strict=True):
        higher.append(own.means > rest.means)
        if len(each) == 2 and scores:
            scores.append(scores[0])
            continue
        sides = _Side.of(own, size, spread), _Side.of(rest, sum(sizes) - size, spread)
        scores.append(_separation(*sides, options.score == "rfsc") * (spread > 0))
    means, sds = np.array([own.means for own in each]), np.array([own.sds for own in each])
    if (unknown := np.array([own.counts for own in each]) < 2).any():
        means, sds = np.where(unknown, np.nan, means), np.where(unknown, np.nan, sds)
    return ClassScores(np.array(scores), means, sds, np.array(higher))


def _pooled_sds(each: list[ClassMoments]) -> Doubles:
    """Each gene's sd over all the classes that have two values of it, by Chan's updates."""
    first, *others = each
    count, mean = first.counts * (first.counts >= 2), first.means
    squares = (first.counts - 1) * first.sds**2
    for own in others:
        added, shift = own.counts * (own.counts >= 2), own.means - mean
        share = added / np.maximum(count + added, 1)
        squares += (own.counts - 1) * own.sds**2 + count * share * shift**2
        count, mean = count + added, mean + share * shift
    return np.sqrt(squares / np.maximum(count - 1, 1))


def _others(each: list[ClassMoments]) -> list[ClassMoments]:
    """For each class, the mixture of all the others."""
    if len(each) == 2:
        return each[::-1]
    counts = np.array([own.counts * (own.counts >= 2) for own in each])
    total = counts.sum(axis=0)
    centre = sum(n * own.means for n, own in zip(counts, each, strict=True)) / np.maximum(total, 1)
    offsets = [own.means - centre for own in each]
    squares = [n * (own.sds**2 + d**2) for n, own, d in zip(counts, each, offsets, strict=True)]
    all_squares, others = sum(squares), []
    for n, offset, own_squares in zip(counts, offsets, squares, strict=True):
        left = np.maximum(total - n, 1)
        shift = -n * offset / left
        variance = np.maximum((all_squares - own_squares) / left - shift**2, 0)
        others.append(ClassMoments(centre + shift, np.sqrt(variance), total - n))
    return others


@dataclass(frozen=True)
class _Side:
    """A class, or the rest, as it is scored. `freedom` is its observed values less one."""

    means: Doubles
    sds: Doubles
    freedom: Indexes
    full_freedom: int

    @classmethod
    def of(cls, found: ClassMoments, size: int, spread: Doubles) -> "_Side":
        # The few values that gaps leave may agree by luck, so gaps raise the floor.
        floor = spread * (SD_FLOOR + (1 / np.maximum(found.counts, 1) - 1 / size))
        sds = np.where(spread > 0, np.maximum(found.sds, floor), 1)
        return cls(found.means, sds, np.maximum(found.counts - 1, 0), size - 1)


def _separation(a: _Side, b: _Side, with_spread: bool) -> Doubles:
    """S2N = |m1 - m2| / (s1 + s2), or RFSC = S2N / 2 + ln((s1^2 + s2^2) / (2 s1 s2)) / 2.

    Gaps lower a score as they would a t statistic.
    """
    score = np.abs(a.means - b.means) / (a.sds + b.sds)
    if with_spread:
        score = (score + np.log((a.sds / b.sds + b.sds / a.sds) / 2)) / 2
    evidence = a.freedom * b.freedom / np.maximum(a.freedom + b.freedom, 1)
    full = a.full_freedom * b.full_freedom / max(a.full_freedom + b.full_freedom, 1)
    return score * np.sqrt(evidence / (full or 1))


def chosen_genes(
    values: Floats, members: list[Indexes], found: ClassScores, count: int, options: ScoreOptions
) -> tuple[Indexes, Indexes]:
    """`count` genes, or all if there are fewer, best first, and the class that each marks."""
    if options.score != "clustered_s2n" or count >= len(values):
        return found.leaders(count)
    if count > MOST_CLUSTERS:
        raise OptionError(
            "genes", f"must be at most {MOST_CLUSTERS} for clustered_s2n, not {count}"
        )
    genes, marks = found.leaders(CANDIDATES_PER_CLUSTER * count)
    best = _first_of_each_cluster(values[np.ix_(genes, np.concatenate(members))], count)
    return genes[best], marks[best]


def _first_of_each_cluster(rows: Floats, count: int) -> Indexes:
    """Average linkage on 1 - |correlation|, with gaps at each gene's mean."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    seen = np.maximum((~np.isnan(rows)).sum(axis=1, keepdims=True), 1)
    centred = np.nan_to_num(rows - np.nansum(rows, axis=1, keepdims=True, dtype=float) / seen)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    # A constant gene, which correlates with nothing, must not win a cluster of its own.
    unit = np.divide(centred, lengths, out=np.zeros_like(centred), where=lengths > 0)
    unit[lengths[:, 0] == 0] = unit[0]
    distances = np.maximum(1 - np.abs(squareform(unit @ unit.T, checks=False)), 0)
    first, standing = list(range(len(rows))), np.ones(len(rows), bool)
    for a, b in linkage(distances, "average")[: len(rows) - count, :2].astype(int).tolist():
        first.append(min(first[a], first[b]))
        standing[max(first[a], first[b])] = False
    return np.flatnonzero(standing)
