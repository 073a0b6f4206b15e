"""Whether a new sample is like the training samples, so that its class can be trusted.

A classifier answers whatever it is given, and most confidently when the scale is wrong. So each
sample is compared, alone, with the training samples' mean profile, by five measures. The training
samples set each one's limits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Doubles, Floats, Indexes, Mask
from ..core.model_file import expect, expect_array, expect_rows, storable

# Evenly spaced genes that are compared, beside the markers: enough for errors of 3% of an sd.
GENES_COMPARED = 1000
# A limit lies this many times as far from the median as the second farthest training sample: the
# farthest may be faulty, while every class has two. It is also at least so many robust sds away.
REACH, SDS = 1.75, 5.0
# Normalised samples can agree exactly in a measure, so each has a least margin, in its own unit.
LEAST_MARGINS = np.array([0.5, 0.2, 0.5, 0.3, 0.5])
# Standard errors by which limits widen for a sample that has fewer genes than is usual.
WIDENING = 3.0
# z-scores miss mean 0 and sd 1 only by rounding. Training samples much nearer than chance count.
ROUNDING, NEARLY = 2e-4, 1e-2
LEVEL, SPREAD, DISTANCE, AGREEMENT, EVENNESS = range(5)
_Z_SCORED = "it has mean 0 and sd 1, unlike the training samples: it is z-scored"
_SENTENCES: dict[int, tuple[str, Any]] = {
    LEVEL: ("its values lie {} sds above the training samples'", float),
    SPREAD: ("its values spread {} times as widely as the training samples'", np.exp),
    DISTANCE: ("its distance from the training samples' mean is {} sds", np.exp),
    AGREEMENT: ("its genes' levels correlate only {} with the training samples'", np.tanh),
    EVENNESS: ("its steadiest genes stray {} times as far as its most variable ones", np.exp),
}


@storable("Profile")
@dataclass(frozen=True, eq=False)
class Profile:
    """The training samples' mean and variance of the genes at `rows`."""

    rows: Indexes
    means: Doubles
    variances: Doubles

    def measures(self, x: Floats) -> tuple[Doubles, Doubles]:
        """Samples x measures for these genes' values, and how many genes each sample has.

        With x a sample, m the means, v the variances, and averages over the sample's genes:
        level = mean(x - m) / sqrt(mean v)     spread = ln sqrt(var x / (var m + mean v))
        agreement = atanh cor(x, m)            distance = ln sqrt(mean((x - m)^2 / (v + median v)))
        evenness = ln(mean |x - m| over the third of genes of least v / that over the top third)
        """
        if not len(x):
            return np.zeros((x.shape[1], len(LEAST_MARGINS))), np.zeros(x.shape[1])
        usual = np.median(self.variances[self.variances > 0]) if self.variances.any() else 1.0
        unit = np.sqrt(usual)
        m, v = (self.means - self.means.mean()) / unit, self.variances / usual
        d = np.clip((x - self.means[:, None]) / unit, -1e300, 1e300)
        gaps = np.isnan(d)
        d[gaps], seen = 0, 1.0 - gaps
        # A huge sample is shrunk whole, so that its squares are finite and it keeps its spread.
        d /= np.maximum(np.abs(d).max(axis=0) / 1e100, 1)
        count, *sums = np.array([np.ones(len(m)), m, m * m, v]) @ seen
        sums += [*(np.array([np.ones(len(m)), m]) @ d)]
        sums += [*(np.array([np.ones(len(m)), 1 / (v + 1)]) @ (d * d))]
        mean_m, mean_mm, mean_v, mean_d, mean_dm, mean_dd, far = sums / np.maximum(count, 1)
        thirds = np.array([v <= np.quantile(v, 1 / 3), v >= np.quantile(v, 2 / 3)], float)
        # Ten genes' worth of the usual deviation stand in where a sample lacks a third's genes.
        usual_sizes = (thirds @ np.sqrt(2 / np.pi * v) / thirds.sum(axis=1))[:, None]
        steady, variable = (thirds @ np.abs(d) + 10 * usual_sizes) / (thirds @ seen + 10)
        # The small constants keep a constant sample or profile finite.
        var_m, covariance = np.maximum(mean_mm - mean_m**2, 0), mean_dm - mean_d * mean_m
        var_x = np.maximum(var_m + 2 * covariance + mean_dd - mean_d**2, 0) + 1e-6
        correlation = (var_m + covariance) / np.sqrt(var_x) / np.sqrt(var_m + 1e-6)
        measures = [
            mean_d / np.sqrt(mean_v + 1e-6),
            np.log(var_x / (var_m + mean_v + 1e-6)) / 2,
            np.log(far + 1e-6) / 2,
            np.arctanh(np.clip(correlation, -0.9999, 0.9999)),
            np.log((steady + 1e-2) / (variable + 1e-2)),
        ]
        return np.array(measures).T, count


