"""Genes that are switched off in groups of samples, which no normal would expect.

Censoring alone misses each of a gene's cells with a chance of the gene's own, which is beta
distributed among the genes of its level. So a gene that is hard to detect may well lack a whole
group. It is taken for absent only where that is far less likely than an absence is.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Indexes, Mask, Singles
from .summaries import LevelBins, Summaries

# At least this share of genes is expected to be absent somewhere, whatever the matrix shows.
LEAST_SHARE = 0.01
# Without groups, each sample is one, and an absence takes two. Under this many, it counts
# only if more than so many genes lack the same samples: among many pairs, some recur by chance.
FEWEST_ALONE, RECURRING = 3, 4
EM_ROUNDS = 4
# The beta distribution has a + b = 1 / correlation - 1, which must be finite and above 0.
CORRELATION_RANGE = (1e-4, 0.95)
# A fill starts to move to the limit at the first chance of an absence, and is there at the second.
LOWERING = (0.5, 0.8)


@dataclass(frozen=True)
class _Events:
    """The `genes` that lack whole groups, as one event each.

    emptied: genes x parts, those that it lacks. kinds: a hash of which groups those are.
    floors: the least log prior of such an absence.
    lost, missed, seen: the numbers of its gaps in those groups, its other gaps, and its values.
    """

    genes: Indexes
    emptied: Mask
    kinds: np.ndarray
    floors: Doubles
    lost: Singles
    missed: Singles
    seen: Singles

    @classmethod
    def of(cls, summaries: Summaries, shares: Singles, groups: Mask | None) -> "_Events":
        """`shares` is genes x parts: the chance that a gap there is not structural."""
        from scipy.special import gammaln

        parts = summaries.parts
        gaps = (parts.sizes - summaries.seen) * shares
        missed = np.einsum("ij->i", gaps)
        if groups is None:
            emptied, lost, count, fewest = shares > 0.5, missed, parts.keys.size, 2
            chosen = np.einsum("ij,ij->i", parts.sizes - summaries.seen, emptied)
            part_keys = np.zeros(parts.sizes.size, np.uint64)
            np.add.at(part_keys, parts.part_of, parts.keys)
            kinds = summaries.patterns - ~emptied @ part_keys
        else:
            within = gaps @ groups.T.astype(np.float32)
            # Two of the group's gaps at least must be other than structural.
            lacked = (summaries.seen_in(groups) == 0) & (within > 1.5)
            count, fewest = len(groups), 1
            lost, chosen = np.einsum("ij,ij->i", within, lacked), np.count_nonzero(lacked, axis=1)
            emptied, kinds = lacked @ groups, lacked @ parts.keys[:count]
        genes = np.flatnonzero((chosen >= fewest) & (summaries.observed > 0))
        chosen, lost = chosen[genes].astype(np.float64), lost[genes]
        ways = gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)
        floors = np.log(LEAST_SHARE / max(count - fewest, 1)) - ways
        if groups is None:
            floors[chosen < FEWEST_ALONE] = -np.inf
        others, seen = (missed[genes] - lost).clip(0), summaries.observed[genes]
        return cls(genes, emptied[genes], kinds[genes], floors, lost, others, seen)


@dataclass(frozen=True)
class Absence:
    """`rates` and `correlations` of gaps within a gene, by bin of level.

    `priors` is the share of genes that is absent from each of `kinds`, the choices of groups.
    """

    groups: Mask | None
    bins: LevelBins
    rates: Doubles
    correlations: Doubles
    kinds: np.ndarray
    priors: Doubles

    @classmethod
    def fit(cls, summaries: Summaries, shares: Singles, groups: Mask | None) -> "Absence":
        """By EM. `shares` is genes x parts: the chance that a gap there is not structural."""
        gaps = (summaries.parts.sizes - summaries.seen) * shares
        events, bins = _Events.of(summaries, shares, groups), LevelBins.of(summaries.levels)
        places, count = bins(summaries.levels), bins.centres.size

        def moments(genes: Indexes | slice, missed: Singles, weights: Doubles | float) -> Doubles:
            """By bin: gaps, cells, pairs of gaps and pairs of cells."""
            cells = missed + summaries.observed[genes]
            terms = missed, cells, (missed * (missed - 1)).clip(0), cells * (cells - 1)
            return np.array([np.bincount(places[genes], weights * term, count) for term in terms])

        totals = moments(slice(None), gaps.sum(axis=1), 1.0)
        # Kind 0 never occurs; it keeps the table from being empty.
        kinds, of_event = np.unique(np.append(events.kinds, np.uint64(0)), return_inverse=True)
        absent = np.full(events.genes.size, 0.5)
        # A gene is no evidence for itself.
        discounts = np.ones(kinds.size)
        discounts[of_event[:-1][np.isinf(events.floors)]] = RECURRING
        for _ in range(EM_ROUNDS):
            sums = totals + moments(events.genes, events.missed, absent)
            sums -= moments(events.genes, events.missed + events.lost, absent)
            rates = (sums[0].clip(0) + 0.5) / (sums[1] + 1)
            correlations = (sums[2] / sums[3].clip(1) - rates**2) / (rates * (1 - rates))
            shown = np.bincount(of_event[:-1], absent, kinds.size) - discounts
            priors = shown.clip(0) / len(gaps)
            absence = cls(groups, bins, rates, correlations.clip(*CORRELATION_RANGE), kinds, priors)
            absent = absence._posteriors(events, summaries, priors[of_event[:-1]])
        return absence

    def chances(self, summaries: Summaries, shares: Singles) -> Singles:
        """Genes x parts: the chance that a gap there is an absence."""
        events = _Events.of(summaries, shares, self.groups)
        places = self.kinds.searchsorted(events.kinds, "right") - 1
        priors = np.where(self.kinds[places] == events.kinds, self.priors[places], 0)
        absent = np.zeros(shares.shape, np.float32)
        absent[events.genes] = events.emptied * self._posteriors(events, summaries, priors)[:, None]
        return absent * shares

    def _posteriors(self, events: _Events, summaries: Summaries, priors: Doubles) -> Doubles:
        """By event: the chance of an absence, against the beta-binomial chance of so many gaps."""
        from scipy.special import betaln, expit, logit

        levels, centres = summaries.levels[events.genes], self.bins.centres
        rates = np.exp(np.interp(levels, centres, np.log(self.rates)))
        strength = 1 / np.interp(levels, centres, self.correlations) - 1
        a, b = rates * strength + events.missed, (1 - rates) * strength + events.seen
        censoring = betaln(a + events.lost, b) - betaln(a, b)
        return expit(np.maximum(logit(priors), events.floors) - censoring)


def lowering(chances: Singles) -> Singles:
    """How far a fill moves to the limit. A mere chance of an absence would fake a fold change."""
    return ((chances - LOWERING[0]) / (LOWERING[1] - LOWERING[0])).clip(0, 1)
