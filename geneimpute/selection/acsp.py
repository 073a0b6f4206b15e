"""A reconstruction of ACSP: a gene's mean and sd in one class, without its outliers.

The values are the vertices of a complete graph with Gaussian weights. The one most strongly tied
to its nearest neighbours is the centre, and only the share of the values nearest to it counts.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._kernels import acsp as kernel
from ..arrays import Doubles, Floats, Indexes, Mask
from ..runtime import Runtime

# Pairs of values between returns to Python, where Ctrl-C is heard.
UNINTERRUPTED_PAIRS = 2**25


@dataclass(frozen=True)
class Moments:
    """For each gene. Where `counts`, the values observed, is below 2, the mean and sd are 0."""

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
) -> Moments:
    """Over the columns `members`. `kept`, shaped like `values`, is set where a value counted."""
    counts = np.full(len(values), len(members), np.intp)
    if gaps is not None:
        counts -= gaps[:, members].sum(axis=1)
    means, sds = np.zeros((2, len(values)))
    marks = None if kept is None else kept.view(np.uint8)
    batches = _batches(counts)
    step = max(run.threads, UNINTERRUPTED_PAIRS // (kernel.BATCH * max(len(members), 1) ** 2))
    for top in range(0, len(batches), step):
        some = batches[top : top + step]
        kernel.trim(values, members, some, share, means, sds, marks, run.threads, run.isa)
    return Moments(means, sds, counts)


def _batches(counts: Indexes) -> Indexes:
    """Rows of genes with equal counts. A short row repeats its last gene."""
    order = np.argsort(counts, kind="stable") if np.ptp(counts) else np.arange(len(counts))
    ends = np.bincount(counts).cumsum()
    groups = [order[start:stop] for start, stop in pairwise(ends[1:])]
    padded = [
        np.append(genes, genes[-1:].repeat(-len(genes) % kernel.BATCH))
        for genes in groups
        if len(genes)
    ]
    return np.concatenate([order[:0], *padded]).reshape(-1, kernel.BATCH)
