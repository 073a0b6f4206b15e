"""The principal axes of all genes: the part of mknn's covariance that every gene shares."""

import numpy as np

from ..._kernels.linalg import cross, orthonormal, product
from ...arrays import Doubles, Indexes
from ...core.runtime import Runtime

# The weight of a gene's candidates against the axes. From 0.1 to 0.3 the error moves under 1%.
LOCAL_SHARE = 0.2
# Subspace iterations. Each but the last also refills the gaps, so that the axes do not learn the
# errors of the first fill. Two rounds leave 0.5% more error than four.
ROUNDS = 4
# In mean variances of a sample, like the default shrinkage.
REFILL_RIDGE = 0.25


def axes_bytes(genes: int, samples: int, axes: int) -> int:
    """The most that finding the axes holds."""
    return 9 * genes * samples + 32 * axes * (genes + samples) if axes else 0


class SharedAxes:
    """Finds the axes, and improves the fills in `current` on the way.

    csrc/mahalanobis.h says what the attributes hold.
    """

    def __init__(self, values: Doubles, current: Doubles, axes: int, run: Runtime) -> None:
        genes, samples = current.shape
        self.machine, self.centre = (run.threads, run.isa), current.mean(axis=0)
        gaps, deviations = np.isnan(values), current - self.centre
        loadings = deviations[np.arange(axes) * genes // axes].T
        for done in range(1, ROUNDS + 1):
            basis = product(deviations, orthonormal(loadings, *self.machine), *self.machine)
            basis = orthonormal(basis, *self.machine)
            loadings = cross(deviations, basis, *self.machine)
            products = cross(loadings, loadings, *self.machine)
            squares = float(np.vdot(deviations, deviations))
            if done < ROUNDS and squares:
                sizes, turn = np.linalg.eigh(products)
                kept = (turn * (sizes / (sizes + REFILL_RIDGE * squares / samples))) @ turn.T
                fills = product(
                    basis, product(kept, loadings.T.copy(), *self.machine), *self.machine
                )
                np.copyto(deviations, fills, where=gaps)
                del fills
            run.tick("finding shared axes", done, ROUNDS)
        np.add(deviations, self.centre, out=current, where=gaps)

        weight = (1 - LOCAL_SHARE) / (genes - 1)
        self.local_share, self.variance = LOCAL_SHARE, weight * squares
        self.loadings, self.products = np.sqrt(weight) * loadings, weight * products
        self.basis = np.sqrt(weight) * basis
        self.scores = product(deviations, self.loadings, *self.machine)

    def rescore(self, genes: Indexes, rows: Doubles) -> None:
        self.scores[genes] = product(rows - self.centre, self.loadings, *self.machine)
