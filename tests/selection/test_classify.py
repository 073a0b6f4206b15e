import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest

import geneimpute as gi
from geneimpute.core.runtime import running
from geneimpute.selection.classification import wilson_interval
from geneimpute.selection.cohort import draw_folds
from geneimpute.selection.pipeline import ClassifierOptions, Tuner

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


@pytest.mark.parametrize("model", [{}, QUICK])
def test_noise_is_classified_at_chance(model):
    noises = [tumours(60, 2000, signal=0, seed=seed) for seed in range(4)]
    found = [gi.classify(*noise, **model | {"repeats": 1}) for noise in noises]
    assert abs(np.mean([each.brier for each in found]) - 2 / 3) < 0.04
    assert abs(np.mean([each.accuracy for each in found]) - 1 / 3) < 0.08
    assert found[0].stability.mean() < 0.7


@pytest.mark.parametrize("model", [{}, {"genes": [10, 40], "rank": [2, 5]}])
def test_a_fold_owes_nothing_to_the_samples_that_it_is_scored_on(model):
    X, labels = tumours(signal=1)
    options = model | {"repeats": 1, "folds": 3}
    before = gi.classify(X, labels, **options)
    spoiled, *spared = np.flatnonzero(before.fold_of[0] == 0)
    X.iloc[:, spoiled] = np.arange(120.0) - 500
    after = gi.classify(X, labels, **options)
    assert_array_equal(after.fold_genes[0], before.fold_genes[0])
    assert after.fold_designs[:1] == before.fold_designs[:1]
    assert_array_equal(after.probabilities[0, spared], before.probabilities[0, spared])
    assert not np.array_equal(after.fold_genes[1], before.fold_genes[1])


def test_tuning_scales_genes_when_a_few_loud_ones_drown_the_rest():
    X, labels = tumours(60, 30)
    X.iloc[15:] *= 1000
    found = gi.classify(X, labels, genes=30, rank=6, repeats=1)
    assert found.classifier.model.scaling == "range"
    assert found.accuracy > 0.95


def test_a_default_gives_way_only_to_a_clear_lead():
    grid = Tuner.of([10], [2], ClassifierOptions(), (50, 100))
    assert grid.best(np.array([80, 83]), 100).scaling == "none"
    assert grid.best(np.array([80, 86]), 100).scaling == "range"


def test_folds_are_even_within_and_across_classes():
    codes = np.repeat([0, 1, 2], [11, 2, 7])
    fold_of = draw_folds(codes, None, 5, np.random.default_rng(0))
    table = pd.crosstab(codes, fold_of).to_numpy()
    assert np.ptp(table, axis=1).max() == 1
    assert table.sum(axis=0).tolist() == [4] * 5


def test_the_summary_figures_worked_by_hand():
    X, labels = tumours(12, missing=0)
    found = gi.classify(X, labels.replace("c", "b"), **QUICK)
    found.probabilities[:] = np.array([[0.9, 0.1], [0.2, 0.8]])[found.truth]
    found.probabilities[0, [0, 3]] = [[0.4, 0.6], [0.2, 0.8]]
    assert found.confusion.tolist() == [[6, 2], [0, 16]]
    assert found.accuracy == pytest.approx(22 / 24)
    assert found.balanced_accuracy == pytest.approx((6 / 8 + 1) / 2)
    assert found.baseline == pytest.approx(2 / 3)
    assert found.sample_columns()["correct"][:2].tolist() == [0.5, 1]
    assert found.sample_columns()["probability_b"][:2].tolist() == pytest.approx([0.35, 0.8])
    assert found.brier == pytest.approx(2 * (6 * 0.1**2 + 16 * 0.2**2 + 0.6**2 + 0.8**2) / 24)
    assert found.auc == pytest.approx(7.5 / 8)
    wilson = binomtest(11, 12).proportion_ci(method="wilson")
    assert found.accuracy_interval == pytest.approx(wilson)


@pytest.mark.parametrize("model", [{}, QUICK | {"genes": 1200}])
def test_threads_and_executors_change_nothing(model):
    X, labels = tumours(genes=2500, signal=1)
    options = model | {"repeats": 1, "folds": 3}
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
        assert found.predict(new).tolist()[1:4] == ["b", None, "a"]


@pytest.mark.parametrize("model", [{}, {"rank": 1}, {"features": "standard"}])
def test_tiny_and_degenerate_matrices_get_a_class_for_each_sample(model):
    rng = np.random.default_rng(0)
    for trial in range(6):
        x = rng.integers(0, 1 + trial % 3, (rng.integers(1, 5), 4 + trial % 2)).astype("f4")
        x[1:][rng.random(x[1:].shape) < 0.3] = np.nan
        found = gi.classify(x, list("ababa")[: x.shape[1]], repeats=1, **model)
        assert_allclose(found.probabilities.sum(axis=2), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 37}, "rank must be at most 36"),
        ({"genes": []}, "genes is empty"),
        ({"genes": 0}, "genes must be"),
        ({"folds": 1}, "folds must be"),
        ({"model": "ensemble", "cost": 2}, "cost belongs to the model 'paper'"),
        ({"class_weight": {"z": 2}}, "names 'z', which is not a class"),
        ({"class_weight": {"a": 0}}, "class_weight must be a number"),
        ({"class_weight": "even"}, "must be 'balanced'"),
        ({"patients": list("pqr") * 12}, "class 'a', 'b', 'c' comes from only one patient"),
        ({"patients": [None, *range(35)]}, "the patient of sample 's0' is missing"),
        ({"patients": "donor"}, "the matrix has none"),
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


