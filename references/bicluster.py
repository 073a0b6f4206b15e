"""Residues by their definition, and the searches for one bicluster of a complete matrix."""

import numpy as np
import pandas as pd

from geneimpute.arrays import Doubles, Indexes, Mask

from .annealing import Stream

Members = list[Mask]
LEAST = 3


def residues(block: Doubles) -> Doubles:
    return block - block.mean(axis=1, keepdims=True) - block.mean(axis=0) + block.mean()


def mean_squared_residue(block: Doubles) -> float:
    """Of the observed cells, about the best sum of a row effect and a column effect."""
    seen = ~np.isnan(block)
    shares = seen / seen.sum(axis=1, keepdims=True)
    centred = np.where(seen, block - np.nanmean(block, axis=1, keepdims=True), 0)
    normal = np.diag(seen.sum(axis=0)) - seen.T @ shares
    effects = np.linalg.lstsq(normal, centred.sum(axis=0), rcond=1e-10)[0]
    return np.mean((centred - effects + (shares @ effects)[:, None])[seen] ** 2)


def mean_correlation(block: Doubles) -> float:
    """Pearson's r between genes, each pair over the samples that both have, averaged."""
    pairs = pd.DataFrame(block.T).corr().to_numpy()
    return float(np.nanmean(pairs[np.triu_indices(len(block), 1)]))


