"""Sparse input, and the penalties."""

import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import kl_div

import geneimpute as gi
from geneimpute.core.runtime import running
from geneimpute.factor import solvers
from geneimpute.factor.sparse import with_rows
from geneimpute.factor.start import merged
from geneimpute.factor.target import Target
from references import factorisation as reference

METHODS = ["hals", "mu", "kl"]
pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.errors.ConvergenceWarning")


def counts(genes=90, samples=70, rank=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.poisson(4 * rng.random((genes, rank)) ** 4 @ rng.random((rank, samples)) ** 3)
    x[0] += 1
    return x.astype(float)


def relative(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 2e-4)])
@pytest.mark.parametrize("method", ["mu", "kl"])
def test_iterates_follow_the_reference(isa, method, dtype, tolerance):
    for genes, samples, rank in [(2, 2, 1), (33, 7, 3), (70, 131, 11), (150, 140, 70)]:
        x = counts(genes, samples)
        w, h = reference.random_start(x, rank)
        given = sparse.csr_array(x.astype(dtype))
        fit = gi.nmf(given, rank, method, start=(w, h), max_iter=6, tol=0)
        # Sparse data has H updated first.
        step = getattr(reference, f"weighted_{method}")
        model = np.matmul(*step(x.T, np.ones(x.T.shape), h.T, w.T, 6)).T
        assert fit.W.dtype == fit.H.dtype == dtype
        assert relative(fit.W @ fit.H, model) < tolerance
        cells = (x - model) ** 2 if method == "mu" else kl_div(x, model)
        assert_allclose(fit.loss, cells.sum(), rtol=10 * tolerance, atol=tolerance * x.sum())


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("scale", [1, 1e-6])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.7, 0), (0.3, 2)])
def test_hals_reaches_a_stationary_point_of_the_stated_loss(isa, form, scale, l1, l2):
    x = counts()
    fit = gi.nmf(form(x * scale), 3, l1=l1 * scale**1.5, l2=l2 * scale, tol=1e-13)
    w, h = fit.W, fit.H / scale
    # The result has unit columns; the optimum has the scales that cost least.
    sizes = np.linalg.norm(h, axis=1) ** 0.5
    for _ in range(100 * (l1 > 0)):
        of_w = l1 * w.sum(0) * sizes + l2 * sizes**2
        of_h = l1 * h.sum(1) / sizes + l2 * (h**2).sum(1) / sizes**2
        sizes *= (of_h / of_w) ** 0.25
    w, h = w * sizes, h / sizes[:, None]
    miss = w @ h - x
    for factor, slope in ((w, miss @ h.T), (h, w.T @ miss)):
        assert np.abs(np.minimum(factor, slope + l1 + l2 * factor)).max() < 2e-3
    penalty = sum(2 * l1 * f.sum() + l2 * (f**2).sum() for f in (w, h))
    assert_allclose(fit.loss / scale**2, (miss**2).sum() + penalty, rtol=1e-7)


@pytest.mark.parametrize(("method", "loss"), [("mu", "frobenius"), ("kl", "kullback-leibler")])
def test_penalised_updates_follow_scikit_learn(isa, method, loss):
    peer = pytest.importorskip("sklearn.decomposition").non_negative_factorization
    x = counts()
    w, h = reference.random_start(x, 4)
    sizes = np.sqrt(np.linalg.norm(h, axis=1) / np.linalg.norm(w, axis=0))
    w, h = w * sizes, h / sizes[:, None]
    shared = {"start": (w, h), "l1": 0.5, "l2": 1.5, "max_iter": 8, "tol": 0}
    dense = gi.nmf(x, 4, method, **shared)
    turned = gi.nmf(sparse.csr_array(x.T), 4, method, **shared | {"start": (h.T, w.T)})
    w, h, _ = peer(
        x, w.copy(), h.copy(), 4, init="custom", solver="mu", beta_loss=loss, max_iter=8, tol=0,
        alpha_W=2 / x.shape[1], alpha_H=2 / len(x), l1_ratio=0.25,
    )  # fmt: skip
    assert max(relative(dense.W @ dense.H, w @ h), relative((turned.W @ turned.H).T, w @ h)) < 1e-9
    penalty = sum(f.sum() + 1.5 * (f**2).sum() for f in (w, h))
    whole = ((x - w @ h) ** 2).sum() + penalty, kl_div(x, w @ h).sum() + penalty / 2
    assert_allclose([dense.loss, turned.loss], whole[method == "kl"], rtol=1e-8)