@pytest.mark.parametrize("classes", [2, 4])
def test_the_kept_hyperplanes_decide_as_scikit_learns_svm(classes):
    from sklearn.svm import SVC

    X, codes = tumours(40, signal=1)[0].to_numpy().copy(), np.arange(40) % classes
    model = gi.classify(X, codes, **QUICK | {"repeats": 1, "folds": 2}).classifier.model
    with running(1) as run:
        features, scores = model.features.of(X[model.rows], run), model.scores(X, run)
    expected = SVC(kernel="linear").fit(features, codes).decision_function(features)
    assert_allclose(np.diff(scores)[:, 0] if classes == 2 else scores, expected, atol=5e-3)


def test_a_patients_samples_cannot_vouch_for_each_other():
    X, labels = tumours(30, 400, signal=0, missing=0)
    twins = np.repeat(X.to_numpy(), 3, axis=1) + np.random.default_rng(1).normal(0, 0.1, (400, 90))
    labels, patients = labels.repeat(3).tolist(), np.arange(90) // 3
    assert gi.classify(twins, labels, patients=np.arange(90), repeats=1).accuracy > 0.9
    found = gi.classify(twins, labels, patients=patients, repeats=1)
    assert not np.ptp(found.fold_of.reshape(30, 3), axis=1).any()
    assert found.accuracy < 0.55
    # Were the inner folds to split patients, the guesses would be confident.
    assert found.brier < 0.75
    assert found.accuracy_interval == pytest.approx(wilson_interval(found.accuracy, 30))


@pytest.mark.parametrize(("copies", "noise"), [(2, 0), (2, 0.7), (3, 0.3), (8, 0.3)])
def test_near_copies_stay_in_one_fold(copies, noise):
    X, labels = tumours(24, 500, signal=0, missing=0.05)
    x = X.to_numpy().repeat(copies, axis=1)
    x += np.random.default_rng(1).normal(0, noise, x.shape)
    with pytest.warns(UserWarning, match="24 set.* near-copies.*column 0 = column 1"):
        found = gi.classify(x, labels.repeat(copies).tolist(), repeats=1)
    assert not np.ptp(found.fold_of.reshape(24, copies), axis=1).any()
    assert found.accuracy < 0.6


@pytest.mark.parametrize(("genes", "signal"), [(3, 0), (20, 0), (500, 0), (500, 100)])
def test_neither_chance_nor_a_distinct_class_makes_near_copies(genes, signal):
    codes = np.arange(24 if signal else 200) % 4
    x = np.random.default_rng(0).normal(size=(genes, len(codes)))
    x += signal * (np.arange(genes)[:, None] % 4 == codes)
    assert gi.classify(x, codes, folds=2, repeats=1).patients is None


def test_rare_patients_are_spread_over_the_folds():
    patients = np.arange(40).repeat(3)
    for seed in range(5):
        fold_of = draw_folds(1 * (patients < 5), patients, 5, np.random.default_rng(seed))
        assert sorted(fold_of[:15:3]) == [0, 1, 2, 3, 4]
        assert np.bincount(fold_of).tolist() == [24] * 5


def test_the_default_does_not_give_up_on_a_small_class():
    rare = np.arange(66) < 6
    draws = [np.random.default_rng(seed).normal(size=(500, 66)) for seed in range(4)]
    plain, default = (
        sum(
            gi.classify(
                x + np.outer(np.arange(500) < 30, rare), rare, class_weight=weight, repeats=1
            ).confusion
            for x in draws
        )
        for weight in ("none", None)
    )
    assert default[1, 1] >= max(16, plain[1, 1] + 4)
    assert default[0, 0] > 0.9 * 240


def test_labels_0_and_1_can_be_read_in_the_confusion_table():
    X, labels = tumours()
    lines = str(gi.classify(X, 1 * (labels == "a"), repeats=1)).splitlines()
    assert [" ".join(line.split()) for line in lines[-3:]] == [
        "predicted 0 predicted 1",
        "true 0 24 0",
        "true 1 0 12",
    ]


def test_as_many_folds_as_samples_leave_one_out():
    found = gi.classify(*tumours(9), folds=20, repeats=1)
    assert sorted(found.fold_of[0]) == list(range(9))


@pytest.mark.parametrize("model", [{}, QUICK | {"genes": 4, "rank": 2}])
def test_class_weights_find_more_of_a_rare_class(model):
    rare = np.arange(200) < 20
    x = np.random.default_rng(0).normal(size=(10, 200)) + 0.5 * rare
    plain, balanced, ninefold = (
        gi.classify(x, rare, class_weight=weight, **model | {"repeats": 1})
        for weight in ("none", "balanced", {True: 9})
    )
    assert balanced.confusion[1, 1] >= plain.confusion[1, 1] + 5
    assert_allclose(ninefold.probabilities, balanced.probabilities, atol=0.03)


def test_labels_and_patients_are_taken_from_anndata():
    anndata = pytest.importorskip("anndata")
    X, labels = tumours()
    obs = pd.DataFrame({"Subtype": labels.astype("category"), "donor": np.arange(36) // 2})
    data = anndata.AnnData(X.T.to_numpy(), obs, pd.DataFrame(index=X.index))
    found = gi.classify(data, "subtype", patients="donor", repeats=1)
    assert found.to_dict() == gi.classify(X, labels, patients=obs["donor"], repeats=1).to_dict()
    assert gi.rank_genes(data, "Subtype").top(5) == gi.rank_genes(X, labels).top(5)
    with pytest.raises(gi.InputError, match=r"\('Subtype', 'donor'\), but 'stage' names none"):
        gi.classify(data, "stage")
