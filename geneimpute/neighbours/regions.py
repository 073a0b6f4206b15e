"""Overlapping regions of similar genes, within which a search is approximate but not quadratic."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Doubles, Indexes, Mask, Singles
from ..core.runtime import Runtime

# A region is this many times its core, so that genes at the core's edge find their neighbours.
OVERLAP = 4
CLUMPS = 8
CORES_AT_ONCE, POINTS_AT_ONCE = 4, 2048
DIRECTION_SAMPLE = 512
RECALL_SAMPLE = 256


def regions(points: Doubles, size: int, run: Runtime) -> Iterator[tuple[Indexes, Mask]]:
    """Each region's `size` rows, ascending, and which of them are its core.

    The cores partition the rows of `points`, which are centred and have no gaps. Around a core
    come the points nearest to one of its clumps, in units of that clump's own spread.
    """
    # With its squared length and a 1 appended, a point's product with a probe is a distance.
    extended = np.ones((len(points), points.shape[1] + 2), np.float32)
    scaled = extended[:, :-2]
    np.divide(points, max(points.max(), -points.min()) or 1.0, out=scaled)
    del points
    extended[:, -2] = np.einsum("ij,ij->i", scaled, scaled)
    cores = list(_split(scaled, np.arange(len(scaled)), -(-OVERLAP * len(scaled) // size)))
    for first in range(0, len(cores), CORES_AT_ONCE):
        batch = cores[first : first + CORES_AT_ONCE]
        clumps = [clump for core in batch for clump in _split(scaled, core, CLUMPS)]
        probes = np.array([_probe(scaled[clump]) for clump in clumps], np.float32)
        remoteness = np.empty((len(batch), len(scaled)), np.float32)
        for start in range(0, len(scaled), POINTS_AT_ONCE):
            part = slice(start, start + POINTS_AT_ONCE)
            remoteness[:, part] = (probes @ extended[part].T).reshape(len(batch), CLUMPS, -1).min(1)
        for done, (core, remote) in enumerate(zip(batch, remoteness, strict=True), first + 1):
            remote[core] = -np.inf
            rows = np.sort(np.argpartition(remote, size - 1)[:size])
            yield rows, remote[rows] == -np.inf
            run.tick("filling by region", done, len(cores))


def _probe(clump: Singles) -> Doubles:
    """Gives the squared distance from the clump's centre, over the mean of its own points'."""
    centre = clump.mean(axis=0)
    spread = max(np.square(clump - centre).sum() / len(clump), 1e-12)
    return np.append(-2 * centre, [1, centre @ centre]) / spread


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


class SearchRecall:
    """The share of some genes' exact neighbours (-1 for none) that lay in their regions."""

    def __init__(self, genes: Indexes, neighbours: Indexes) -> None:
        self.genes, self.neighbours, self.found = genes, neighbours, 0

    def count(self, rows: Indexes, core: Mask) -> None:
        self.found += int(np.isin(self.neighbours[np.isin(self.genes, rows[core])], rows).sum())

    def share(self) -> float:
        total = int((self.neighbours >= 0).sum())
        return self.found / total if total else 1.0
