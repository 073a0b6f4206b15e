import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi

pytest.importorskip("sklearn")

from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

from geneimpute.sklearn import NMF, GeneSelector, TumorClassifier

pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.ConvergenceWarning")
ESTIMATORS = [NMF(), NMF(2, negatives="split"), GeneSelector(2), TumorClassifier(scaling="none")]
ESTIMATORS.append(TumorClassifier())


def tumours(samples=45, missing=0.1):
    """Genes 5 c to 5 c + 4 are raised in class c."""
    rng = np.random.default_rng(0)
    codes = np.arange(samples) % 3
    x = 6 + rng.normal(size=(samples, 80))
    x[:, :15] += 5 * (np.arange(15) // 5 == codes[:, None])
    x[rng.random(x.shape) < missing] = np.nan
    return pd.DataFrame(x).add_prefix("g").add_prefix("s", axis=0), np.array(list("abc"))[codes]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("estimator", [NMF(2), GeneSelector(2)], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
    ],
)
def test_scikit_learns_checks_of_frames(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("method", ["hals", "mu", "kl", "gnmf", "mrcnmf"])
def test_nmf_is_the_function_turned_and_projects_each_sample_alone(method):
    X = tumours()[0]
    model = NMF(3, method=method, max_iter=30, seed=2)
    features = model.fit_transform(X)
    assert_array_equal(model.components_.T, gi.nmf(X.T, 3, method, max_iter=30, seed=2).W)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), features)
    assert_allclose(model.transform(X[4:5]), features[4:5], atol=1e-9)


@pytest.mark.parametrize(("rule", "rank"), [("shift", 4), ("split", 6), ("exp2", 6)])
def test_inverse_transform_returns_to_the_scale_given(rule, rank):
    X = np.repeat(np.random.default_rng(0).normal(size=(rank, 40)), 3, axis=0)
    model = NMF(rank, negatives=rule, tol=1e-9)
    assert_allclose(model.inverse_transform(model.fit_transform(X)), X, atol=0.02)


def test_the_selector_keeps_the_planted_genes():
    X, y = tumours()
    selector = GeneSelector(15, criterion="s2n").set_output(transform="pandas")
    assert selector.fit_transform(X, y).equals(X.iloc[:, :15])
    assert_array_equal(selector.scores_, gi.rank_genes(X.T, y, "s2n").scores)


def test_a_pipeline_in_a_grid_search():
    pipeline = make_pipeline(GeneSelector(15), NMF(3), SVC()).set_output(transform="pandas")
    grid = {"nmf__n_components": [1, 3], "nmf__max_iter": [50], "geneselector__keep": [0.8, 1]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(*tumours())
    assert search.best_params_["nmf__n_components"] == 3
    assert search.best_score_ == 1


def test_the_classifier_is_that_of_classify_and_can_be_tuned():
    X, y = tumours()
    model = TumorClassifier().fit(X[:30], y[:30])
    assert model.score(X[30:], y[30:]) == 1
    final = gi.classify(X[:30].T, y[:30], folds=2, repeats=1).classifier
    assert_array_equal(model.classifier_.model.coefficients, final.model.coefficients)
    search = GridSearchCV(TumorClassifier(15, 3), {"cost": [1e-6, 1]}, cv=2).fit(X[:31], y[:31])
    assert search.best_params_ == {"cost": 1}


def test_options_are_parameters():
    assert clone(NMF(method="gnmf", smoothing=2.0)).get_params()["smoothing"] == 2
    assert repr(TumorClassifier(cost=3)) == "TumorClassifier(cost=3)"
    with pytest.raises(TypeError, match="smoothin"):
        NMF(smoothin=2)
    with pytest.raises(gi.InputError, match="smoothing is not an option of method 'hals'"):
        NMF(2, smoothing=2).fit(tumours()[0])


def test_errors_speak_of_the_users_rows_and_columns():
    X = np.ones((3, 5))
    X[1, 4] = -2
    with pytest.raises(gi.InputError, match="column 4, row 1 is -2"):
        NMF(1).fit(X)
    with pytest.raises(gi.InputError, match="n_components must be at most 3"):
        NMF(4).fit(abs(X))
    with pytest.raises(gi.InputError, match=r"'b' \(row 2\) has only one sample"):
        TumorClassifier().fit(X, list("aab"))
