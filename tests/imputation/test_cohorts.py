"""auto with many samples: under a full and a low-rank covariance, in float32, from any source."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import geneimpute as gi
from geneimpute._system import memory
from geneimpute.errors import OptionError
from geneimpute.imputation.gaussian import covariance, plan
from geneimpute.missingness import batches
from references.datasets import load
from references.gaussian import tuned_ridge
from references.synthetic_cohorts import cohort, error, with_gaps

SHAPE = 1200, 333


@pytest.fixture(autouse=True, params=["full", "low-rank"])
def form(request, monkeypatch):
    """Lowers the width at which the covariance changes form, so that small cohorts test both."""
    if request.param == "low-rank":
        monkeypatch.setattr(covariance, "MOST_FULL_COLUMNS", 320)
        monkeypatch.setattr(covariance, "HIGHEST_RANK", 128)
    return request.param


def case(kind="modules"):
    return _case(kind, covariance.MOST_FULL_COLUMNS)


@cache
def _case(kind, most_full_columns):
    truth = cohort(kind, *SHAPE)
    X, hidden = with_gaps(truth, 0.05)
    return truth, X, hidden, *gi.impute(X, standard_errors=True, return_report=True)


@pytest.mark.parametrize("kind", ["modules", "heavy", "methylation", "tight", "large"])
def test_it_is_as_accurate_as_a_full_covariance_and_knows_its_error(kind, form, monkeypatch):
    truth, X, hidden, filled, report = case(kind)
    assert (report.details["covariance"], report.details["local"]) == (form, True)
    assert not report.parameters["censored"]
    assert filled.dtype == np.float32
    assert_array_equal(filled[~hidden], X[~hidden])
    covered = np.abs(filled - truth) < 1.96 * report.per_cell["standard_error"]
    assert 0.93 < covered[hidden].mean() < 0.97
    monkeypatch.setattr(covariance, "MOST_FULL_COLUMNS", 1000)
    assert error(filled, truth, hidden) < 1.01 * error(gi.impute(X, "gaussian"), truth, hidden)


def test_threads_precision_orientation_and_reported_choices_change_nothing():
    _, X, _, filled, report = case()
    assert_array_equal(gi.impute(X, threads=1), filled)
    assert_array_equal(gi.impute(X.astype(np.float64), threads=3).astype(np.float32), filled)
    assert_array_equal(gi.impute(X.T).T, filled)
    assert_array_equal(gi.impute(X, **report.parameters), filled)


def test_disk_dask_and_named_genes_give_the_fills_of_memory(monkeypatch):
    monkeypatch.setattr(plan, "MOST_SAMPLED_GENES", 600)
    truth, X, hidden = case("methylation")[:3]
    filled, report = gi.impute(X, standard_errors=True, return_report=True)
    assert report.details["fitted_genes"] < 600
    # Genes outside the sample still have the rows beside them.
    assert error(filled, truth, hidden) < 0.95 * error(gi.impute(X, "gaussian"), truth, hidden)
    out, errors = np.empty_like(X), np.empty_like(X)
    gi.impute_blocks(X, out, errors=errors, memory="200M")
    assert_array_equal(out, filled)
    assert_array_equal(errors, report.per_cell["standard_error"])
    genes = [0, 5, 511, 512, 700, 1199]
    assert_array_equal(gi.impute(X, genes=genes)[genes], filled[genes])
    da = pytest.importorskip("dask.array")
    assert_array_equal(gi.impute(da.from_array(X, (512, 100))).compute(), filled)


@pytest.mark.filterwarnings("ignore:.*no observed value")
def test_censored_values_are_filled_low(form, monkeypatch):
    monkeypatch.undo()
    truth = cohort("modules", *(SHAPE if form == "full" else (1200, 700)))
    gaps = truth + np.random.default_rng(0).normal(0, 0.2, truth.shape) < 6
    X = np.where(gaps, np.nan, truth)
    filled, report = gi.impute(X, standard_errors=True, return_report=True)
    assert (report.details["covariance"], report.parameters["censored"]) == (form, True)
    assert report.details["detection_limit"] == pytest.approx(6, abs=0.2)
    scored = gaps & (gaps.mean(axis=1) < 0.9)[:, None]
    misses = (filled - truth)[scored]
    ignoring = (gi.impute(X, censored=False) - truth)[scored]
    assert abs(misses.mean()) < 0.2 * ignoring.mean()
    assert np.mean(misses**2) < 0.35 * np.mean(ignoring**2)
    assert np.mean(np.abs(misses) < 1.96 * report.per_cell["standard_error"][scored]) > 0.9


@pytest.mark.parametrize("most", [4096, 150])
def test_batches_are_found_and_their_gaps_filled_honestly(most, monkeypatch):
    monkeypatch.setattr(batches, "MOST_SAMPLES", most)
    rng, truth = np.random.default_rng(0), cohort("heavy", *SHAPE)
    labels = np.arange(SHAPE[1]) // 111
    truth += rng.normal(0, 0.3, (SHAPE[0], 3)).astype(np.float32)[:, labels]
    gaps = (rng.integers(9, size=(SHAPE[0], 1)) == labels) | (rng.random(SHAPE) < 0.01)
    filled, report = gi.impute(
        np.where(gaps, np.nan, truth), standard_errors=True, return_report=True
    )
    assert report.details["batches"] == [list(range(top, top + 111)) for top in (0, 111, 222)]
    assert not report.parameters["censored"]
    covered = np.abs(filled - truth) < 1.96 * report.per_cell["standard_error"]
    assert 0.9 < covered[gaps].mean() < 0.98
    means = np.nanmean(np.where(gaps, np.nan, truth), axis=1, keepdims=True)
    assert error(filled, truth, gaps) < 0.85 * error(means + 0 * truth, truth, gaps)


def test_declared_batches_count_when_samples_outnumber_genes():
    rng, truth = np.random.default_rng(0), cohort("large", 330, 1500)
    labels = np.arange(1500) // 300
    gaps = rng.integers(15, size=(330, 1)) == labels
    report = gi.impute(np.where(gaps, np.nan, truth), batches=labels, return_report=True)[1]
    assert report.details["structural_cells"] > 0.95 * gaps.sum()


@pytest.mark.parametrize("oddity", ["exact", "constant", "copies", "wild", "sparse"])
def test_degenerate_cohorts_get_sound_fills(oddity):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 330))
    noise = {"exact": 0, "constant": 0}.get(oddity, 0.1)
    truth = signal * (oddity != "constant") + 5 + noise * rng.normal(size=signal.shape)
    if oddity == "copies":
        truth[1::2], truth[:, 1], truth[:, 2], truth[4] = truth[::2], truth[:, 0], 7, 7
    X, hidden = with_gaps(truth, 0.1)
    if oddity == "wild":
        X[0, 0], X[1, 5] = 1e30, -3e8 - 0.5
    if oddity == "sparse":
        X[0, 1:], X[1], X[3:, 7], X[:, 8] = np.nan, np.nan, np.nan, np.nan
    hidden[:2] = hidden[:, 7:9] = False
    with pytest.warns(gi.FallbackWarning) if oddity == "sparse" else np.errstate():
        filled = gi.impute(X, scale="linear")
    assert np.isfinite(filled).all()
    assert np.sqrt(np.mean((filled - truth)[hidden] ** 2)) < 1.3 * noise + 0.02


def test_draws_scatter_as_the_errors_do():
    truth, X, hidden, filled, _ = case()
    first, second = gi.multiple_imputations(X, 2)
    spread = (first - second)[hidden].std() / 2**0.5
    assert spread == pytest.approx((filled - truth)[hidden].std(), rel=0.1)


def test_float32_is_never_widened_whole(monkeypatch):
    monkeypatch.setattr(plan, "MOST_SAMPLED_GENES", 1024)
    X = np.tile(case("large")[1], (30, 1))
    tracemalloc.start()
    gi.impute(X, "gaussian")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


def test_a_cohort_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    X = np.tile(case()[1], (10, 2))
    monkeypatch.setattr(memory, "available_memory", lambda: 5e7)
    with pytest.raises(MemoryError, match=r"needs about \d+ MB, and 50 MB is available"):
        gi.impute(X)
    with pytest.raises(OptionError, match=r"must be at least \d+ MB"):
        gi.impute_blocks(X, np.empty_like(X), memory="30M")


def test_a_dask_fit_that_would_kill_its_worker_is_refused():
    distributed = pytest.importorskip("distributed")
    import dask.array

    X = dask.array.tile(dask.array.from_array(case()[1]), (10, 2))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    # The limit is not enforced here, since the worker shares this process's memory.
    watch = {f"distributed.worker.memory.{kind}": False for kind in ("target", "spill", "pause")}
    with (
        dask.config.set(watch),
        distributed.Client(n_workers=1, processes=False, memory_limit=5e7, **local),
        pytest.raises(MemoryError, match=r"needs about \d+ MB, and 50 MB is available: give the"),
    ):
        gi.impute(X)


def test_discarding_the_sample_changes_neither_the_fills_nor_the_input(monkeypatch):
    _, X, _, filled, _ = case()
    monkeypatch.setattr(memory, "LARGE_JOB", 0)
    given = X.copy()
    assert gi.impute(given).tobytes() == filled.tobytes()
    assert given.tobytes() == X.tobytes()


def test_random_gaps_are_not_called_censored_where_bright_genes_are_quiet():
    rng = np.random.default_rng(0)
    levels = rng.uniform(2, 12, (1500, 1))
    truth = np.maximum(levels + np.where(levels > 9, 0.2, 1.5) * rng.normal(size=(1500, 330)), 0)
    X, hidden = with_gaps(truth, 0.05)
    filled, report = gi.impute(X, return_report=True)
    assert report.parameters["censored"] is False
    assert abs((filled - truth)[hidden].mean()) < 0.05


@pytest.mark.parametrize("lacking", [0.02, 0.1, 0.7])
def test_a_platform_of_a_real_cohort_is_filled_as_well_as_by_tuned_ridge(shared, lacking):
    truth, rng = load("cohort_ecoli"), np.random.default_rng(0)
    gaps = np.outer(rng.random(len(truth)) < 0.3, rng.random(truth.shape[1]) < lacking)
    X = np.where(gaps, np.nan, truth)
    assert error(gi.impute(X), truth, gaps) < 1.05 * error(tuned_ridge(X, truth), truth, gaps)
