import numpy as np
import pytest
from numpy.testing import assert_allclose

import geneimpute as gi
from references.datasets import hide, nrmse


def planted(genes=200, samples=30, noise=0.0):
    rng = np.random.default_rng(0)
    truth = rng.random((genes, 3)) @ rng.random((3, samples))
    return np.abs(truth * (1 + noise * rng.normal(size=truth.shape)))


@pytest.mark.parametrize("rank", [3, None])
def test_an_exact_matrix_is_recovered_within_one_percent(rank, isa):
    truth = planted()
    X, hidden = hide(truth, 0.2)
    miss = (gi.impute(X, "nmf", rank=rank) - truth)[hidden]
    assert np.linalg.norm(miss) < 0.01 * np.linalg.norm(truth[hidden])


def test_held_out_cells_find_the_rank():
    report = gi.impute(hide(planted(noise=0.05), 0.2)[0], "nmf", return_report=True)[1]
    assert report.parameters["rank"] == 3


def test_the_prior_beats_a_plain_fit_when_genes_have_few_values():
    truth = planted(3000, 6, noise=0.2)
    X, hidden = hide(truth, 0.3)
    X[:, 0], hidden[:, 0] = truth[:, 0], False
    plain = gi.nmf(X, 3, tol=0, max_iter=200)
    ours = gi.impute(X, "nmf", rank=3)
    assert nrmse(ours, truth, hidden) < 0.95 * nrmse(plain.W @ plain.H, truth, hidden)


def test_negative_values_are_shifted_and_shifted_back():
    X = hide(planted(noise=0.05))[0]
    X -= np.nanmin(X)
    filled, report = gi.impute(X - 4, "nmf", rank=3, return_report=True)
    assert report.details["shift"] == 4
    assert_allclose(filled + 4, gi.impute(X, "nmf", rank=3), atol=1e-6)


def test_small_differences_on_a_large_offset_are_not_lost():
    truth = planted(noise=0.05) + 1e4
    X, hidden = hide(truth)
    assert nrmse(gi.impute(X, "nmf", rank=4), truth, hidden) < 0.3
