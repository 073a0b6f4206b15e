import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from scipy.special import kl_div

import geneimpute as gi
from geneimpute.core.runtime import running
from geneimpute.factor import regularised
from geneimpute.factor.projection import least_squares
from references import factorisation as reference

METHODS = ["hals", "mu", "kl", "gnmf", "mrcnmf"]
SHAPES = [(2, 2, 1), (33, 7, 3), (70, 131, 7), (700, 41, 13), (1100, 66, 20)]
pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.errors.ConvergenceWarning")


def low_rank(genes=200, samples=30, rank=3, noise=0.0, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((genes, rank)) @ rng.random((rank, samples))
    x = np.abs(x * (1 + noise * rng.normal(size=x.shape)))
    x[rng.random(x.shape) < missing] = np.nan
    return x


def named(x):
    return pd.DataFrame(x, [f"g{i}" for i in range(len(x))], [f"s{j}" for j in range(x.shape[1])])


def relative(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.mark.parametrize(
    ("method", "options", "h"),
    [
        ("mu", {}, [0.827586, 1.172414]),
        ("kl", {}, [0.8, 1.2]),
        ("gnmf", {"smoothing": 1}, [0.838710, 1.161290]),
    ],
)
def test_one_iteration_worked_by_hand(isa, method, options, h):
    start = np.ones((2, 1)), np.ones((1, 2))
    fit = gi.nmf([[1, 2], [3, 4]], 1, method, start=start, max_iter=1, **options)
    assert_allclose(fit.W @ fit.H, np.outer([1.5, 3.5], h), rtol=1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-4)])
@pytest.mark.parametrize(("method", "loss"), [("mu", "frobenius"), ("kl", "kullback-leibler")])
def test_iterates_and_loss_follow_scikit_learn(isa, method, loss, dtype, tolerance):
    peer = pytest.importorskip("sklearn.decomposition").non_negative_factorization
    for genes, samples, rank in SHAPES:
        x = low_rank(genes, samples, noise=0.3)
        x[x < 0.1] = 0
        w, h = reference.random_start(x, rank)
        fit = gi.nmf(x.astype(dtype), rank, method, start=(w, h), max_iter=12, tol=0)
        w, h, _ = peer(
            x, w, h, rank, init="custom", solver="mu", beta_loss=loss, max_iter=12, tol=0
        )
        assert fit.W.dtype == fit.H.dtype == dtype
        for ours, theirs in zip((fit.W, fit.H), reference.finish(w, h), strict=True):
            assert relative(ours, theirs) < tolerance
        expected = np.sum((x - w @ h) ** 2) if method == "mu" else kl_div(x, w @ h).sum()
        assert_allclose(fit.loss, expected, rtol=10 * tolerance)


@pytest.mark.parametrize("method", ["mu", "kl"])
def test_gaps_follow_the_weighted_reference(isa, method):
    for genes, samples, rank in SHAPES[1:]:
        x = low_rank(genes, samples, noise=0.3, missing=0.2)
        gaps = np.isnan(x)
        anchors = 0.1 * np.minimum(rank / (~gaps).sum(axis=1, keepdims=True), 1) ** 4
        weights, filled = np.where(gaps, anchors, 1), np.where(gaps, np.nanmean(x, 1)[:, None], x)
        start = reference.random_start(x, rank)
        w, h = getattr(reference, f"weighted_{method}")(filled, weights, *start, 8)
        fit = gi.nmf(x, rank, method, start=start, max_iter=8, tol=0)
        assert relative(fit.W @ fit.H, w @ h) < 1e-10
        cells = (filled - w @ h) ** 2 if method == "mu" else kl_div(filled, w @ h)
        assert_allclose(fit.loss, np.sum(weights * cells), rtol=1e-9)


def test_gnmf_follows_its_reference(isa):
    for genes, samples, rank in [*SHAPES[1:], (20, 300, 2)]:
        x = low_rank(genes, samples, noise=0.3)
        start = reference.random_start(x, rank)
        w, h = reference.gnmf(x, *start, 15, smoothing=2)
        fit = gi.nmf(x, rank, "gnmf", start=start, smoothing=2, max_iter=15, tol=0)
        assert relative(fit.W @ fit.H, w @ h) < 1e-10
        joined = reference.adjacency(x)
        rough = np.trace(h @ (np.diag(joined.sum(axis=0)) - joined) @ h.T)
        assert_allclose(fit.loss, np.sum((x - w @ h) ** 2) + 2 * rough)


