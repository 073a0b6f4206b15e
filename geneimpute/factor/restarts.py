"""Run the restarts, keep them so that a killed job resumes, and group their factors."""

import hashlib
import os
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from zipfile import BadZipFile

import numpy as np

from .._version import __version__
from ..arrays import Doubles, Floats, Indexes
from ..core.jobs import each_result
from ..core.runtime import Runtime
from .counts import reciprocal
from .solvers import Fitter
from .start import with_unit_columns
from .target import Target

Restart = tuple[Floats, bool]
"""A fit's factors, as programmes x genes, and whether it converged."""
# A factor is an outlier if it is far from its nearest neighbours, this share of the runs in number.
NEIGHBOUR_SHARE = 0.3
# Factors whose squared distance is below this are the same, and so must share a cluster.
ROUNDING = 1e-12


class Checkpoint:
    """Files are named after the data and the settings, so those of another job are never read."""

    def __init__(self, folder: str | os.PathLike[str], values: Any, *settings: Any) -> None:
        digest = hashlib.sha256(repr((__version__, values.shape, settings)).encode())
        for part in (values.indptr, values.indices, values.data):
            digest.update(np.ascontiguousarray(part).data)
        os.makedirs(folder, exist_ok=True)
        self.folder, self.job = Path(folder), digest.hexdigest()[:16]
        TemporaryFile(dir=folder).close()  # fail now, not after the first restart

    def _path(self, rank: int, number: int) -> Path:
        return self.folder / f"{self.job}.rank{rank}.run{number}.npz"

    def load(self, rank: int, number: int) -> Restart | None:
        """None if the file is absent, or was cut short, which its checksums show."""
        try:
            with open(self._path(rank, number), "rb") as file, np.load(file) as saved:
                return saved["factors"], bool(saved["converged"])
        except (OSError, EOFError, KeyError, ValueError, BadZipFile):
            return None

    def save(self, rank: int, number: int, restart: Restart) -> None:
        np.savez(self._path(rank, number), factors=restart[0], converged=restart[1])


def one_restart(target: Target, fitter: Fitter, run: Runtime, rank: int, number: int) -> Restart:
    """Only the genes' factors are kept, so nothing of the size of the cells travels or is saved."""
    fit = fitter.fit(target, rank, run, number)
    return np.ascontiguousarray(with_unit_columns(fit.w, fit.h)[0].T), fit.converged


def restarts(
    target: Target,
    fitter: Fitter,
    calls: list[tuple[int, int]],
    folder: str | os.PathLike[str] | None,
    run: Runtime,
    executor: Executor | None,
) -> dict[tuple[int, int], Restart]:
    """By rank and number. All are queued at once, to keep a cluster busy."""
    job = fitter.solver.name, fitter.settings, run.seed
    saved = None if folder is None else Checkpoint(folder, target.values, *job)
    found = {call: result for call in calls if saved and (result := saved.load(*call))}
    missing = [call for call in calls if call not in found]
    with closing(each_result(one_restart, (target, fitter), missing, run, executor)) as results:
        for call, fit in zip(missing, results, strict=True):
            found[call] = fit
            if saved:
                saved.save(*call, fit)
            run.tick("restarts", len(found), len(calls))
    return found


def grouped(factors: Floats, rank: int, outlier_distance: float) -> tuple[Doubles, float, float]:
    """Genes x programmes, of length 1; the stability; and the share of the factors that were kept.

    `factors` is (runs * rank) x genes, with rows of length 1 or 0.
    """
    points = factors.astype(np.float64)
    gram = points @ points.T
    lengths = gram.diagonal()
    squares = lengths[:, None] + lengths - 2 * gram
    distances = np.sqrt(squares * (squares > ROUNDING))
    # Stability is that of all the factors: dropping those that disagree would flatter a rank.
    stability = silhouette(distances, _clusters(distances, rank))

    neighbours = max(int(NEIGHBOUR_SHARE * len(points) / rank), 1)
    apart = np.sort(distances, axis=1)[:, 1 : neighbours + 1].mean(axis=1)
    kept = (apart < outlier_distance) & (lengths > 0)
    if not kept.any():
        return np.empty((points.shape[1], 0)), stability, 0.0
    labels = _clusters(distances[np.ix_(kept, kept)], rank)
    medians = np.array([np.median(points[kept][labels == n], axis=0) for n in np.unique(labels)])
    medians = medians[medians.any(axis=1)].T
    return medians / np.linalg.norm(medians, axis=0), stability, float(kept.mean())


def silhouette(distances: Doubles, labels: Indexes) -> float:
    """The mean of (b - a) / max(a, b): a is the distance to one's own cluster, b to the next."""
    members = labels[:, None] == np.unique(labels)
    if members.shape[1] < 2:
        return 0.0
    sums, sizes = distances @ members, members.sum(axis=0)
    mates = members @ sizes - 1
    own = sums[members] / np.maximum(mates, 1)
    other = np.where(members, np.inf, sums / sizes).min(axis=1)
    return float(np.mean((mates > 0) * (other - own) * reciprocal(np.maximum(own, other))))


def _clusters(distances: Doubles, count: int) -> Indexes:
    """By Ward's linkage. It lowers what the k-means of Kotliar et al. does, and needs no starts."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(distances) == 1:
        return np.zeros(1, np.intp)
    return fcluster(linkage(squareform(distances, checks=False), "ward"), count, "maxclust")
