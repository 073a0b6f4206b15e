"""The graph that joins each sample to its nearest samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import linalg
from ..arrays import Doubles, Floats, Indexes
from ..core.runtime import Runtime
from ..errors import OptionError
from ..options import option

USUAL_NEIGHBOURS = 5
BAND_CELLS = 1 << 22  # distances that are held at once


def smoothing_option() -> Any:
    return option(
        0.1, "Lambda: how strongly neighbouring samples are drawn together.", minimum=0, maximum=1e6
    )


def neighbours_option() -> Any:
    return option(None, "Nearest samples in the graph: 5, or all others if fewer.", minimum=1)


@dataclass(frozen=True)
class Graph:
    """Sample j is joined to neighbours[starts[j]:starts[j + 1]], and `owners` repeats each j."""

    starts: Indexes
    owners: Indexes
    neighbours: Indexes

    def roughness(self, h: Floats) -> float:
        """tr(H L H'): the sum, over the edges, of squared differences."""
        steps = (h.T[self.owners] - h.T[self.neighbours]).astype(np.float64, copy=False)
        return float(np.vdot(steps, steps)) / 2

    def laplacian(self) -> Doubles:
        laplacian = np.diag(np.diff(self.starts).astype(np.float64))
        laplacian[self.owners, self.neighbours] = -1
        return laplacian


def neighbour_graph(values: Floats, count: int | None, run: Runtime) -> Graph:
    """Join two columns if either is among the other's `count` nearest. Ties go to the first."""
    samples = values.shape[1]
    if count is None:
        count = min(USUAL_NEIGHBOURS, samples - 1)
    elif count >= samples:
        raise OptionError("neighbours", f"must be below the {samples} samples, not {count}")
    # Measuring from a sample avoids cancellation, and keeps ties between whole numbers exact.
    offsets = np.subtract(values, values[:, :1], dtype=np.float64)
    squares = np.einsum("ij,ij->j", offsets, offsets)
    nearest = np.empty((samples, count), np.intp)
    step = max(BAND_CELLS // samples, 1)
    for top in range(0, samples if count else 0, step):
        band = np.ascontiguousarray(offsets[:, top : top + step])
        distances = squares - 2 * linalg.cross(band, offsets, run.threads, run.isa, samples <= step)
        np.fill_diagonal(distances[:, top:], np.inf)
        nearest[top : top + step] = _lowest(distances, count)
    own = np.arange(samples)[:, None]
    owners, neighbours = np.divmod(
        np.unique([own * samples + nearest, nearest * samples + own]), samples
    )
    return Graph(np.searchsorted(owners, np.arange(samples + 1)), owners, neighbours)


def _lowest(distances: Doubles, count: int) -> Indexes:
    """The places of each row's `count` lowest, with ties to the first. Only those are sorted."""
    cuts = np.partition(distances, count - 1, axis=1)[:, count - 1, None]
    rows, columns = np.nonzero(distances <= cuts)
    order = np.lexsort((distances[rows, columns], rows))
    firsts = np.searchsorted(rows, np.arange(len(distances)))
    return columns[order[firsts[:, None] + np.arange(count)]]
