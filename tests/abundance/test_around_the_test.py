"""The filter, normalisation, Rubin's rules and precision weights."""

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from tests.studies import censored_study

NAN = np.nan


@pytest.mark.parametrize(
    ("least", "within", "kept"),
    [
        (3, None, [1, 1, 0, 0]),
        (0.6, "any", [1, 1, 1, 0]),
        (2, "each", [1, 0, 1, 0]),
        (4, "total", [1, 0, 1, 0]),
        (1, "total", [1, 1, 1, 1]),
        (1.0, "total", [1, 0, 0, 0]),
    ],
)
def test_the_filter(least, within, kept):
    seen = [[1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0], [1, 1, 0, 0, 1, 1], [0, 0, 0, 0, 0, 1]]
    X = np.where(seen, 2.5, NAN)
    assert gi.valid_genes(X, least, list("aaabbb"), within=within).tolist() == kept


def test_a_share_is_not_rounded_up_by_accident():
    assert gi.valid_genes([[1.5] * 7 + [NAN] * 93], 0.07).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"min_valid": 70}, "is 70, but the matrix has only 4 samples"),
        ({"min_valid": 2.5}, "whole number"),
        ({"min_valid": 2, "within": "each"}, "only if the samples have groups"),
    ],
)
def test_bad_filters(arguments, message):
    with pytest.raises(gi.InputError, match=message):
        gi.valid_genes(np.ones((2, 4)), **arguments)


def test_medians_become_equal_on_either_scale():
    X = pd.DataFrame(censored_study(500, 4, shift=np.arange(4)))
    X[4] = NAN
    result = gi.normalise(X)
    np.testing.assert_allclose(result.median()[:4], X.median().mean())
    assert result.isna().equals(X.isna())
    np.testing.assert_allclose(gi.normalise(2**X), 2**result)
    assert gi.normalise(X.to_numpy(np.float32)).dtype == np.float32


def test_ratios_are_not_misled_by_a_shallow_sample():
    X = censored_study(2000, 4, limit=np.array([21, 21, 21, 25]))
    assert np.nanmax(np.abs(gi.normalise(X) - X)) > 0.5
    assert np.nanmax(np.abs(gi.normalise(X + np.array([1, -1, 0, 0]), "ratio") - X)) < 0.05


def test_counts_of_zero_stay_zero():
    X = np.array([[0, 0], [10, 40], [100, 400], [1000, 4000.0]])
    np.testing.assert_allclose(gi.normalise(X, log=True, missing=[]), X * [2, 0.5])


def test_rubins_rules_by_hand():
    # Within 0.09, between (1 + 1/3) 0.04.
    total = 0.09 + 0.16 / 3
    share = 0.16 / 3 / total
    pooled = gi.pool([1.0, 1.2, 1.4], [0.3, 0.3, 0.3]).iloc[0]
    np.testing.assert_allclose(pooled[["estimate", "se", "df"]], [1.2, total**0.5, 2 / share**2])
    small = gi.pool([1.0, 1.2, 1.4], [0.3, 0.3, 0.3], df=10).df[0]
    assert small == pytest.approx(1 / (share**2 / 2 + 13 / (11 * 10 * (1 - share))))


def test_pooling_keeps_the_test_of_a_complete_gene():
    table = gi.differential(
        pd.DataFrame(censored_study(50, 6, -99)).add_prefix("g", axis=0), list("aaabbb")
    )
    pooled = gi.pool([table.log2fc] * 3, [table.se] * 3, table.df)
    pd.testing.assert_frame_equal(pooled[["se", "p", "q"]], table[["se", "p", "q"]])


@pytest.mark.parametrize(
    ("estimates", "errors", "message"),
    [
        ([1.0], [1.0], "two imputations or more"),
        ([[1, 2], [1, 2]], [1, 1], "shape"),
        ([[1, 2], [1]], [1, 1], "as many numbers"),
        ([1, 2], [1, -1], "negative"),
        ([pd.Series([1], ["a"]), pd.Series([1], ["b"])], [[1], [1]], "same genes"),
    ],
)
def test_bad_pools(estimates, errors, message):
    with pytest.raises(gi.InputError, match=message):
        gi.pool(estimates, errors)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")
def test_weights_by_hand(raw):
    # Every group that has a variance has one of 2, on the log2 scale.
    logs = np.array([[20, 22, 25, 27, 26], [20, 22, 25, 27, 26], [20, 22, 15, 15, 15.0]])
    errors = np.array([[NAN] * 4 + [1], [NAN] * 4 + [2], [NAN, NAN, 3, 2, NAN]])
    gaps = np.array([[0, 0, 0, 0, 1], [0, 0, 0, 0, 1], [0, 0, 1, 1, 1]], bool)
    filled, errors = (2**logs, errors * np.log(2) * 2**logs) if raw else (logs, errors)
    report = gi.impute(np.where(gaps, NAN, filled), "mean", return_report=True)[1]
    with pytest.raises(gi.InputError, match="standard_errors=True"):
        gi.precision_weights(filled, report)
    report.per_cell["standard_error"] = errors
    expected = [[1, 1, 1, 1, 0.5], [1, 1, 1, 1, 0], [1, 1, 0, 1 / 3, 0]]
    np.testing.assert_allclose(gi.precision_weights(filled, report, list("aabbb")), expected)


def test_degrees_of_freedom_must_list_the_genes_in_the_same_order():
    fits, df = [pd.Series([1.0, 2.0], ["a", "b"])] * 2, pd.Series([3, 300], ["b", "a"])
    for given in df, [df, df]:
        with pytest.raises(gi.InputError, match="same genes in the same order"):
            gi.pool(fits, fits, given)


def test_with_exact_estimates_only_the_imputations_give_degrees_of_freedom():
    assert gi.pool([1, 2, 3], [0, 0, 0]).df[0] == 2


def test_gaps_that_were_left_have_no_weight_and_add_no_noise():
    X, groups = censored_study(300, 8, -99), list("aaaabbbb")
    X[np.arange(300), np.arange(300) % 8] = NAN
    some, every = (
        gi.precision_weights(
            *gi.impute(X, genes=genes, standard_errors=True, return_report=True), groups
        )
        for genes in (list(range(20)), None)
    )
    np.testing.assert_allclose(some[:20], every[:20], atol=1e-6)
    np.testing.assert_array_equal(some[20:], ~np.isnan(X[20:]))
    with pytest.raises(gi.InputError, match="return_report=True"):
        gi.precision_weights(X, None)