@storable("Resemblance")
@dataclass(frozen=True, eq=False)
class TrainingRange:
    """`lows` and `highs` are the limits of each measure.

    usual_genes: how many of the profile's genes a training sample has.
    standardised: whether the training samples were z-scored, each over its genes.
    """

    profile: Profile
    lows: Doubles
    highs: Doubles
    usual_genes: float
    standardised: bool

    @classmethod
    def learn(cls, values: Floats, markers: Indexes) -> "TrainingRange":
        spaced = np.linspace(0, len(values) - 1, min(len(values), GENES_COMPARED)).astype(np.intp)
        rows = np.union1d(spaced, markers[:GENES_COMPARED])
        x = values[rows].astype(np.float64, copy=False)
        counts, means, variances = _moments(x)
        known = counts > 0
        profile = Profile(rows[known], means[known], variances[known])
        standardised = bool(_z_scored(values[:, :3], NEARLY).any())
        measures, genes = profile.measures(x[known])
        middle = np.median(measures, axis=0)
        offsets = np.sort(measures - middle, axis=0)
        # 1.4826 times the median deviation is the sd of normal values.
        least = np.maximum(SDS * 1.4826 * np.median(np.abs(offsets), axis=0), LEAST_MARGINS)
        # A few samples lie nearer their own mean than new ones will, and show less of the range.
        least = least * (1 + 4 / x.shape[1])
        second = min(1, len(offsets) - 1)
        lows = middle - np.maximum(least, -REACH * offsets[second])
        highs = middle + np.maximum(least, REACH * offsets[-1 - second])
        lows[[DISTANCE, EVENNESS]], highs[AGREEMENT] = -np.inf, np.inf
        return cls(profile, lows, highs, max(float(np.median(genes)), 1), standardised)

    def reasons(self, values: Floats, given: Floats, leeway: float = 0) -> list[str]:
        """For each sample, how it is unlike the training samples, or ''.

        `values` has the training matrix's genes, and `given` those that the sample came with.
        `leeway` widens each limit by so many of its least margin.
        """
        if self._genes_z_scored(given):
            reason = "its genes are z-scored across these samples, unlike the training genes"
            return [reason] * given.shape[1]
        measures, genes = self.profile.measures(values[self.profile.rows])
        slack = WIDENING * np.sqrt(np.maximum(1 / np.maximum(genes, 1) - 1 / self.usual_genes, 0))
        slack = slack[:, None] + leeway * LEAST_MARGINS
        limits = measures.clip(self.lows - slack, self.highs + slack)
        z_scored = _z_scored(given, ROUNDING) & (not self.standardised)
        outside = (measures != limits).any(axis=1) & (genes > 0)
        return [
            _Z_SCORED if z_scored[j] else _in_words(measures[j], limits[j]) if outside[j] else ""
            for j in range(len(measures))
        ]

    def check(self, genes: int) -> None:
        """Of one that a model file held."""
        expect_rows(self.profile.rows, "the compared genes", genes)
        for array in self.profile.means, self.profile.variances:
            expect_array(array, "the compared genes", self.profile.rows.shape, np.floating)
        expect(self.lows.shape == self.highs.shape == LEAST_MARGINS.shape, "the training range")

    def _genes_z_scored(self, given: Floats) -> bool:
        """The one check that looks at the samples together."""
        if given.shape[1] < 2 or _z_scored(given[:GENES_COMPARED].T, NEARLY).mean() < 0.5:
            return False
        # Training genes that were z-scored with further samples are only roughly so.
        means, variances = self.profile.means, self.profile.variances
        return bool(len(means) and np.median(np.abs(means) + np.abs(np.sqrt(variances) - 1)) > 0.3)


def _in_words(measures: Doubles, limits: Doubles) -> str:
    """The most telling measure that is past its limit."""
    wider = measures[SPREAD] > limits[SPREAD]
    order = [SPREAD] * bool(wider) + [AGREEMENT, SPREAD, EVENNESS, LEVEL, DISTANCE]
    first = next(measure for measure in order if measures[measure] != limits[measure])
    sentence, shown = _SENTENCES[first]
    value, limit = (f"{shown(each[first]):,.3g}" for each in (measures, limits))
    hint = ", as unlogged values do" if wider else ""
    return f"{sentence.format(value)} (the limit is {limit}){hint}"


def _moments(x: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Each row's count, mean and variance, over its observed values."""
    seen = ~np.isnan(x)
    counts = seen.sum(axis=1)
    means = x.sum(axis=1, where=seen) / counts.clip(1)
    variances = np.sum((x - means[:, None]) ** 2, axis=1, where=seen) / counts.clip(1)
    # The mean of equal values is rounded, which must not pass for variance.
    return counts, means, variances * (variances > (1e-12 * means) ** 2)


def _z_scored(values: Floats, tolerance: float) -> Mask:
    """The samples of mean 0 and sd 1, with n or n - 1 as the divisor."""
    counts, means, variances = _moments(np.clip(values.T, -1e30, 1e30, dtype=float, order="C"))
    sds = np.sqrt([variances, variances * counts / np.maximum(counts - 1, 1)])
    return (np.abs(means) < tolerance) & (np.abs(sds - 1) < tolerance).any(axis=0)
