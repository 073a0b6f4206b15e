"""Each gap's fill and variance: under the normal, and then with every correction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._kernels import linalg
from ..._kernels.partners import blended
from ..._kernels.rows import looked_up
from ...arrays import Doubles, Indexes, Singles
from ...core.runtime import Runtime
from ...core.scale import NORMAL_95, Scale
from ...missingness.absence import lowering
from ...missingness.causes import PRIOR_FREEDOM
from .partners import Packed, Search, Targets
from .precision import Precision
from .reading import Reading
from .rows import Censoring, Gaps, Rows

# The log odds, before its own values are seen, that a gene's groups differ as no other's do.
OWN_GROUPS_LOG_ODDS = -5.0
# A gene's own limit is its lowest value in float32, which may lie this far above the true one.
ROUNDING = 1e-6
# No gap is promised more than this from its partners, whose correlations are estimates too.
MOST_EXPLAINED = 0.98
# Noisy corrections would move the fills of a gene with few values too far. To damp them, a
# censored gap gets so many times a lone gap's precision in addition.
STIFFNESS = 2
# No hidden cell can check a censored fill, and faint values are noisier than the seen ones. In
# benchmarks/gaps.py censored errors are 1.1 to 1.8 times what the hidden cells would promise.
CENSORED_WIDENING = 1.4
# A gap's variance is multiplied by powers of four clues: the share that partners leave, its
# column's residuals, its row's residuals over its spread, and that spread. This is their prior.
USUAL_POWERS, POWER_SD = np.array([1.0, 1.0, 0.5, 0.0]), 0.25


@dataclass(frozen=True)
class Conditioned:
    """The normal's fills and variances for the gaps of `genes`, which are rows of the matrix.

    `divisors` is what each gene was divided by, if the scale has a `scaling_power`.
    """

    genes: Indexes
    divisors: Doubles | None
    gaps: Gaps
    fills: Singles
    variances: Singles
    spreads: Singles
    censoring: Censoring | None
    reading: Reading
    packed: Packed | None
    unsettled: int
    stiffness: Singles | None
    targets: Targets | None = None

    @classmethod
    def of(
        cls,
        rows: Rows,
        genes: Indexes,
        divisors: Doubles | None,
        reading: Reading,
        precision: Precision,
        shrunk: Precision | None,
        run: Runtime,
    ) -> "Conditioned":
        """With their residuals under `shrunk`, if that is given."""
        unsettled = precision.condition(rows, run)
        fills = rows.gaps.gathered(rows.values, run)
        packed = None if shrunk is None else Packed.of(shrunk, rows, fills, run)
        moments = fills, rows.variances, rows.spreads
        stiffness = None
        if (censoring := rows.censoring) is not None and shrunk is not None:
            lone = looked_up(
                shrunk.diagonal, rows.gaps.columns(np.arange(genes.size), run), run.threads
            )
            stiffness = censoring.precisions + STIFFNESS * censoring.chances * lone
        return cls(
            genes, divisors, rows.gaps, *moments, censoring, reading, packed, unsettled, stiffness
        )

    @property
    def sites(self) -> Singles | None:
        return None if self.censoring is None else self.censoring.precisions


@dataclass
class Prediction:
    """For the gaps of some rows, on the model's scale. `absent` is part of `censored`."""

    places: Indexes
    rows: Indexes
    columns: NDArray[np.int32]
    fills: Singles
    variances: Singles
    structural: Singles
    censored: Singles
    absent: Singles

    @classmethod
    def of(cls, known: Conditioned, rows: Indexes, run: Runtime) -> "Prediction":
        """Under the normal alone."""
        places, cells = known.gaps.places(rows), known.gaps.cells(rows, run)
        structural = known.reading.at(known.reading.evidence.structural, *cells)
        absent = np.zeros_like(structural)
        censored = absent if known.censoring is None else known.censoring.chances[places]
        moments = known.fills[places], known.variances[places]
        return cls(places, *cells, *moments, structural, censored, absent)

    def between(self, start: int, stop: int) -> "Prediction":
        """For those of its gaps."""
        return Prediction(**{name: array[start:stop] for name, array in vars(self).items()})

    def correct(
        self,
        known: Conditioned,
        rows: Indexes,
        search: Search,
        shrunk: Precision,
        weights: Singles,
        run: Runtime,
    ) -> Singles:
        """Add the pulls, as weighed for each kind of gap. Returns the shares explained."""
        assert known.targets is not None
        pulls, explained = search.pulls(known.targets, rows, run)
        sums = linalg.product(pulls, weights, run.threads, run.isa)
        pulls = blended(sums, explained, self.structural, self.censored, run.threads)
        moves = shrunk.respond(known.gaps, known.stiffness, rows, pulls, run)[:, 0]
        # A correction that overflowed float32 is dropped.
        np.add(self.fills, moves, out=self.fills, where=np.isfinite(moves))
        return explained

    def clues(self, known: Conditioned, explained: Singles | None, by_column: Singles) -> Singles:
        """The logs that `Accuracy.powers` weigh, 4 x gaps."""
        assert known.packed is not None
        clues = np.zeros((4, self.fills.size), np.float32)
        if explained is not None:
            clues[0] = np.log1p(-explained.clip(0, MOST_EXPLAINED))
        clues[1] = np.log(by_column).take(self.columns)
        clues[3] = np.log(known.spreads.take(self.rows))
        clues[2] = 2 * np.log(known.packed.sizes.take(self.rows)) - clues[3]
        return clues

    def follow_groups(self, known: Conditioned, prior: float, columns: int) -> None:
        """Move toward the group's mean where that predicts the gene far better than the normal.

        On f degrees of freedom, the Bayes factor is the ratio of their variances to the f / 2.
        """
        reading, cells = known.reading, (self.rows, self.columns)
        if reading.evidence.replicates is None:
            return
        means, variances, freedom, overall = (
            reading.at(each, *cells) for each in reading.evidence.replicates
        )
        means += reading.causes.parts.offsets[reading.oriented(*cells)[1]]
        plain = known if known.censoring is None else known.censoring
        centres = (known.fills if known.censoring is None else known.censoring.means)[self.places]
        before = plain.variances[self.places] + np.float32(1e-30)
        # The gene's spread under the normal, with as weak a prior as its variance in groups.
        seen, spreads = columns - known.gaps.counts[self.rows], known.spreads[self.rows]
        own = (PRIOR_FREEDOM + spreads * (prior + seen) - prior) / (PRIOR_FREEDOM + seen)
        # Groups that do not differ add nothing, however narrow censoring has left the values.
        ratios = np.log(np.minimum(before * own / spreads, overall).clip(1e-30) / variances)
        shares = (1 + np.tanh((OWN_GROUPS_LOG_ODDS + freedom / 2 * ratios) / 2)) / 2
        # A group counts less where censoring already pins the value down.
        shares *= (known.variances[self.places] / before).clip(0, 1)
        moves = means - centres
        self.fills += shares * moves
        after = variances.clip(max=self.variances) + (1 - shares) * moves**2
        self.variances += shares * (after - self.variances)

    def apply_limit(self, known: Conditioned, floor: float, depth: float) -> None:
        """Scale censored fills' depth, cap them if genes have own limits, and lower absences."""
        reading, cells = known.reading, (self.rows, self.columns)
        assert known.censoring is not None
        limits = known.censoring.limits[self.places]
        self.fills += (1 - depth) * self.censored * np.maximum(limits - self.fills, 0)
        if reading.causes.capped:
            lowest = reading.evidence.lowest[reading.oriented(*cells)[0]] - ROUNDING
            np.minimum(self.fills, lowest, out=self.fills, where=self.structural < 0.5)
        chances = reading.at(reading.evidence.absent, *cells)
        drops, shares = np.maximum(self.fills - limits - floor, 0), lowering(chances)
        self.fills -= shares * drops
        self.variances += (chances * (1 - shares) ** 2 + (1 - chances) * shares**2) * drops**2
        self.absent = shares * (drops > 0)
        self.censored = np.maximum(self.censored, self.absent).clip(max=1 - self.structural)


