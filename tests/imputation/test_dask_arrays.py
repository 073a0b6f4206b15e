"""`impute` on Dask arrays, under the threaded scheduler. test_distributed.py uses a cluster."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from references.datasets import synthetic

da = pytest.importorskip("dask.array")
X = synthetic(1200, 10)


@pytest.mark.parametrize("method", ["auto", "gaussian", "knn"])
@pytest.mark.parametrize("chunks", [(500, 10), (1200, 3), ((700, 0, 500), (10,))])
def test_any_chunks_give_the_bytes_of_a_plain_array(method, chunks):
    given = da.from_array(X, chunks)
    filled = gi.impute(given, method, seed=3)
    assert filled.chunks == given.chunks
    assert filled.compute().tobytes() == gi.impute(X, method, seed=3).tobytes()


@pytest.mark.parametrize("turned", [False, True])
def test_the_report_is_that_of_a_plain_array(turned):
    values = np.where(X + 0.3 * synthetic(*X.shape, 0, seed=1) < -1.5, np.nan, X)
    values[5], values[:, 2] = np.nan, np.nan
    values = values.T if turned else values
    options = {"groups": np.arange(values.shape[1]) % 2, "standard_errors": True, "censored": True}
    with pytest.warns(gi.FallbackWarning):
        expected, wanted = gi.impute(values, return_report=True, **options)
    with pytest.warns(gi.FallbackWarning):
        filled, report = gi.impute(da.from_array(values, 300), return_report=True, **options)
    assert_allclose(filled, expected, rtol=1e-12)
    assert_array_equal(report.per_cell["standard_error"], wanted.per_cell["standard_error"])
    assert_array_equal(report.fallback, wanted.fallback)
    for cause in "random", "structural", "censored", "absent":
        del wanted.details[f"{cause}_cells"]  # only filling every chunk would count them
    assert report.to_dict() == wanted.to_dict()


def test_single_precision_masks_and_unknown_sizes():
    single = X.astype(np.float32)
    masked = np.ma.array(np.nan_to_num(single), mask=np.isnan(single))
    chunked = da.from_array(single, (500, 10))
    for given in (da.from_array(masked, 500, asarray=False), chunked[da.ones(1200, dtype=bool)]):
        filled, report = gi.impute(given, return_report=True)
        assert filled.compute().tobytes() == gi.impute(single).tobytes()
        assert_array_equal(report.filled, np.isnan(X))


def test_a_complete_array_comes_back_unchanged():
    complete = np.nan_to_num(X)
    assert_array_equal(gi.impute(da.from_array(complete, 500)), complete)


def test_bad_input_is_named_at_the_call():
    bad = X.copy()
    bad[777, 4] = np.inf
    for given, message in (
        (bad, "777.*4.* is inf"),
        (np.full((9, 3), np.nan), "every value is missing"),
        (np.ones(9), r"shape \(9,\)"),
    ):
        with pytest.raises(gi.InputError, match=message):
            gi.impute(da.from_array(given, 500))


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("dtype", "mark", "missing"), [(np.float32, -9.99, -9.99), (np.int32, -(2**31), None)]
)
def test_the_report_marks_every_cell_that_was_filled(dtype, mark, missing, turned):
    """float32 rounds the code, and the lowest int32 is R's NA."""
    gaps = np.isnan(X.T if turned else X)
    values = np.where(gaps, mark, 9 * (X.T if turned else X)).astype(dtype)
    _, report = gi.impute(da.from_array(values, 500), missing=missing, return_report=True)
    assert_array_equal(report.filled.compute(), gaps)


def test_it_can_be_the_source_of_impute_blocks():
    out = np.empty_like(X)
    gi.impute_blocks(da.from_array(X, (500, 4)), out)
    assert_array_equal(out, gi.impute(X))


def test_the_zeros_of_sparse_counts_are_refused_as_in_memory():
    counts = np.random.default_rng(0).poisson(0.4, (600, 12)).astype(float)
    with pytest.raises(gi.InputError, match="cannot be 0 for sparse counts"):
        gi.impute(da.from_array(counts), missing=0, units="counts")