@pytest.mark.parametrize("shrinkage", [0, 0.1, 0.5])
@pytest.mark.parametrize("shape", [(900, 21, 3), (25, 60, 2)])
def test_mrcnmf_ends_where_its_reference_does_with_whole_decompositions(isa, shape, shrinkage):
    x, options = low_rank(*shape, noise=0.2), {"low_rank": shrinkage, "hold": 600}
    fit = gi.nmf(x, shape[2], "mrcnmf", **options)
    w, h, outliers, _, objective = reference.mrcnmf(x, fit.W + 1e-4, fit.H + 1e-2, **options)
    assert fit.converged
    assert relative(fit.W @ fit.H, w @ h) < 0.01
    assert relative(fit.outliers, outliers) < 0.05
    assert_allclose(fit.loss, objective, rtol=0.002)


@pytest.mark.filterwarnings("error::geneimpute.errors.ConvergenceWarning")
@pytest.mark.parametrize("method", ["hals", "gnmf", "mrcnmf"])
def test_the_default_fit_converges_and_does_not_follow_the_seed(method):
    x = low_rank(400, 120, 6, noise=0.3)
    one, other = (gi.nmf(x, 4, method, seed=seed) for seed in (0, 1))
    assert_array_equal(one.H, other.H)


def test_gnmf_reports_the_loss_of_the_factors_that_it_returns():
    x = low_rank(noise=0.3)
    fit, joined = gi.nmf(x, 3, "gnmf"), reference.adjacency(x)
    rough, plain = (
        np.trace(h @ (np.diag(joined.sum(axis=0)) - joined) @ h.T) for h in (fit.H, gi.nmf(x, 3).H)
    )
    assert_allclose(fit.loss, np.sum((x - fit.W @ fit.H) ** 2) + 0.1 * rough)
    assert rough < 0.8 * plain


@pytest.mark.parametrize("missing", [0, 0.2])
def test_hals_reaches_a_stationary_point(isa, missing):
    x = low_rank(150, 45, 5, noise=0.2, missing=missing)
    fit = gi.nmf(x, 3, tol=1e-12)
    miss = np.nan_to_num(fit.W @ fit.H - x)
    for factor, slope in ((fit.W, miss @ fit.H.T / fit.H.max()), (fit.H, fit.W.T @ miss)):
        assert np.abs(np.minimum(factor, slope)).max() < 1e-3


def test_mrcnmf_fits_rank_one_exactly():
    x = np.outer([1, 2, 3, 4], [1, 2, 3])
    fit = gi.nmf(x, 1, "mrcnmf", neighbours=2, smoothing=0, low_rank=0)
    assert_allclose(fit.W @ fit.H, x, rtol=1e-12)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_mrcnmf_finds_planted_outliers(missing):
    rng = np.random.default_rng(0)
    clean = rng.random((200, 3)) @ (np.repeat(np.eye(3), 15, axis=1) + 0.1 * rng.random((3, 45)))
    planted, gaps = rng.random(clean.shape) < 0.05, rng.random(clean.shape) < missing
    x = np.maximum(clean + 0.02 * rng.normal(size=clean.shape), 0) + 3 * planted
    x[gaps] = np.nan
    fit, plain = gi.nmf(x, 3, "mrcnmf", smoothing=0, low_rank=0), gi.nmf(x, 3, "mu")
    assert_array_equal(fit.outliers > 1, planted & ~gaps)
    assert relative(fit.W @ fit.H, clean) < 0.08 < 0.3 < relative(plain.W @ plain.H, clean)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("method", METHODS[:4])
def test_the_loss_never_rises(method, missing):
    fit = gi.nmf(low_rank(noise=0.3, missing=missing), 5, method, max_iter=205, tol=0)
    assert fit.loss_iterations.tolist() == [0, 10, 20, 40, 80, 160, 205]
    assert (np.diff(fit.loss_history) <= 1e-12 * fit.loss).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "dtype"), [(1000, "f8"), (1e-200, "f8"), (1e25, "f4")])
def test_scaling_the_data_scales_h(method, scale, dtype):
    x = low_rank(noise=0.2)
    plain, scaled = (gi.nmf((x * s).astype(dtype), 2, method, max_iter=8) for s in (1, scale))
    tolerance = 1e-10 if dtype == "f8" else 1e-2  # the warm-up runs to a flat minimum
    assert relative(scaled.H / scale, plain.H) < tolerance
    assert relative(scaled.W, plain.W) < tolerance


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("method", METHODS)
def test_threads_do_not_change_a_bit(method, missing):
    x = low_rank(2500, 30, noise=0.3, missing=missing)
    one, three = (gi.nmf(x, 4, method, max_iter=12, threads=threads) for threads in (1, 3))
    assert_array_equal(one.W, three.W)
    assert_array_equal(one.H, three.H)
    assert_array_equal(one.loss_history, three.loss_history)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_hidden_cells_of_an_exact_matrix_are_recovered(dtype):
    truth, x = low_rank(), low_rank(missing=0.2).astype(dtype)
    fit = gi.nmf(x, 3)
    assert fit.converged
    assert relative((fit.W @ fit.H)[np.isnan(x)], truth[np.isnan(x)]) < 0.01