def test_too_strong_a_penalty_is_reported():
    with pytest.warns(gi.FallbackWarning, match="lower l1"):
        gi.nmf(sparse.csr_array(counts()), 2, l1=1e6)


@pytest.mark.parametrize("method", METHODS)
def test_threads_do_not_change_a_bit(method):
    x = sparse.csc_array(counts(400, 700).astype("f4"))
    one, three = (gi.nmf(x, 4, method, max_iter=22, threads=threads) for threads in (1, 3))
    for part in ("W", "H", "loss_history"):
        assert_array_equal(getattr(one, part), getattr(three, part))
    assert (np.diff(one.loss_history) <= 0).all()


def test_every_way_of_storing_gives_the_same_fit_and_is_left_alone():
    x = counts()
    plain = sparse.csc_array(x)
    expected = gi.nmf(plain, 3)
    halves = np.repeat(plain.data / 2, 2), np.repeat(plain.indices, 2), 2 * plain.indptr
    flipped = sparse.csc_array(x[::-1])
    backward = flipped.data, len(x) - 1 - flipped.indices.astype("i8"), flipped.indptr.astype("i8")
    for form in (
        *(sparse.csc_array(parts, x.shape) for parts in (halves, backward)),
        sparse.csr_matrix(x.astype("u2")),
        sparse.coo_array(x),
    ):
        before = form.data.copy()
        fit = gi.nmf(form, 3)
        assert_allclose(fit.loss, ((x - expected.W @ expected.H) ** 2).sum(), rtol=1e-6)
        assert_array_equal(form.data, before)


@pytest.mark.filterwarnings("ignore::geneimpute.errors.FallbackWarning")
@pytest.mark.parametrize("method", METHODS)
def test_degenerate_matrices(method):
    one_cell = np.zeros((30, 20))
    one_cell[3, 4] = 1e30
    for x, rank in [(np.ones((9, 4)), 3), ([[1, 2, 3]], 1), (np.eye(4), 3), (one_cell, 3)]:
        for dtype in ("f4", "f8"):
            fit = gi.nmf(sparse.csr_array(np.array(x, dtype)), rank, method)
            assert np.isfinite(fit.H).all()
            assert min(fit.W.min(), fit.H.min()) >= 0
            if method == "hals" and np.linalg.matrix_rank(x) <= rank:
                assert relative(fit.W.astype("f8") @ fit.H, np.array(x)) < 2e-3


def test_a_split_metagene_is_merged_without_loss():
    w, h = reference.random_start(counts(), 3)
    split = np.column_stack([w, w[:, 0]]), np.vstack([h[0] * 0.3, h[1:], h[0] * 0.7])
    assert_allclose(np.matmul(*merged(*split, 3)), w @ h, rtol=1e-6)


def test_clear_programmes_need_no_exchange_and_few_iterations():
    rng = np.random.default_rng(0)
    own = rng.integers(5, size=(400, 1)) == rng.integers(5, size=600)
    x = sparse.csc_array(rng.poisson(np.where(own, 3, 0.02)).astype(float))
    fit = gi.nmf(x, 5)
    assert fit.converged
    assert fit.iterations <= 10
    assert_allclose(fit.loss, gi.nmf(x, 5, tol=0, max_iter=200).loss, rtol=1e-5)


def test_exchanges_leave_a_local_minimum():
    blocks = [np.full((10, 10), value) for value in (5.0, 4, 3, 1)]
    x = sparse.block_diag(blocks, "csc")
    start = np.eye(4)[:, 1:].repeat(10, axis=0)
    assert_allclose(gi.nmf(x, 3, start=(start, start.T), tol=0, max_iter=50).loss, 2500)
    assert_allclose(gi.nmf(x, 3, start=(start, start.T)).loss, 100)


@pytest.mark.parametrize("method", ["hals", "kl"])
def test_anndata_layers_projection_and_annotation(method):
    anndata = pytest.importorskip("anndata")
    x = pd.DataFrame(counts()).add_prefix("c").add_prefix("g", axis=0)
    data = anndata.AnnData(-x.T, layers={"counts": sparse.csr_matrix(x.T)})
    fit = gi.nmf(data, 3, method, layer="counts")
    assert fit.H.columns.equals(x.columns)
    assert_allclose(fit.project(data[:, ::-1], layer="counts"), fit.project(x), atol=1e-8)
    with pytest.warns(UserWarning, match="lacks 5"):
        ours, dense = fit.project(data[:, :-5], layer="counts"), fit.project(x[:-5])
    assert_allclose(ours, dense, atol=1e-8)
    fit.annotate(data)
    assert_array_equal(data.obsm["X_nmf"], fit.H.T)
    assert_array_equal(data.varm["nmf"], fit.W)
    with pytest.raises(gi.InputError, match="cells of the fit, in their order"):
        fit.annotate(data[::-1].copy())
    with pytest.raises(gi.InputError, match="layer must name one of the layers"):
        gi.nmf(data, 3, layer="raw")


