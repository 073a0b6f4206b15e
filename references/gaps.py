"""Plain NumPy, a gene at a time: the detection curve, structural gaps, and absences.

Matrices have NaN for a gap, and a set or a group is a mask of the samples.
"""

from math import comb

import numpy as np
from scipy import optimize, stats

from geneimpute.arrays import Doubles, Indexes, Mask


def chance_missed(
    means: Doubles, variances: Doubles, limits: Doubles, softness: float, dropout: float
) -> Doubles:
    """Of normal values, one in twenty of which has nine times the variance."""
    usual, wild = (
        stats.norm.cdf(limits, means, np.sqrt(times * variances + softness**2)) for times in (1, 9)
    )
    return dropout + (1 - dropout) * (0.95 * usual + 0.05 * wild)


def log_likelihood(
    X: Doubles, means: Doubles, variances: Doubles, limits: Doubles, softness: float, dropout: float
) -> float:
    """Of which cells are gaps. Those are predicted at `means`, with `variances`."""
    gaps = np.isnan(X)
    missed = chance_missed(np.where(gaps, means, X), gaps * variances, limits, softness, dropout)
    return float(np.log(np.where(gaps, missed, 1.0001 - missed)).sum())


def curve(
    X: Doubles, means: Doubles, variances: Doubles, spread: float
) -> tuple[Doubles, float, float]:
    """The likeliest limits, softness and dropout, if the limits have that sd about their mean."""

    def loss(x: Doubles) -> float:
        limits = x[:-2]
        prior = np.sum((limits - limits.mean()) ** 2) / (2 * spread**2)
        return prior - log_likelihood(X, means, variances, limits, *np.exp(x[-2:]))

    start = [*np.nanquantile(X, 0.05, axis=0), np.log(np.nanstd(X) / 2), -4]
    bounds = [(None, None)] * (len(start) - 1) + [(-9, -0.1)]
    best = optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds).x
    return best[:-2], *np.exp(best[-2:])


def _bins(levels: Doubles) -> tuple[Doubles, Doubles]:
    """The edges and centres of up to 12 bins, of 30 genes or more."""
    count, ordered = np.clip(len(levels) // 30, 1, 12), np.sort(levels)
    marks = np.array([ordered[at * len(levels) // (2 * count)] for at in range(1, 2 * count)])
    return marks[1::2], marks[::2]


def _never_rising(hits: Doubles, trials: Doubles) -> Doubles:
    """Hits / trials, by pooling adjacent violators."""
    pools: list[Doubles] = []
    for pool in np.column_stack([hits, trials, np.ones(len(hits))]):
        while pools and pool[0] * pools[-1][1] > pools[-1][0] * pool[1]:
            pool = pool + pools.pop()
        pools.append(pool)
    return np.concatenate([[hit / trial] * int(width) for hit, trial, width in pools])


def _share_emptied(barely: float, step: float) -> float:
    """P(all), from P(nearly all | not all)."""

    def excess(z: float) -> float:
        nearly, whole = stats.norm.cdf([z, z - step])
        return (nearly - whole) / (1 - whole) - barely

    if excess(-6) > 0 or excess(6) < 0:
        return float(excess(6) < 0)
    return stats.norm.cdf(optimize.brentq(excess, -6, 6) - step)


def structural_chances(X: Doubles, members: Mask) -> Doubles:
    """By gene, under a limit: the chance that it lacks the set because a batch does."""
    inside, size, levels = X[:, members], members.sum(), np.nanmean(X, axis=1)
    seen = np.count_nonzero(~np.isnan(inside), axis=1)
    outside = np.array(
        [np.nanmean(row if np.isnan(row[~members]).all() else row[~members]) for row in X]
    )
    few, held = max(size // 4, 1), seen > 0
    rate = np.isnan(inside[held & (levels >= np.median(levels))]).mean()
    barely_by_chance = stats.binom.pmf(np.arange(1, few + 1), size, 1 - rate).sum()

    means = np.nanmean(inside[held], axis=1)
    within = np.nansum((inside[held] - means[:, None]) ** 2) / (seen[held] - 1).sum()
    step = (np.var(means - outside[held]) / within + 0.5) ** -0.5

    edges, centres = _bins(levels)
    bins = [edges.searchsorted(outside) == at for at in range(len(centres))]
    empty, present, barely = (
        np.array([np.sum(genes & each) for each in bins])
        for genes in (~held, held, held & (seen <= few))
    )
    rates = _never_rising(barely, present) - barely_by_chance
    expected = (empty + present) * [_share_emptied(each, step) for each in rates]
    censored = np.minimum(expected, empty) / np.maximum(empty, 1)
    at_random = min(len(X) * rate**size / empty.sum(), 1)
    return ~held * (1 - at_random) * (1 - np.interp(outside, centres, censored))


def absence_chances(X: Doubles, groups: Indexes, rounds: int = 4) -> Doubles:
    """By gene: the chance that it is switched off in the groups that it lacks whole."""
    gaps, levels, count = np.isnan(X), np.nanmean(X, axis=1), groups.max() + 1
    lacked = np.column_stack([gaps[:, groups == at].all(axis=1) for at in range(count)])
    lost, seen = lacked @ np.bincount(groups), (~gaps).sum(axis=1)
    others = gaps.sum(axis=1) - lost
    edges, centres = _bins(levels)
    absent = 0.5 * (lost > 0)
    for _ in range(rounds):
        rates, correlations = [], []
        for genes in (edges.searchsorted(levels) == at for at in range(len(centres))):
            # The moments of censoring alone: an absent gene's lost cells do not count.
            weights = np.append(absent[genes], 1 - absent[genes])
            missed = np.append(others[genes], (others + lost)[genes])
            cells = missed + np.tile(seen[genes], 2)
            rate = (weights @ missed + 0.5) / (weights @ cells + 1)
            pairs = weights @ (missed * (missed - 1)) / (weights @ (cells * (cells - 1)))
            rates.append(rate)
            correlations.append(np.clip((pairs - rate**2) / (rate * (1 - rate)), 1e-4, 0.95))
        last = absent.copy()
        for gene in np.flatnonzero(lost):
            rate = np.exp(np.interp(levels[gene], centres, np.log(rates)))
            strength = 1 / np.interp(levels[gene], centres, correlations) - 1
            a, b = rate * strength + others[gene], (1 - rate) * strength + seen[gene]
            by_censoring = stats.betabinom.pmf(lost[gene], lost[gene], a, b)
            share = (last[(lacked == lacked[gene]).all(axis=1)].sum() - 1) / len(X)
            least = 0.01 / (count - 1) / comb(count, lacked[gene].sum())
            odds = max(share / (1 - share), least)
            absent[gene] = odds / (odds + by_censoring)
    return absent
