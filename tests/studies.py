"""Made-up studies for the tests of `differential`."""

import numpy as np
from scipy import stats


def noise(rng, genes, samples, sd=0.3):
    """Each gene has a variance of its own."""
    return sd * np.sqrt(5 / rng.chisquare(5, (genes, 1))) * rng.normal(size=(genes, samples))


def censored(X, limit, rng):
    return np.where(X + 0.3 * rng.logistic(size=X.shape) < limit, np.nan, X)


def censored_study(genes, samples, limit=23, seed=0, shift=0.0, sd=0.3):
    """Log2 intensities about 25, plus `shift`, with a soft detection limit."""
    rng = np.random.default_rng(seed)
    return censored(
        noise(rng, genes, samples, sd) + rng.normal(25, 2, (genes, 1)) + shift, limit, rng
    )


def count_study(genes, depths, changes=1.0, seed=0):
    """Negative binomial counts, of which many rows are empty or nearly so."""
    rng = np.random.default_rng(seed)
    means = np.exp(rng.normal(3, 3, (genes, 1))) * depths * changes
    return rng.poisson(rng.gamma(20, means / 20)).astype(float)


def halves(size):
    return np.repeat([0, 1], size)


def assert_null(table):
    assert (table.q < 0.05).sum() <= 2
    assert 0.025 < (table.p.dropna() < 0.05).mean() < 0.08
    assert stats.kstest(table.p.dropna(), "uniform").statistic < 0.09
