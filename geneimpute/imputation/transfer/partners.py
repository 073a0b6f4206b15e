"""Each gene's most similar genes, whose residuals in a new sample correct its fill."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from ..._kernels.loadings import PARTNER_COUNTS
from ...arrays import Doubles, Singles
from ...core.model_file import expect, expect_array, storable
from ...core.runtime import Runtime
from ...neighbours.search import nearest_genes

PARTNERS, FEWEST_GENES = 48, 200
# Partners are sought within runs of at most so many rows, so the cost stays linear, and probes in
# genomic order meet their neighbours. Genes are compared along at most so many axes.
SEARCHED_GENES, SEARCHED_AXES = 8192, 128
# Each axis is divided by its variance to this power. A constant feature of this relative size
# makes genes that hardly vary alike.
WHITENING, CONSTANT_FEATURE = 0.45, 0.7
# With r the likeness, a partner weighs (r^2 / (CEILING - r^2)) to these powers in the two means.
CEILING, POWERS = 1.02, np.array([1, 4])
# A sample's two slopes are fitted on about so many of its genes, under a prior of this precision.
TRIED_GENES, SLOPE_PRIOR = 1024, 4.0


@storable("Partners")
@dataclass(frozen=True, eq=False)
class Partners:
    """Genes x partners. `offsets` are each partner's row less the gene's.

    `likeness` holds a distance, 255 sqrt(1 - r) for a cosine similarity r, so 0 is the most alike.
    """

    # A residual of zero weighs as much as a partner whose r^2 is a third.
    kernel_priors: ClassVar[list[float]] = (0.5**POWERS).tolist()

    offsets: NDArray[np.int16]
    likeness: NDArray[np.uint8]

    @classmethod
    def of(cls, scores: Singles, levels: Singles, run: Runtime) -> "Partners":
        """`scores` are the genes' on the cohort's axes, and `levels` on that of its mean."""
        features = np.column_stack([scores[:, :SEARCHED_AXES], levels])
        squares = np.einsum("ij,ij->j", features, features, dtype=np.float64)
        features *= np.maximum(squares, 0.1 * np.median(squares) + 1e-30) ** -WHITENING
        constant = CONSTANT_FEATURE * np.median(np.linalg.norm(features, axis=1)) or 1.0
        shape = len(scores), PARTNERS
        offsets, likeness = np.empty(shape, np.int16), np.empty(shape, np.uint8)
        for rows in np.array_split(np.arange(len(scores)), -(-len(scores) // SEARCHED_GENES)):
            some = np.column_stack([features[rows], np.full(rows.size, constant, np.float64)])
            some /= np.linalg.norm(some, axis=1, keepdims=True)
            found, distances = nearest_genes(some, PARTNERS, run)
            offsets[rows] = found - np.arange(rows.size)[:, None]
            # Between unit vectors, the squared distance is 2 (1 - likeness).
            likeness[rows] = np.rint(255 * (distances * np.sqrt(some.shape[1] / 2)).clip(max=1))
        return cls(offsets, likeness)

    @cached_property
    def kernels(self) -> Singles:
        """For each stored likeness, the weights in the broad mean and in the close one."""
        squares = (1 - (np.arange(256) / 255) ** 2) ** 2
        return ((squares / (CEILING - squares))[:, None] ** POWERS).astype(np.float32)

    def check(self, genes: int) -> None:
        expect_array(self.offsets, "the partners", (genes, None), np.int16)
        expect_array(self.likeness, "the partners' likeness", self.offsets.shape, np.uint8)
        expect(self.offsets.shape[1] in PARTNER_COUNTS, "the number of partners")
        rows = np.arange(genes)
        inside = (rows + self.offsets.min(axis=1) >= 0) & (rows + self.offsets.max(axis=1) < genes)
        expect(inside.all(), "the partners' rows")


def slopes(products: Doubles, tried: Doubles) -> Doubles:
    """2 x samples: non-negative least squares of the residuals on the broad and the close mean.

    `products` are the sums of GI_TRY_PARTNERS in csrc/loadings.h, over so many `tried` genes.
    """
    bb, bc, cc, br, cr, rr = products
    prior = SLOPE_PRIOR * rr / np.maximum(tried, 1) + 1e-6 * (bb + cc) + 1e-30
    bb, cc = bb + prior, cc + prior
    both = np.array([br * cc - cr * bc, cr * bb - br * bc]) / (bb * cc - bc * bc)
    alone = np.maximum([br / bb, cr / cc], 0)
    broad_wins = alone[0] * br >= alone[1] * cr
    return np.where((both >= 0).all(axis=0), both, alone * [broad_wins, ~broad_wins])
