"""Estimates of each gap from the rows next to it in the matrix; csrc/adjacent.h has the method."""

import numpy as np

from ...._kernels import adjacent, linalg
from ....arrays import Indexes, Singles
from ....core.runtime import Runtime
from .covariance import Normal
from .rows import Conditional, Rows

# A gene sees only its own segment of this many rows, so blocks of whole segments are independent.
SEGMENT = 512
# The widest window of csrc/adjacent.h reaches so many rows to each side.
REACH = 100
# The closest matches of a row are this share of all rows.
CLOSEST_SHARE = 0.005
# With more columns, one cell hardly sways a clustering: on public sets, trusting its order costs
# 9% at 24 columns, 3% at 105 and 0.2% at 173. There a genome's order looks the same, and gains 2%.
MOST_LEAKING_COLUMNS = 128


def segment_edges(genes: Indexes) -> Indexes:
    """Where each segment starts among `genes`, ascending rows, and where the last ends."""
    return np.append(np.flatnonzero(np.diff(genes // SEGMENT, prepend=-1)), genes.size)


def adjacent_estimates(
    normal: Normal, rows: Rows, genes: Indexes, posterior: Conditional, run: Runtime
) -> Singles:
    # (P r)_j / sqrt(P_jj) is what the other cells leave of cell j, in its sd.
    leftover = normal.precision / np.sqrt(normal.precision.diagonal() * normal.deflation)
    residuals = linalg.product(
        posterior.deviations, leftover.astype(np.float32), run.threads, run.isa
    )
    return adjacent.estimate(rows, posterior, residuals, segment_edges(genes), run.threads, run.isa)


def is_sorted_by_values(deviations: Singles) -> bool:
    """Whether most rows lie next to one of their closest matches, as after clustering.

    Such an order has seen the hidden cells but not the real gaps, so a trial would overrate it. It
    also tells nothing that the search for similar genes does not find.
    """
    n, m = deviations.shape
    if m > MOST_LEAKING_COLUMNS:
        return False
    probes = np.arange(1, n - 1, n // 64 + 1)
    others = deviations[:: n // 512 + 1]
    rows = [deviations[probes + step] for step in (0, -1, 1)]
    ranks = []
    for prepare in (lambda values: values), _standardised:
        own, before, after, rest = map(prepare, (*rows, others))
        nearest = np.minimum(*(((own - side) ** 2).sum(axis=1) for side in (before, after)))
        # |a - b|^2 = |a|^2 - 2 a.b + |b|^2
        farther = np.einsum("ij,ij->i", rest, rest) - 2 * own @ rest.T
        nearest -= np.einsum("ij,ij->i", own, own)
        ranks.append(np.count_nonzero(farther < nearest[:, None], axis=1))
    # One of the others may be the row itself.
    return bool(min(map(np.median, ranks)) <= 1 + CLOSEST_SHARE * len(others))


def _standardised(rows: Singles) -> Singles:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / (np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None] + 1e-20)
