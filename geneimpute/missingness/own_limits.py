"""Two signs that each gene has a limit of its own, as the features of a targeted panel do."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Mask, Singles
from .summaries import Summaries

# Gaps that are predicted so many of their gene's sd under its values show it. Flagged spots on
# arrays reach 0.22, so a slight shortfall counts only if the values also end abruptly.
CLEAR_SHORTFALL, SLIGHT_SHORTFALL = 0.3, 0.1
# Chance gives a shortfall of so many standard errors in one matrix of a thousand.
SHORTFALL_Z = 3.1
# Values end abruptly beyond doubt at this abruptness, by so many standard errors.
CLEAR_ABRUPTNESS, ABRUPT_Z = 0.7, 2.3
# Given the user's word, this will do. Label-free proteomics, whose limit is soft, is under 0.
SLIGHT_ABRUPTNESS = 0.3
# So many values show how a gene's lower tail ends.
FEWEST_FOR_A_TAIL = 5
# Complete genes show what shape to expect, beside so many normal ones. Faint genes may still differ
# from them by this share, which no number of genes makes up for where samples are few.
PRIOR_GENES, SHAPE_ERROR = 10, 0.03


def shortfall(summaries: Summaries, genes: NDArray[np.integer], predictions: Singles) -> float:
    """By how many of their sd gaps in those genes are predicted under the genes' values.

    It is 0 if chance could explain it. The `predictions` are less their samples' offsets.
    """
    if not genes.size:
        return 0.0
    squares = summaries.squares_about_level
    sds = np.sqrt((squares + squares.mean() / 4) / summaries.observed.clip(1) + 1e-20)
    scores = ((summaries.levels[genes] - predictions) / sds[genes]).clip(-3, 3)
    sums = np.bincount(genes, scores)
    return float(scores.mean()) if sums.sum() > SHORTFALL_Z * np.sqrt(sums @ sums) else 0.0


@dataclass(frozen=True)
class Tails:
    """How the values end in the genes that have gaps, whose usual sd is `sd`.

    abruptness: 0 if as whole normals do, and 1 if as normals whose gaps were their lowest values.
    error: its standard error.
    """

    abruptness: float = 0
    error: float = np.inf
    sd: float = np.inf

    @classmethod
    def of(cls, summaries: Summaries, held: Mask) -> "Tails":
        """Only genes that are `held` in every part count, and they must have most of the gaps."""
        counts, samples = summaries.observed, summaries.parts.part_of.size
        ragged = held.all(axis=1) & (counts < samples)
        counted = ragged & (counts >= FEWEST_FOR_A_TAIL) & (summaries.sds > 0)
        if not counted.any() or 2 * (samples - counts[ragged]).sum() <= (samples - counts).sum():
            return cls()
        seen, sds = counts[counted].astype(np.float64), summaries.sds[counted]
        whole, shape = _expected_depths(seen, 1e-9), _usual_shape(summaries)
        cut = whole - _expected_depths(seen, 1 - seen / samples)
        weights = cut / (cut @ cut)
        # A normal sample's depth has about this sd, from 5 values to several hundred.
        noise = np.linalg.norm(weights * 0.4 * (1 - 1.6 / seen))
        error = np.hypot(noise, SHAPE_ERROR * weights @ whole)
        abruptness = weights @ (shape * whole - summaries.depths[counted] / sds)
        return cls(float(abruptness), float(error), float(np.median(sds)))

    @property
    def cut_off(self) -> bool:
        return self.abruptness > max(CLEAR_ABRUPTNESS, ABRUPT_Z * self.error)


def _usual_shape(summaries: Summaries) -> float:
    """The depth of complete genes over a normal's, which groups and skew make less than 1."""
    samples = summaries.parts.part_of.size
    complete = (summaries.observed == samples) & (summaries.sds > 0)
    depths = summaries.depths[complete] / summaries.sds[complete]
    total = depths.sum() / _expected_depths(np.array(float(samples)), 1e-9)
    return min(float(total + PRIOR_GENES) / (depths.size + PRIOR_GENES), 1.0)


def _expected_depths(counts: Doubles, lost: Doubles | float) -> Doubles:
    """By how many of their sd the lowest of so many values lies under their mean.

    They come from a normal that has `lost` that share of its lowest.
    """
    from scipy.special import ndtri

    edges = ndtri(lost)
    means = np.exp(-(edges**2) / 2) / (np.sqrt(2 * np.pi) * (1 - lost))
    # Blom's position for the lowest of a sample.
    lowest = ndtri(lost + (1 - lost) * 0.625 / (counts + 0.25))
    # A sample's sd falls short of the normal's by about a quarter over its freedom.
    return (means - lowest) / np.sqrt(1 + edges * means - means**2) / (1 - 0.25 / (counts - 1))
