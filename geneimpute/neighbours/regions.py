"""Overlapping regions of similar genes, within which a search is approximate but not quadratic."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Doubles, Indexes, Mask, Singles
from ..core.jobs import each_result, in_bands, side_by_side
from ..core.runtime import Runtime

# A region is this many times its core, so that genes at the core's edge find their neighbours.
OVERLAP = 4
CLUMPS = 8
CORES_AT_ONCE, POINTS_AT_ONCE = 4, 2048
DIRECTION_SAMPLE = 512
RECALL_SAMPLE = 256

Region = tuple[Indexes, Mask]


def regions(points: Doubles, size: int, run: Runtime) -> list[Region]:
    """Each region's `size` rows, ascending, and which of them are its core.

    The cores partition the rows of `points`, which are centred and have no gaps. Around a core
    come the points nearest to one of its clumps, in units of that clump's own spread.
    """
    # With its squared length and a 1 appended, a point's product with a probe is a distance.
    extended = np.empty((len(points), points.shape[1] + 2), np.float32)
    unit = max(in_bands(lambda band: np.abs(points[band]).max(), points.shape, run)) or 1.0

    def extend(band: slice) -> None:
        scaled = np.divide(points[band], unit, out=extended[band, :-2])
        extended[band, -2], extended[band, -1] = np.einsum("ij,ij->i", scaled, scaled), 1

    in_bands(extend, points.shape, run)
    cores = _split(extended[:, :-2], np.arange(len(points)), -(-OVERLAP * len(points) // size), run)
    batches = [cores[at : at + CORES_AT_ONCE] for at in range(0, len(cores), CORES_AT_ONCE)]
    found = each_result(_around, (extended, size), [(batch,) for batch in batches], run)
    return [region for batch in found for region in batch]


def _around(extended: Singles, size: int, run: Runtime, cores: list[Indexes]) -> list[Region]:
    points, alone = extended[:, :-2], replace(run, threads=1)
    clumps = [clump for core in cores for clump in _split(points, core, CLUMPS, alone)]
    probes = np.array([_probe(points[clump]) for clump in clumps], np.float32)
    remoteness = np.empty((len(cores), len(points)), np.float32)
    for start in range(0, len(points), POINTS_AT_ONCE):
        part = slice(start, start + POINTS_AT_ONCE)
        remoteness[:, part] = (probes @ extended[part].T).reshape(len(cores), CLUMPS, -1).min(1)
    found = []
    for core, remote in zip(cores, remoteness, strict=True):
        remote[core] = -np.inf
        rows = np.sort(np.argpartition(remote, size - 1)[:size])
        found.append((rows, remote[rows] == -np.inf))
    return found


def _probe(clump: Singles) -> Doubles:
    """Gives the squared distance from the clump's centre, over the mean of its own points'."""
    centre = clump.mean(axis=0)
    spread = max(np.square(clump - centre).sum() / len(clump), 1e-12)
    return np.append(-2 * centre, [1, centre @ centre]) / spread


def _split(points: Singles, rows: Indexes, parts: int, run: Runtime) -> list[Indexes]:
    """Cut across the direction of widest spread, again and again, into parts of equal size."""
    pieces = [(rows, parts)]
    while len(pieces) < parts:
        pieces = [each for two in side_by_side(partial(_cut, points), pieces, run) for each in two]
    return [rows for rows, _ in pieces]


def _cut(points: Singles, piece: tuple[Indexes, int]) -> list[tuple[Indexes, int]]:
    """A piece is some rows, and the number of parts that they are to make."""
    rows, parts = piece
    if parts == 1:
        return [piece]
    sample = points[rows[:: len(rows) // DIRECTION_SAMPLE + 1]].astype(np.float64)
    sample -= sample.mean(axis=0)
    direction = sample[np.einsum("ij,ij->i", sample, sample).argmax()]
    for _ in range(4):
        direction = sample @ direction @ sample
        direction /= np.linalg.norm(direction) or 1.0
    rows = rows[np.argsort(points[rows] @ direction.astype(np.float32), kind="stable")]
    cut = len(rows) * (parts // 2) // parts
    return [(rows[:cut], parts // 2), (rows[cut:], parts - parts // 2)]


def recall_sample(targets: Mask, run: Runtime) -> Indexes:
    """A few random targets, ascending, whose exact neighbours are cheap to find."""
    genes = np.flatnonzero(targets)
    return np.sort(run.random(0).choice(genes, min(RECALL_SAMPLE, len(genes)), replace=False))


def recall(found: list[Region], genes: Indexes, neighbours: Indexes) -> float:
    """The share of those genes' exact neighbours (-1 for none) that lie in their regions."""
    home = np.empty(sum(np.count_nonzero(core) for _, core in found), np.intp)
    for number, (rows, core) in enumerate(found):
        home[rows[core]] = number
    inside = sum(
        np.count_nonzero(rows.take(rows.searchsorted(own), mode="clip") == own)
        for own, (rows, _) in zip(neighbours, (found[at] for at in home[genes]), strict=True)
    )
    return float(inside / total) if (total := np.count_nonzero(neighbours >= 0)) else 1.0
