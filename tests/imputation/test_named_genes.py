"""`genes=` fills those genes as a whole run would, and leaves the rest alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute.errors import OptionError
from references.datasets import synthetic

ROWS = [0, 3, 11]


def expected(X, rows, method="auto"):
    result = X.copy()
    result[rows] = gi.impute(X, method)[rows]
    return result


@pytest.mark.parametrize("method", ["auto", "gaussian", "knn", "mean"])
@pytest.mark.parametrize("shape", [(1300, 12), (12, 700)])
def test_named_genes_get_a_whole_runs_fills(method, shape):
    X = synthetic(*shape, missing=0.25)
    filled, report = gi.impute(X, method, genes=ROWS, return_report=True)
    assert_allclose(filled, expected(X, ROWS, method), atol=1e-5)
    assert_array_equal(report.filled, np.isnan(X) & ~np.isnan(filled))
    if method == "auto":
        assert report.details["random_cells"] == np.isnan(X[ROWS]).sum()


@pytest.mark.parametrize("shape", [(1300, 12), (12, 700)])
def test_on_disk_and_in_dask(shape):
    X, rows = synthetic(*shape, missing=0.25), [2, shape[0] - 1]
    out, errors = np.empty_like(X), np.empty_like(X)
    facts = gi.impute_blocks(X, out, errors=errors, genes=rows)
    assert_allclose(out, expected(X, rows), atol=1e-5)
    assert_array_equal(errors > 0, np.isnan(X) & ~np.isnan(out))
    assert facts["filled_cells"] == np.isnan(X[rows]).sum()
    da = pytest.importorskip("dask.array")
    lazy, report = gi.impute(da.from_array(X, 512), genes=rows, return_report=True)
    assert_array_equal(lazy.compute(), out)
    assert report.filled.sum().compute() == facts["filled_cells"]


def test_names_numbers_and_masks_mean_the_same_rows():
    frame = pd.DataFrame(synthetic(40, 8, missing=0.3), [f"cg{row}" for row in range(40)])
    wanted = expected(frame.to_numpy(), ROWS, "mean")
    for genes in ["cg11", "cg0", "cg3"], frame.index[ROWS], np.isin(range(40), ROWS), set(ROWS):
        assert_array_equal(gi.impute(frame, "mean", genes=genes), wanted)
    assert_array_equal(gi.impute(frame, "mean", genes="cg3").iloc[3], wanted[3])
    # Entrez identifiers are names, not rows.
    frame.index = range(39, -1, -1)
    assert_array_equal(gi.impute(frame, "mean", genes=[39, 36, 28]), wanted)


def test_only_a_named_empty_gene_is_filled_and_warned_of():
    X = synthetic(100, 8)
    X[[1, 2]] = np.nan
    with pytest.warns(gi.FallbackWarning, match=r"1 gene\(s\).*row 2"):
        filled, report = gi.impute(X, genes=[2], return_report=True)
    assert np.isnan(filled[1]).all()
    assert_allclose(filled[2], np.nanmean(X, axis=0))
    assert np.flatnonzero(report.fallback.any(axis=1)).tolist() == [2]


def test_a_gene_without_gaps_leaves_nothing_to_do():
    X = synthetic(100, 8)
    assert_array_equal(gi.impute(X, genes=[np.isnan(X).sum(axis=1).argmin()]), X)


@pytest.mark.parametrize(
    ("genes", "message"),
    [
        (["a", "TP53"], "1 that the matrix lacks: 'TP53'"),
        ([3], "rows from 0 to 2, not 3"),
        ([], "names no gene"),
        ([True, False], "mask of 2 entries, for 3 genes"),
    ],
)
def test_wrong_genes_are_refused(genes, message):
    with pytest.raises(OptionError, match=message):
        gi.impute(pd.DataFrame(synthetic(3, 4), list("abc")), genes=genes)
