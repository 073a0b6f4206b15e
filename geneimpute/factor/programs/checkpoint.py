"""Keep each finished restart in a folder, so that a job that was killed goes on from there."""

import hashlib
import os
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ..._version import __version__
from ...arrays import Floats

Restart = tuple[Floats, bool]
"""A fit's factors, as programmes x genes, and whether it converged."""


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
