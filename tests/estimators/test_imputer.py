import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import geneimpute as gi
from geneimpute.imputation.table import METHODS
from geneimpute.sklearn import Imputer
from references.datasets import hide, nrmse, synthetic

TRUTH = synthetic(300, 24, missing=0).T
X, HIDDEN = hide(TRUTH)
TRAIN, NEW = X[:20], X[20:]
BASELINES = ("mean", "zero", "downshift", "minprob", "qrilc", "halfmin")
every_method = pytest.mark.parametrize("method", METHODS)


def appended(imputer, sample, **options):
    """The definition: the method, run on the completed training samples and one more."""
    values = np.vstack([imputer.transform(TRAIN), sample]).T
    return gi.impute(values, imputer.method, **imputer.report_.parameters | options)[:, -1]


@pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")
@estimator_checks.parametrize_with_checks([Imputer(), Imputer("knn")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every_method
def test_the_training_samples_get_the_function_s_fills(method):
    imputer = Imputer(method, seed=2)
    filled = imputer.fit_transform(TRAIN)
    assert np.array_equal(filled, gi.impute(TRAIN.T, method, seed=2).T)
    expected, filled[:] = filled.copy(), 0
    assert np.array_equal(imputer.transform(TRAIN[::-1]), expected[::-1])


@every_method
@pytest.mark.parametrize("train", [TRAIN, TRUTH[:20]], ids=["gaps", "complete"])
def test_a_new_sample_is_filled_alike_alone_in_a_batch_and_after_pickling(method, train):
    imputer = Imputer(method, threads=1).fit(train)
    together = imputer.transform(NEW)
    assert np.array_equal(together[~HIDDEN[20:]], NEW[~HIDDEN[20:]])
    other = pickle.loads(pickle.dumps(imputer)).set_params(threads=2)
    for at in (3, 0):
        assert other.transform(NEW[[at]]).tobytes() == together[at].tobytes()
    error = nrmse(together, TRUTH[20:], HIDDEN[20:])
    if method in BASELINES:
        at_once = gi.impute(X.T, method).T[20:]
        assert error == pytest.approx(nrmse(at_once, TRUTH[20:], HIDDEN[20:]), rel=0.2)
    else:
        assert error < 0.6


@pytest.mark.parametrize("options", [{}, {"k": 3, "weights": "uniform"}, {"donors": "gene"}])
@pytest.mark.parametrize("rate", [0, 0.9])
def test_knn_s_lists_give_the_method_s_own_fills(options, rate):
    imputer, sample = Imputer("knn", **options).fit(TRAIN), hide(NEW, rate)[0][0]
    with warnings.catch_warnings(action="ignore", category=gi.FallbackWarning):
        assert np.allclose(imputer.transform([sample])[0], appended(imputer, sample), atol=1e-12)


def test_a_donor_at_no_distance_decides():
    imputer = Imputer("knn", k=2).fit([[1, 1, 5, 9], [2, 2, 6, 9]])
    assert imputer.transform([[np.nan, 7, 100, 0]])[0, 0] == 7


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"downshift", "minprob", "qrilc"}))
def test_a_shortcut_is_as_accurate_as_the_method(method):
    imputer = Imputer(method).fit(TRAIN)
    own = np.array([appended(imputer, sample) for sample in NEW])
    errors = [nrmse(fills, TRUTH[20:], HIDDEN[20:]) for fills in (imputer.transform(NEW), own)]
    assert errors[0] < (1.1 if method == "bibpca" else 1.05) * errors[1]


def test_auto_follows_groups_of_genes_that_no_single_regression_fits():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(9, 12)).repeat(100, axis=1)[:, :1200] + rng.normal(0, 0.1, (9, 1200))
    values, hidden = hide(truth)
    auto, gaussian = (
        nrmse(Imputer(method).fit(values[:6]).transform(values[6:]), truth[6:], hidden[6:])
        for method in ("auto", "gaussian")
    )
    assert auto < gaussian / 2


