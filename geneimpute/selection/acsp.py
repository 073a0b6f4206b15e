"""A reconstruction of ACSP: a gene's mean and sd in one class, without its outliers.

The values are the vertices of a complete graph with Gaussian weights. The one most strongly tied
to its nearest neighbours is the centre, and only the share of the values nearest to it counts.
"""

from dataclasses import dataclass

import numpy as np

from .._kernels import acsp as kernel
from ..arrays import Doubles, Floats, Indexes, Mask
from ..core.runtime import Runtime

# Values between returns to Python, where Ctrl-C is heard: about 50 ms.
UNINTERRUPTED_VALUES = 2**21


@dataclass(frozen=True)
class Moments:
    """For each gene. Where `counts`, the values observed, is below 2, the mean and sd are 0.

    Without gaps, one count stands for all the genes.
    """

    means: Doubles
    sds: Doubles
    counts: Indexes


def moments(
    values: Floats,
    gaps: Mask | None,
    members: Indexes,
    share: float,
    run: Runtime,
    kept: Mask | None = None,
) -> tuple[Moments, Moments]:
    """Over the columns `members`: of the values that ACSP keeps, and of all.

    `kept`, shaped like `values`, is set where a value was kept.
    """
    counts = np.array([len(members)], np.intp)
    if gaps is not None:
        counts = counts - gaps.take(members, axis=1).sum(axis=1)
    summary = np.zeros((4, len(values)))
    marks = None if kept is None else kept.view(np.uint8)
    batches, gappy = _batches(counts, len(values)), gaps is not None
    step = max(run.threads, UNINTERRUPTED_VALUES // (kernel.BATCH * max(len(members), 1)))
    step = step if share < 1 else len(values)
    for top in range(0, len(batches), step):
        some = batches[top : top + step]
        kernel.trim(values, members, some, gappy, share, summary, marks, run.threads, run.isa)
    return Moments(summary[0], summary[1], counts), Moments(summary[2], summary[3], counts)


def _batches(counts: Indexes, genes: int) -> Indexes:
    """Rows of genes with equal counts, of 2 or more. A short row repeats its last gene."""
    if len(counts) == 1:
        order = np.arange(genes + -genes % kernel.BATCH if counts[0] >= 2 else 0)
        order[genes:] = genes - 1
        return order.reshape(-1, kernel.BATCH)
    order, sizes = np.argsort(counts, kind="stable"), np.bincount(counts)
    times = (counts[order] >= 2).astype(np.intp)
    present = 2 + np.flatnonzero(sizes[2:])
    times[sizes.cumsum()[present] - 1] += -sizes[present] % kernel.BATCH
    return order.repeat(times).reshape(-1, kernel.BATCH)