def test_genes_with_few_values_stay_in_range():
    x = low_rank(2000, 6, noise=0.3, missing=0.4)
    x = x[~np.isnan(x).all(axis=1)]
    fit = gi.nmf(x, 4)
    assert (fit.W @ fit.H).max() < 1.5 * np.nanmax(x)


@pytest.mark.parametrize("method", METHODS)
def test_zero_and_empty_genes_get_zero_loadings(method):
    x = low_rank(noise=0.1)
    x[4] = 0
    assert not gi.nmf(x, 3, method).W[4].any()
    x[7] = x[:, 2] = np.nan
    with pytest.warns(gi.FallbackWarning) as caught:
        fit = gi.nmf(named(x), 3, method)
    assert "'g7'" in str(caught[0].message)
    assert "'s2'" in str(caught[1].message)
    assert not fit.loadings[[4, 7]].any()
    assert np.isfinite(fit.coefficients).all()


@pytest.mark.parametrize("init", ["random", "nndsvd", "nndsvda"])
@pytest.mark.parametrize("method", METHODS)
def test_degenerate_matrices(method, init):
    for x, rank in [(np.ones((9, 4)), 3), ([[1, 2, 3]], 1), ([[1], [2]], 1), (np.eye(4), 4)]:
        fit = gi.nmf(x, rank, method, init=init)
        assert min(fit.W.min(), fit.H.min()) >= 0
        assert np.isfinite(fit.loss)
        if method == "hals" and init == "nndsvd":
            assert_allclose(fit.W @ fit.H, x, atol=1e-4)


@pytest.mark.parametrize("shape", [(300, 40), (40, 300), (200, 150)])
def test_nndsvd_starts_as_well_as_scikit_learns(shape):
    peer = pytest.importorskip("sklearn.decomposition._nmf")._initialize_nmf
    x = low_rank(*shape, 4, noise=0.05) ** 3
    w, h = peer(x, 3, "nndsvd", random_state=0)
    assert gi.nmf(x, 3, max_iter=1).loss_history[0] < 1.01 * np.sum((x - w @ h) ** 2)


def test_labels_top_genes_and_report():
    x = 0.01 * np.random.default_rng(0).random((30, 8))
    x[:5, :4] += 1
    x[5:10, 4:] += 2
    x[10] += 5
    fit = pickle.loads(pickle.dumps(gi.nmf(named(x), 2)))
    assert (fit.W @ fit.H).index.equals(named(x).index)
    assert (fit.W @ fit.H).columns.equals(named(x).columns)
    assert_allclose(np.linalg.norm(fit.W, axis=0), 1)
    assert {genes[0] for genes in fit.top_genes(1, by="loading").values()} == {"g10"}
    markers = [[gene for gene in genes if gene != "g10"][:5] for genes in fit.top_genes().values()]
    assert sorted(map(sorted, markers)) == [[f"g{i + at}" for i in range(5)] for at in (0, 5)]
    facts = json.loads(json.dumps(fit.to_dict()))
    assert facts["clusters"] in ([0] * 4 + [1] * 4, [1] * 4 + [0] * 4)


def test_projection_is_nnls_on_the_observed_genes(isa):
    fit = gi.nmf(low_rank(rank=12, noise=0.3), 9, max_iter=30)
    new = low_rank(samples=25, noise=0.5, missing=0.4, seed=1)
    new[:, 0], new[:, 1] = 0, np.nan_to_num(new[:, 1])
    h = fit.project(new)
    for column, ours in zip(new.T, h.T, strict=True):
        seen = ~np.isnan(column)
        assert_allclose(ours, nnls(fit.W[seen], column[seen])[0], atol=1e-9)


@pytest.mark.parametrize("method", ["hals", "kl"])
def test_projection_gives_h_back_and_ignores_the_batch(method):
    x = low_rank(noise=0.3, missing=0.05)
    fit = gi.nmf(x, 3, method, max_iter=3000, tol=1e-7)
    h = fit.project(x)
    assert relative(h, fit.H) < 0.005
    assert_allclose(fit.project(x[:, 3:4]), h[:, 3:4], rtol=1e-9)


