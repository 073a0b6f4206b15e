import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from geneimpute.evaluation.trial import errors_of
from geneimpute.imputation.table import METHODS
from references.datasets import synthetic

TRUTH = synthetic(200, 12, missing=0) + 20
X = np.where(np.isnan(synthetic(200, 12)), np.nan, TRUTH)


@pytest.fixture
def oracle(oracle):
    oracle.truth = TRUTH
    return oracle


def untimed(table):
    return table.drop(columns=["seconds", "seconds_sd"])


def test_errors_by_hand():
    errors = errors_of(np.array([4.0, 4.0]), np.array([1.0, 5.0]))
    assert errors == pytest.approx({"nrmse": 5**0.5 / 2, "rmse": 5**0.5, "bias": 1})


def test_scores_are_those_of_impute_on_the_same_cells(oracle):
    table = gi.compare(X, ["oracle", "mean"], 0.1, repeats=3).set_index("method")
    nrmse = []
    for problem in oracle.problems:
        hidden = np.isnan(problem.values) & ~np.isnan(X)
        assert hidden.sum() == table.cells["mean"] == round(0.1 * np.isfinite(X).sum())
        errors = (gi.impute(problem.values, "mean") - X)[hidden]
        nrmse.append(np.sqrt(np.mean(errors**2)) / X[hidden].std())
    assert len(set(nrmse)) == 3
    assert table.nrmse["mean"] == pytest.approx(np.mean(nrmse))
    assert table.nrmse_sd["mean"] == pytest.approx(np.std(nrmse, ddof=1))


def test_a_sweep_applies_to_the_methods_that_have_the_option(oracle):
    table = gi.compare(X, ["zero", "Oracle"], [0.2, 0.05], sweep={"shift": [2, -0.5, 1]})
    assert list(table.rate) == [0.2] * 4 + [0.05] * 4
    assert list(table["rank"]) == [1, 2, 3, 4] * 2
    assert list(table.options[:4]) == ["shift=-0.5", "shift=1.0", "shift=2.0", ""]
    assert list(table.param_shift[:3]) == pytest.approx(list(table.bias[:3]))
    assert list(table.rmse[:3]) == pytest.approx([0.5, 1, 2])


def test_a_failure_is_shown_and_the_others_are_ranked(oracle):
    table = gi.compare(X, [("oracle", {"fail": True}), "zero", "mean"], 0.1)
    assert list(table.method) == ["mean", "zero", "oracle"]
    assert list(table["rank"]) == [1, 2, pd.NA]
    assert list(table.error) == ["", "", "MemoryError: out of room"]


def test_every_method_beats_zero():
    table = gi.compare(X, "all", 0.1, repeats=1)
    assert set(table.method) == set(METHODS)
    assert not table.error.any()
    assert table.method.iloc[-1] == "zero"


def test_a_row_does_not_depend_on_the_other_rows():
    alone = gi.compare(X, "mean", 0.2, hide="pattern")
    among = gi.compare(X, ["zero", "mean"], [0.1, 0.2], hide=["random", "pattern"])
    among = among.query("hide == 'pattern' and rate == 0.2 and method == 'mean'")
    pd.testing.assert_frame_equal(untimed(alone), untimed(among).reset_index(drop=True))
    assert gi.compare(X, "mean", 0.2, hide="pattern", seed=1).nrmse[0] != alone.nrmse[0]


def test_hiding_low_values_shows_the_bias_of_the_mean():
    bias = gi.compare(X, "mean", 0.1, hide=["random", "intensity"]).set_index("hide").bias
    assert abs(bias["random"]) < 0.3 < 3 < bias["intensity"]


def test_errors_on_the_log_scale(oracle):
    table = gi.compare(X, ("oracle", {"shift": 5}), 0.1, repeats=1, log=True)
    truth = X[np.isnan(oracle.problems[0].values) & ~np.isnan(X)] + np.nanmin(X)
    assert table.bias[0] == pytest.approx(np.log2((truth + 5) / truth).mean())


def test_equal_true_values_are_ranked_by_rmse():
    table = gi.compare(np.full((20, 5), 0.1), ["zero", "mean"], 0.1)
    assert table.nrmse.isna().all()
    assert list(table.method) == ["mean", "zero"]


def test_groups_reach_the_method_and_progress_ends(oracle):
    ticks = []
    gi.compare(X, "oracle", 0.1, groups=list("ab" * 6), progress=lambda *tick: ticks.append(tick))
    assert list(oracle.problems[0].design.groups) == [0, 1] * 6
    assert [tick[1:] for tick in ticks] == [(0, 3), (1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    "pool",
    [ThreadPoolExecutor, lambda n: ProcessPoolExecutor(n, multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_an_executor_gives_the_same_table(pool):
    with pool(2) as executor:
        table = gi.compare(X, executor=executor, threads=1)
    pd.testing.assert_frame_equal(untimed(table), untimed(gi.compare(X)), check_exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": ["mean", "nope"]}, "method must be one of .*not 'nope'"),
        ({"methods": []}, "methods needs at least one value"),
        ({"methods": [("mean", {"k": 3})]}, "k is not an option of method 'mean'"),
        ({"methods": "mean", "sweep": {"k": [3]}}, "'k', which is no option of mean"),
        ({"sweep": "k"}, "sweep must be like"),
        ({"rates": [0.1, 20]}, "rates must be a number, above 0 and below 1, not 20"),
        ({"hide": "low"}, "hide must be one of random, pattern, intensity"),
        ({"repeats": 0}, "repeats must be"),
        ({"executor": 2}, "executor must be"),
        ({"X": X - 20, "log": True}, "log needs values of 0 or more, but row"),
        ({"X": TRUTH, "hide": "pattern"}, "no pattern of gaps"),
        ({"X": TRUTH[:1]}, "no cell to hide"),
        ({"X": np.full((3, 3), np.nan)}, "no cell to hide"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(gi.InputError, match=message):
        gi.compare(**{"X": X} | arguments)
