"""Genes that are switched off in a whole group of samples, which no normal would expect.

A group's gaps come either from the normal, each with its chance of being missed, or from the gene
being absent there. Without groups, any run of neighbouring gaps may be one, and the runs that
recur among genes are learnt as groups.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Indexes
from .censoring import chance_missed
from .rows import Conditional, Detection, Rows

SHORTEST_RUN = 3
# At least this share of genes is expected to be absent somewhere, whatever the matrix shows.
LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Stretches:
    """The gaps, split by gene and group, or into runs.

    of_gap: each gap's stretch.
    kinds: each stretch's group, or a number for its run's start and length.
    chances: of its being missed though the gene is present; infinite if it cannot be an absence.
    genes, possible: how many genes there are, and how many kinds could be absences.
    """

    of_gap: Indexes
    kinds: Indexes
    chances: Doubles
    genes: int
    possible: int

    @classmethod
    def of(
        cls, rows: Rows, found: Conditional, detection: Detection, groups: Indexes | None
    ) -> "Stretches":
        """`groups` is one row that labels the columns, or one column that labels the rows."""
        genes, m = rows.values.shape
        if groups is None:
            starts = (np.diff(rows.gaps, prepend=-2) > 1) | (rows.gap_columns == 0)
            of_gap = starts.cumsum() - 1
            lengths = np.bincount(of_gap)
            kinds, candidate = lengths * m + rows.gap_columns[starts], lengths >= SHORTEST_RUN
            possible = max((m - SHORTEST_RUN + 1) * (m - SHORTEST_RUN + 2) // 2, 1)
        else:
            along, across = rows.gap_columns, rows.gap_genes
            if groups.shape != (1, m):
                along, across, genes = across, along, m
            sizes = np.bincount(groups.ravel())
            possible = sizes.size
            keys, of_gap, lengths = np.unique(
                across * possible + groups.ravel()[along], return_inverse=True, return_counts=True
            )
            kinds = keys % possible
            candidate = (lengths == sizes[kinds]) & (lengths > 1)
        assert found.before_tilt is not None
        missed = chance_missed(detection, rows.gap_columns, *found.before_tilt.T)
        chances = np.where(candidate, np.exp(np.bincount(of_gap, np.log(missed))), np.inf)
        return cls(of_gap, kinds, chances, genes, possible)

    def absent(self, priors: Doubles) -> Doubles:
        return priors / (priors + (1 - priors) * self.chances)


@dataclass(frozen=True)
class Absences:
    """The share of genes that is absent in each of `kinds`, and in any other kind of stretch."""

    kinds: Indexes
    priors: Doubles
    floor: float

    @classmethod
    def fit(cls, stretches: Stretches) -> "Absences":
        # Kind -1 never occurs; it keeps the table from being empty.
        kinds, places = np.unique(np.append(stretches.kinds, -1), return_inverse=True)
        floor = LEAST_SHARE / stretches.possible
        priors = np.full(kinds.size, floor)
        for _ in range(12):
            counts = np.bincount(places[:-1], stretches.absent(priors[places[:-1]]), kinds.size)
            # Less one, since a gene is no evidence for itself.
            priors = np.maximum((counts - 1) / stretches.genes, floor)
        return cls(kinds, priors, floor)

    def lower(self, stretches: Stretches, found: Conditional, low: Doubles) -> int:
        """Move the fills of likely absences down to `low`, by gap, and count those cells."""
        places = self.kinds.searchsorted(stretches.kinds, "right") - 1
        priors = np.where(self.kinds[places] == stretches.kinds, self.priors[places], self.floor)
        absent = stretches.absent(priors)[stretches.of_gap]
        drops = np.maximum(found.fills - low, 0)
        found.fills -= absent * drops
        widening = 1 + absent * (1 - absent) * drops**2 / (found.variances + 1e-30)
        found.variances *= widening
        if found.noise is not None:
            found.noise *= np.sqrt(widening)
        return int(np.count_nonzero((absent > 0.5) & (drops > 0)))
