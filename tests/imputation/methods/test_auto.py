"""What gaussian and auto promise beyond the shared cases."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute.imputation.gaussian import covariance, em
from geneimpute.imputation.gaussian.limit import LimitFit
from references.datasets import TEN_SETS, hide, load, load_frame, nrmse, synthetic
from references.gaussian import gaussian


@pytest.fixture(params=["auto", "gaussian"])
def method(request):
    return request.param


def modules(genes=1500, samples=16, seed=0):
    """Eight modules with a covariance each, which one normal cannot describe."""
    rng = np.random.default_rng(seed)
    module = rng.integers(8, size=genes)
    profiles, loadings = rng.normal(size=(8, samples)), rng.normal(size=(8, 2, samples))
    values = np.einsum("gk,gks->gs", rng.normal(size=(genes, 2)), loadings[module])
    return 2 * profiles[module] + values + 0.3 * rng.normal(size=values.shape)


def test_auto_is_the_default_and_reports_its_choices_and_error():
    truth = modules()
    X, hidden = hide(truth)
    filled, report = gi.impute(X, return_report=True)
    assert report.method == "auto"
    assert report.parameters["scale"] == "linear"
    assert report.parameters["censored"] is False
    assert report.parameters["ridge"] in em.RIDGES
    assert_allclose(report.details["estimated_nrmse"], nrmse(filled, truth, hidden), rtol=0.25)
    rmse = np.sqrt(np.mean((filled - truth)[hidden] ** 2))
    assert_allclose(report.details["estimated_rmse"], rmse, rtol=0.25)


def test_gaussian_is_as_accurate_as_textbook_em_on_normal_data():
    truth = synthetic(600, 12, missing=0)
    X, hidden = hide(truth, 0.2)
    ours, plain = gi.impute(X, "gaussian"), gaussian(X)
    assert nrmse(ours, truth, hidden) < 1.005 * nrmse(plain, truth, hidden)
    assert nrmse(ours, plain, hidden) < 0.05


def test_auto_gains_where_genes_form_modules_and_loses_nothing_elsewhere(isa):
    for truth, share in (modules(), 0.6), (synthetic(1500, 16, missing=0), 1.01):
        X, hidden = hide(truth)
        auto, plain = (nrmse(gi.impute(X, name), truth, hidden) for name in ("auto", "gaussian"))
        assert auto < share * plain


def test_auto_learns_what_neighbouring_rows_share_if_they_do(isa):
    rng = np.random.default_rng(0)
    smudges = np.repeat(rng.normal(size=(30, 12)), 50, axis=0)
    truth = synthetic(1500, 12, missing=0) + smudges
    X, hidden = hide(truth)
    order = rng.permutation(1500)
    shuffled = nrmse(gi.impute(X[order]), truth[order], hidden[order])
    assert nrmse(gi.impute(X), truth, hidden) < 0.9 * shuffled


def test_the_transpose_gets_the_same_fills(method):
    for X in synthetic(300, 9), np.exp(synthetic(40, 90)):
        assert_array_equal(gi.impute(X.T, method).T, gi.impute(X, method))


def test_a_limit_that_shows_only_one_way_round_leaves_no_trace(monkeypatch):
    X = synthetic(40, 300) + np.random.default_rng(0).normal(0, 5, (40, 1))
    expected, find, calls = gi.impute(X, censored=False), LimitFit.find, []

    def by_chance_at_first(*arguments):
        calls.append(arguments[0].values.shape)
        return object() if len(calls) == 1 else find(*arguments)

    monkeypatch.setattr(LimitFit, "find", by_chance_at_first)
    assert_array_equal(gi.impute(X), expected)
    assert calls == [(300, 40), (40, 300)]


@pytest.mark.parametrize(("unit", "offset"), [(1e-30, 0), (1e12, 0), (1, 1e9)])
def test_units_and_offsets_do_not_matter(method, unit, offset):
    X = hide(modules(500))[0]
    moved = (gi.impute(X * unit + offset, method) - offset) / unit
    assert_allclose(moved, gi.impute(X, method), atol=0.02)


def test_columns_in_very_different_units_are_each_filled_well(method):
    truth = synthetic(800, 12, missing=0)
    X, hidden = hide(truth)
    units = np.logspace(0, 3, 12)
    mixed = gi.impute(X * units, method, scale="linear") / units
    assert nrmse(mixed, truth, hidden) < 1.15 * nrmse(gi.impute(X, method), truth, hidden)


def test_one_wild_value_harms_no_other_gene(method):
    truth = modules(800)
    X, hidden = hide(truth)
    clean = nrmse(gi.impute(X, method), truth, hidden)
    X[0, ~hidden[0]], hidden[0] = 1e7, False
    assert nrmse(gi.impute(X, method), truth, hidden) < 1.1 * clean


@pytest.mark.parametrize("counts", [False, True])
def test_raw_data_is_filled_as_well_as_if_logged_by_hand(method, counts):
    truth = 2 ** (6 + modules(1000) / 2 + np.random.default_rng(1).normal(0, 2, (1000, 1)))
    truth = np.random.default_rng(2).poisson(truth).astype(float) if counts else truth
    X, hidden = hide(truth)
    filled, report = gi.impute(X, method, return_report=True)
    assert report.parameters["scale"] == "log"
    logged = np.log2(truth + counts)
    by_hand = nrmse(gi.impute(np.log2(X + counts), method), logged, hidden)
    assert nrmse(np.log2(filled + counts), logged, hidden) < 1.05 * by_hand


def test_a_repeated_probe_is_filled_from_its_twin():
    rng = np.random.default_rng(0)
    truth = rng.normal(8, 2, (1500, 1)) + rng.normal(0, 0.5, (1500, 60))
    truth[-100:] = truth[:100] + rng.normal(0, 0.01, (100, 60))
    hidden = rng.random(truth.shape) < 0.05
    misses = gi.impute(np.where(hidden, np.nan, truth)) - truth
    assert misses[:100][hidden[:100] & ~hidden[-100:]].std() < 0.12


def test_skewed_data_that_is_linear_stays_linear(method):
    rng = np.random.default_rng(0)
    truth = rng.exponential(size=(800, 2)) ** 2 @ rng.random((2, 12)) + rng.normal(
        0, 0.1, (800, 12)
    )
    report = gi.impute(hide(truth)[0], method, return_report=True)[1]
    assert report.parameters["scale"] == "linear"


def test_long_matrices_use_a_low_rank_covariance(monkeypatch):
    truth = synthetic(300, 200, missing=0)
    X, hidden = hide(truth, 0.3)
    monkeypatch.setattr(covariance, "MOST_FULL_COLUMNS", 100)
    filled, report = gi.impute(X, standard_errors=True, return_report=True)
    assert report.details["covariance"] == "low-rank"
    misses = (filled - truth)[hidden]
    # The noise alone has sd 0.5.
    assert misses.std() < 0.54
    assert 0.92 < np.mean(np.abs(misses) < 1.96 * report.per_cell["standard_error"][hidden]) < 0.98


@pytest.mark.parametrize("raw", [False, True])
def test_intervals_cover_and_widen_with_the_noise(method, raw):
    rng = np.random.default_rng(0)
    noise = np.repeat([0.2, 1.0], 1000)[:, None]
    truth = synthetic(2000, 20, missing=0) / 2 + noise * rng.normal(size=(2000, 20))
    truth = np.exp(truth) if raw else truth
    X, hidden = hide(truth)
    filled, report = gi.impute(X, method, standard_errors=True, return_report=True)
    errors = report.per_cell["standard_error"]
    assert_array_equal(np.isnan(errors), ~hidden)
    assert 0.92 < np.mean((np.abs(filled - truth) < 1.96 * errors)[hidden]) < 0.98
    relative = errors / filled if raw else errors
    assert np.nanmedian(relative[1000:]) > 1.5 * np.nanmedian(relative[:1000])


def test_multiple_imputations_scatter_around_the_fill_by_its_standard_error(method):
    frame = pd.DataFrame(synthetic(400, 10)).add_prefix("s")
    gaps = frame.isna().to_numpy()
    filled, report = gi.impute(frame, method, standard_errors=True, return_report=True)
    draws = gi.multiple_imputations(frame, 60, method)
    assert all(draw.columns.equals(frame.columns) for draw in draws)
    stacked = np.stack(draws)
    assert (stacked[:, ~gaps] == frame.to_numpy()[~gaps]).all()
    scores = (stacked - filled.to_numpy())[:, gaps] / report.per_cell["standard_error"][gaps]
    assert abs(scores.mean()) < 0.03
    assert abs(scores.std() - 1) < 0.03


def test_censored_draws_are_the_same_however_many_threads_cut_the_slabs(monkeypatch):
    monkeypatch.setattr("geneimpute.imputation.gaussian.model.SLAB_GAPS", 100)
    X = synthetic(2000, 12, 0)
    X[np.less(X, np.quantile(X, 0.2))] = np.nan
    few, many = (gi.multiple_imputations(X, 2, censored=True, threads=n) for n in (1, 32))
    assert_array_equal(few, many)


def test_multiple_imputations_follow_the_seed_alone():
    X = synthetic(300, 8)
    first = gi.multiple_imputations(X, 2, threads=1)
    assert_array_equal(first, gi.multiple_imputations(X, 3, threads=2)[:2])
    assert not np.array_equal(first[0], first[1])
    assert not np.array_equal(first, gi.multiple_imputations(X, 2, seed=1))
    with pytest.raises(gi.InputError, match="one of auto, gaussian"):
        gi.multiple_imputations(X, 2, "knn")


def test_intervals_pooled_by_rubins_rules_keep_their_coverage():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 3, (1500, 1)) + rng.normal(size=(1500, 40))
    X = hide(truth, 0.4)[0]

    def contrast(values):
        """Each gene's difference between two halves, which is really zero, and its variance."""
        halves = values[:, :20], values[:, 20:]
        variance = sum(half.var(axis=1, ddof=1) / 20 for half in halves)
        return halves[0].mean(axis=1) - halves[1].mean(axis=1), variance

    estimates, variances = np.stack([contrast(draw) for draw in gi.multiple_imputations(X, 20)], 1)
    pooled = variances.mean(axis=0) + (1 + 1 / 20) * estimates.var(axis=0, ddof=1)
    assert np.mean(np.abs(estimates.mean(axis=0)) < 1.96 * np.sqrt(pooled)) > 0.94


