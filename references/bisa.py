"""bisa for one cell, with every energy computed afresh from the block's cells."""

from collections.abc import Callable

import numpy as np

from geneimpute.arrays import Doubles, Mask

from .annealing import Stream
from .bicluster import residues
from .local import nearest

Energy = Callable[[list[Mask]], float]


def anneal(
    members: list[Mask],
    energy: Energy,
    stream: Stream,
    stages: int,
    temperature: float | None,
    cooling: float | None,
    removes: bool,
) -> list[Doubles]:
    """Moves the lines in `members`, side by side. Returns each line's mean share of its side."""

    def moves():
        for side in members:
            for line in range(len(side)):
                if not side[line] or (removes and side.sum() > 1):
                    side[line] ^= True
                    after = energy(members)
                    side[line] ^= True
                    yield side, line, after

    now = energy(members)
    if temperature is None:
        costs = [abs(after - now) for _, _, after in moves()]
        heat = 0.2 * sum(costs) / max(len(costs), 1)
    else:
        heat = temperature * now
    shares = [side / side.sum() * (stages == 0) for side in members]
    for done in range(1, stages + 1):
        offered = taken = 0
        for side, line, after in moves():
            offered += 1
            if after - now < heat * stream.exponential():
                side[line] ^= True
                now, taken = after, taken + 1
        heat *= cooling or np.exp(3 * (0.4 - 0.3 * done / stages - taken / max(offered, 1)))
        for share, side in zip(shares, members, strict=True):
            share += side / side.sum() / stages
    return shares


def misfit(votes: Doubles) -> Energy:
    """How much the chosen rows' mean vote varies by column, plus some of their own scatter."""

    def energy(members: list[Mask]) -> float:
        chosen = votes[members[0]]
        return chosen.mean(axis=0).var() + 0.2 * chosen.var(axis=1).mean()

    return energy


def bisa_cell(
    values: Doubles,
    filled: Doubles,
    p: int,
    q: int,
    seed: int = 0,
    form: str = "anchored",
    stages: int = 12,
    temperature: float | None = None,
    cooling: float | None = None,
    pool_genes: int = 128,
    pool_samples: int = 48,
) -> float:
    near = nearest(values, filled, p, min(2 * pool_genes, len(values) - 1))
    rows = near[~np.isnan(values[near, q])][:pool_genes]
    columns = np.flatnonzero(~np.isnan(values[p]))
    apart = filled[np.ix_(rows, columns)] - filled[rows, q][:, None]
    remoteness = apart.var(axis=0) if form == "anchored" else (apart**2).sum(axis=0)
    columns = columns[np.argsort(remoteness, kind="stable")[:pool_samples]]
    votes = filled[p, columns] + filled[rows, q][:, None] - filled[np.ix_(rows, columns)]
    members = [np.arange(len(rows)) < 10, np.arange(len(columns)) < 10]
    stream = Stream(seed).branch(p * values.shape[1] + q)
    schedule = stages, temperature, cooling

    if form == "anchored":
        (by_row,) = anneal(members[:1], misfit(votes), stream.branch(0), *schedule, True)
        (by_column,) = anneal(members[1:], misfit(votes.T), stream.branch(1), *schedule, True)
        return by_row @ votes @ by_column

    def residue(members: list[Mask]) -> float:
        block = filled[np.ix_([p, *rows[members[0]]], [q, *columns[members[1]]])]
        block[0, 0] = votes[np.ix_(*members)].mean()
        return np.mean(residues(block) ** 2)

    anneal(members, residue, stream, *schedule, False)
    return votes[np.ix_(*members)].mean()