@pytest.mark.filterwarnings("ignore::geneimpute.errors.FallbackWarning")
def test_nothing_is_made_dense():
    estimator = pytest.importorskip("geneimpute.sklearn").NMF
    x = sparse.random(5000, 8000, 0.001, "csr", random_state=np.random.default_rng(0))
    tracemalloc.start()
    gi.nmf(x, 2, "kl", max_iter=2).project(x)
    estimator(2, max_iter=2).fit_transform(x)
    gi.choose_rank(x, [2], runs=0, repeats=1, max_iter=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 8000 * 8 / 8


def test_the_rank_of_sparse_counts_is_found_and_permuted_ones_have_none():
    x = counts(300, 200)
    for given, rank in ((x, 3), (np.random.default_rng(0).permuted(x, axis=1), 1)):
        choice = gi.choose_rank(sparse.csr_array(given), range(2, 6), runs=2, repeats=4)
        assert choice.rank == rank
        assert choice.consensus[3].stable == (rank == 3)


def test_what_needs_dense_data_says_how_much():
    x = counts()
    with pytest.warns(gi.FallbackWarning, match="gnmf takes dense data.* 1 MB"):
        assert gi.nmf(sparse.csr_array(x), 2, "gnmf").loss == gi.nmf(x, 2, "gnmf").loss
    x[3, 4] = np.nan
    with pytest.warns(gi.FallbackWarning, match="gaps"):
        assert gi.nmf(sparse.csr_array(x), 2).loss == gi.nmf(x, 2).loss
    with pytest.raises(MemoryError, match=r"mrcnmf takes dense data, which needs about [\d,.]+ GB"):
        gi.nmf(sparse.eye(10**6), 2, "mrcnmf")


def test_wrong_sparse_input_is_named():
    for value, message in ((-1, "is -1: Negative"), (np.inf, "is inf")):
        x = counts()
        x[5, 7] = value
        with pytest.raises(gi.InputError, match=f"row 5, column 7 {message}"):
            gi.nmf(sparse.csr_array(x), 2)
    damaged = sparse.csr_array(counts())
    damaged.indices[9] = 70
    for x, message in (
        (damaged, "damaged"),
        (sparse.csr_array((4, 5)), "nothing to factorise"),
        (sparse.csr_array((0, 5)), "empty"),
    ):
        with pytest.raises(gi.InputError, match=message):
            gi.nmf(x, 2)


def test_exchanges_hold_no_more_than_two_fits(monkeypatch):
    alive, most, make = weakref.WeakSet(), [], Target.sweeps

    class Counted:
        def __init__(self, *arguments):
            self.sweeps = make(*arguments)
            alive.add(self)
            most.append(len(alive))

        def __getattr__(self, name):
            return getattr(self.sweeps, name)

    monkeypatch.setattr(Target, "sweeps", lambda *arguments: Counted(*arguments))
    monkeypatch.setattr(solvers, "EXCHANGE_GAIN", -np.inf)
    gi.nmf(sparse.random(200, 300, 0.1, "csc", random_state=0), 6)
    assert len(most) == 1 + 2 * solvers.MOST_EXCHANGES
    assert max(most) == 2


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rows", [[], [89], [40, 3, 7], range(90)])
def test_rows_are_taken_as_scipy_takes_them(dtype, rows):
    x, rows = counts().astype(dtype), np.array(rows, np.intp)
    taken = with_rows(sparse.csc_array(x), rows)
    assert taken.dtype == dtype
    assert_array_equal(taken.toarray(), x[rows])


@pytest.mark.parametrize("scale", [1, 1e200])
def test_a_sparse_target_knows_its_squares_and_its_zero_samples(scale):
    x = counts(400, 700)
    x[:, [0, 5, 699]] = 0
    with running(2) as run:
        target = Target(sparse.csc_array(x * scale), run)
    assert_allclose(target.squares, np.sum(np.ldexp(x * scale, -target.exponent) ** 2))
    assert np.flatnonzero(target.zero_samples).tolist() == [0, 5, 699]
