"""Residues by their definition, and the searches for one bicluster of a complete matrix."""

import numpy as np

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


def nucleus(values: Doubles, p: int, q: int, delta: float) -> tuple[Indexes, Indexes, float]:
    """Rows, columns and score, for values whose background variance is 1."""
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
    scores = 3.5 * (sizes - 1) * (pooled - 1 - np.log(pooled)) * (pooled < 1)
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
) -> Members:
    """One chain, for values whose background variance is 1. A move costs one pass over its line."""
    members = [side.copy() for side in members]
    variance = delta
    for left in range(stages, 0, -1):
        squares = residues(values[np.ix_(*members)]) ** 2
        own = max(squares.sum() / np.prod(np.subtract(squares.shape, 1)), 1e-4 * delta)
        excess = np.clip(squares.mean() / delta, 1e-4, 2)
        variance = max(min(own, variance / excess), 1e-4 * delta)
        unit = 2 * variance / (1 - variance)
        reward, taken = -unit * np.log(variance) / 2, 0
        for axis, lines in enumerate((values, values.T)):
            side, across = members[axis], lines[:, members[1 - axis]]
            size, sums, freedom = side.sum(), across[side].sum(axis=0), across.shape[1] - 1
            naming = unit * np.log(len(side) / size)
            for line, cells in enumerate(across):
                heat = temperature * (left > 1) * variance * stream.exponential()
                sign = -1 if side[line] else 1
                if sign < 0 and size <= LEAST:
                    continue
                change = (cells - sums / size).var() * len(cells) * size / (size + sign)
                if sign * (change + naming - reward * freedom) < heat * freedom:
                    side[line] ^= True
                    size, sums, taken = size + sign, sums + sign * cells, taken + 1
        if not taken and excess <= 1 and variance >= own:
            break
        temperature *= cooling
    delete(values, members, delta)
    return members
