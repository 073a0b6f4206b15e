"""Score genes by how well they set each class apart from the rest, and rank them: `rank_genes`.

A class's mean and sd come from a reconstruction of ACSP, which leaves its outliers out. The values
are the vertices of a complete graph with Gaussian weights. The one most strongly tied to its
nearest neighbours is the centre, and only the share of the values nearest to it counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._kernels import acsp as kernel
from ..arrays import Doubles, Floats, Indexes, Mask, highest
from ..core.codes import Missing
from ..core.intake import intake
from ..core.normalisation import Normalisation
from ..core.runtime import Runtime, running
from ..errors import OptionError
from ..options import Option, checked_options, option
from .cohort import Classes, only_labelled

USUAL_SHARE = 0.8
# No class's sd counts as less than this share of the gene's, so a constant class scores finitely.
SD_FLOOR = 0.05
CANDIDATES_PER_CLUSTER = 5
MOST_CLUSTERS = 2000
FIRST_BATCHES = 32  # for each thread, before the first return to Python
USUAL_CLUSTERS = 50
GENES = Option(
    "genes", int, None, "How many to choose: all, or 50 for clustered_s2n.", True, minimum=1
)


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


class Moments(NamedTuple):
    """Classes x genes. Where `counts`, the values observed, is below 2, the mean and sd are 0.

    Without gaps, one count stands for all the genes of a class.
    """

    means: Doubles
    sds: Doubles
    counts: Indexes


def moments(
    values: Floats, members: list[Indexes], share: float, run: Runtime
) -> tuple[Moments, Moments]:
    """Over each class's columns: of the values that ACSP keeps, and of all."""
    counts = np.array([[len(columns)] for columns in members])
    if gappy := bool(np.isnan(values.max())):
        seen = ~np.isnan(values)
        counts = np.array([seen.take(columns, axis=1).sum(axis=1) for columns in members])
    summaries = np.zeros((len(members), 4, len(values)))
    for columns, own_counts, summary in zip(members, counts, summaries, strict=True):
        batches = batches_of(own_counts, len(values))
        for first, stop in run.quiet().slabs("", len(batches), FIRST_BATCHES * run.threads):
            some = batches[first:stop]
            kernel.trim(values, columns, some, gappy, share, summary, None, run.threads, run.isa)
    kept_means, kept_sds, means, sds = summaries.swapaxes(0, 1)
    return Moments(kept_means, kept_sds, counts), Moments(means, sds, counts)


def batches_of(counts: Indexes, genes: int) -> Indexes:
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
    kept, whole = moments(values, members, options.share, run)
    sizes, spread = np.array([[len(columns)] for columns in members]), _pooled_sds(whole)
    rest = _others(kept)
    # Of two classes, the second has the scores of the first.
    scored = 1 if len(members) == 2 else len(members)
    (own_sds, own_freedom), (rest_sds, rest_freedom) = (
        _as_scored(side.sds[:scored], side.counts[:scored], size[:scored], spread)
        for side, size in ((kept, sizes), (rest, sizes.sum() - sizes))
    )
    # S2N = |m1 - m2| / (s1 + s2), and RFSC = S2N / 2 + ln((s1^2 + s2^2) / (2 s1 s2)) / 2.
    scores = np.abs(kept.means[:scored] - rest.means[:scored]) / (own_sds + rest_sds)
    if options.score == "rfsc":
        scores = (scores + np.log((own_sds / rest_sds + rest_sds / own_sds) / 2)) / 2
    # Gaps lower a score as they would a t statistic.
    evidence = own_freedom * rest_freedom / np.maximum(own_freedom + rest_freedom, 1)
    full = ((sizes - 1) * (sizes.sum() - sizes - 1) / max(sizes.sum() - 2, 1))[:scored]
    scores *= np.sqrt(evidence / np.where(full > 0, full, 1)) * (spread > 0)
    means, sds = (np.where(kept.counts < 2, np.nan, each) for each in (kept.means, kept.sds))
    return ClassScores(
        scores.repeat(len(members) // scored, axis=0), means, sds, kept.means > rest.means
    )


def _as_scored(
    sds: Doubles, counts: Indexes, sizes: Indexes, spread: Doubles
) -> tuple[Doubles, Indexes]:
    """The sds above their floor, and their degrees of freedom."""
    # The few values that gaps leave may agree by luck, so gaps raise the floor.
    floor = spread * (SD_FLOOR + (1 / np.maximum(counts, 1) - 1 / sizes))
    return np.where(spread > 0, np.maximum(sds, floor), 1), np.maximum(counts - 1, 0)


def _pooled_sds(each: Moments) -> Doubles:
    """Each gene's sd over all the classes that have two values of it."""
    counts = each.counts * (each.counts >= 2)
    squares = ((counts - 1) * each.sds**2 + counts * _offsets(each.means, counts) ** 2).sum(axis=0)
    return np.sqrt(squares / np.maximum(counts.sum(axis=0) - 1, 1))


def _others(each: Moments) -> Moments:
    """For each class, the mixture of all the others."""
    if len(each.means) == 2:
        return Moments(each.means[::-1], each.sds[::-1], each.counts[::-1])
    counts = each.counts * (each.counts >= 2)
    offsets, left = _offsets(each.means, counts), counts.sum(axis=0) - counts
    squares, shifts = counts * (each.sds**2 + offsets**2), -counts * offsets / left.clip(1)
    variances = np.maximum((squares.sum(axis=0) - squares) / left.clip(1) - shifts**2, 0)
    return Moments(each.means - offsets + shifts, np.sqrt(variances), left)


def _offsets(means: Doubles, counts: Indexes) -> Doubles:
    """From the mean of all. Measuring from one of them gives equal means offsets of exactly 0."""
    means = means - np.take_along_axis(means, counts.argmax(axis=0, keepdims=True), 0)
    return means - (counts * means).sum(axis=0) / counts.sum(axis=0).clip(1)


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


@dataclass(frozen=True, repr=False, eq=False)
class GeneRanking:
    """As an array, it is `scores`.

    scores: each gene's score, in the order of the matrix. With more than two classes, its best
        against the rest, over the classes.
    order: the rows of the genes chosen, best first.
    marks: for each of those, the place in `classes` of the class that it was chosen for. With
        two classes, that is the one in which it is higher.
    class_scores, means, sds: classes x genes. Means and sds are after ACSP.
    normalisation: what was done to the values first.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.array([[1, 2, 1, 2], [1, 2, 8, 9]])
    >>> int(gi.rank_genes(X, ["a", "a", "b", "b"]).scores.argmax())
    1
    """

    score: str
    keep: float
    classes: list[Any]
    genes: Sequence[Any] | None
    scores: Doubles
    order: Indexes
    marks: Indexes
    class_scores: Doubles
    means: Doubles
    sds: Doubles
    normalisation: Normalisation

    def top(self, count: int | None = None) -> list[Any]:
        """The names, or else the row numbers, of the best genes."""
        rows = self.order[: Option("count", int, optional=True, minimum=1).check(count)].tolist()
        return rows if self.genes is None else [self.genes[row] for row in rows]

    def to_frame(self, count: int | None = None) -> pd.DataFrame:
        """A table of the best genes, with the score for the class that each was chosen for."""
        genes = self.top(count)
        rows, marks = self.order[: len(genes)], self.marks[: len(genes)]
        table = {
            "rank": np.arange(1, len(rows) + 1),
            "score": self.class_scores[marks, rows],
            "class": [self.classes[mark] for mark in marks.tolist()],
        }
        for name, means, sds in zip(self.classes, self.means, self.sds, strict=True):
            table |= {f"mean_{name}": means[rows], f"sd_{name}": sds[rows]}
        return pd.DataFrame(table, pd.Index(genes, name="gene"))

    def to_dict(self, top: int = 100) -> dict[str, Any]:
        """The facts as JSON would hold them, with the best `top` genes."""
        table = self.to_frame(top)
        return {
            "score": self.score,
            "keep": self.keep,
            **self.normalisation.to_dict(),
            "classes": self.classes,
            "genes_scored": len(self.scores),
            "genes": [*map(int if self.genes is None else str, table.index)],
            "scores": table["score"].tolist(),
            "marks": table["class"].tolist(),
        }

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.scores, dtype)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"GeneRanking(score={self.score!r}, genes={len(self)}, top={self.top(5)})"


