"""What every imputation method must do. A new method inherits these by joining the table."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute.imputation.table import METHODS
from geneimpute.options import declared_options
from references.datasets import hide, nrmse, synthetic

_ = np.nan
# These ignore the other genes, or assume that every gap is a low value.
NOT_PREDICTIVE = {"zero", "mean", "downshift", "minprob", "qrilc", "halfmin"}
PREDICTIVE = [name for name in METHODS if name not in NOT_PREDICTIVE]

pytestmark = pytest.mark.filterwarnings(
    "ignore::geneimpute.FallbackWarning", "ignore::geneimpute.ConvergenceWarning"
)


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


def small(seed=0):
    return synthetic(120, 12, seed=seed)


def assert_completes(X, filled):
    observed = ~np.isnan(X)
    assert filled.shape == X.shape
    assert filled.dtype == X.dtype
    assert np.isfinite(filled).all()
    assert filled[observed].tobytes() == X[observed].tobytes()


def assert_sensible(X, filled):
    assert_completes(X, filled)
    reach = np.nanmax(X) - np.nanmin(X) + 1e-9 * np.nanmax(np.abs(X))
    assert filled.min() >= min(np.nanmin(X) - 2 * reach, 0)
    assert filled.max() <= max(np.nanmax(X) + 2 * reach, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_observed_cells_and_the_input_are_kept(method, dtype, isa):
    X = small().astype(dtype)
    X[0, 0] = -0.0
    before = X.tobytes()
    assert_completes(X, gi.impute(X, method))
    assert X.tobytes() == before


@pytest.mark.parametrize("method", PREDICTIVE)
def test_fills_beat_the_gene_mean(method, isa):
    truth = synthetic(400, 20, missing=0)
    X, hidden = hide(truth)
    assert nrmse(gi.impute(X, method), truth, hidden) < 0.75 * nrmse(
        gi.impute(X, "mean"), truth, hidden
    )


def test_a_complete_matrix_comes_back_as_a_copy(method):
    X = synthetic(9, 4, missing=0)
    filled = gi.impute(X, method)
    assert_array_equal(filled, X)
    assert not np.shares_memory(filled, X)


def test_an_empty_gene_and_sample_keep_their_place_and_are_named(method):
    frame = pd.DataFrame(small()).add_prefix("s").add_prefix("g", axis=0)
    frame.loc["g7"] = frame["s3"] = _
    with pytest.warns(gi.FallbackWarning) as caught:
        filled, report = gi.impute(frame, method, return_report=True)
    assert "'g7'" in str(caught[0].message)
    assert "'s3'" in str(caught[1].message)
    assert filled.index.equals(frame.index)
    assert filled.columns.equals(frame.columns)
    assert_completes(frame.to_numpy(), filled.to_numpy())
    assert report.fallback[7].all()
    assert report.fallback[:, 3].all()
    assert_array_equal(report.filled, frame.isna())
    if method in ("downshift", "minprob", "qrilc", "halfmin"):
        assert (filled.loc["g7"] < frame.quantile(0.1)).drop("s3").all()
    elif method != "zero":
        assert_allclose(filled.loc["g7"].drop("s3"), frame.mean().drop("s3"))
    if method != "zero":
        assert_allclose(filled["s3"].drop("g7"), frame.mean(axis=1).drop("g7"))


@pytest.mark.parametrize("shape", [(1, 4), (4, 1)])
def test_one_row_or_column_is_filled_with_its_mean(method, shape):
    with pytest.warns(gi.FallbackWarning):
        filled, report = gi.impute(np.reshape([1, _, 2, 6], shape), method, return_report=True)
    assert filled.ravel().tolist() == [1, 0 if method == "zero" else 3, 2, 6]
    assert report.fallback.sum() == 1


def awkward_matrices():
    rng = np.random.default_rng(3)
    every_gene = small()
    every_gene[np.arange(120), np.arange(120) % 12] = _
    one_value = small()
    one_value[:30, 1:] = _
    one_value[:30, 0] = 1
    constant = np.where(np.isnan(small()), _, 2.5)
    outlier = small()
    outlier[5, 5] = 1e9
    yield from {
        "every gene has a gap": every_gene,
        "genes with one value": one_value,
        "all equal": constant,
        "all zero": constant * 0,
        "rank one": np.outer(rng.normal(size=120), rng.normal(size=12)) + 0 * constant,
        "a huge outlier": outlier,
        "huge": small() * 1e90,
        "minute": small() * 1e-90,
        "fewer genes than samples": synthetic(7, 60),
        "no shared column": np.where(np.eye(5), np.arange(5.0), _),
        "two by two": np.array([[1, _], [3, 4]]),
        "mostly missing": synthetic(150, 10, missing=0.8),
    }.items()


@pytest.mark.parametrize("X", [pytest.param(X, id=name) for name, X in awkward_matrices()])
def test_awkward_matrices_get_sensible_fills(method, X):
    if method == "halfmin" and np.nanmax(np.abs(X)) < 1e-9:
        pytest.skip("halving takes 1 from a log, however small it is")
    assert_sensible(X, gi.impute(X, method))


def test_random_tiny_matrices_get_sensible_fills(method):
    rng = np.random.default_rng(0)
    for _trial in range(40):
        X = rng.integers(-2, 5, rng.integers(2, 7, 2)).astype(float)
        X.ravel()[1:][rng.random(X.size - 1) < 0.3] = _
        assert_sensible(X, gi.impute(X, method))


def test_a_tall_narrow_matrix_with_many_gaps(method):
    X = synthetic(20_000, 6, missing=0.4)
    assert_sensible(X, gi.impute(X, method))


@pytest.mark.parametrize("method", PREDICTIVE)
def test_constant_genes_and_duplicates_stay_accurate(method):
    truth = synthetic(150, 10, missing=0)
    truth[:10] = 1.0
    truth = np.tile(truth, (2, 2))
    X, hidden = hide(truth)
    assert nrmse(gi.impute(X, method), truth, hidden) < 0.65


def test_k_may_exceed_the_number_of_genes(method):
    if "k" not in declared_options(METHODS[method].options):
        pytest.skip("it has no k")
    assert_sensible(small(), gi.impute(small(), method, k=10**9))


@pytest.mark.parametrize("method", ["mean", "zero", "knn"])
def test_fills_follow_reordered_genes(method):
    X = synthetic(700, 12)
    order = np.random.default_rng(0).permutation(len(X))
    assert_allclose(gi.impute(X[order], method), gi.impute(X, method)[order], atol=1e-12)


def test_fills_keep_to_the_evident_range(method):
    proportions = np.clip(0.5 + small() / 3, 0, 1)
    filled = gi.impute(proportions, method)
    assert 0 <= filled.min() <= filled.max() <= 1
    assert gi.impute(np.clip(small(), 0, None), method).min() >= 0


def test_every_layout_gives_the_plain_result(method, tmp_path):
    X = np.round(small() * 10)
    gaps = np.isnan(X)
    expected = gi.impute(X, method)
    read_only = X.copy()
    read_only.flags.writeable = False
    np.save(tmp_path / "X.npy", X)
    for variant in (
        read_only,
        np.repeat(X, 2, axis=1)[:, ::2],
        np.asfortranarray(X),
        X.astype(">f8"),
        X.tolist(),
        np.ma.masked_array(np.where(gaps, 99, X).astype(int), gaps),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        pd.DataFrame(X).astype("Int64"),
        pd.DataFrame(X).astype("Float64"),
        pd.DataFrame(X).astype(object).where(~gaps, None),
    ):
        assert_array_equal(np.asarray(gi.impute(variant, method)), expected)


def test_threads_do_not_change_a_byte(method):
    X = np.round(synthetic(1100, 14), 1)
    assert len({gi.impute(X, method, threads=count).tobytes() for count in (1, 2, 3, 48)}) == 1


def test_an_iteration_limit_is_reported(method):
    if "max_iter" not in declared_options(METHODS[method].options):
        pytest.skip("it does not iterate")
    with pytest.warns(gi.ConvergenceWarning, match="max_iter"):
        report = gi.impute(synthetic(200, 12, 0.4), method, max_iter=1, return_report=True)[1]
    assert not report.converged


def test_the_report_can_repeat_the_run(method):
    filled, report = gi.impute(small(), method, seed=5, return_report=True)
    assert (report.method, report.seed) == (method, 5)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        again = gi.impute(small(), method, seed=5, **report.parameters)
    assert_array_equal(again, filled)


FRAME = pd.DataFrame({"a": [1, 2.0], "b": [_, 4.0]}, index=["g1", "g2"])


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (FRAME.replace(4, np.inf), {}, "gene 'g2', sample 'b' is inf"),
        ([[1, _], [-np.inf, 2]], {}, "row 1, column 0 is -inf"),
        (FRAME.assign(b=["1", "high"]), {}, "gene 'g2', sample 'b' holds 'high'"),
        (np.empty((0, 3)), {}, "empty: 0 genes x 3 samples"),
        (np.full((3, 3), _), {}, "every value is missing"),
        ([1, _, 3], {}, "1-dimensional"),
        ([[1, 2], [3]], {}, "differ in length"),
        (np.ones((2, 2), complex), {}, "not real numbers"),
        ([[1e200, _], [1, 2]], {}, "rescale"),
        (FRAME, {"neighbors": 3}, "neighbors is not an option"),
        (FRAME, {"threads": 0}, "threads must be a whole number, at least 1"),
        (FRAME, {"seed": -1}, "seed must be"),
        (FRAME, {"groups": ["x"]}, "1 labels for 2 samples"),
    ],
)
def test_bad_input_names_its_cause(method, X, options, message):
    with pytest.raises(gi.InputError, match=message):
        gi.impute(X, method, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "knm"}, "method must be one of .*knn"),
        ({"method": "knn", "k": 0}, "k must be a whole number, at least 1, not 0"),
        ({"method": "knn", "k": 2.5}, "k must be a whole number"),
        ({"method": "knn", "k": True}, "k must be a whole number"),
        ({"method": "knn", "donors": "all"}, "one of cell, gene, complete"),
        ({"method": "mknn", "shrinkage": _}, "shrinkage must be a number"),
    ],
)
def test_a_wrong_option_lists_its_valid_values(options, message):
    with pytest.raises(gi.InputError, match=message):
        gi.impute(FRAME, **options)
