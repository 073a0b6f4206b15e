"""Find the sets of samples that lack genes together."""

import numpy as np

from .._kernels import gaps as kernels
from ..arrays import Doubles, Indexes, Mask, Singles
from ..core.runtime import Runtime
from .summaries import LevelBins

# So many genes with gaps give a correlation to about 0.02, well within LEAST_CORRELATION.
MOST_GENES = 2048
# The search is quadratic in the samples. Of more, it takes so many, and the rest join its sets.
MOST_SAMPLES = 2048
# Two samples must share gaps this strongly, and by so many standard errors, to start a search.
LEAST_CORRELATION = 0.25
LEAST_SIGNIFICANCE = 5.0
# Those errors do not hold for a handful of gaps, so the two must share more than this.
FEW_SHARED = 3
# Faint genes lack more of every sample. Coding patterns within strata of level keeps that from
# joining the batches.
STRATA = 4
# A sample outside the search joins a set if it lacks this share of the genes that the set lacks.
JOINING_SHARE = 0.97
# Samples whose correlations are in cache together.
BAND = 128


def find_sets(missing: Mask, levels: Singles, complete: float, run: Runtime) -> Indexes | None:
    """A label for each sample, or None if no two share their gaps.

    `missing` holds some genes that have gaps, and `complete` is the number without any that go
    with those.
    """
    count = missing.shape[1]
    searched = np.sort(np.random.default_rng(0).permutation(count)[:MOST_SAMPLES])
    both = kernels.shared_gaps(missing, searched, run.threads, run.isa)
    if not (linked := _shared_gap_correlations(both, searched, len(missing) + complete)):
        return None
    labels, others = np.arange(count), np.setdiff1d(np.arange(count), searched)
    best = np.zeros(others.size)
    for members in _cheapest_cut(missing, levels, complete, *linked):
        labels[members] = members[0]
        if others.size:
            lacked = missing[missing[:, members].all(axis=1)][:, others]
            shared = lacked.sum(axis=0)
            joining = (shared > JOINING_SHARE * len(lacked)) & (shared > best)
            labels[others[joining]], best[joining] = members[0], shared[joining]
    return labels


def _shared_gap_correlations(
    both: Singles, searched: Indexes, total: float
) -> tuple[Indexes, Singles] | None:
    """The samples whose gaps go with another's, and their correlations; None if there are none."""
    lacking = both.diagonal().copy()
    rates = lacking / np.float32(total)
    sds = np.sqrt(np.maximum(lacking * (1 - rates), 1e-9))
    least = max(LEAST_CORRELATION, LEAST_SIGNIFICANCE / total**0.5)
    # A correlation passes where both > expected + least sd sd'. One product gives those bounds.
    linked = np.zeros(searched.size, bool)
    left, right = np.column_stack([lacking, least * sds]), np.stack([rates, sds])
    for top in range(0, searched.size, BAND):
        passing = both[top : top + BAND] > np.maximum(left[top : top + BAND] @ right, FEW_SHARED)
        np.fill_diagonal(passing[:, top:], False)
        linked[top : top + BAND] = passing.any(axis=1)
    if not (samples := np.flatnonzero(linked)).size:
        return None
    excess = both[np.ix_(samples, samples)] - np.outer(lacking[samples], rates[samples])
    return searched[samples], excess / np.outer(sds[samples], sds[samples])


def _cheapest_cut(
    missing: Mask, levels: Singles, complete: float, samples: Indexes, correlations: Singles
) -> list[list[int]]:
    """The sets under which the gaps take the fewest bits, among the cuts of the samples' tree.

    A set of k samples codes a gene as its count c of gaps there, and then which they are:
    -log P(c) + log C(k, c). That is short where genes lack all of the set or none of it.
    """
    from scipy.cluster.hierarchy import linkage

    m = samples.size
    distances = (1 - correlations[np.triu_indices(m, 1)].astype(np.float64)).clip(0)
    children = linkage(distances, "average")[:, :2].astype(np.intp).tolist()
    counts = np.empty((2 * m - 1, levels.size), np.int16)
    counts[:m] = missing.T[samples]
    members = [[sample] for sample in samples.tolist()]
    for node, (left, right) in enumerate(children, m):
        np.add(counts[left], counts[right], out=counts[node])
        members.append(members[left] + members[right])
    sizes = np.array([len(each) for each in members])
    strata = LevelBins.of(levels, STRATA)(levels)
    costs = _code_lengths(counts, sizes, strata, complete).tolist()

    cuts = [[node] for node in range(2 * m - 1)]
    for node, (left, right) in enumerate(children, m):
        if costs[left] + costs[right] < costs[node]:
            costs[node], cuts[node] = costs[left] + costs[right], cuts[left] + cuts[right]
    return [members[node] for node in cuts[-1] if sizes[node] > 1]


def _code_lengths(counts: np.ndarray, sizes: Indexes, strata: Indexes, complete: float) -> Doubles:
    """In nats, by node. P(c) is learnt in each stratum, under a half-count prior."""
    from scipy.special import gammaln

    starts = np.append(0, (sizes + 1).cumsum())
    tallies = [
        np.bincount(row + strata * (size + 1), minlength=STRATA * (size + 1))
        for row, size in zip(counts, sizes.tolist(), strict=True)
    ]
    slots = np.hstack([each.reshape(STRATA, -1) for each in tallies], dtype=np.float64)
    slots[:, starts[:-1]] += complete / STRATA
    k = sizes.repeat(sizes + 1)
    c = np.arange(starts[-1]) - starts[:-1].repeat(sizes + 1)
    which = gammaln(k + 1) - gammaln(c + 1) - gammaln(k - c + 1)
    # All and none are likely beforehand, and the counts between share one more half count.
    prior = np.where((c == 0) | (c == k), 0.5, 0.5 / np.maximum(k - 1, 1))
    by_slot = slots.sum(axis=0) * which - (gammaln(slots + prior) - gammaln(prior)).sum(axis=0)
    priors = np.add.reduceat(prior, starts[:-1])
    genes = np.bincount(strata, minlength=STRATA)[:, None] + complete / STRATA
    totals = (gammaln(genes + priors) - gammaln(priors)).sum(axis=0)
    return np.add.reduceat(by_slot, starts[:-1]) + totals