def delete(values: Doubles, members: Members, delta: float, alpha: float = np.inf) -> None:
    """Cheng and Church's multiple, then single, node deletion."""

    def by_line() -> list[Doubles]:
        squares = residues(values[np.ix_(*members)]) ** 2
        return [squares.mean(axis=1), squares.mean(axis=0)]

    def remove(axis: int, scores: Doubles, floor: float, most: int) -> int:
        worst = np.argsort(-scores, kind="stable")[: min(most, len(scores) - LEAST)]
        worst = worst[scores[worst] > floor]
        members[axis][np.flatnonzero(members[axis])[worst]] = False
        return len(worst)

    in_bulk = alpha < np.inf
    while (scores := by_line())[0].mean() > delta:
        removed = 0
        for axis in (0, 1):
            if in_bulk and len(own := by_line()[axis] if removed else scores[axis]) >= 100:
                removed += remove(axis, own, alpha * own.mean(), len(own))
        if not (in_bulk := removed > 0):
            worst = [side.max() if len(side) > LEAST else 0 for side in scores]
            axis = int(worst[1] > worst[0])
            if not remove(axis, scores[axis], worst[1 - axis], max(1, len(scores[axis]) // 100)):
                return


def add(values: Doubles, members: Members) -> None:
    """Cheng and Church's node addition."""
    grew = True
    while grew:
        grew = False
        for axis, lines in ((1, values.T), (0, values)):
            across = lines[:, members[1 - axis]]
            scores = (across - across[members[axis]].mean(axis=0)).var(axis=1)
            joining = (scores <= scores[members[axis]].mean()) & ~members[axis]
            members[axis] |= joining
            grew |= joining.any()


def deletion(values: Doubles, delta: float, alpha: float = 1.2) -> Members:
    members = [np.ones(size, bool) for size in values.shape]
    delete(values, members, delta, alpha)
    add(values, members)
    return members


def cheng_church(
    values: Doubles, delta: float, count: int, alpha: float = 1.2, seed: int = 0
) -> list[Members]:
    """Cheng and Church's (2000) algorithms 1 to 4 with no departure.

    Single deletion takes one line at a time, addition runs once and takes inverted genes too, and
    a block is masked with random numbers from the data's range.
    """
    rng, masked, blocks = np.random.default_rng(seed), values.copy(), []

    def squares() -> Doubles:
        return residues(masked[np.ix_(*members)]) ** 2

    for _ in range(count):
        members, in_bulk = [np.ones(size, bool) for size in values.shape], True
        while in_bulk and squares().mean() > delta:
            in_bulk = False
            for axis, side in enumerate(members):
                if len(scores := squares().mean(axis=1 - axis)) >= 100:
                    leaving = scores > alpha * scores.mean()
                    side[np.flatnonzero(side)[leaving]] = False
                    in_bulk |= leaving.any()
        while (now := squares()).mean() > delta:
            by_line = now.mean(axis=1), now.mean(axis=0)
            axis = int(by_line[1].max() > by_line[0].max())
            members[axis][np.flatnonzero(members[axis])[by_line[axis].argmax()]] = False
        for axis, lines, signs in ((1, values.T, [1]), (0, values, [1, -1])):
            across = lines[:, members[1 - axis]]
            profile = across[members[axis]].mean(axis=0)
            bar = (across[members[axis]] - profile).var(axis=1).mean()
            for sign in signs:
                members[axis] |= (sign * across - profile).var(axis=1) <= bar
        blocks.append(members)
        cells = np.ix_(*members)
        masked[cells] = rng.uniform(values.min(), values.max(), masked[cells].shape)
    return blocks


def pattern_of(effects: Doubles, height: float, noise: float) -> float:
    """The variance of a block's sample effects, less the part that its noise gives them."""
    return max(effects.var(ddof=1) - noise / height, 0)


def own_pattern(block: Doubles, levels: Doubles, genes: int, noise: float) -> float:
    """For a block of a matrix with that many genes, from which the samples' levels were taken."""
    apart, shown = (pattern_of(block.mean(axis=0) + add, len(block), noise) for add in (0, levels))
    return min(apart / max(1 - len(block) / genes, 0.1) ** 2, shown)


def coherence(genes: int, samples: int | Indexes, pattern_over_noise: float | Doubles) -> Doubles:
    each, together = np.log1p(pattern_over_noise), np.log1p(genes * pattern_over_noise)
    return (samples - 1) / 2 * (genes * each - together)


def nucleus(values: Doubles, p: int, q: int, delta: float) -> tuple[Indexes, Indexes, float]:
    """Rows, columns and score, for values whose variance is 1 and whose samples are level."""
    squares = (values - values[:, [q]] - values[p] + values[p, q]) ** 2
    loose, tight = (-np.log(v) / 2 - squares * (1 / v - 1) / 8 for v in (delta, delta / 16))
    evidence = np.maximum(np.maximum(loose, tight), 0)
    others = np.delete(np.arange(values.shape[1]), q)
    voters = np.clip(len(values) // 32, 8, 32)

    def best(sums: Doubles, count: int) -> Indexes:
        some = np.argpartition(-sums, count - 1)[:count]
        return some[np.argsort(-sums[some], kind="stable")]

    rows = first_rows = best(evidence.sum(axis=1), voters)
    for width in (12, 8, 6):
        focus = others[best(evidence[rows].sum(axis=0)[others], min(width, (len(others) + 1) // 2))]
        rows = best(evidence[:, focus].sum(axis=1), voters)
    found = (agreeing_columns(values, some[:8], q, delta) for some in (first_rows, rows))
    return max(found, key=lambda each: each[2])


def agreeing_columns(
    values: Doubles, rows: Indexes, q: int, delta: float
) -> tuple[Indexes, Indexes, float]:
    others = np.delete(np.arange(values.shape[1]), q)
    variances = (values[np.ix_(rows, others)] - values[rows, q][:, None]).var(axis=0, ddof=1) / 2
    order = np.argsort(variances, kind="stable")
    sizes = np.arange(2, len(others) + 2)
    pooled = np.maximum(variances[order].cumsum() / (sizes - 1), delta / 256)
    effects = values[np.ix_(rows, [q, *others[order]])].mean(axis=0)
    patterns = [pattern_of(effects[:n], 8, noise) for n, noise in zip(sizes, pooled, strict=True)]
    scores = coherence(8, sizes, patterns / pooled)
    scores -= sizes * (1 + np.log(values.shape[1] / sizes))
    scores[(sizes < LEAST) | ((sizes > LEAST) & (pooled > delta))] = -np.inf
    return rows, np.sort([q, *others[order[: scores.argmax() + 1]]]), scores.max()


def anneal(
    values: Doubles,
    members: Members,
    delta: float,
    stream: Stream,
    stages: int = 20,
    temperature: float = 0.3,
    cooling: float = 0.8,
    correlation: float = 0.55,
    levels: Doubles | None = None,
) -> Members:
    """One chain, by csrc/bicluster_chain.h. `levels` have been taken from the samples."""
    members, price = [side.copy() for side in members], delta
    levels = np.zeros(values.shape[1]) if levels is None else levels
    for left in range(stages, 0, -1):
        settled = True
        for axis, side in enumerate(members):
            rows, columns = members
            block = values[np.ix_(rows, columns)]
            noise = _noise(block, delta)
            pattern = pattern_of(block.mean(axis=0), len(block), noise)
            shown = pattern_of(block.mean(axis=0) + levels[columns], len(block), noise)
            apart = max(own_pattern(block, levels[columns], len(values), noise), pattern)
            excess = max(
                np.mean(residues(block) ** 2) / delta,
                noise * correlation / (1 - correlation) / (shown + 1e-300),
                1e-4,
            )
            price = max(min(noise, price / min(excess, 2)), 1e-4 * delta)

            centred = values - values[:, columns].mean(axis=1, keepdims=True)
            effects = centred[rows].mean(axis=0)
            k = np.sqrt(apart / pattern) - 1 if pattern else 0
            across = np.s_[:, columns] if axis == 0 else np.s_[rows]
            residue = ((centred - effects)[across] ** 2).sum(axis=1 - axis)
            own = ((centred + k * effects)[across] ** 2).sum(axis=1 - axis)
            size, freedom = side.sum(), members[1 - axis].sum() - 1
            left_out = size / np.where(side, size - 1, size + 1)
            if axis == 0:
                own -= k * (1 + k) * ((effects[columns] ** 2).sum() - freedom * pattern)
            else:
                own *= left_out
            gain = own / (noise + apart) - left_out * residue / price
            gain = (gain + freedom * np.log((noise + apart) / price)) / 2 - np.log(len(side) / size)
            heat = np.zeros(len(side))
            if temperature and left > 1:
                heat += [temperature * freedom / 2 * stream.exponential() for _ in side]
            moving = np.where(side, gain <= heat, gain > -heat)
            side ^= moving
            wanted = max(LEAST - side.sum(), 0)
            side[np.argsort(np.where(side, np.inf, -gain), kind="stable")[:wanted]] = True
            settled &= not moving.any() and excess <= 1 and price >= noise
        if settled:
            break
        temperature *= cooling
    delete(values, members, delta)
    return members


def _noise(block: Doubles, delta: float) -> float:
    freedom = (block.shape[0] - 1) * (block.shape[1] - 1)
    return max((residues(block) ** 2).sum() / freedom, 1e-4 * delta)


def score(values: Doubles, members: Members, levels: Doubles, delta: float) -> float:
    """As csrc/block_score.h defines it."""
    block = values[np.ix_(*members)]
    noise = _noise(block, delta)
    pattern = own_pattern(block, levels[members[1]], len(values), noise)
    naming = sum(side.sum() * (1 - np.log(side.mean())) for side in members)
    return float(coherence(len(block), block.shape[1], pattern / noise) - naming)