def test_projection_matches_genes_by_name():
    x = named(low_rank(noise=0.1))
    fit = gi.nmf(x, 3)
    pd.testing.assert_frame_equal(fit.project(x[::-1]), fit.project(x))
    with pytest.warns(UserWarning, match="lacks 2 of the model's 200 genes.*'g0'"):
        assert relative(fit.project(x[2:]), fit.H) < 0.05
    with pytest.raises(gi.InputError, match="lacks 150"):
        fit.project(x[:50])
    with pytest.raises(gi.InputError, match=r"has 30 genes \(rows\), but the model has 200"):
        fit.project(x.to_numpy().T)


@pytest.mark.parametrize("rule", ["shift", "split", "exp2"])
def test_log_ratios(rule):
    x = np.log2(low_rank(noise=0.1, missing=0.02))
    expected = {
        "shift": x - np.nanmin(x, axis=1, keepdims=True),
        "split": np.vstack([x.clip(0), (-x).clip(0)]),
        "exp2": 2**x,
    }[rule]
    fit = gi.nmf(named(x), 2, negatives=rule)
    assert_allclose(fit.H, gi.nmf(expected, 2).H, atol=1e-6)
    assert relative(fit.project(named(x).iloc[:, :2]), fit.H.iloc[:, :2]) < 0.01
    assert fit.W.index[-1] == ("g199-" if rule == "split" else "g199")


def test_a_negative_cell_is_named_with_a_remedy():
    x = named(low_rank(missing=0.1))
    x.iloc[3, 5] = -0.25
    with pytest.raises(gi.InputError, match=r"gene 'g3', sample 's5' is -0\.25: .*'shift'"):
        gi.nmf(x, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rank": 31}, "rank must be at most 30 for 200 genes x 30 samples"),
        ({"rank": 0}, "rank must be a whole number, at least 1"),
        ({"method": "cd"}, "one of hals, mu, kl, gnmf, mrcnmf"),
        ({"smoothing": 1}, "not an option of method 'hals'"),
        ({"method": "gnmf", "neighbours": 30}, "below the 30 samples"),
        ({"start": (np.ones((200, 2)), np.ones((2, 29)))}, "200 x 2 and 2 x 30"),
        ({"start": (np.ones((200, 2)), -np.ones((2, 30)))}, "non-negative"),
        ({"X": np.zeros((4, 4))}, "nothing to factorise"),
        ({"X": np.full((4, 4), 2000.0), "negatives": "exp2"}, "log2 scale"),
        ({"X": low_rank() - 0.1, "log": True, "units": "counts"}, "cannot be turned into log2"),
    ],
)
def test_wrong_input_is_refused(arguments, message):
    with pytest.raises(gi.InputError, match=message):
        gi.nmf(**{"X": low_rank(), "rank": 2} | arguments)


@pytest.mark.parametrize("method", METHODS)
def test_an_iteration_limit_is_reported(method):
    with pytest.warns(gi.ConvergenceWarning, match="raise max_iter"):
        fit = gi.nmf(low_rank(noise=0.3), 3, method, max_iter=3)
    assert (fit.converged, fit.iterations) == (False, 3)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_kl_projection_minimises_the_divergence(isa, dtype):
    x = np.random.default_rng(0).poisson(5 * low_rank(samples=4, rank=4) ** 2).astype(dtype)
    x[::7, 1] = np.nan
    fit = gi.nmf(low_rank(rank=4) ** 2, 4, "kl", max_iter=200)
    seen, h = ~np.isnan(x), np.ones((4, 4))
    for _ in range(3000):
        h *= fit.W.T @ np.nan_to_num(x / (fit.W @ h)) / (fit.W.T @ seen)
    assert relative(fit.project(x), h) < 0.01


@pytest.mark.parametrize("cells", [50, 1 << 22])
def test_the_graph_breaks_ties_as_its_reference_does(monkeypatch, cells):
    monkeypatch.setattr(regularised, "WHOLE_CELLS", cells)
    monkeypatch.setattr(regularised, "BAND", 5)
    x = np.random.default_rng(0).integers(0, 2, (3, 23)).astype(float)
    with running(1) as run:
        joined = regularised.Graph.of(x, 4, run).joined
    assert_array_equal(joined.toarray(), reference.adjacency(x, 4))


@pytest.mark.parametrize("rank", [1, 3, 12, 40])
def test_least_squares_equal_scipys_where_coefficients_enter_and_leave(isa, rank):
    rng = np.random.default_rng(0)
    basis = rng.random((60, rank)) + 2 * rng.random((60, 1))
    basis /= np.linalg.norm(basis, axis=0)
    x = basis @ rng.normal(0.3, 1, (rank, 200)) + 0.01 * rng.normal(size=(60, 200))
    with running(2) as run:
        h = least_squares(basis, x.T @ basis, None, run)
    assert_allclose(h.T, [nnls(basis, column)[0] for column in x.T], atol=1e-8)
