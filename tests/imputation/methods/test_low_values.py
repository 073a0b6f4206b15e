"""halfmin and qrilc."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import geneimpute as gi

RAW = np.array([[800, np.nan, 400], [np.nan, 6000, 2000], [200, 1000, 3000.0]])
GAPS = np.isnan(RAW)


@pytest.mark.parametrize(
    ("lowest_of", "fills"), [("gene", [200, 1000]), ("sample", [500, 100]), ("matrix", [100, 100])]
)
def test_halfmin_halves_the_intensity_on_either_scale(lowest_of, fills):
    assert_allclose(gi.impute(RAW, "halfmin", lowest_of=lowest_of)[GAPS], fills)
    assert_allclose(2 ** gi.impute(np.log2(RAW), "halfmin", lowest_of=lowest_of)[GAPS], fills)


def test_halfmin_takes_small_raw_values_when_told():
    X = [[0, 4, np.nan], [1, 2, 3]]
    assert gi.impute(X, "halfmin", logged=False, fraction=0.25)[0, 2] == 1


@pytest.mark.parametrize(("lowest_of", "fill"), [("gene", 200), ("sample", 350), ("matrix", 100)])
def test_a_halfmin_model_does_not_halve_its_own_fills(lowest_of, fill):
    model = gi.fit(RAW, "halfmin", lowest_of=lowest_of)
    assert model.transform(np.array([[np.nan], [700], [900]]))[0, 0] == fill


@pytest.mark.parametrize("width", [1, 0.5])
def test_qrilc_draws_from_the_lost_tail(width):
    truth = np.random.default_rng(0).normal([25, 20, 22], [2, 1, 1], (20_000, 3))
    X = np.where(truth < [24, 19, 0], np.nan, truth)
    filled = gi.impute(X, "qrilc", width=width)
    for sample, mean, sd, limit in (0, 25, 2 * width, 24), (1, 20, width, 19):
        tail = stats.truncnorm(-np.inf, (limit - mean) / sd, mean, sd)
        assert stats.kstest(filled[np.isnan(X[:, sample]), sample], tail.cdf).statistic < 0.08
    assert_allclose(np.log2(gi.impute(2**X, "qrilc", width=width)), filled)
