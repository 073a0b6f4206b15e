"""`impute` returns the kind of object that it was given."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import geneimpute as gi
from references.datasets import synthetic

pl = pytest.importorskip("polars")
anndata = pytest.importorskip("anndata")

X = synthetic(60, 5)
EXPECTED = gi.impute(X, "knn")
GENES, SAMPLES = [f"g{row}" for row in range(60)], list("abcde")


@pytest.mark.parametrize("gap", ["null", "nan"])
def test_polars_keeps_its_other_columns_in_place(gap):
    frame = pl.DataFrame(X, SAMPLES, orient="row", nan_to_null=gap == "null")
    frame = frame.select(pl.Series("gene", GENES), "a", "b", pl.lit(5).alias("Length"), *"cde")
    filled = gi.impute(frame, "knn")
    assert filled.schema == frame.schema
    assert filled.drop(SAMPLES).equals(frame.drop(SAMPLES))
    assert np.array_equal(filled.select(SAMPLES).to_numpy(), EXPECTED)


def test_polars_float32_and_errors():
    frame = pl.DataFrame(X.astype(np.float32), SAMPLES, orient="row")
    assert set(gi.impute(frame, "mean").dtypes) == {pl.Float32}
    text = pl.DataFrame({"gene": ["x", "y", "z"], "a": ["1", "high", "2"], "b": [1, None, 2]})
    with pytest.raises(gi.InputError, match="gene 'y', sample 'a' holds 'high'"):
        gi.impute(text)
    with pytest.raises(gi.InputError, match="collect"):
        gi.impute(frame.lazy())


def annotated(values):
    obs = pd.DataFrame({"group": list("xxyyy")}, SAMPLES)
    return anndata.AnnData(values, obs, pd.DataFrame(index=GENES), layers={"log": X.T + 0})


def test_anndata_has_samples_in_rows_and_is_not_changed():
    data = annotated(X.T.copy())
    filled = gi.impute(data, "knn", groups=data.obs.group)
    assert np.array_equal(filled.X, EXPECTED.T)
    assert filled.obs.equals(data.obs)
    assert np.isnan(data.X).any()
    assert np.isnan(filled.layers["log"]).any()


def test_an_anndata_layer_a_view_and_a_backed_file(tmp_path):
    data = annotated(np.ones((5, 60), np.int32))
    filled = gi.impute(data, "knn", layer="log")
    assert np.array_equal(filled.layers["log"], EXPECTED.T)
    assert (filled.X == 1).all()
    with pytest.raises(gi.InputError, match=r"one of the layers \(log\), not 'raw'"):
        gi.impute(data, layer="raw")
    data = annotated(X.T.copy())
    assert np.array_equal(gi.impute(data[:, :40], "knn").X, gi.impute(X[:40], "knn").T)
    data.write_h5ad(tmp_path / "x.h5ad")
    backed = anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")
    assert np.array_equal(gi.impute(backed, "knn").X, EXPECTED.T)


def test_the_zeros_of_a_sparse_matrix_are_observed():
    values = np.where(np.nanmedian(X) > X, 0, X)
    filled = gi.impute(annotated(sparse.csr_matrix(values.T)), "knn")
    assert filled.X.format == "csr"
    assert np.array_equal(filled.X.toarray().T, gi.impute(values, "knn"))


@pytest.mark.parametrize("unstored", [0.0, np.nan])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_frame_of_sparse_columns(dtype, unstored):
    frame = pd.DataFrame([[0, 4, np.nan], [1, 0, 3]], dtype=dtype)
    filled = gi.impute(frame.astype(pd.SparseDtype(dtype, unstored)), "mean")
    pd.testing.assert_frame_equal(filled, frame.fillna(2))


def test_an_anndata_s_raw_part_is_named():
    data = pytest.importorskip("anndata").AnnData(np.eye(3))
    data.raw = data
    for function in (gi.impute, lambda raw: gi.nmf(raw, 2)):
        with pytest.raises(gi.InputError, match=r"call to_adata\(\)"):
            function(data.raw)
