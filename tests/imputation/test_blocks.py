"""Filling a matrix on disk, a block at a time."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute.core.runtime import running
from geneimpute.imputation.gaussian import plan
from geneimpute.imputation.gaussian.method import fit_in_memory
from geneimpute.imputation.problem import Problem
from references.datasets import synthetic

pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a small matrix is sampled, and split."""
    monkeypatch.setattr(plan, "BLOCK_CELLS", 4000)
    monkeypatch.setattr(plan, "MOST_SAMPLED_GENES", 1100)


def censored():
    rng = np.random.default_rng(0)
    X = rng.normal(21, 2, (1900, 1)) + rng.normal(0, 0.4, (1900, 8))
    X[X < 19] = np.nan
    X[200:1100] = np.nan
    return X


MATRICES = {
    "tall": synthetic(1900, 11),
    "wide": synthetic(11, 1900),
    "float32": synthetic(1900, 11).astype(np.float32),
    "raw": np.exp(synthetic(1900, 11)),
    "censored, with blocks of empty genes": censored(),
    "censored and wide": censored().T,
    "complete": synthetic(1900, 11, missing=0),
    "gaps in one block only": np.vstack([synthetic(1800, 11, missing=0), synthetic(50, 11)]),
}


@pytest.mark.parametrize("method", ["auto", "gaussian"])
@pytest.mark.parametrize("name", MATRICES)
def test_blocks_give_the_bytes_of_a_run_in_memory(name, method, small_blocks):
    X = MATRICES[name]
    expected, report = gi.impute(X, method, standard_errors=True, return_report=True)
    out, errors = np.empty_like(X), np.empty(X.shape)
    facts = gi.impute_blocks(X, out, method, errors=errors)
    assert_array_equal(out, expected)
    assert_array_equal(errors, report.per_cell.get("standard_error", np.nan))
    assert facts == report.to_dict()


def test_empty_genes_and_samples_get_means_and_are_named(small_blocks):
    X = synthetic(1900, 11)
    X[700] = X[:, 3] = np.nan
    out = np.empty_like(X)
    with pytest.warns(gi.FallbackWarning) as caught:
        gi.impute_blocks(X, out, groups=list("aaaaabbbbbb"))
    assert "row 700" in str(caught[0].message)
    assert "column 3" in str(caught[1].message)
    assert_allclose(out, gi.impute(X, groups=list("aaaaabbbbbb")), rtol=1e-12)


def fitted(values, run):
    return fit_in_memory(Problem(values, run), plan.AutoOptions(), True, 1)[0]


def test_a_model_pickles_and_fills_chunks_in_any_order(small_blocks):
    X = MATRICES["tall"]
    with running(1) as run:
        model = pickle.loads(pickle.dumps(fitted(X, run)))
        parts = [
            model.fill(X[a:b], a, run).values for a, b in [(1536, 1900), (512, 1536), (0, 512)]
        ]
    assert_array_equal(np.vstack(parts[::-1]), gi.impute(X))


@pytest.mark.parametrize("store", ["npy", "zarr", "h5py"])
def test_arrays_on_disk(store, tmp_path, small_blocks):
    X = MATRICES["tall"]

    def create(name):
        if store == "npy":
            return np.lib.format.open_memmap(tmp_path / name, "w+", X.dtype, X.shape)
        layout = {"shape": X.shape, "chunks": (50, 4), "dtype": X.dtype}
        if store == "zarr":
            return pytest.importorskip("zarr").open_array(tmp_path / name, mode="w", **layout)
        return pytest.importorskip("h5py").File(tmp_path / name, "w").create_dataset("X", **layout)

    source, out = create("in"), create("out")
    source[:] = X
    gi.impute_blocks(source, out, memory="200 MB")
    assert_array_equal(out[:], gi.impute(X))
    assert_array_equal(source[:], X)


def test_masked_cells_are_gaps(small_blocks):
    X = MATRICES["tall"]
    out = np.empty_like(X)
    gi.impute_blocks(np.ma.array(np.nan_to_num(X, nan=99), mask=np.isnan(X)), out)
    assert_array_equal(out, gi.impute(X))


def test_changes_to_a_copy_on_write_map_are_kept(tmp_path, small_blocks):
    np.save(tmp_path / "X.npy", synthetic(1900, 11, missing=0))
    source = np.load(tmp_path / "X.npy", mmap_mode="c")
    source[::7, 2] = np.nan
    assert gi.impute_blocks(source, np.empty(source.shape))["filled_cells"] == 272
    assert np.isnan(source[::7, 2]).all()


X = MATRICES["tall"]
INFINITE = X.copy()
INFINITE[801, 4] = np.inf


@pytest.mark.parametrize(
    ("source", "out", "options", "message"),
    [
        (X, None, {"memory": "1M"}, r"memory must be at least \d+ MB"),
        (X, None, {"memory": "lots"}, "a size such as 500M"),
        (X, None, {"method": "knn"}, "one of auto, gaussian"),
        (X, None, {"standard_errors": True}, "errors must be an array"),
        (X, np.zeros((3, 3)), {}, "the source's shape"),
        (X, np.zeros(X.shape, np.float32), {}, "need float64"),
        (X, X[:], {}, "the source itself"),
        (X[0], None, {}, "genes x samples"),
        (X * np.nan, None, {}, "every value is missing"),
        (INFINITE, None, {}, "gene '801', sample '4' is inf"),
        (INFINITE.T, None, {}, "gene '4', sample '801' is inf"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    source, out, options, message, small_blocks
):
    out = np.zeros(source.shape) if out is None else out
    before = out.tobytes()
    with pytest.raises(gi.InputError, match=message):
        gi.impute_blocks(source, out, **options)
    assert out.tobytes() == before


def test_a_pickled_model_offers_no_buffer_that_a_transport_could_misalign():
    with running(1) as run:
        model = fitted(X, run)
    apart = []
    copy = pickle.loads(pickle.dumps(model, 5, buffer_callback=apart.append))
    assert apart == []
    assert copy.fitted.precision.factor.cells.flags.aligned


def test_the_zeros_of_sparse_counts_are_refused_before_anything_is_written():
    counts = np.random.default_rng(0).poisson(0.4, (600, 12)).astype(float)
    out = np.full_like(counts, -1)
    with pytest.raises(gi.InputError, match="cannot be 0 for sparse counts"):
        gi.impute_blocks(counts, out, missing=0, units="counts")
    assert (out == -1).all()


def test_the_errors_may_lie_beside_the_fills_but_not_on_them():
    X, both = synthetic(200, 8), np.empty((200, 8, 2))
    with pytest.raises(gi.InputError, match="errors is the same array as"):
        gi.impute_blocks(X, both[..., 0], errors=both[..., 0])
    gi.impute_blocks(X, both[..., 0], errors=both[..., 1])
    assert_array_equal(both[..., 0], gi.impute(X))
