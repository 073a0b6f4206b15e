"""What every model knows of its cohort: the genes' levels, the scale, and its own samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._kernels import cells
from ...arrays import Doubles, Floats, Indexes, Mask
from ...core.model_file import coarse, expect, expect_array, storable
from ...core.runtime import Runtime
from ...core.scale import Scale, sorted_cells
from ...core.survey import survey
from .base import FilledCohort

# A sample's scale is judged on at least and at most so many genes.
SCALE_GENES = (20, 256)
# Logs against raw values, and percentages against fractions, differ in spread by far more.
MOST_SPREAD_RATIO = 5
# A sample is looked up by so many genes, spread evenly, and then compared in full.
KEY_GENES = 64


@storable("Summary")
@dataclass(frozen=True, eq=False)
class Summary:
    """Of so many `samples`, whose fills lie within `bounds`.

    made_up: a synthetic sample, drawn from each gene's mean and sd, to check new samples' scale.
    spreads: the least and greatest 10-90% range of a training sample, over that of `made_up`.
    reach: how far any training sample's range ended under and over that one, in the same unit.
    """

    samples: int
    bounds: tuple[float, float]
    means: Doubles
    made_up: Doubles
    spreads: tuple[float, float]
    reach: tuple[float, float]

    @classmethod
    def of(cls, cohort: FilledCohort, clip: bool, run: Runtime) -> "Summary":
        found, values = cohort.survey, cohort.observed
        made_up = _made_up(cohort, run)
        own, theirs, judged = _middles(values, made_up, np.flatnonzero(found.gene_counts))
        spreads, reach = (0.0, np.inf), (-np.inf, np.inf)
        if judged.any():
            own, theirs = own[:, judged], theirs[:, judged]
            unit = theirs[1] - theirs[0]
            ratios, (lows, highs) = (own[1] - own[0]) / unit, (own - theirs) / unit
            # Rounded outward, so that they are no sample's own.
            narrowest = float(coarse(ratios.min(), how=np.floor))
            spreads = narrowest, float(coarse(ratios.max(), how=np.ceil))
            reach = float(np.floor(16 * lows.min()) / 16), float(np.ceil(16 * highs.max()) / 16)
        clip &= cohort.problem(run).units.have_a_floor(found.lowest)
        bounds = found.evident_range() if clip else (-np.inf, np.inf)
        return cls(values.shape[1], bounds, cohort.means, made_up, spreads, reach)

    @cached_property
    def never_seen(self) -> Indexes:
        """The genes for which the cohort had no value."""
        return np.flatnonzero(np.isnan(self.made_up))

    def bounds_for(self, extremes: Doubles) -> Doubles:
        """2 x samples. A sample that leaves the cohort's evident range is not held to it."""
        low, high = self.bounds
        inside = extremes[0] >= low
        return np.where([inside, inside & (extremes[1] <= high)], [[low], [high]], _UNBOUNDED)

    def scale_problem(self, values: Floats, genes: Indexes, raw: bool) -> tuple[int, str] | None:
        """The first sample whose values in `genes` do not lie where the cohort's do, and how."""
        own, theirs, judged = _middles(values, self.made_up, genes)
        unit, spread = theirs[1] - theirs[0], own[1] - own[0]
        # Raw values differ by a factor wherever their logs differ by an offset.
        ratio = MOST_SPREAD_RATIO ** (2 if raw else 1)
        narrowest, widest = self.spreads[0] / ratio, self.spreads[1] * ratio
        with np.errstate(invalid="ignore"):
            unlike = (spread < narrowest * unit) | (spread > widest * unit)
            unlike |= own[0] > theirs[1] + self.reach[1] * unit
            unlike |= own[1] < theirs[0] + self.reach[0] * unit
        if not (unlike := unlike & judged).any():
            return None
        at = int(unlike.argmax())
        return at, (
            f"most of its values lie from {own[0, at]:.3g} to {own[1, at]:.3g}, and the cohort's "
            f"from {theirs[0, at]:.3g} to {theirs[1, at]:.3g}"
        )

    def check(self) -> None:
        expect_array(self.means, "the means", (None,), np.float64)
        expect_array(
            np.nan_to_num(self.made_up), "the made-up sample", self.means.shape, np.float64
        )
        expect(self.means.size > 0 and self.samples > 0, "the cohort's size")
        pairs = np.array([self.bounds, self.spreads, self.reach], np.float64)
        expect(pairs.shape == (3, 2) and not np.isnan(pairs).any(), "the cohort's range")