def test_more_samples_than_genes():
    truth = synthetic(400, 15, missing=0) + np.arange(15)
    values, hidden = hide(truth)
    imputer = Imputer().fit(values[:300])
    ours, at_once = imputer.transform(values[300:]), gi.impute(values)[300:]
    assert nrmse(ours, truth[300:], hidden[300:]) < 1.1 * nrmse(at_once, truth[300:], hidden[300:])


def test_raw_intensities_are_modelled_on_their_logs():
    imputer = Imputer().fit(2 ** (TRAIN + 10))
    assert nrmse(np.log2(imputer.transform(2 ** (NEW + 10))) - 10, TRUTH[20:], HIDDEN[20:]) < 0.35


def test_censored_values_of_a_new_sample_are_filled_low():
    rng = np.random.default_rng(0)
    truth = rng.normal(22, 2, 600) + rng.normal(size=(10, 600))
    missed = truth < rng.normal(20.5, 0.3, truth.shape)
    values = np.where(missed, np.nan, truth)
    with warnings.catch_warnings(action="ignore", category=gi.FallbackWarning):
        bias = {
            method: (Imputer(method).fit(values[:8]).transform(values[8:]) - truth[8:])[missed[8:]]
            for method in ("auto", "knn")
        }
        at_once = (gi.impute(values.T).T - truth)[8:][missed[8:]]
    assert abs(bias["auto"].mean()) < bias["knn"].mean() / 3
    assert bias["auto"].mean() == pytest.approx(at_once.mean(), abs=0.2)


def test_new_samples_get_draws_of_their_own():
    samples = TRUTH[20:22].copy()
    samples[:, :100] = np.nan
    first, second = Imputer("downshift").fit(TRAIN).transform(samples)[:, :100]
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.4


def test_range_precision_and_empty_samples():
    shares = (1 / (1 + np.exp(-3 * X))).astype(np.float32)
    imputer = Imputer().fit(shares[:20])
    filled = imputer.transform(shares[20:])
    assert (filled.dtype, filled.min() >= 0, filled.max() <= 1) == (np.float32, True, True)
    with pytest.warns(gi.FallbackWarning, match="1 sample.* no observed value.*row 0"):
        empty = imputer.transform(np.full((1, 300), np.nan))
    assert np.allclose(empty, np.nanmean(shares[:20], axis=0), atol=1e-6)


@pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")
@pytest.mark.filterwarnings("ignore::geneimpute.ConvergenceWarning")
@every_method
def test_degenerate_training_data(method):
    for train in ([[1.0]], [[1, 2, 3]], [[1], [2]], np.zeros((3, 4)), [[1, np.nan], [2, np.nan]]):
        sample = np.array(train, float)[:1] * 0 + 1.5
        sample[0, -1] = np.nan
        assert np.isfinite(Imputer(method).fit(train).transform(sample)).all()


def test_errors_name_the_user_s_rows_and_options():
    with pytest.raises(gi.InputError, match="k is not an option of method 'svd'"):
        Imputer("svd", k=3).fit(TRAIN)
    with pytest.raises(gi.InputError, match="column 1, row 0 is inf"):
        Imputer("mean").fit([[1, 2], [3, 4]]).transform([[np.nan, np.inf]])


def test_frames_pipelines_and_grid_search():
    frame = pd.DataFrame(X).add_prefix("g").add_prefix("s", axis=0)
    imputer = Imputer("knn").set_output(transform="pandas")
    pd.testing.assert_frame_equal(imputer.fit_transform(frame), gi.impute(frame.T, "knn").T)
    assert clone(imputer).set_output(transform="polars").fit_transform(frame).columns[0] == "g0"
    grid = [{"imputer__method": ["auto"]}, {"imputer__method": ["knn"], "imputer__k": [3, 10]}]
    search = GridSearchCV(make_pipeline(imputer, LogisticRegression()), grid, cv=3)
    classes = np.arange(24) % 2
    assert search.fit(frame + 2 * classes[:, None], classes).best_score_ == 1