def fitted_powers(clues: Singles, misses: Doubles, variances: Singles) -> Singles:
    """The power of each clue in a gap's variance, by regression on the hidden cells' errors.

    `clues` are logs. Absolute errors are taken as exponential, which is robust to heavy tails.
    """
    design = np.column_stack([clues - clues.mean(axis=0), np.ones(misses.size)]) / 2
    scores = np.abs(misses) / np.sqrt(variances + 1e-30) + 1e-6
    usual = np.append(USUAL_POWERS, 2 * np.log(np.median(scores) / np.log(2)))
    prior = np.append(np.full(USUAL_POWERS.size, POWER_SD**-2), 1e-6)
    information, powers = design.T @ design + np.diag(prior), usual
    for _ in range(4):
        excess = np.minimum(scores * np.exp(-design @ powers), 8) - 1
        powers = powers + np.linalg.solve(information, excess @ design - prior * (powers - usual))
    return powers[:-1].astype(np.float32)


def interval_multiples(
    fills: Doubles, variances: Singles, truth: Doubles, scale: Scale, independent: int
) -> list[float]:
    """Of a gap's sd, to give 95% intervals on the model's scale and on the user's.

    The cells count as so many `independent` ones, since those of one batch err together.
    """
    sd, inner = np.sqrt(variances) + 1e-30, np.abs(fills - truth)
    outer = np.abs(scale.inverse(fills) - scale.inverse(truth)) / scale.slope(fills)
    # The quantile that the next error, not those at hand, stays under 19 times in 20.
    level = min(max((0.95 * (independent + 1) - 1) / max(independent - 1, 1), 0.95), 1)
    place = round(level * (sd.size - 1))
    return (np.partition([inner / sd, outer / sd], place)[:, place] / NORMAL_95).tolist()


@dataclass(frozen=True)
class Accuracy:
    """`rmse` is that expected of the real gaps, and `sd` the values', on the model's scale.

    Each pair holds multiples of a gap's sd, for lone gaps and for structural ones. The first two
    give intervals, and `rms` the root mean squared error before `powers` are applied.
    """

    cells: int
    powers: Singles
    on_model_scale: tuple[float, float]
    on_user_scale: tuple[float, float]
    rms: tuple[float, float]
    sd: float
    rmse: float = np.nan


def multiples(pair: tuple[float, float], structural: Singles, censored: Singles) -> Singles:
    """The factor on each gap's sd: a blend of `pair`, widened as far as the gap is censored."""
    lone, batch = pair
    return lone + structural * (batch - lone) + censored * ((CENSORED_WIDENING - 1) * lone)
