"""What the causes of the gaps mean for the model's rows, whichever axis holds the genes."""

from dataclasses import dataclass, replace

import numpy as np

from ..._kernels.rows import looked_up
from ...arrays import Indexes, Singles
from ...core.design import Design
from ...core.runtime import Runtime
from ...missingness.absence import lowering
from ...missingness.causes import Causes, Evidence, Places
from ...missingness.summaries import Additive, Parts, Summaries
from .rows import Censoring

# A block of fewer columns is solved as quickly by each gene on its own.
SMALLEST_BLOCK = 8
# The median step between n sorted normal values is so many sd over n.
NORMAL_SPACING = 2.6


def genes_are_rows(start: Additive, rows: int) -> bool:
    """Genes differ in level far more than samples do, and usually outnumber them."""
    by_row, by_column = (_scatter(each) + start.noise / 2 for each in (start.levels, start.offsets))
    return bool(by_row * (rows / start.offsets.size) ** 0.5 >= by_column)


def _scatter(levels: Singles) -> float:
    """Their variance, but for steps between clusters, such as those between studies."""
    spacing = float(np.median(np.diff(np.sort(levels)))) if levels.size > 1 else 0.0
    return min(float(levels.var()), (spacing * levels.size / NORMAL_SPACING) ** 2)


@dataclass(frozen=True)
class Reading:
    """The causes of the gaps, looked up by the model's rows and columns.

    evidence: by gene. If genes are rows, it covers only the rows at hand.
    by_rows: whether the biological genes are the model's rows, and not its columns.
    as_given: whether they are the rows of the user's matrix.
    """

    causes: Causes
    evidence: Evidence
    by_rows: bool
    as_given: bool

    @classmethod
    def of(
        cls,
        values: Singles,
        start: Additive,
        order: Indexes,
        design: Design,
        by_rows: bool,
        as_given: bool,
        run: Runtime,
    ) -> tuple["Reading", Summaries]:
        """`design` describes the user's samples, and `order` is that of the rows."""
        offsets = start.offsets
        if not by_rows:
            offsets = Parts.of(start.offsets).summarise(values, run).levels + start.offsets.mean()
            values, order = values.T, run.random(9).permutation(values.shape[1])
        causes, summaries = Causes.find(values, offsets, design, order, run)
        return cls(causes, causes.evidence(summaries), by_rows, as_given), summaries

    def for_other_rows(self, values: Singles, run: Runtime) -> "Reading":
        causes = self.causes
        if self.by_rows:
            return replace(self, evidence=causes.evidence(causes.parts.summarise(values, run)))
        # Samples outside the fit belong to no known set, and have the usual limit.
        parts = Parts.of(np.zeros(len(values), np.float32))
        if (curve := causes.detection) is not None:
            curve = replace(curve, limits=np.full(len(values), curve.limits.mean()))
        evidence = Evidence(None, None, None, self.evidence.lowest)
        return replace(
            self, causes=replace(causes, parts=parts, detection=curve), evidence=evidence
        )

    def oriented(self, rows: Places, columns: Places) -> tuple[Places, Places]:
        """The genes and samples of these cells; or the rows and columns of genes and samples."""
        return (rows, columns) if self.by_rows else (columns, rows)

    def at(self, table: Singles | None, rows: Places, columns: Places) -> Singles:
        """A table of the evidence, at these cells. Zeros for None."""
        if table is None:
            return np.zeros(rows.size, np.float32)
        genes, samples = self.oriented(rows, columns)
        return table[genes, self.causes.parts.part_of.take(samples)]

    def limits(self, rows: Places, columns: Places, run: Runtime) -> Singles:
        curve = self.causes.detection
        assert curve is not None
        genes, samples = self.oriented(rows, columns)
        if curve.by_gene:
            return looked_up(self.evidence.lowest, genes, run.threads)
        return looked_up(curve.limits.astype(np.float32), samples, run.threads)

    def censoring(self, rows: Places, columns: Places, run: Runtime) -> Censoring:
        """For gaps at these cells, under a limit."""
        curve = self.causes.detection
        assert curve is not None
        shares = 1 - self.at(self.evidence.structural, rows, columns)
        return Censoring(self.limits(rows, columns, run), shares, curve.softness, curve.dropout)

    def curve_shares(self, rows: Places, columns: Places) -> Singles:
        """Each gap's weight in the detection curve's fit: 0 if it is structural or an absence."""
        absent = lowering(self.at(self.evidence.absent, rows, columns))
        return (1 - self.at(self.evidence.structural, rows, columns)) * (1 - absent)

    def blocks(self, summaries: Summaries) -> Indexes | None:
        """By column, the number of a block of columns that rows lack whole, or -1."""
        if (batches := self.causes.batches) is None:
            return None
        if self.by_rows:
            sets = batches.sets[:, self.causes.parts.part_of]
            labels, lacked = sets.argmax(axis=0), sets.any(axis=0)
        else:
            sets = summaries.seen_in(batches.sets) == 0
            labels = np.unique(sets, axis=0, return_inverse=True)[1].ravel()
            lacked = sets.any(axis=1)
        if not (kept := np.bincount(labels, lacked) >= SMALLEST_BLOCK).any():
            return None
        return np.where(lacked & kept[labels], kept.cumsum()[labels] - 1, -1)
