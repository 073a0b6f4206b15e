import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import squareform

import geneimpute as gi


def three_groups():
    rng = np.random.default_rng(0)
    return rng.random((120, 3)) ** 3 @ np.repeat(np.eye(3), 8, axis=1) + 0.1 * rng.random((120, 24))


def test_planted_groups_are_found_in_every_run():
    found = gi.consensus(three_groups(), 3, runs=6)
    assert found.clusters.tolist() == [0] * 8 + [1] * 8 + [2] * 8
    assert_array_equal(found.matrix, np.kron(np.eye(3), np.ones((8, 8))))
    assert (found.cophenetic, found.dispersion) == pytest.approx((1, 1))
    assert found.best.loss == found.losses.min()
    assert json.loads(json.dumps(found.to_dict()))["runs"] == 6


def test_noise_gives_scipys_cophenetic_correlation():
    found = gi.consensus(np.random.default_rng(0).random((60, 30)), 5, runs=8, tol=1e-3)
    distances = squareform(1 - found.matrix)
    assert_allclose(found.cophenetic, cophenet(linkage(distances, "average"), distances)[0])
    assert found.cophenetic < 0.99


def test_threads_and_executors_give_the_same_result():
    x = np.random.default_rng(0).random((60, 30))
    x[3, 4] = np.nan
    alone = gi.consensus(x, 4, runs=4, threads=1)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        others = [gi.consensus(x, 4, runs=4, executor=pool), gi.consensus(x, 4, runs=4, threads=3)]
    for other in others:
        assert_array_equal(other.matrix, alone.matrix)
        assert_array_equal(other.best.W, alone.best.W)


@pytest.mark.parametrize("fixed", [{"runs": 1}, {"init": "nndsvd"}, {"start": (1, 1)}])
def test_runs_that_must_agree_are_refused(fixed):
    with pytest.raises(gi.InputError, match="cophenetic correlation would be 1"):
        gi.consensus(three_groups(), 3, **fixed)


@pytest.mark.filterwarnings("ignore::geneimpute.errors.ConvergenceWarning")
@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("seed", range(3))
def test_held_out_cells_pick_the_true_rank(seed, noise):
    rng = np.random.default_rng(seed)
    x = rng.random((200, 3)) @ rng.random((3, 30))
    x = np.abs(x + noise * x.std() * rng.normal(size=x.shape))
    x[rng.random(x.shape) < 0.2] = np.nan
    choice = gi.choose_rank(x, range(1, 7), runs=0, tol=1e-4)
    assert (choice.rank, choice.stablest_rank) == (3, None)


def test_both_criteria_find_three_groups():
    choice = gi.choose_rank(three_groups(), range(1, 6), runs=8, tol=1e-4)
    assert choice.rank == 3
    assert choice.cophenetic[2] == pytest.approx(1)
    assert json.loads(json.dumps(choice.to_dict(), allow_nan=False))["cophenetic"][0] is None


def test_an_impossible_rank_is_refused_before_any_work():
    with pytest.raises(gi.InputError, match="ranks must be at most 24"):
        gi.choose_rank(three_groups(), range(2, 10**9))
