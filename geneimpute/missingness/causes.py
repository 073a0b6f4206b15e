"""Decide what the gaps are: the user's word first, and then what the values can tell."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays import Indexes, Mask, Singles
from ..core.design import Design
from ..core.runtime import Runtime
from ..errors import OptionError, some_of
from .absence import Absence, lowering
from .batches import MOST_GENES, find_sets
from .detection import CurveCells, Detection
from .own_limits import CLEAR_SHORTFALL, SLIGHT_ABRUPTNESS, SLIGHT_SHORTFALL, Tails, shortfall
from .structure import TIMES_CHANCE, Structure
from .summaries import Parts, Summaries

# Under a limit, with nothing declared, sets of samples may lack up to this share of the gaps beyond
# what the limit can explain. Real label-free tables reach 0.15 by their own raggedness.
MOST_UNEXPLAINED = 0.17
# That share is taken so many standard errors under its estimate.
CAUTION_Z = 2
# A shared limit that is blurred over more than so many sd of all values may be the genes' own ones.
SOFTEST_SHARED = 1.0
# One that is blurred over so many of a gene's own sd would not cut its values off abruptly.
SOFTEST_ABRUPT = 1.5
# A gene's variance within groups is estimated as if it had this many more typical residuals.
PRIOR_FREEDOM = 4.0
# Absences are fitted on at most so many genes.
ABSENCE_GENES = 5000

Places = NDArray[np.integer]


class BatchOrConditionError(OptionError):
    """Only the user can say whether some sets of samples are batches or conditions."""


@dataclass(frozen=True)
class Evidence:
    """What the pattern says of a gap, by gene and part; None where it says nothing.

    structural: the chance that a platform, plex or study lacks the gene.
    absent: the chance that it is switched off there.
    replicates: the mean of the rest of its group, its variance as a prediction, its freedom, and
        the variance of the gene's mean over all groups as a prediction.
    """

    structural: Singles | None
    absent: Singles | None
    replicates: tuple[Singles, Singles, Singles, Singles] | None
    lowest: Singles


@dataclass(frozen=True)
class Predicted:
    """A sample of the gaps, with their predictions if missing at random, and of observed cells.

    values: the observed cells' samples and values. weight: a gap's, where each of those weighs 1.
    sampled: the larger of the two sampling rates.
    """

    genes: Places
    samples: Places
    means: Singles
    variances: Singles
    weight: float
    values: tuple[Places, Singles]
    sampled: float

    def cells(self, shares: Singles) -> CurveCells:
        """Each gap counts as far as its share."""
        kept = shares > 0.01
        weights = self.weight * shares[kept]
        return CurveCells.of(
            (self.samples[kept], self.means[kept], self.variances[kept], weights), self.values
        )


@dataclass(frozen=True)
class Causes:
    """`found` holds the sets that the gaps show, and `batches` those whose gaps are structural."""

    design: Design
    parts: Parts
    groups: Mask
    found: Structure | None
    batches: Structure | None
    group_variance: float
    detection: Detection | None = None
    absence: Absence | None = None
    # Whether no gap lies above its gene's lowest value, unless it is structural.
    capped: bool = False

    @classmethod
    def find(
        cls, values: Singles, offsets: Singles, design: Design, order: Indexes, run: Runtime
    ) -> tuple["Causes", Summaries]:
        """Before a limit is known. `order` lists the genes in a fixed, random order."""
        plain = Parts.of(offsets).summarise(values, run)
        lacking = order[plain.observed[order] < values.shape[1]]
        genes, labels = lacking[:MOST_GENES], None
        if genes.size:
            complete = (order.size / lacking.size - 1) * genes.size
            labels = find_sets(np.isnan(values[genes]), plain.levels[genes], complete, run)
        parts = Parts.of(offsets, design.groups, design.batches, labels)
        summaries = parts.summarise(values, run) if parts.sizes.size > 1 else plain
        found = Structure.fit(summaries, parts.sets(labels), declared=False)
        batches = Structure.fit(summaries, parts.sets(design.batches), declared=True)
        groups, variance = parts.sets(design.groups), 1.0
        if len(groups):
            squares, freedom = _scatter(summaries, groups)[2:]
            if freedom.any():
                variance = float(np.median(squares[freedom > 0] / freedom[freedom > 0]))
        batches = found if design.batches is None else batches
        return cls(design, parts, groups, found, batches, variance), summaries

    def with_limit(
        self, summaries: Summaries, gaps: Predicted, censored: bool | None, run: Runtime
    ) -> "Causes":
        """The same if there is no limit. Raises if batches and conditions cannot be told apart."""
        samples, places = self.parts.part_of.size, (gaps.genes, self.parts.part_of[gaps.samples])
        ragged, held = self._beyond_sets(summaries)
        cells, expected = gaps.cells(ragged[places]), self._expects_a_limit(summaries, censored)
        clustering = 1 + gaps.sampled * (_clustering(summaries, ragged) - 1)
        shared = Detection.evident(cells, samples, clustering, run, expected)
        softness, under = np.inf if shared is None else shared.softness, 0.0
        if softness > SOFTEST_SHARED * cells.sd:
            counted, predictions = held[places], gaps.means - self.parts.offsets[gaps.samples]
            under = shortfall(summaries, gaps.genes[counted], predictions[counted])
        suspected = shared is not None or under > SLIGHT_SHORTFALL
        tails = Tails.of(summaries, held) if suspected else Tails()
        own = under > CLEAR_SHORTFALL or (tails.cut_off and softness > SOFTEST_ABRUPT * tails.sd)
        if shared is None and not own:
            if not censored:
                return self
            # Scattered gaps that no shared limit explains must be under the genes' own.
            own = bool(held[places].mean() > 0.5)

        batches = self._batches_under_a_limit(summaries, censored)
        capped = own or bool(censored and tails.abruptness > SLIGHT_ABRUPTNESS)
        causes = replace(self, batches=batches, capped=capped)
        shares = causes._not_structural(summaries)
        if own:
            return replace(causes, detection=Detection.at_lowest_values(cells, samples))
        some = np.argsort(summaries.levels)[:: len(shares) // ABSENCE_GENES + 1]
        groups = self.groups if len(self.groups) else None
        absence = Absence.fit(summaries.take(some), shares[some], groups)
        shares *= 1 - lowering(absence.chances(summaries, shares))
        cells = gaps.cells(shares[places])
        return replace(causes, absence=absence, detection=Detection.fit(cells, samples, run))

    def _beyond_sets(self, summaries: Summaries) -> tuple[Singles, Mask]:
        """Two arrays of genes x parts, for the sets that are found, declared or groups.

        ragged: the chance that no whole set explains a gap there.
        held: whether the gene has a value in every set that includes the part.
        """
        ragged, held = np.ones_like(summaries.seen), np.ones(summaries.seen.shape, bool)
        grouped = Structure.fit(summaries, self.groups, declared=True)
        declared = None if self.batches is self.found else self.batches
        for each in filter(None, (self.found, declared, grouped)):
            np.minimum(ragged, 1 - each.chances(summaries, censored=True), out=ragged)
            held &= (summaries.seen_in(each.sets) == 0) @ each.sets.astype(np.float32) == 0
        return ragged, held

    def _expects_a_limit(self, summaries: Summaries, censored: bool | None) -> bool:
        """Whether the user says that there is one, or names a condition that some gene lacks."""
        if censored or not len(self.groups) or self.design.batches is not None:
            return bool(censored)
        gaps, sizes = self.parts.part_of.size - summaries.observed, self.groups @ self.parts.sizes
        by_chance = len(gaps) * np.sum((gaps.mean() / self.parts.part_of.size) ** sizes)
        emptied = np.count_nonzero(summaries.seen_in(self.groups) == 0)
        return bool(emptied > TIMES_CHANCE * by_chance)

    def _batches_under_a_limit(
        self, summaries: Summaries, censored: bool | None
    ) -> Structure | None:
        """Samples that lack bright genes may be a batch, or a condition in which those are off."""
        design, found = self.design, self.found
        if design.batches is not None or design.found_batches:
            return self.batches
        if found is None or design.groups is not None or censored or design.settled:
            return None
        if (share := self.unexplained_share(summaries)) <= MOST_UNEXPLAINED:
            return None
        members = np.flatnonzero(found.sets[found.unexplained.argmax()][self.parts.part_of])
        turn = ". The samples seem to be the rows, so transpose the matrix to label them"
        raise BatchOrConditionError(
            "batches",
            "is needed, unless groups are given. Faint values are missing, as under a detection "
            f"limit, but at least {share:.0%} of the gaps are bright genes that whole sets of "
            f"samples lack, such as {some_of(design.names(members), 8)}. If those are conditions "
            "in which the genes are off, pass groups (--groups). If they are platforms, plexes or "
            'studies, pass batches (--batches), or batches="found" (--batches found) to take the '
            f"sets that the gaps show{turn * design.in_rows}",
        )

    def unexplained_share(self, summaries: Summaries) -> float:
        """Of all gaps, those that the found sets surely lack beyond what a limit can explain."""
        if self.found is None:
            return 0.0
        # Gaps come a whole set at a time, so their count's variance grows with the set's size.
        unexplained, sizes = self.found.unexplained, self.found.sets @ self.parts.sizes
        surely = unexplained.sum() - CAUTION_Z * np.sqrt(unexplained.clip(0) @ sizes)
        return float(max(surely, 0) / (self.parts.part_of.size - summaries.observed).sum())

    def _not_structural(self, summaries: Summaries) -> Singles:
        if self.batches is None:
            return np.ones(summaries.seen.shape, np.float32)
        return 1 - self.batches.chances(summaries, censored=True)

    def evidence(self, summaries: Summaries) -> Evidence:
        """For any genes."""
        structural, absent, replicates = None, None, None
        if self.batches is not None:
            structural = self.batches.chances(summaries, self.detection is not None)
        if self.absence is not None:
            shares = np.ones_like(summaries.seen) if structural is None else 1 - structural
            absent = self.absence.chances(summaries, shares)
        if len(self.groups):
            counts, means, squares, freedom = _scatter(summaries, self.groups)
            freedom = freedom[:, None] + np.float32(PRIOR_FREEDOM)
            variances = (squares[:, None] + PRIOR_FREEDOM * self.group_variance) / freedom
            members = self.groups.astype(np.float32)
            precisions = (counts / (counts + 1) / (variances + 1e-12)) @ members
            overall = summaries.squares_about_level + PRIOR_FREEDOM * self.group_variance
            overall /= summaries.observed + np.float32(PRIOR_FREEDOM - 1)
            overall *= 1 + 1 / summaries.observed.clip(1)
            freedom, overall = (
                np.broadcast_to(x, precisions.shape) for x in (freedom, overall[:, None])
            )
            replicates = means @ members, 1 / (precisions + 1e-20), freedom, overall
        return Evidence(structural, absent, replicates, summaries.lowest)

    def batch_columns(self) -> list[list[int]]:
        """The user's columns in each batch."""
        sets = () if self.batches is None else self.batches.sets[:, self.parts.part_of]
        return sorted(sorted(self.design.columns[members].tolist()) for members in sets)


def _scatter(summaries: Summaries, groups: Mask) -> tuple[Singles, Singles, Singles, Singles]:
    """Each group's count and mean; and by gene, the sum of squares within them, and its freedom."""
    counts, means, squares = summaries.within(groups)
    return counts, means, squares.sum(axis=1), (counts - 1).clip(0).sum(axis=1)


def _clustering(summaries: Summaries, counted: Singles) -> float:
    """How many times as much the genes' numbers of gaps vary as those of independent cells."""
    counts = np.einsum("ij,ij->i", summaries.parts.sizes - summaries.seen, counted)
    mean = float(counts.mean())
    return max(float(counts.var()) / (mean * (1 - mean / summaries.parts.part_of.size) + 1e-9), 1)