_UNBOUNDED = np.array([[-np.inf], [np.inf]])


def _made_up(cohort: FilledCohort, run: Runtime) -> Doubles:
    """Amounts are drawn on their logs, since one large value would set their sd."""
    found, values, scale = cohort.survey, cohort.observed, None
    if cohort.problem(run).units.is_amount and found.highest > 0:
        scale = Scale.logarithmic(np.append(sorted_cells(values), found.highest))
        found = survey(values := scale.transform(values), run)
    squares = cells.squares(values, found.gene_means, 1, run.threads, run.isa)
    sds = np.sqrt(squares / np.maximum(found.gene_counts, 1))
    drawn = found.gene_means + sds * np.random.default_rng(0).standard_normal(sds.size)
    drawn = drawn if scale is None else scale.inverse(drawn)
    return np.select([found.gene_counts > 1, found.gene_counts == 1], [drawn, cohort.means], np.nan)


def _middles(values: Floats, made_up: Doubles, genes: Indexes) -> tuple[Doubles, Doubles, Mask]:
    """The ends of the middle 80% of each sample, and of `made_up` in the same genes: 2 x samples.

    Also whether a sample can be judged by them.
    """
    genes = genes[:: genes.size // SCALE_GENES[1] + 1]
    genes = genes[~np.isnan(made_up[genes])]
    if genes.size < SCALE_GENES[0]:
        nothing = np.zeros((2, values.shape[1]))
        return nothing, nothing, np.zeros(values.shape[1], bool)
    genes = genes[np.argsort(made_up[genes])]
    own = values[genes].T.copy()
    # Gaps come last in both orders.
    seen = np.argsort(gaps := np.isnan(own), axis=1, kind="stable")
    own.sort(axis=1)
    counts, samples = genes.size - gaps.sum(axis=1), np.arange(len(own))
    ends = np.array([counts // 10, counts - 1 - counts // 10])
    theirs = made_up[genes[seen[samples, ends]]]
    judged = (counts >= SCALE_GENES[0]) & (theirs[1] > theirs[0])
    return own[samples, ends].astype(np.float64), theirs, judged


@dataclass(frozen=True)
class Recall:
    """Recognises a training sample, so that it gets the fills that the fit gave it."""

    filled: Floats
    gaps: Mask
    columns: dict[bytes, list[int]]

    @classmethod
    def of(cls, filled: Floats, gaps: Mask) -> "Recall":
        columns: dict[bytes, list[int]] = {}
        for column, key in enumerate(_keys(filled, gaps)):
            columns.setdefault(key, []).append(column)
        return cls(filled, gaps, columns)

    def find(self, values: Floats) -> list[tuple[int, int]]:
        """The columns of `values` that are training samples, each with its own in the cohort."""
        found = []
        for at, key in enumerate(_keys(values, None)):
            for column in self.columns.get(key, ()):
                observed = np.where(self.gaps[:, column], np.nan, self.filled[:, column])
                if np.array_equal(observed, values[:, at], equal_nan=True):
                    found.append((at, column))
                    break
        return found


def _keys(values: Floats, gaps: Mask | None) -> list[bytes]:
    genes = slice(None, None, len(values) // KEY_GENES + 1)
    lacking = np.isnan(values[genes]) if gaps is None else gaps[genes]
    # NaN has many spellings in bits.
    cells = np.where(lacking, np.inf, values[genes]).T.astype(np.float64, order="C")
    return cells.view(f"V{cells[0].nbytes}").ravel().tolist()
