"""Gaps that gather at low values, as in label-free proteomics."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import geneimpute as gi
from references.datasets import hide, synthetic

_ = np.nan
pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")


def proteome(proteins=1500, samples=6, softness=0.3, dropout=0.01, seed=0):
    """True log intensities, and what an instrument with a limit of 18 reports."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(21.5, 2.8, (proteins, 1)) + rng.normal(0, 0.35, (proteins, samples))
    truth[:, samples // 2 :] += rng.normal(0, 0.6, (proteins, 1))
    missed = dropout + (1 - dropout) * ndtr((18 - truth) / softness)
    return truth, np.where(rng.random(truth.shape) < missed, _, truth)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("softness", "dropout"), [(1e-9, 0), (0.3, 0.01), (0.8, 0.03)])
def test_an_absent_group_is_filled_at_the_limit_and_a_dropout_near_its_peers(
    softness, dropout, grouped, raw
):
    def last_row(row):
        X = np.vstack([proteome(1500, len(row), softness, dropout)[1], row])
        groups = np.repeat(["A", "B"], len(row) // 2) if grouped else None
        filled = gi.impute(2**X if raw else X, groups=groups)[-1]
        return np.log2(filled) if raw else filled

    # At 3% dropouts, one gene in 1,500 lacks some three samples by chance: only groups can tell.
    absent = grouped or dropout < 0.03
    assert_allclose(last_row([24, 24.2, 23.9, _, _, _])[3:], 18 if absent else 24, atol=0.7)
    assert_allclose(last_row([28, 28.1, _, 27.9, 26, 26.1, 25.9, 26])[2], 28, atol=0.5)


@pytest.mark.parametrize("shape", [(1500, 6), (40, 120)])
def test_groups_need_not_be_neighbours(shape):
    X = proteome(*shape)[1]
    groups = np.arange(shape[1]) % 2
    X[0] = np.where(groups, _, 24)
    filled, report = gi.impute(X, groups=groups, return_report=True)
    assert_allclose(filled[0, 1::2], 18, atol=1)
    assert report.details["absent_cells"] >= shape[1] // 2


def test_groups_of_an_array_may_be_a_list_or_a_mapping_in_order():
    X = np.vstack([proteome()[1], [24, _, 24, _, 24, _]])
    for groups in list("ABABAB"), dict(enumerate("ABABAB")):
        assert_allclose(gi.impute(X, groups=groups)[-1, 1::2], 18, atol=0.7)


@pytest.mark.parametrize("method", ["auto", "gaussian"])
def test_the_detection_curve_is_recovered_and_the_bias_removed(method):
    truth, X = proteome(3000, 8, softness=0.5, dropout=0.03)
    filled, report = gi.impute(X, method, return_report=True)
    assert report.parameters["censored"] is True
    assert_allclose(report.details["detection_limit"], 18, atol=0.35)
    assert_allclose(report.details["detection_softness"], 0.5, atol=0.2)
    assert_allclose(report.details["dropout_rate"], 0.03, atol=0.01)
    gaps = np.isnan(X) & ~np.isnan(X).all(axis=1, keepdims=True)
    ignoring = gi.impute(X, method, censored=False)
    assert abs((filled - truth)[gaps].mean()) < 0.5 * (ignoring - truth)[gaps].mean()


def test_the_low_rank_model_takes_censoring_in_too():
    truth, X = proteome(700, 650)
    gaps = np.isnan(X) & ~np.isnan(X).all(axis=1, keepdims=True)
    filled, report = gi.impute(X, return_report=True)
    assert (report.details["covariance"], report.parameters["censored"]) == ("low-rank", True)
    ignoring = gi.impute(X, censored=False)
    assert abs((filled - truth)[gaps].mean()) < 0.7 * (ignoring - truth)[gaps].mean()


def test_a_protein_that_was_never_seen_is_filled_low():
    truth, X = proteome()
    empty = np.isnan(X).all(axis=1)
    with pytest.warns(gi.FallbackWarning, match="filled with low values"):
        assert_allclose(gi.impute(X)[empty], truth[empty].mean(), atol=0.9)


@pytest.mark.parametrize("seed", range(12))
def test_gaps_at_random_are_not_taken_for_censoring(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([30, 100, 1000]), rng.choice([4, 12, 60])
    X = hide(proteome(*shape, seed=seed)[0], rng.choice([0.02, 0.3]), seed + 1)[0]
    assert gi.impute(X, return_report=True)[1].parameters["censored"] is False


def test_a_weak_sample_with_many_random_gaps_is_not_censoring():
    X = synthetic(2000, 10, missing=0.01)
    X[:, 0] -= 3
    X[::2, 0] = _
    assert gi.impute(X, return_report=True)[1].parameters["censored"] is False


@pytest.mark.parametrize("raw", [False, True])
def test_downshift_and_minprob_draw_from_their_stated_normals(raw):
    X = proteome(20_000)[1]
    X = X[~np.isnan(X).all(axis=1)]
    well_seen = X[(~np.isnan(X)).sum(axis=1) > 3]
    sample, gaps = X[~np.isnan(X[:, 0]), 0], np.isnan(X[:, 0])
    for method, centre, sd in [
        ("downshift", sample.mean() - 1.8 * sample.std(), 0.3 * sample.std()),
        ("minprob", np.quantile(sample, 0.01), np.median(np.nanstd(well_seen, axis=1, ddof=1))),
    ]:
        draws = gi.impute(2**X if raw else X, method)[gaps, 0]
        draws = np.log2(draws) if raw else draws
        assert_allclose([draws.mean(), draws.std()], [centre, sd], atol=0.07)


def test_a_log_scale_for_draws_needs_positive_values():
    with pytest.raises(gi.InputError, match="above zero"):
        gi.impute(synthetic(20, 5), "minprob", scale="log")


def test_the_command_says_what_it_found(tmp_path):
    np.save(tmp_path / "raw.npy", 2 ** proteome()[1])
    command = [sys.executable, "-m", "geneimpute", "impute", tmp_path / "raw.npy", "-o", "-"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "modelled on a log scale" in said
    assert re.search(r"censored, with a detection limit near 2\.\d+e\+05", said)


@pytest.mark.parametrize("seed", range(5))
def test_a_few_dozen_proteins_show_their_limit(seed):
    truth = proteome(40, 12, seed=seed)[0]
    X = np.where(truth + np.random.default_rng(seed).normal(0, 1, truth.shape) < 20, _, truth)
    assert gi.impute(X, return_report=True)[1].parameters["censored"] is True
