import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import squareform

import geneimpute as gi
from geneimpute.factor.consensus import adjusted_rand
from references.datasets import load_frame, load_labels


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
    with pytest.raises(gi.InputError, match="would always agree"):
        gi.consensus(three_groups(), 3, **fixed)


@pytest.mark.filterwarnings("ignore::geneimpute.errors.ConvergenceWarning")
@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("seed", range(3))
def test_held_out_cells_pick_the_true_rank(seed, noise):
    rng = np.random.default_rng(seed)
    x = rng.random((200, 3)) @ rng.random((3, 30))
    x = np.abs(x + noise * x.std() * rng.normal(size=x.shape))
    x[rng.random(x.shape) < 0.2] = np.nan
    choice = gi.choose_rank(x, range(1, 7), runs=0, repeats=3)
    assert (choice.rank, choice.stablest_rank) == (3, None)


def test_both_criteria_find_three_groups():
    choice = gi.choose_rank(three_groups(), range(1, 6), runs=8, tol=1e-4)
    for name in "stability", "chance", "cophenetic":
        assert np.isnan(getattr(choice, name)[0])
        assert getattr(choice, name)[2] == getattr(choice.consensus[3], name)
    assert choice.rank == 3
    assert choice.table()["cophenetic"].iloc[2] == pytest.approx(1)
    assert json.loads(json.dumps(choice.to_dict(), allow_nan=False))["cophenetic"][0] is None


def test_an_impossible_rank_is_refused_before_any_work():
    with pytest.raises(gi.InputError, match="ranks must be at most 24"):
        gi.choose_rank(three_groups(), range(2, 10**9))


@pytest.mark.parametrize("seed", range(3))
def test_permuted_genes_have_no_structure(seed):
    # A few loud genes make every restart on all the genes agree.
    x = three_groups() * np.random.default_rng(0).lognormal(0, 1.5, (120, 1))
    assert gi.consensus(x, 3, runs=8, seed=seed).stable
    x = np.random.default_rng(seed).permuted(x, axis=1)
    choice = gi.choose_rank(x, [2, 3, 4], runs=8, seed=seed, tol=1e-4)
    assert (choice.rank, choice.stablest_rank) == (1, None)
    assert not any(found.stable for found in choice.consensus.values())
    assert "No structure" in str(choice)
    assert choice.errors.max() < 2


def test_clusters_that_only_beat_chance_are_not_stable():
    x = three_groups() + 3.5 * np.random.default_rng(1).random((120, 24))
    weak, clear = (gi.consensus(data, 3, runs=20) for data in (x, three_groups()))
    assert weak.stability > weak.chance
    assert (weak.stable, clear.stable, clear.reliability) == (False, True, 1)
    assert "not stable" in weak.verdict


def test_a_sample_between_two_clusters_has_a_low_confidence():
    x = three_groups()
    x[:, 0] = (x[:, 1] + x[:, 9]) / 2
    found = gi.consensus(x, 3, runs=20)
    assert found.confidence[0] < 0.75 < 0.9 < found.confidence[1:].min()
    assert_array_equal(found.best.clusters[1:], found.clusters[1:])


def test_metagenes_and_subtypes_are_two_answers():
    # Two groups, and two processes that every sample has a little of.
    rng = np.random.default_rng(0)
    h = np.vstack([np.repeat(np.eye(2), 20, axis=1), 0.3 * rng.random((2, 40))])
    x = rng.random((300, 4)) ** 3 @ h + 0.05 * rng.random((300, 40))
    choice = gi.choose_rank(x, range(2, 7), runs=10, tol=1e-4)
    assert (choice.rank, choice.subtypes, choice.cautions) == (4, 2, [])
    assert "Rank 3 is the highest that was tried" in str(gi.choose_rank(x, [2, 3], runs=0))


def test_the_adjusted_rand_index_is_scikit_learns():
    peer = pytest.importorskip("sklearn.metrics").adjusted_rand_score
    a, b = np.random.default_rng(0).integers(-1, 3, (2, 40))
    placed = (a >= 0) & (b >= 0)
    assert_allclose(adjusted_rand(a, b), peer(a[placed], b[placed]))


@pytest.mark.parametrize("method", ["hals", "kl", "gnmf"])
def test_an_all_zero_sample_gets_a_warning_and_no_cluster(method):
    x = three_groups()
    x[:, 9] = 0
    with pytest.warns(gi.FallbackWarning, match="no cluster: column 9"):
        found = gi.consensus(x, 3, method, runs=4, tol=1e-3)
    assert found.clusters.tolist() == [0] * 8 + [1, -1] + [1] * 6 + [2] * 8
    assert found.best.clusters[9] == -1
    assert not found.shares[9].any()


def test_the_leukaemias_are_told_apart(shared):
    x = load_frame("leukaemia_brunet").astype("f4")
    assert gi.choose_rank(x, range(2, 6), runs=0).rank == 3
    found = gi.consensus(x, 3, runs=10, tol=1e-4)
    table = pd.crosstab(found.clusters, load_labels("leukaemia_brunet")[x.columns])
    assert found.stable
    assert table.max().sum() >= 36


def test_runs_may_be_a_whole_float_as_r_gives_it():
    counts = np.random.default_rng(0).poisson(np.kron(1 + 9 * np.eye(2), np.ones((20, 10))))
    assert len(gi.consensus(counts, 2, runs=3.0).losses) == 3
    assert gi.programs(counts, 2, runs=3.0).parameters["runs"] == 3
