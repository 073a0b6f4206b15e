"""Choose the scale on which the normal model sees a matrix."""

from dataclasses import replace

import numpy as np

from ....arrays import Doubles
from ....core.runtime import Runtime
from ....core.scale import Scale, is_raw, sorted_cells
from ....missingness.gaps import GapModel
from . import em
from .trial import HiddenCells

# Skewed data is presumed to need the log-like scale, unless it has negative values. To overturn
# that, the other's errors on hidden cells, multiplied over both scales, must be below this share.
OVERTURNING_SHARE = 0.85
# The sd of the log of genes' sds at which they start to be put on one scale, and at which they
# wholly are. The public sets of log ratios have 0.3 to 0.5.
UNEVEN = (0.6, 1.0)
TRIAL_SHAPE = (1500, 48)


def choose_scale(
    values: Doubles, logarithmic: bool | None, run: Runtime, by_gene: bool = False
) -> Scale:
    """Only strongly skewed data is tried on the log-like scale, and hidden cells then decide."""
    cells = sorted_cells(values)
    linear = Scale.of(cells, None)
    if by_gene and not logarithmic and cells[0] < 0 and (evenness := _evenness(values, linear)):
        return replace(linear, evenness=evenness)
    if logarithmic is False or cells[-1] <= 0 or (logarithmic is None and not is_raw(cells)):
        return linear
    logged = Scale.logarithmic(cells)
    if logarithmic:
        return logged
    presumed, other = (logged, linear) if cells[0] >= 0 else (linear, logged)
    return other if _predicts_better(other, presumed, values, run) else presumed


def _evenness(values: Doubles, scale: Scale) -> float:
    """For genes that scatter about one centre, as ratios and scores do, in very different units."""
    some = scale.transform(values[:: len(values) // 256 + 1])
    counts = np.count_nonzero(some == some, axis=1)
    some, counts = np.where(some == some, some, 0)[counts > 2], counts[counts > 2]
    squares, means = np.einsum("ij,ij->i", some, some) / counts, some.sum(axis=1) / counts
    varied = squares > (1 + 1e-9) * means**2
    if varied.sum() < 16:
        return 0.0
    squares, means = squares[varied], means[varied]
    low, high = np.sort(np.log(squares - means**2) / 2)[
        [squares.size // 20, -1 - squares.size // 20]
    ]
    # Chance alone gives the log of a root mean square of n values a variance of 1 / (2n - 2).
    excess = ((high - low) / 3.29) ** 2 - 1 / (2 * (counts.mean() - 1))
    if excess <= UNEVEN[0] ** 2:
        return 0.0
    # Intensities are left alone: their levels make up their size, or large ones have one sign.
    rising = np.mean(means[squares >= np.quantile(squares, 0.75)] > 0)
    if np.median(means**2 / squares) > (0.8 if 0.15 < rising < 0.85 else 0.25):
        return 0.0
    return float(np.interp(excess**0.5, UNEVEN, (0, 1)))


def _predicts_better(other: Scale, presumed: Scale, values: Doubles, run: Runtime) -> bool:
    rng = run.random(6)
    genes, columns = (
        np.sort(rng.choice(size, min(size, most), replace=False))
        for size, most in zip(values.shape, TRIAL_SHAPE, strict=True)
    )
    part = values[np.ix_(genes, columns)]
    errors = []
    scales = other, presumed
    for scale in scales:
        if (trial := HiddenCells.of(scale.transform(part), run)) is None:
            return False
        fit = em.fit(
            trial.whole,
            None,
            GapModel.blank(trial.whole.values),
            em.Settings(0.01, False, 2),
            run.quiet(),
        )
        truth = scale.inverse(trial.truth)
        fills = np.clip(
            fit.posterior.fills[trial.whole_places], trial.truth.min(), trial.truth.max()
        )
        fills = scale.inverse(fills)
        errors.append([np.abs(on.transform(fills) - on.transform(truth)).mean() for on in scales])
    return bool(np.prod(errors[0]) < OVERTURNING_SHARE * np.prod(errors[1]))