def rank_genes(
    X: Any,
    labels: Any,
    score: str = "rfsc",
    *,
    keep: float | None = None,
    genes: int | None = None,
    units: str | None = None,
    missing: Missing = None,
    threads: int | None = None,
) -> GeneRanking:
    """Rank the genes (rows) by how well they tell the samples' classes apart. Gaps are allowed.

    Parameters
    ----------
    X : matrix
        Genes x samples, or AnnData.
    labels : sequence, Series, mapping or str
        Two or more classes. A Series or a mapping is matched by sample name, and text names one
        of the sample annotations of `X`. Samples without a label are left out, with a warning.
    score : {"rfsc", "s2n", "clustered_s2n"}
        s2n is signal to noise, rfsc also rewards unequal spread, and clustered_s2n keeps one gene
        of each correlated group.
    keep : float, optional
        The share of each class's values that ACSP keeps: 0.8 for rfsc, and otherwise all.
    genes : int, optional
        How many to choose: all, or 50 for clustered_s2n.
    units : {'counts', 'linear', 'log2', 'ln', 'log10', 'proportion'}, optional
        By default they are judged from the matrix. Counts become logs that allow for depth.
    missing : number or list of numbers, optional
        Those that mark gaps. By default, codes such as -999 are looked for; [] says there are none.
    threads : int, optional
        By default, all that are allowed.

    Returns
    -------
    GeneRanking

    Examples
    --------
    >>> import geneimpute as gi
    >>> gi.rank_genes([[1, 2, 1, 2], [1, 2, 8, 9]], ["a", "a", "b", "b"]).top(1)
    [1]
    """
    options = checked_options(ScoreOptions, {"score": score, "keep": keep}, "rank_genes")
    count = GENES.check(genes)
    matrix, labels, _ = only_labelled(intake(X, units, missing, threads=threads), labels)
    classes, normalisation = Classes.of(labels, matrix), Normalisation.learn(matrix)
    if count is None:
        count = USUAL_CLUSTERS if options.score == "clustered_s2n" else len(matrix.values)
    members = [np.flatnonzero(classes.codes == code) for code in range(len(classes.names))]
    with running(threads) as run:
        values = normalisation.apply(matrix, run).values
        found = class_scores(values, members, options, run)
        order, marks = chosen_genes(values, members, found, count, options)
    return GeneRanking(
        score=options.score,
        keep=options.share,
        classes=classes.names,
        genes=matrix.genes,
        scores=found.scores.max(axis=0),
        order=order,
        marks=marks,
        class_scores=found.scores,
        means=found.means,
        sds=found.sds,
        normalisation=normalisation,
    )
