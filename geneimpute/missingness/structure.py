"""How many of the genes that lack a whole set of samples censoring can explain.

Censoring is gradual: on the way to lacking all of a set, genes lack nearly all of it, and are
barely seen. With a gene's level in the set a normal variable, at z sd under the point where it
lacks nearly all,

    P(nearly all, or all) = Phi(z),    P(all) = Phi(z - step),

where `step` is about the sd between replicates over that between sets. So the share of barely seen
genes at each level gives z, and z the share that censoring empties. The rest is structural: a
platform, plex or study lacks the gene.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Indexes, Mask, Singles
from .summaries import LevelBins, Summaries

# A gene is barely seen in a set if it has one value there, or at most one for so many samples.
SAMPLES_PER_VALUE = 4
# A set that was found must be lacked by so many genes, plus a multiple of those that gaps at random
# would empty. It must also have under so many barely seen genes for each that lacks it.
FEWEST_GENES, TIMES_CHANCE = 4, 3
MOST_BARELY_SEEN = 2
# Genes that are switched off fall far, so few stop at the limit: real pull-downs have one barely
# seen gene for every 8 to 33 empty ones. This step allows for that in sets of three. In larger
# ones, more of the genes that are off are seen once or twice, so it grows by a power of the size.
STEEPEST_STEP, STEP_POWER = 0.04, 1.5
# A trial hides a batch in a gene with weight r / (1 - r), where r is the share of genes at its
# level that lack the batch. This much is added to 1 - r, which caps the weight at 20.
ODDS_MARGIN = 0.05
# At most one in so many of the genes that hold a batch lose one, or the model could not learn it.
GENES_PER_HIDDEN = 8


@dataclass(frozen=True)
class Structure:
    """By set, or by set and bin of the gene's level outside it.

    lacking: the share of genes that lack the whole set.
    censored, at_random: the shares of those that censoring, and gaps at random, explain.
    unexplained: the number of gaps in genes that lack the set, beyond what any limit could explain.
    """

    sets: Mask
    bins: LevelBins
    lacking: Doubles
    censored: Doubles
    at_random: Doubles
    unexplained: Doubles

    @classmethod
    def fit(cls, summaries: Summaries, sets: Mask, declared: bool) -> "Structure | None":
        """Sets that the user has not `declared` must show their gaps. None if no set is left."""
        if not len(sets):
            return None
        from scipy.special import bdtr

        sizes, counts = (sets @ summaries.parts.sizes).astype(np.intp), summaries.seen_in(sets)
        few = np.maximum(sizes // SAMPLES_PER_VALUE, 1)
        empty, seen = counts == 0, counts > 0
        barely = seen & (counts <= few)
        # Bright genes have gaps only at random.
        among = seen & (summaries.levels >= np.median(summaries.levels))[:, None]
        rate = ((sizes - counts) * among).sum(axis=0) / np.maximum(among.sum(axis=0) * sizes, 1)
        chance_empty = len(counts) * rate**sizes
        chance_barely = bdtr(sizes - 1, sizes, rate) - bdtr(sizes - few - 1, sizes, rate)
        emptied = empty.sum(axis=0)
        kept = declared | (
            (emptied >= FEWEST_GENES + TIMES_CHANCE * chance_empty)
            & (MOST_BARELY_SEEN * emptied > barely.sum(axis=0) - len(counts) * chance_barely)
        )
        if not kept.any():
            return None
        sets, empty, seen, barely = sets[kept], empty[:, kept], seen[:, kept], barely[:, kept]

        outside, bins = summaries.levels_outside(sets), LevelBins.of(summaries.levels)
        shape = len(sets), bins.centres.size
        slots = (bins(outside) + np.arange(shape[0]) * shape[1]).ravel()
        n_empty, n_seen, n_barely = (
            np.bincount(slots, each.ravel(), shape[0] * shape[1]).reshape(shape)
            for each in (empty, seen, barely)
        )
        genes, steps = n_empty + n_seen, _steps(summaries, sets, outside)
        steepest = np.minimum(steps, STEEPEST_STEP * (sizes[kept].clip(3) / 3) ** STEP_POWER)
        # At most, one more bright gene would have been barely seen, but for chance.
        one_more = np.arange(shape[1]) == shape[1] - 1
        usually, at_most = (
            np.minimum(genes * _share_emptied(rates - chance_barely[kept, None], each), n_empty)
            for rates, each in (
                (_falling(n_barely, n_seen), steps),
                (_falling(n_barely + one_more, n_seen + one_more), steepest),
            )
        )
        at_random = np.minimum(chance_empty / np.maximum(emptied, 1), 1)[kept]
        return cls(
            sets,
            bins,
            n_empty / np.maximum(genes, 1),
            usually / np.maximum(n_empty, 1e-9),
            at_random,
            (n_empty - at_most).sum(axis=1) * (1 - at_random) * sizes[kept],
        )

    def chances(self, summaries: Summaries, censored: bool) -> Singles:
        """Genes x parts: the chance that a gap is structural, under a limit or without one."""
        chances = (summaries.seen_in(self.sets) == 0) * (1 - self.at_random).astype(np.float32)
        if censored:
            chances *= 1 - self._at_levels(self.censored, summaries, chances > 0)
        return chances @ self.sets.astype(np.float32)

    def genes_to_hide(
        self, summaries: Summaries, draws: Doubles, most_cells: float
    ) -> tuple[Indexes, Indexes]:
        """Genes at the levels where genes lack a set, and for each the set that it is to lose.

        `draws` are exponential, genes x sets.
        """
        seen, sizes = summaries.seen_in(self.sets), self.sets @ summaries.parts.sizes
        can_lose = (2 * seen > sizes) & (seen < summaries.observed[:, None])
        rates = self._at_levels(self.lacking * (1 - self.censored), summaries, can_lose)
        # Levels at which few genes are left need each of them the more.
        odds = rates / (1 + ODDS_MARGIN - rates)
        # A weighted sample without replacement: the smallest of the draws over the weights.
        keys = np.divide(draws, odds, out=np.full(odds.shape, np.inf), where=odds > 0)
        first = keys.min(axis=1)
        genes = np.argsort(first)[: np.count_nonzero(first < np.inf) // GENES_PER_HIDDEN]
        sets = keys[genes].argmin(axis=1)
        kept = sizes[sets].cumsum() <= most_cells
        return genes[kept], sets[kept]

    def _at_levels(self, by_bin: Doubles, summaries: Summaries, wanted: Mask) -> Singles:
        """Genes x sets, from a field by set and bin. It is 0 where it is not `wanted`."""
        levels, found = summaries.levels_outside(self.sets), np.zeros(wanted.shape, np.float32)
        for at, (row, genes) in enumerate(zip(by_bin, map(np.flatnonzero, wanted.T), strict=True)):
            found[genes, at] = np.interp(levels[genes, at], self.bins.centres, row)
        return found


def _falling(hits: np.ndarray, trials: np.ndarray) -> Doubles:
    """Hits / trials, pooled along each row until they never rise (isotonic regression)."""
    hits, trials = (np.pad(each.cumsum(axis=1), ((0, 0), (1, 0))) for each in (hits, trials))
    # pooled[s, i, j] is the rate over bins i to j.
    counts = trials[:, None, 1:] - trials[:, :-1, None]
    pooled = (hits[:, None, 1:] - hits[:, :-1, None]) / np.maximum(counts, 1e-9)
    ordered = np.tri(pooled.shape[1], dtype=bool).T
    highest = np.maximum.accumulate(np.where(ordered, pooled, 0)[:, :, ::-1], axis=2)[:, :, ::-1]
    return np.where(ordered, highest, 1).min(axis=1)


def _steps(summaries: Summaries, sets: Mask, outside: Singles) -> Doubles:
    """By set. Between nearly all and all lies about one sd of the replicates, whatever its size."""
    counts, inside, squares = summaries.within(sets)
    within = squares.sum(axis=0) / np.maximum((counts - 1).clip(0).sum(axis=0), 1)
    shifts, genes = (inside - outside) * (counts > 0), np.count_nonzero(counts, axis=0).clip(1)
    between = (shifts**2).sum(axis=0) / genes - (shifts.sum(axis=0) / genes) ** 2
    return 1 / np.sqrt(between.clip(0) / np.maximum(within, 1e-12) + 0.5)


def _share_emptied(barely: Doubles, steps: Doubles) -> Doubles:
    """P(all), given P(nearly all | not all)."""
    from scipy.special import ndtr

    # Beyond 6 sd, the shares are 0 and 1 to nine digits.
    z = np.linspace(-6, 6, 97)
    shares = np.empty_like(barely)
    for at, step in enumerate(steps):
        shares[at] = np.interp(barely[at], 1 - ndtr(-z) / ndtr(step - z), ndtr(z - step), 0, 1)
    return shares
