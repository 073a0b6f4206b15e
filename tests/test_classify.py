import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import geneimpute as gi
from geneimpute.selection.tuning import Grid, stratified_folds

pytest.importorskip("sklearn")

QUICK = {"genes": 15, "rank": 3, "scaling": "none", "repeats": 2}


def tumours(samples=36, genes=120, missing=0.1, signal=4, seed=0):
    """Genes 5 c to 5 c + 4 are raised in class c."""
    rng = np.random.default_rng(seed)
    codes = np.arange(samples) % 3
    x = rng.normal(size=(genes, samples))
    x[:15] += signal * (np.arange(15)[:, None] // 5 == codes)
    x[rng.random(x.shape) < missing] = np.nan
    frame = pd.DataFrame(x).add_prefix("s").add_prefix("g", axis=0)
    return frame, pd.Series(np.array(list("abc"))[codes], frame.columns)


@pytest.mark.parametrize("method", ["hals", "mu", "kl", "gnmf", "mrcnmf"])
def test_planted_classes_are_learned_through_gaps(method):
    found = gi.classify(*tumours(), method=method, **QUICK | {"repeats": 1, "folds": 3})
    assert_array_equal(found.confusion, 12 * np.eye(3))
    assert set(found.stability.index) == {f"g{i}" for i in range(15)}
    assert found.stability.mean() > 0.9


def test_noise_is_classified_at_chance():
    found = [gi.classify(*tumours(60, 2000, signal=0, seed=seed), **QUICK) for seed in range(4)]
    assert abs(np.mean([each.accuracy for each in found]) - 1 / 3) < 0.08
    assert found[0].stability.mean() < 0.7


def test_a_fold_owes_nothing_to_the_samples_that_it_is_scored_on():
    X, labels = tumours(signal=1)
    options = {"genes": [10, 40], "rank": [2, 5], "repeats": 1, "folds": 3}
    before = gi.classify(X, labels, **options)
    spoiled, *spared = np.flatnonzero(before.fold_of[0] == 0)
    X.iloc[:, spoiled] = np.arange(120.0) - 500
    after = gi.classify(X, labels, **options)
    assert_array_equal(after.fold_genes[0], before.fold_genes[0])
    assert after.fold_designs[0] == before.fold_designs[0]
    assert_array_equal(after.predicted[0, spared], before.predicted[0, spared])
    assert not np.array_equal(after.fold_genes[1], before.fold_genes[1])


def test_tuning_scales_genes_when_a_few_loud_ones_drown_the_rest():
    X, labels = tumours(60, 30)
    X.iloc[15:] *= 1000
    found = gi.classify(X, labels, genes=30, rank=6, repeats=1)
    assert found.pipeline.scaling == "range"
    assert found.accuracy > 0.95


def test_a_default_gives_way_only_to_a_clear_lead():
    grid = Grid.of([10], [2], None, (50, 100))
    assert grid.best(np.array([80, 83]), 100).scaling == "none"
    assert grid.best(np.array([80, 86]), 100).scaling == "range"


def test_folds_are_even_within_and_across_classes():
    codes = np.repeat([0, 1, 2], [11, 2, 7])
    fold_of = stratified_folds(codes, 5, np.random.default_rng(0))
    table = pd.crosstab(codes, fold_of).to_numpy()
    assert np.ptp(table, axis=1).max() == 1
    assert table.sum(axis=0).tolist() == [4] * 5


def test_the_summary_figures_worked_by_hand():
    X, labels = tumours(12, missing=0)
    found = gi.classify(X, labels.replace("c", "b"), **QUICK)
    found.predicted[:] = found.truth
    found.predicted[0, [0, 3]] = 1
    assert found.confusion.tolist() == [[6, 2], [0, 16]]
    assert found.accuracy == pytest.approx(22 / 24)
    assert found.balanced_accuracy == pytest.approx((6 / 8 + 1) / 2)
    assert found.baseline == pytest.approx(2 / 3)
    assert found.sample_columns()["correct"][:2] == [0.5, 1]


def test_threads_and_executors_change_nothing():
    X, labels = tumours(genes=1500, signal=1)
    options = QUICK | {"genes": 1200}
    with ThreadPoolExecutor(2) as pool:
        runs = [{"threads": 1}, {"threads": 3}, {"executor": pool}]
        first, *others = (gi.classify(X, labels, **options, **how).to_dict() for how in runs)
    assert others == [first, first]


def test_new_samples_are_matched_by_gene_name():
    found = pickle.loads(pickle.dumps(gi.classify(*tumours(), **QUICK)))
    new, truth = tumours(seed=1)
    assert found.predict(new[::-1]).tolist() == truth.tolist()
    with pytest.warns(UserWarning, match="lacks 1 of the model's 15 genes.*'g3'"):
        assert found.predict(new.drop(["g3", "g99"])).tolist() == truth.tolist()
    with pytest.raises(gi.InputError, match="lacks 15"):
        found.predict(new.add_prefix("x", axis=0))
    new.iloc[:15, 2] = np.nan
    with pytest.warns(gi.FallbackWarning, match="'s2' has none of the chosen genes"):
        found.predict(new)


@pytest.mark.parametrize("features", ["isometric", "standard"])
def test_tiny_and_degenerate_matrices_get_a_class_for_each_sample(features):
    rng = np.random.default_rng(0)
    for trial in range(12):
        x = rng.integers(0, 1 + trial % 3, (rng.integers(1, 5), 4 + trial % 2)).astype("f4")
        x[1:][rng.random(x[1:].shape) < 0.3] = np.nan
        found = gi.classify(x, list("ababa")[: x.shape[1]], repeats=1, features=features)
        assert found.confusion.sum() == x.shape[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 37}, "rank must be at most 36"),
        ({"genes": []}, "genes is empty"),
        ({"genes": 0}, "genes must be"),
        ({"folds": 1}, "folds must be"),
        ({"kernel": "rbf"}, "kernel is not an option"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(gi.InputError, match=message):
        gi.classify(*tumours(), **options)


def test_an_empty_sample_is_named():
    X, labels = tumours()
    with pytest.raises(gi.InputError, match="'s4' has no observed value"):
        gi.classify(X.assign(s4=np.nan), labels)
