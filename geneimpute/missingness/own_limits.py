"""Two signs that each gene has a limit of its own, as the features of a targeted panel do."""

import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Mask, Singles
from .summaries import Summaries

# Gaps that are predicted so many of their gene's sd under its values show it. Flagged spots on
# arrays reach 0.22, so a slight shortfall counts only if the values also end abruptly.
CLEAR_SHORTFALL, SLIGHT_SHORTFALL = 0.3, 0.1
# Chance gives a shortfall of so many standard errors in one matrix of a thousand.
SHORTFALL_Z = 3.1
# Values must end this share as abruptly as if they were cut off, by so many standard errors...
LEAST_ABRUPTNESS, ABRUPT_Z = 0.7, 2.3
# ...though the shared limit is blurred over so many of the genes' own sd.
SOFTEST_ABRUPT = 1.5
# So many values show how a gene's lower tail ends.
FEWEST_FOR_A_TAIL = 5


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
