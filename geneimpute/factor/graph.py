"""Each sample's nearest samples, and the graph that joins it to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import linalg
from ..arrays import Doubles, Floats, Indexes
from ..core.jobs import each_result
from ..core.runtime import Runtime
from ..errors import OptionError

USUAL_NEIGHBOURS = 5
WHOLE_CELLS, BAND = 1 << 19, 128  # more distances are found for a band of samples at a time
MOST_SWEEPS = 100


def nearest_samples(centred: Floats, count: int, run: Runtime) -> tuple[Indexes, Doubles]:
    """Samples x count: each column's nearest others, ties to the first, and squared distances."""
    samples, squares = centred.shape[1], np.einsum("ij,ij->j", centred, centred)
    step = samples if samples**2 <= WHOLE_CELLS else BAND

    def of_band(run: Runtime, top: int) -> tuple[Indexes, Doubles]:
        band = np.ascontiguousarray(centred[:, top : top + step])
        distances = squares - 2 * linalg.cross(band, centred, run.threads, run.isa, samples <= step)
        np.fill_diagonal(distances[:, top:], np.inf)
        # Only those that can be among the nearest are sorted.
        cuts = np.partition(distances, count - 1, axis=1)[:, count - 1, None]
        rows, columns = np.nonzero(distances <= cuts)
        order = np.lexsort((distances[rows, columns], rows))
        firsts = np.searchsorted(rows, np.arange(len(distances)))
        nearest = columns[order[firsts[:, None] + np.arange(count)]]
        return nearest, np.take_along_axis(distances, nearest, 1) + squares[top : top + step, None]

    bands = each_result(of_band, (), [(top,) for top in range(0, samples, step)], run)
    nearest, lowest = zip(*bands, strict=True)
    return np.vstack(nearest), np.vstack(lowest)


@dataclass(frozen=True)
class Graph:
    """`joined` is the adjacency matrix, in CSR form. L is the diagonal of `degrees`, less that."""

    joined: Any
    degrees: Doubles

    @classmethod
    def of(cls, values: Floats, count: int | None, run: Runtime) -> "Graph":
        """Join two columns if either is among the other's `count` nearest."""
        from scipy.sparse import csr_array

        samples = values.shape[1]
        if count is None:
            count = min(USUAL_NEIGHBOURS, samples - 1)
        elif count >= samples:
            raise OptionError("neighbours", f"must be below the {samples} samples, not {count}")
        # Measuring from a sample avoids cancellation, and keeps ties between whole numbers exact.
        nearest = nearest_samples(np.subtract(values, values[:, :1], dtype=float), count, run)[0]
        edges = np.ones(nearest.size), nearest.ravel(), count * np.arange(samples + 1)
        joined = csr_array(edges, (samples, samples))
        joined = joined.maximum(joined.T)
        return cls(joined, np.diff(joined.indptr).astype(np.float64)[:, None])

    def roughness(self, h: Floats) -> float:
        """tr(H L H'): the sum, over the edges, of squared differences."""
        offsets = np.subtract(h.T, h[:, 0], dtype=np.float64)
        return float(np.vdot(offsets, self.degrees * offsets - self.joined @ offsets))

    def smoothed(self, values: Doubles, weight: float, guess: Doubles) -> Doubles:
        """A guess at (I + weight L)^-1 values, made about ten times better by Jacobi's method."""
        for _ in range(min(2 + int(2 * weight * self.degrees.mean()), MOST_SWEEPS)):
            guess = (values + weight * (self.joined @ guess)) / (1 + weight * self.degrees)
        return guess
