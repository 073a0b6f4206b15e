"""All that the test knows of why values are missing: the detection curve, and found batches.

    P(missed | y) = dropout + (1 - dropout) Phi((limit[sample] - y) / softness)

The curve holds for genes at large. But some genes are harder to detect than their level suggests,
and a gene is often missed in several replicates of a group at once. So a part of softness^2 belongs
to the gene, a part to the gene in a group, and only the rest is new in each cell.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ..arrays import Doubles, Indexes, Mask
from ..core.design import Design
from ..core.runtime import Runtime
from ..missingness.causes import MOST_UNEXPLAINED, Causes
from ..missingness.detection import LEAST_Z, CurveCells, Detection
from ..missingness.summaries import Additive
from .plan import indicators

# Of softness^2, at least these shares are the cell's, and each of the other two parts'.
LEAST_CELL_SHARE, LEAST_SHARE = 0.1, 1e-4
# Batches are looked for in at most so many genes.
BATCH_GENES = 20_000


@dataclass(frozen=True)
class GapEvidence:
    """The fields of gi_detection_model, in csrc/abundance.h. `softness` is the cell's part."""

    limits: Doubles
    softness: float
    dropout: float
    gene_variance: float
    group_variance: float

    @classmethod
    def fit(
        cls, values: Doubles, means: Doubles, variances: Doubles, groups: Indexes, run: Runtime
    ) -> "GapEvidence":
        """From what the rest of its gene predicts for each cell; a mean is NaN if that is nothing.

        The parts come from how the surprises of two cells of a gene go together: within a group,
        and across groups. A correlation r of two normals gives their signs one of 2 asin(r) / pi.
        """
        missed, known = np.isnan(values), ~np.isnan(means)
        means, variances = np.where(known, means, 0), np.where(known, variances, np.inf)
        cells, origin = _cells(values, means, variances)
        curve = Detection.fit(cells, values.shape[1], run)
        limits, softness, dropout = curve.limits + origin, curve.softness, curve.dropout
        sharpness = 1 / np.sqrt(softness**2 + variances)
        z = (limits - means) * sharpness
        slopes = (1 - dropout) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * sharpness * softness
        surprises = missed - dropout - (1 - dropout) * ndtr(z)
        found, expected = (_pair_sums(slopes * x, missed, groups) for x in (surprises, slopes))
        within, across = np.sin((found / (expected + 1)).clip(0, np.pi / 2))
        shared = min(max(within, across), 1 - LEAST_CELL_SHARE)
        by_gene = min(across, shared) if groups.any() else shared
        parts = np.maximum([by_gene, shared - by_gene], LEAST_SHARE) * softness**2
        return cls(limits, softness * (1 - shared) ** 0.5, dropout, *parts)


def _pair_sums(terms: Doubles, missed: Mask, groups: Indexes) -> Doubles:
    """The sum of the products of a gene's cells in one group, and of those in different groups.

    A pair counts only if a value besides those two gives the group's level, since that choice does
    not depend on the pair's own gaps.
    """
    members = indicators(groups)
    (gap, gap_squares), (value, value_squares) = (
        (part @ members, part**2 @ members) for part in (terms * missed, terms * ~missed)
    )
    within = gap**2 - gap_squares + 2 * gap * value
    within += (~missed @ members > 2) * (value**2 - value_squares)
    totals = gap + value
    return np.array([within.sum(), (totals.sum(axis=1) ** 2).sum() - (totals**2).sum()])


def found_batches(values: Doubles, groups: Indexes, run: Runtime) -> Mask:
    """Sets x samples: those that lack genes together as a plex or a platform does.

    A set that is made of whole groups is a condition.
    """
    low, middle, high = np.nanquantile(values[:: values.size // 20_000 + 1], [0.005, 0.5, 0.995])
    order = run.random(2).permutation(len(values))
    scaled = ((values[order[:BATCH_GENES]] - middle) / (high - low or 1)).astype(np.float32)
    design, order = Design(np.arange(groups.size), groups), np.arange(len(scaled))
    causes, summaries = Causes.find(scaled, Additive.of(scaled).offsets, design, order, run)
    if causes.found is None or causes.unexplained_share(summaries) <= MOST_UNEXPLAINED:
        return np.zeros((0, groups.size), bool)
    sets = causes.found.sets[:, causes.parts.part_of]
    shares = sets @ indicators(groups) / np.bincount(groups)
    return sets[(shares % 1 > 0).any(axis=1)]


def gaps_lie_low(values: Doubles, means: Doubles, variances: Doubles) -> bool:
    """Whether they are predicted under the values, which is the first sign of any limit."""
    cells = _cells(values, means, np.where(np.isnan(means), np.inf, variances))[0]
    return cells.shortfall_z(1.0) >= LEAST_Z


def _cells(values: Doubles, means: Doubles, variances: Doubles) -> tuple[CurveCells, float]:
    """About the values' mean, which comes second, since the fit is in float32."""
    known, origin = np.isfinite(variances), float(np.nanmean(values))
    gaps, seen = known & np.isnan(values), ~np.isnan(values) & (known | ~known.any())
    predicted = gaps.nonzero()[1], means[gaps] - origin, variances[gaps], np.ones(gaps.sum())
    return CurveCells.of(predicted, (seen.nonzero()[1], values[seen] - origin)), origin
