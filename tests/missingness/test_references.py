"""The curve, structural gaps and absences, against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from geneimpute.core.runtime import running
from geneimpute.missingness.absence import Absence
from geneimpute.missingness.detection import Bounds, CurveCells, Detection, given_seen, mean_under
from geneimpute.missingness.structure import Structure
from geneimpute.missingness.summaries import Parts
from references import gaps as reference


@pytest.fixture
def run():
    with running(1) as runtime:
        yield runtime


def censored(seed, softness=0.06, dropout=0.02, shifts=0.0):
    """In units of the central range: 900 x 12 in three groups, and each cell's expected value."""
    rng, groups = np.random.default_rng(seed), np.arange(12) % 3
    means = rng.normal(0, 0.2, (900, 1)) + rng.normal(0, 0.04, (900, 3))[:, groups]
    X = means + rng.normal(0, 0.04, means.shape)
    missed = X + rng.normal(0, softness, X.shape) < -0.2 + shifts * groups
    X[missed | (rng.random(X.shape) < dropout)] = np.nan
    return X, means, groups


def cells_of(X, means, variance):
    gaps = np.isnan(X)
    ones = np.ones(gaps.sum())
    predicted = gaps.nonzero()[1], means[gaps], variance * ones, ones
    return CurveCells.of(predicted, ((~gaps).nonzero()[1], X[~gaps]))


def summarised(X, labels, run):
    X = X[~np.isnan(X).all(axis=1)].astype(np.float32)
    parts = Parts.of(np.zeros(X.shape[1], np.float32), labels)
    return X.astype(np.float64), parts.summarise(X, run), parts.sets(labels)


def test_the_curve_s_likelihood_and_gradient(isa, run):
    X, means, _ = censored(0)
    limits = np.linspace(-0.25, -0.15, 12)
    by_sample, shared = Detection(limits, 0.07, 0.03, 1)._scored(cells_of(X, means, 0.002), run)

    def likelihood(x):
        return reference.log_likelihood(X, means, 0.002, x[:-2], *np.exp(x[-2:]))

    at = np.append(limits, np.log([0.07, 0.03]))
    slopes = [(likelihood(at + step) - likelihood(at - step)) / 2e-5 for step in 1e-5 * np.eye(14)]
    assert shared[-1] == pytest.approx(likelihood(at), rel=1e-4)
    assert_allclose([*by_sample[:, 0], *shared[:2]], slopes, rtol=2e-3, atol=0.05)


@pytest.mark.parametrize(("softness", "dropout", "shifts"), [(0.06, 0.02, 0), (0.12, 0.1, 0.05)])
def test_the_curve_is_the_likeliest(softness, dropout, shifts, run):
    X, means, groups = censored(1, softness, dropout, shifts)
    curve = Detection.fit(cells_of(X, means, 0.0016), 12, run)
    limits, *rest = reference.curve(X, means, 0.0016, curve.spread)
    assert_allclose(curve.limits, limits, atol=0.005)
    assert_allclose([curve.softness, curve.dropout], rest, rtol=0.06)
    assert_allclose(curve.limits, -0.2 + shifts * groups, atol=0.03)


def test_a_curve_keeps_within_its_bounds(run):
    X, means, _ = censored(1, softness=0.12)
    cells = cells_of(X, means, 0.0016)
    free = Detection.fit(cells, 12, run)
    highest = np.where(np.arange(12) < 3, -0.3, np.inf)
    bound = replace(free, spread=1).refitted(cells, run, bounds=Bounds(highest, 0.1))
    assert (bound.softness, *bound.limits[:3]) == (0.1, -0.3, -0.3, -0.3)
    assert_allclose(bound.limits[3:], -0.2, atol=0.04)
    assert_allclose(Bounds.of(cells, 12).limits, np.nanmedian(X, axis=0), atol=0.003)


def test_the_means_of_seen_and_of_never_seen_values():
    x = np.linspace(-12, 12, 20_001)
    density = stats.norm.pdf(x, 0.3, 1.5)
    seen = np.average(x, weights=density * stats.norm.cdf(x, 1, 0.5))
    assert given_seen(np.array(0.3), np.array(2.25), np.array(1), 0.5) == pytest.approx(seen)
    under = np.average(x, weights=density * (x < -1))
    assert mean_under(0.3, 1.5, -1) == pytest.approx(under, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_structural_chances(seed, run):
    X, _, groups = censored(seed)
    X[:150, groups == 0] = np.nan
    X, summaries, sets = summarised(X, groups, run)
    chances = Structure.fit(summaries, sets, declared=True).chances(summaries, censored=True)
    for group in range(3):
        expected = reference.structural_chances(X, groups == group)
        assert_allclose(chances[:, group], expected, atol=0.02)
    bright = np.isnan(X[:, groups == 0]).all(axis=1) & (np.nanmean(X, axis=1) > 0.1)
    assert chances[bright, 0].min() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_absence_chances(seed, run):
    X, _, groups = censored(seed)
    X[:40, groups == 1] = X[30:50, groups == 2] = np.nan
    X, summaries, sets = summarised(X, groups, run)
    shares = np.ones_like(summaries.seen)
    chances = Absence.fit(summaries, shares, sets).chances(summaries, shares)
    expected = reference.absence_chances(X, groups)
    assert_allclose(chances, (summaries.seen == 0) * expected[:, None], atol=2e-3)
    assert min((expected > 0.9).sum(), (expected[expected > 0] < 0.5).sum()) > 15
