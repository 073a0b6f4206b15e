"""The `rank_genes` function and its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Doubles, Indexes
from ..core.codes import Missing
from ..core.intake import intake
from ..core.normalisation import Normalisation
from ..core.runtime import running
from ..options import Option, checked_options
from .cohort import Classes, only_labelled
from .scores import ScoreOptions, chosen_genes, class_scores

USUAL_CLUSTERS = 50
GENES = Option(
    "genes", int, None, "How many to choose: all, or 50 for clustered_s2n.", True, minimum=1
)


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
        genes, rows, marks = self.top(count), self.order[:count], self.marks[:count]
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
    matrix, labels, _ = only_labelled(intake(X, units, missing), labels)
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
