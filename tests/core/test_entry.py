"""What is settled once, on entry: R's NA and numbers, and codes for a gap."""

import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import geneimpute as gi
from geneimpute.cli import main
from geneimpute.core.matrix import Extremes, as_matrix
from references.datasets import synthetic

X = synthetic(120, 12)
GAPS = np.isnan(X)
R_NA = np.array(0x7FF00000000007A2, np.uint64).view(np.float64)


def with_r_s_na(values):
    values = values.copy()
    values.view(np.uint64)[GAPS] = R_NA.view(np.uint64)
    return values


@pytest.mark.parametrize(
    "analyse",
    [
        lambda values: gi.impute(values, "knn", k=10.0),
        lambda values: gi.impute(pd.DataFrame(values)).to_numpy(),
        lambda values: gi.nmf(values, 2, negatives="shift").W,
        lambda values: gi.rank_genes(values, [0, 1] * 6).scores,
        lambda values: gi.biclusters(values, count=1)[0].rows,
    ],
)
def test_r_s_na_is_a_gap_like_any_other(analyse):
    assert_array_equal(analyse(with_r_s_na(X)), analyse(X))


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame])
def test_r_s_integer_na_is_a_gap(kind):
    counts = np.array([[1, 3, -(2**31)], [5, 6, 7]], np.int32)
    assert np.asarray(gi.impute(kind(counts), "mean"))[0, 2] == 2


def test_a_count_must_still_be_whole():
    with pytest.raises(gi.InputError, match="k must be a whole number"):
        gi.impute(X, "knn", k=2.5)


@pytest.mark.parametrize(
    ("values", "code"),
    [(X, -999), (X + 20, 9999), (2 ** (X + 22), -999), (X + 22, 0), (2 ** (X + 24), 0)],
)
def test_a_plain_code_is_a_gap_and_that_is_said(values, code):
    coded = np.where(GAPS, code, values)
    with pytest.warns(gi.MissingCodeWarning, match=f"hold {code} were taken for gaps"):
        assert_array_equal(gi.impute(coded, "knn"), gi.impute(values, "knn"))
    assert_array_equal(gi.impute(coded, "knn", missing=[]), coded)


@pytest.mark.parametrize(
    ("values", "code"), [(X, -500), (2 ** (X / 2 + 11), 0), (2 ** (X + 22), -1)]
)
def test_a_doubtful_code_stops_and_names_the_flag(values, code):
    coded = np.where(GAPS, code, values)
    with pytest.raises(gi.InputError, match=f"--missing={code}"):
        gi.impute(coded)
    assert_array_equal(gi.impute(coded, "knn", missing=code), gi.impute(values, "knn"))


@pytest.mark.parametrize("seed", range(5))
def test_counts_their_logs_and_proportions_keep_their_zeros(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(np.exp(rng.normal(seed, 2, (400, 1))), (400, 10)).astype(float)
    per_million = 1e6 * counts / counts.sum(axis=0)
    for values in (
        counts,
        np.log1p(counts),
        per_million,
        np.log2(per_million + 1),
        counts / counts.max(),
    ):
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", gi.Note)
            assert_array_equal(gi.impute(values, "mean"), values)


def test_the_command_s_flags_settle_a_code(tmp_path):
    pd.DataFrame(np.where(GAPS, -500, X)).add_prefix("s").add_prefix("g", axis=0).to_csv(
        tmp_path / "in.csv"
    )
    start = ["impute", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv")]
    assert "--missing=-500" in CliRunner().invoke(main, start).output
    assert (
        f"Filled {GAPS.sum()} gaps" in CliRunner().invoke(main, [*start, "--missing=-500"]).output
    )
    assert "Filled 0 gaps" in CliRunner().invoke(main, [*start, "--missing", "none"]).output


@pytest.mark.parametrize("values", [np.round(X), X[:3, :4].round(1), X.astype(np.float32)])
@pytest.mark.parametrize("code", [-999, -999.9])
def test_codes_among_few_distinct_values_and_in_single_precision(values, code):
    values = values.copy()
    values[0, 0] = np.nan
    coded, expected = (
        np.where(np.isnan(values), code, values).astype(values.dtype),
        gi.impute(values, "mean"),
    )
    assert_array_equal(gi.impute(coded, "mean", missing=np.array(code)), expected)
    with pytest.warns(gi.MissingCodeWarning):
        assert_array_equal(gi.impute(coded, "mean"), expected)


def test_a_group_may_be_called_none_but_a_missing_label_is_no_group():
    def groups(labels):
        return gi.impute(X, groups=labels * 4, return_report=True)[1].details["groups"]

    assert groups(["None", "drug", None]) == ["None", "drug"]
    assert groups([1, 1.0, np.nan]) == ["1"]


@pytest.mark.parametrize(("dtype", "signalling"), [("f4", 0xFF8007A2), ("f8", 0x7FF00000000007A2)])
@pytest.mark.parametrize("size", [1, 7, 64, 77])
def test_the_first_pass_sees_every_cell(isa, dtype, signalling, size):
    for place in range(size):
        values = np.full((1, size), np.nan, dtype)
        values[0, ::2], values[0, place] = 2, 3
        assert Extremes.of(values) == (np.nanmin(values), 3, False)
        assert Extremes.of(-values) == (-3, -np.nanmin(values), False)
        values.view(dtype.replace("f", "u"))[0, place] = signalling
        assert Extremes.of(values).signalling
        assert not Extremes.of(as_matrix(values).values).signalling
        values[0, place] = (-1) ** place * np.inf
        with pytest.raises(gi.InputError, match=f"column {place} is -?inf"):
            as_matrix(values)


def test_a_table_that_was_changed_is_checked_again():
    table = gi.Table(X.copy(), range(120), range(12))
    gi.impute(table, "mean")
    table.values[3, 4] = np.inf
    with pytest.raises(gi.InputError, match="is inf"):
        gi.impute(table, "mean")


@pytest.mark.parametrize("shape", [(9, 3), (40, 8), (5001, 19)])
def test_a_level_for_each_gene_reaches_just_its_gaps(isa, shape):
    values = np.random.default_rng(0).integers(-9, 9, shape) / 8
    values[:, 1:][values[:, 1:] > 0.5] = np.nan
    for method, level in ("zero", 0), ("mean", np.nanmean(values, axis=1, keepdims=True)):
        filled = gi.impute(values, method, threads=2)
        assert filled.flags.writeable
        assert_array_equal(filled, np.where(np.isnan(values), level, values))
