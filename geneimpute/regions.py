"""Overlapping regions of similar genes, within which a search is approximate but not quadratic."""

from collections.abc import Iterator

import numpy as np

from .arrays import Doubles, Indexes, Mask, Singles
from .runtime import Runtime

# A region is this many times its core, so that genes at the core's edge find their neighbours.
OVERLAP = 4
CLUMPS = 8
DIRECTION_SAMPLE = 512
RECALL_SAMPLE = 256


def regions(points: Doubles, size: int, run: Runtime) -> Iterator[tuple[Indexes, Mask]]:
    """Each region's `size` rows, ascending, and which of them are its core.

    The cores partition the rows of `points`, which are centred and have no gaps. Around a core
    come the points nearest to one of its clumps, in units of that clump's own spread.
    """
    scaled = np.empty(points.shape, np.float32)
    np.divide(points, max(points.max(), -points.min()) or 1.0, out=scaled)
    del points
    cores = list(_split(scaled, np.arange(len(scaled)), -(-OVERLAP * len(scaled) // size)))
    squares = np.einsum("ij,ij->i", scaled, scaled)
    for done, core in enumerate(cores, 1):
        clumps = list(_split(scaled, core, CLUMPS))
        centres = np.array([scaled[clump].mean(axis=0) for clump in clumps])
        remoteness = np.full(len(scaled), np.inf, np.float32)
        for clump, centre, squared in zip(clumps, centres, -2 * centres @ scaled.T, strict=True):
            squared += squares
            squared += centre @ centre
            squared /= max(squared[clump].mean(), 1e-12)
            np.minimum(remoteness, squared, out=remoteness)
        remoteness[core] = -np.inf
        rows = np.sort(np.argpartition(remoteness, size - 1)[:size])
        yield rows, remoteness[rows] == -np.inf
        run.tick("filling by region", done, len(cores))


def _split(points: Singles, rows: Indexes, parts: int) -> Iterator[Indexes]:
    """Cut across the direction of widest spread, again and again, into parts of equal size."""
    if parts == 1:
        yield rows
        return
    sample = points[rows[:: len(rows) // DIRECTION_SAMPLE + 1]].astype(np.float64)
    sample -= sample.mean(axis=0)
    direction = sample[np.einsum("ij,ij->i", sample, sample).argmax()]
    for _ in range(4):
        direction = sample @ direction @ sample
        direction /= np.linalg.norm(direction) or 1.0
    rows = rows[np.argsort(points[rows] @ direction.astype(np.float32), kind="stable")]
    cut = len(rows) * (parts // 2) // parts
    yield from _split(points, rows[:cut], parts // 2)
    yield from _split(points, rows[cut:], parts - parts // 2)


def recall_sample(targets: Mask, run: Runtime) -> Indexes:
    """A few random targets, ascending, whose exact neighbours are cheap to find."""
    genes = np.flatnonzero(targets)
    return np.sort(run.random(0).choice(genes, min(RECALL_SAMPLE, len(genes)), replace=False))


class Recall:
    """The share of some genes' exact neighbours (-1 for none) that lay in their regions."""

    def __init__(self, genes: Indexes, neighbours: Indexes) -> None:
        self.genes, self.neighbours, self.found = genes, neighbours, 0

    def count(self, rows: Indexes, core: Mask) -> None:
        self.found += int(np.isin(self.neighbours[np.isin(self.genes, rows[core])], rows).sum())

    def share(self) -> float:
        total = int((self.neighbours >= 0).sum())
        return self.found / total if total else 1.0
