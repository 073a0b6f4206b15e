"""Estimates of each gap from the rows next to it in the matrix; csrc/adjacent.h has the method."""

import numpy as np

from .._kernels import adjacent, linalg
from ..arrays import Indexes, Singles
from ..runtime import Runtime
from .covariance import Normal
from .rows import Conditional, Rows

# A gene sees only its own stretch of this many rows, so blocks of whole stretches are independent.
STRETCH = 512


def stretch_edges(genes: Indexes) -> Indexes:
    """Where each stretch starts among `genes`, ascending rows, and where the last ends."""
    return np.append(np.flatnonzero(np.diff(genes // STRETCH, prepend=-1)), genes.size)


def adjacent_estimates(
    normal: Normal, rows: Rows, genes: Indexes, found: Conditional, run: Runtime
) -> Singles:
    # (P r)_j / sqrt(P_jj) is what the other cells leave of cell j, in its sd.
    leftover = normal.precision / np.sqrt(normal.precision.diagonal() * normal.deflation)
    residuals = linalg.product(found.deviations, leftover.astype(np.float32), run.threads, run.isa)
    return adjacent.estimate(rows, found, residuals, stretch_edges(genes), run.threads, run.isa)
