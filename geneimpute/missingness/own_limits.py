"""Two signs that each gene has a limit of its own, as the features of a targeted panel do."""

import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Mask, Singles
from .summaries import Summaries

# Gaps are predicted so many of their gene's sd under its values, and by so many standard errors,
# as in one matrix of a thousand by chance.
LEAST_SHORTFALL, SHORTFALL_Z = 0.3, 3.1
# Or the values end this share as abruptly as if they were cut off, by so many standard errors...
LEAST_ABRUPTNESS, ABRUPT_Z = 0.7, 2.3
# ...though the shared limit is blurred over so many of the genes' own sd.
SOFTEST_ABRUPT = 1.5
# So many values show how a gene's lower tail ends.
FEWEST_FOR_A_TAIL = 5


def lie_under_their_genes(
    summaries: Summaries, genes: NDArray[np.integer], predictions: Singles
) -> bool:
    """Whether gaps in those genes are predicted clearly under the genes' values.

    The `predictions` are less their samples' offsets.
    """
    if not genes.size:
        return False
    squares = summaries.squares_about_level
    sds = np.sqrt((squares + squares.mean() / 4) / summaries.observed.clip(1) + 1e-20)
    scores = ((summaries.levels[genes] - predictions) / sds[genes]).clip(-3, 3)
    sums = np.bincount(genes, scores)
    return bool(scores.mean() > LEAST_SHORTFALL and sums.sum() > SHORTFALL_Z * np.sqrt(sums @ sums))


def end_abruptly(summaries: Summaries, held: Mask, softness: float) -> bool:
    """Whether the genes with gaps lack their lower tails, which so soft a limit would leave them.

    Only genes that are `held` in every part count, and they must have most of the gaps.
    """
    counts, samples = summaries.observed, summaries.parts.part_of.size
    counted = held.all(axis=1) & (counts >= FEWEST_FOR_A_TAIL) & (counts < samples)
    counted &= summaries.sds > 0
    if 2 * (samples - counts[counted]).sum() <= (samples - counts).sum():
        return False
    if softness < SOFTEST_ABRUPT * np.median(summaries.sds[counted]):
        return False
    seen = counts[counted].astype(np.float64)
    whole = _expected_depths(seen, 1e-9)
    cut = whole - _expected_depths(seen, 1 - seen / samples)
    scores = cut * (whole - summaries.depths[counted] / summaries.sds[counted])
    return bool(
        scores.sum() > max(LEAST_ABRUPTNESS * cut @ cut, ABRUPT_Z * np.sqrt(scores @ scores))
    )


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