@pytest.mark.parametrize("name", TEN_SETS)
def test_public_data_is_not_taken_for_censored_and_auto_beats_sknn(name, shared):
    truth = load(name)[:2500]
    X, hidden = hide(truth, 0.02)
    filled, report = gi.impute(X, return_report=True)
    assert report.parameters["scale"] == "linear"
    assert nrmse(filled, truth, hidden) < 1.01 * nrmse(gi.impute(X, censored=False), truth, hidden)
    assert nrmse(filled, truth, hidden) < nrmse(gi.impute(X, "sknn"), truth, hidden)


@pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")
def test_raw_proteomics_is_logged_and_found_censored(shared):
    report = gi.impute(load_frame("proteomics_ubilength"), return_report=True)[1]
    assert (report.parameters["censored"], report.parameters["scale"]) == (True, "log")


def test_intensities_without_a_long_tail_are_still_raw():
    logs = np.random.default_rng(0).uniform(0, 1, (300, 1)) ** 0.3 * 20 + synthetic(300, 6) / 20 + 8
    assert gi.impute(2 ** np.minimum(logs, 26), return_report=True)[1].parameters["scale"] == "log"


def test_the_log_scale_is_refused_where_no_value_is_positive():
    with pytest.raises(gi.InputError, match="scale can be log only if some"):
        gi.impute(-np.abs(synthetic(100, 6)), scale="log")
