"""All that the test knows of why values are missing: the detection curve, and found batches.

    P(missed | y) = dropout + (1 - dropout) Phi((limit[sample] - y) / softness)

The curve holds for genes at large. But some genes are harder to detect than their level suggests,
and a gene is often missed in several replicates of a group at once. So a part of softness^2 belongs
to the gene, a part to the gene in a group, and only the rest is new in each cell.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from ..arrays import Doubles, Indexes, Mask
from ..missingness.offsets import sample_offsets
from ..missingness.pattern import fit_structure
from ..missingness.summaries import Summaries
from .layout import indicators

# Of softness^2, at least these shares are the cell's, and each of the other two parts'.
LEAST_CELL_SHARE, LEAST_SHARE = 0.1, 1e-4
# In sd of the values: how far a sample's limit is expected to lie from the mean limit.
OFFSET_SD = 0.2
# The fit of the curve ends when a step gains less than this in deviance.
LEAST_GAIN, MOST_STEPS = 0.5, 30


@dataclass(frozen=True)
class Detection:
    """The fields of gi_detection_model, in csrc/abundance.h. `softness` is the cell's part."""

    limits: Doubles
    softness: float
    dropout: float
    gene_variance: float
    group_variance: float

    @classmethod
    def fit(
        cls, values: Doubles, means: Doubles, variances: Doubles, groups: Indexes
    ) -> "Detection":
        """From what the rest of its gene predicts for each cell; a mean is NaN if that is nothing.

        The parts come from how the surprises of two cells of a gene go together: within a group,
        and across groups. A correlation r of two normals gives their signs one of 2 asin(r) / pi.
        """
        missed, known = np.isnan(values), ~np.isnan(means)
        means, variances = np.where(known, means, 0), np.where(known, variances, np.inf)
        limits, softness, dropout = _curve(values, means, variances)
        sharpness = 1 / np.sqrt(softness**2 + variances)
        z = (limits - means) * sharpness
        slopes = (1 - dropout) * _density(z) * sharpness * softness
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


def found_batches(values: Doubles, groups: Indexes) -> Mask:
    """Sets x samples: those that lack genes together as a plex or a platform does."""
    low, middle, high = np.nanquantile(values[:: values.size // 20_000 + 1], [0.005, 0.5, 0.995])
    scaled = (values - middle) / (high - low or 1)
    structure = fit_structure(Summaries(scaled, sample_offsets(scaled)), groups, None)
    if structure is None:
        return np.zeros((0, groups.size), bool)
    return structure.sets[structure.batch > 0.5]


def _curve(values: Doubles, means: Doubles, variances: Doubles) -> tuple[Doubles, float, float]:
    """The limits, softness and dropout, by Fisher scoring.

    Each sample's limit has an offset from the mean limit. The `shared` parameters are that mean,
    the log softness and the logit dropout, whose wide priors matter only if few cells are missed.
    """
    missed, known = np.isnan(values), np.isfinite(variances)
    seen, variances = values[~missed], np.where(known, variances, 1)
    unit, rate = max(seen.std(), 0.1), (missed & known).sum() / max(known.sum(), 1)
    faintest, start = np.quantile(seen, [0.01, rate / 2 + 0.005])
    centres, precisions = np.array([faintest, np.log(unit / 3), -6]), [unit**-2, 1, 1 / 9]
    shared, offsets = np.array([start, np.log(unit / 3), -5]), np.zeros(values.shape[1])
    for _ in range(MOST_STEPS):
        squared, dropout = np.exp(2 * shared[1]), expit(shared[2])
        sharpness = 1 / np.sqrt(squared + variances)
        z = (shared[0] + offsets - means) * sharpness
        chances = (dropout + (1 - dropout) * ndtr(z)).clip(1e-9, 1 - 1e-6)
        by_limit = (1 - dropout) * _density(z) * sharpness
        slopes = np.stack([by_limit, -by_limit * z * sharpness * squared, (1 - chances) * dropout])
        weighted = slopes * (known / (chances * (1 - chances)))
        scores = np.einsum("kij,ij->kj", weighted, missed - chances)
        border = np.einsum("kij,ij->kj", weighted, by_limit)
        corner = weighted.reshape(3, -1) @ slopes.reshape(3, -1).T + np.diag(precisions)
        of_shared = scores.sum(axis=1) - precisions * (shared - centres)
        pull = (OFFSET_SD * unit) ** -2
        own, of_offsets = border[0] + pull, scores[0] - pull * offsets
        # The offsets' information is diagonal, so they are eliminated first.
        step = np.linalg.solve(
            corner - border / own @ border.T, of_shared - border / own @ of_offsets
        )
        moves = (of_offsets - step @ border) / own
        length = 1 / max(
            1, 2 * np.abs(step[0] + moves).max() / unit, 2 * abs(step[1]), abs(step[2])
        )
        shared, offsets = shared + length * step, offsets + length * moves
        if step @ of_shared + moves @ of_offsets < LEAST_GAIN:
            break
    return shared[0] + offsets, np.exp(shared[1]), expit(shared[2])


def _density(z: Doubles) -> Doubles:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
