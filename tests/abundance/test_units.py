"""Counts, proportions and logs of any base."""

from pathlib import Path

import numpy as np
import pytest

import geneimpute as gi
from tests.studies import assert_null, censored_study, count_study, halves

LIMMA = Path(__file__).parents[1] / "fixtures" / "limma"


@pytest.mark.parametrize(
    ("units", "from_log2"),
    [
        ("log2", lambda X: X - 1000),
        ("ln", lambda X: X * np.log(2)),
        ("log10", lambda X: X * np.log10(2) - 7),
        ("linear", lambda X: 2 ** (X - 30)),
    ],
)
def test_the_same_study_in_any_units_gives_the_same_answer(units, from_log2):
    X = censored_study(900, 8, shift=0.1 * np.arange(8) % 0.3)
    table, expected = (
        gi.differential(from_log2(X), halves(4), units=units),
        gi.differential(X, halves(4)),
    )
    columns = ["log2fc", "se", "p", "df"]
    np.testing.assert_allclose(table[columns], expected[columns], rtol=1e-3, atol=1e-5)
    assert table.attrs["units"] == {"name": units, "reason": "as given"}
    assert "assumed" in expected.attrs["notes"][0]
    np.testing.assert_allclose(gi.normalise(from_log2(X), units=units), from_log2(gi.normalise(X)))


def test_log_is_short_for_two_units():
    X = 2 ** censored_study(50, 8)
    names = [gi.differential(X, halves(4), log=x).attrs["units"]["name"] for x in (True, False)]
    assert names == ["linear", "log2"]
    with pytest.raises(gi.InputError, match="log contradicts `units=ln`"):
        gi.differential(X, halves(4), log=True, units="ln")


def test_proportions_are_tested_as_log_odds_whatever_the_other_rows_hold():
    rng = np.random.default_rng(0)
    for others in rng.beta(0.3, 0.3, (300, 1)), rng.beta(1, 30, (300, 1)):
        X = (others + rng.normal(0, 0.01, (300, 8))).clip(0, 1)
        X[0] = 0.3 + 0.3 * halves(4)
        table = gi.differential(X, halves(4))
        assert table.log2fc[0] == pytest.approx(np.log2(0.601 / 0.401 / (0.301 / 0.701)))
    with pytest.raises(gi.InputError, match="row 0, column 4 is 60"):
        gi.differential(np.array([[30] * 4 + [60] * 4, [1] * 8]), halves(4), units="proportion")
    assert gi.normalise(X, units="proportion").max() <= 1


def test_counts_agree_with_voom():
    counts, expected = (np.genfromtxt(LIMMA / f"counts{end}.tsv") for end in ("", ".expected"))
    table, kept = gi.differential(counts, halves(4)), np.isfinite(expected[:, 0])
    assert table.attrs["units"]["name"] == "counts"
    assert (table.reason == np.where(kept, "", "too few reads")).all()
    np.testing.assert_allclose(table.log2fc[kept], expected[kept, 0], atol=0.12)
    assert np.corrcoef(table.t[kept], expected[kept, 1])[0, 1] > 0.995
    assert table.t.std() == pytest.approx(np.nanstd(expected[:, 1]), rel=0.05)


@pytest.mark.parametrize("size", [3, 30])
def test_depth_alone_is_no_change(size):
    depths = 6.0 ** halves(size)
    table = gi.differential(count_study(4000, depths), halves(size))
    assert_null(table)
    np.testing.assert_allclose(np.log(table.attrs["samples"]["depth"] / depths).std(), 0, atol=0.03)


def test_empty_rows_and_a_few_greedy_genes_change_nothing():
    changes = 3.0 ** ((np.arange(2000)[:, None] < 100) * halves(4))
    X = count_study(2000, np.ones(8), changes)
    table = gi.differential(X, halves(4))
    assert (table.q[:100] < 0.05).sum() > 50
    padded = gi.differential(np.r_[X, np.zeros((20_000, 8))], halves(4))
    np.testing.assert_allclose(padded.q[:2000], table.q)
    greedy = gi.differential(np.r_[X, [X.sum(axis=0) * halves(4)]], halves(4))
    assert abs(greedy.log2fc.median() - table.log2fc.median()) < 0.02


def test_counts_that_cannot_be_tested_are_named():
    X = count_study(200, np.ones(8))
    with pytest.raises(gi.InputError, match="column 3 has no reads"):
        gi.differential(X * (np.arange(8) != 3), halves(4))
    with pytest.raises(gi.InputError, match="no gene has 10 reads"):
        gi.differential(X.clip(max=2), halves(4))


def test_scaling_each_gene_does_not_hide_its_change():
    changes = np.random.default_rng(1).normal(0, 1.5, (2000, 1)) * (np.arange(2000)[:, None] < 600)
    X = 2 ** censored_study(2000, 8, -99, shift=changes * halves(4))
    raw, *scaled = (
        (gi.differential(X / by, halves(4), units="linear").q < 0.05).sum()
        for by in (1, X.mean(axis=1, keepdims=True), X[:, :4].mean(axis=1, keepdims=True))
    )
    np.testing.assert_allclose(scaled, raw, rtol=0.03)
    assert raw > 300


def test_the_trend_makes_faint_genes_noisier_but_no_gene_quieter():
    rng = np.random.default_rng(0)
    levels = np.linspace(20, 30, 2000)[:, None]
    X = levels + rng.normal(size=(2000, 6)) * 2 ** ((20 - levels) / 3)
    table = gi.differential(X, halves(3))
    assert (
        (table.p[:400] < 0.05).mean()
        < 0.08
        < (gi.differential(X, halves(3), trend=False).p[:400] < 0.05).mean()
    )
    assert table.se[1800:].mean() == pytest.approx(table.se[1200:1400].mean(), rel=0.1)


def test_gaps_at_random_need_no_curve_unless_a_gene_lacks_a_whole_group():
    X = censored_study(500, 20, -99)
    X[np.random.default_rng(1).random(X.shape) < 0.05] = np.nan
    table = gi.differential(X, halves(10))
    assert table.attrs["detection"] is None
    np.testing.assert_allclose(table.p, gi.differential(X, halves(10), gaps=False).p)
    X[0, :10] = np.nan
    assert gi.differential(X, halves(10)).on_off[0]
    assert gi.differential(censored_study(500, 20, 21), halves(10)).attrs["detection"]
