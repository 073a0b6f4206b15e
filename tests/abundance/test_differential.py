"""The test itself: parity with limma, what gaps add, and what they must not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from references.known_changes import NULLS, SPIKE_INS, spike_in_hits
from tests.studies import assert_null, censored_study, halves

LIMMA = Path(__file__).parents[1] / "fixtures" / "limma"
GROUPS = ["control"] * 4 + ["treated"] * 4


@pytest.mark.parametrize("name", ["complete", "gappy"])
def test_without_its_extras_it_is_limma(name, isa):
    X, expected = (np.genfromtxt(LIMMA / f"{name}{end}.tsv") for end in ("", ".expected"))
    table = gi.differential(
        X,
        list("abc") * 4,
        ("c", "a"),
        batches=[1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 1, 2],
        covariates={"age": [31, 45, 52, 38, 60, 41, 29, 57, 48, 35, 66, 43]},
        gaps=False,
        trend=False,
    )
    ours = table[["log2fc", "t", "p", "q"]].to_numpy()
    if name == "gappy":
        # Where gaps confound a gene's design, limma drops a term and answers another question.
        lost = table.p.isna().to_numpy()
        assert lost.sum() <= 2
        ours, expected = ours[~lost, :3], expected[~lost, :3]
    np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=1e-10)


def test_equal_variances_pool_into_one():
    X = np.array([0.0, 2, 1, 3]) + np.arange(10)[:, None] * [0, 0, 1, 1]
    table = gi.differential(X, halves(2), log=False)
    assert table.attrs["prior_df"] == np.inf
    np.testing.assert_allclose(table.t, np.arange(1, 11) / 2**0.5)
    assert (table.df == 20).all()


def test_rows_keep_their_order_and_names():
    X = pd.DataFrame(
        censored_study(600, 8), [f"g{at % 590}" for at in range(600)], list("stuvwxyz")
    )
    kept = X.copy()
    table = gi.differential(X, pd.Series(GROUPS, X.columns).iloc[::-1], ("treated", "control"))
    assert table.index.equals(X.index)
    assert X.equals(kept)
    assert table.n_treated.tolist() == X.iloc[:, 4:].count(axis=1).tolist()
    assert ((table.reason == "") == table[["log2fc", "se", "p", "q"]].notna().all(axis=1)).all()
    assert table.reason[X.count(axis=1).to_numpy() < 2].str.startswith("fewer than two").all()


def test_nothing_irrelevant_matters(isa):
    X, rng = censored_study(900, 8), np.random.default_rng(0)
    columns, rows = rng.permutation(8), rng.permutation(900)
    table = gi.differential(X, GROUPS, threads=1)
    assert table.equals(gi.differential(X, GROUPS, threads=3))
    others = [
        gi.differential(2**X, GROUPS),
        gi.differential(X - 40, GROUPS),
        gi.differential(np.nan_to_num(X, nan=-999), GROUPS, missing=-999),
        gi.differential(X[rows][:, columns], np.array(GROUPS)[columns]).iloc[rows.argsort()],
        gi.differential(X, GROUPS, ("control", "treated")).eval("log2fc = -log2fc"),
        gi.differential(np.c_[np.full(900, 40.5), X], [None, *GROUPS]),
    ]
    for other in others:
        np.testing.assert_allclose(
            other[["log2fc", "se", "p"]], table[["log2fc", "se", "p"]], atol=2e-3
        )


def test_gaps_find_more_and_undo_the_attenuation():
    shift = np.zeros((3000, 8))
    shift[:600, 4:] = -1.5
    X = censored_study(3000, 8, limit=24, shift=shift)
    ours, plain = (gi.differential(X, GROUPS, gaps=gaps) for gaps in (True, False))
    hits = ours.q < 0.05
    assert hits[:600].sum() > 1.2 * (plain.q[:600] < 0.05).sum()
    assert hits[600:].sum() < 0.07 * hits.sum()
    gappy = np.flatnonzero(np.isnan(X[:600]).any(axis=1) & plain.log2fc[:600].notna())
    assert abs(ours.log2fc[gappy].mean() + 1.5) < abs(plain.log2fc[gappy].mean() + 1.5)
    complete = ~np.isnan(X).any(axis=1)
    np.testing.assert_allclose(ours.t[complete], plain.t[complete], rtol=0.1)


@pytest.mark.parametrize("limit", [23, -99], ids=["censored", "no other gap"])
def test_on_off_genes_get_finite_changes_that_grow_with_their_level(limit):
    X = censored_study(1000, 8, limit)
    X[:3] = np.array([[26], [28], [30]]) + np.r_[0.1, -0.1, 0.2, -0.2, [np.nan] * 4]
    table = gi.differential(X, GROUPS)[:3]
    assert table.on_off.all()
    assert (table.p < 0.005).all()
    assert (table.se > 0.3).all()
    assert (np.diff([-2, *table.log2fc, -16]) < 0).all()
    assert gi.differential(X, GROUPS, gaps=False).reason[0] == "one group has no value"


@pytest.mark.parametrize("size", [3, 8, 60])
def test_censored_nulls(size):
    assert_null(gi.differential(censored_study(2000, 2 * size), halves(size)))


def test_gaps_at_random_are_no_evidence():
    X = censored_study(6000, 8, limit=-99)
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    assert_null(gi.differential(X, GROUPS))


def test_a_shallower_group_is_no_change():
    assert_null(gi.differential(censored_study(2000, 24, limit=23 + halves(12)), halves(12)))


@pytest.mark.parametrize("declared", [True, False])
def test_a_plex_that_lacks_a_gene_is_no_evidence(declared):
    plexes = np.repeat([0, 1, 0, 1], [9, 3, 3, 9])
    X = censored_study(2000, 24)
    X[(np.random.default_rng(1).random((2000, 2)) < 0.2)[:, plexes]] = np.nan
    table = gi.differential(X, halves(12), batches=plexes if declared else None)
    assert_null(table)
    assert len(table.attrs["found_batches"]) == (0 if declared else 2)


def test_a_group_whose_plexes_all_lack_a_gene_is_not_tested():
    X = censored_study(2000, 20, limit=-99)
    lacking = np.random.default_rng(1).random((2000, 4)) < 0.2
    X[lacking.repeat(5, axis=1)] = np.nan
    table = gi.differential(X, halves(10))
    lost = lacking[:, :2].all(axis=1) & ~lacking.all(axis=1)
    assert set(table.reason[lost]) == {
        "one group has no value, which a batch or another term may explain"
    }


@pytest.mark.parametrize("term", ["batches", "covariates"])
def test_a_term_that_leans_to_one_group_explains_values_and_gaps(term):
    column = np.repeat([0, 1, 0, 1], [16, 4, 4, 16])
    X = censored_study(2000, 40, shift=np.random.default_rng(1).normal(size=(2000, 1)) * column)
    assert (gi.differential(X, halves(20)).q < 0.05).sum() > 500
    assert_null(gi.differential(X, halves(20), **{term: column}))


def test_pairs_give_the_paired_differences():
    subjects = np.tile(np.random.default_rng(1).normal(size=(2000, 5)), 2)
    X = censored_study(2000, 10, shift=subjects)
    design = {"groups": halves(5), "pairs": list("vwxyz") * 2}
    assert_null(gi.differential(X, **design))
    expected = (X[:, 5:] - X[:, :5]).mean(axis=1)
    complete = np.isfinite(expected)
    np.testing.assert_allclose(gi.differential(X, **design).log2fc[complete], expected[complete])


def test_several_contrasts_follow_each_other():
    X, groups = censored_study(500, 9), list("aaabbbccc")
    table = gi.differential(X, groups, [("b", "a"), ("c", "a")])
    assert table.contrast.tolist() == ["b vs a"] * 500 + ["c vs a"] * 500
    alone = gi.differential(X, groups, ("c", "a"))
    assert table[500:].drop(columns="contrast").equals(alone)


def test_genes_that_are_off_in_two_groups_are_no_batch():
    X = censored_study(1000, 12, limit=-99)
    X[:100, :8] = np.nan
    table = gi.differential(X, list("aaaabbbbcccc"), ("c", "a"))
    assert (table.log2fc[:100] > 0).all()
    assert table.on_off[:100].all()


def test_terms_may_name_annotations():
    anndata = pytest.importorskip("anndata")
    X, ages = censored_study(200, 8), [3, 1, 4, 1, 5, 9, 2, 6]
    data = anndata.AnnData(X.T)
    data.obs["group"], data.obs["age"] = GROUPS, ages
    expected = gi.differential(X, GROUPS, covariates=ages).p
    np.testing.assert_array_equal(gi.differential(data, "group", covariates=["age"]).p, expected)


def test_variances_that_differ_by_many_orders_still_give_p_values():
    table = gi.differential(2 ** censored_study(2000, 8), GROUPS, log=False, trend=False)
    assert table.attrs["prior_df"] < 1
    assert table.p[table.reason == ""].between(0, 1).all()


@pytest.mark.parametrize("seed", range(40))
def test_tiny_and_odd_matrices_give_a_result_or_a_reason(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(20, 10.0 ** rng.integers(-3, 2), (rng.integers(1, 12), 8)).round(4)
    X[1:][rng.random((len(X) - 1, 8)) < rng.random()] = np.nan
    table = gi.differential(X, GROUPS, pairs=list("wxyz") * 2 if seed % 2 else None, log=False)
    assert (
        (table.reason == "") == np.isfinite(table[["log2fc", "se", "p", "q"]]).all(axis=1)
    ).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": list("aaaabbbc"), "contrast": ("c", "a")}, "only one sample in 'c'"),
        ({"groups": list("aaaaaaaa")}, "two groups or more"),
        ({"groups": list("aaabbbcc")}, "contrast is needed.*'a', 'b', 'c'"),
        ({"contrast": ("treatd", "control")}, "names 'treatd', but the groups are 'control'"),
        ({"contrast": ("control", "control")}, "two different groups"),
        ({"contrast": "treated"}, "two different groups"),
        ({"contrast": [("treated", "control"), ("treated",)]}, "two different groups"),
        ({"batches": list("xxyyzzzz")}, "confounded: 'treated vs control'.*'batches'$"),
        ({"pairs": halves(4), "batches": [0, 1] * 4}, "confounded.*from the subjects"),
        ({"covariates": {"dose": 5 * halves(4)}}, "confounded.*from 'dose'"),
        ({"covariates": {"sex": list("mfmfmfmf")}}, "'sex' is 'm' for sample column 0"),
        ({"covariates": np.random.default_rng(0).random((8, 6))}, "use up all 8 samples"),
        ({"covariates": list("mfmfmfmf")}, "is 'm' for sample column 0: give categories as"),
        ({"contrast": np.array("treated")}, "two different groups"),
        ({"pairs": [1, 2]}, "pairs has 2 labels for 8 samples"),
        ({"X": np.ones((5, 8))}, "no gene varies"),
        ({"X": np.full((5, 8), np.nan)}, "every value of the group 'control' is missing"),
        ({"X": np.arange(-1.0, 15).reshape(2, 8), "log": True}, "row 0, column 0 is -1"),
    ],
)
def test_bad_designs_are_named(arguments, message):
    with pytest.raises(gi.InputError, match=message):
        gi.differential(**{"X": censored_study(20, 8), "groups": GROUPS} | arguments)


@pytest.mark.parametrize(
    ("reference", "group"),
    [("control", "Treated"), ("KO", "wt"), (5, 10), (-1.0, -0.5), ("2", "x")],
)
def test_the_default_reference_is_first_in_the_alphabet_or_the_lower_number(reference, group):
    X = censored_study(30, 8, -99, shift=2.0 * halves(4))
    groups = [reference] * 4 + [group] * 4
    table = gi.differential(X, groups)
    assert (table.log2fc > 0).all()
    for contrast in (group, reference), pd.Index([group, reference]):
        pd.testing.assert_frame_equal(gi.differential(X, groups, contrast), table)


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame])
def test_an_error_names_the_right_sample_when_others_are_left_out(kind):
    X = 2 ** censored_study(20, 8, -99)
    X[3, 5] = -1
    with pytest.raises(gi.InputError, match=r"(sample '5'|column 5) is -1"):
        gi.differential(kind(X), [None, *GROUPS[1:]], log=True, missing=[])


@pytest.mark.parametrize("names", ["_pc", ("age",), ["age", "2nd dose"]])
def test_any_annotation_can_be_named_as_a_covariate(names):
    anndata = pytest.importorskip("anndata")
    numbers = np.random.default_rng(0).random((8, 3))
    obs = pd.DataFrame(numbers, list("stuvwxyz"), ["_pc", "age", "2nd dose"])
    table = gi.differential(anndata.AnnData(censored_study(30, 8).T, obs), GROUPS, covariates=names)
    assert table.attrs["adjusted_for"] == np.atleast_1d(names).tolist()


def test_a_value_beyond_single_precision_overflows_nothing():
    X = censored_study(300, 8)
    X[0] = 1e60
    assert gi.differential(X, GROUPS, log=False, missing=[]).p.count() > 250


def test_advice_comes_as_warnings():
    X = censored_study(400, 10)
    with pytest.warns(gi.StudyWarning) as caught:
        table = gi.differential(X, [None, "pool", *GROUPS])
    assert [str(each.message) for each in caught] == [
        "1 sample(s) with no label for 'group' were left out: column 0.",
        "1 sample(s) alone in a group were left out: column 1.",
    ]
    pd.testing.assert_frame_equal(table, gi.differential(X[:, 2:], GROUPS))
    with pytest.warns(gi.StudyWarning, match="normalise the samples"):
        gi.differential(X + halves(5), halves(5))


def test_a_bad_sample_shows_in_its_quality():
    X = censored_study(1000, 10, limit=np.r_[24.5, [23] * 9], sd=np.r_[0.3, 0.9, [0.3] * 8])
    X[:, 2] += 0.7
    samples = pd.DataFrame(gi.differential(X, halves(5)).attrs["samples"])
    np.testing.assert_allclose(samples.missing, np.isnan(X).mean(axis=0))
    assert samples[["missing", "noise", "shift"]].idxmax().tolist() == [0, 1, 2]
    assert samples.noise[5:].between(0.7, 1.3).all()


@pytest.mark.parametrize("size", [3, 6])
def test_groups_that_drop_out_together_are_no_change(size):
    rng = np.random.default_rng(0)
    limits = 23.5 + rng.normal(0, 0.8, (3000, 1)) + rng.normal(0, 1, (3000, 2))[:, halves(size)]
    table = gi.differential(censored_study(3000, 2 * size, limits), halves(size))
    assert table.on_off.sum() > 100
    assert (table.q < 0.05).sum() <= 2


def test_an_on_off_change_seldom_exceeds_the_true_one():
    shift = -3 * (np.arange(3000)[:, None] < 600) * halves(4)
    table = gi.differential(censored_study(3000, 8, shift=shift), GROUPS)[:600].query("on_off")
    assert len(table) > 100
    assert table.log2fc.between(-3, 0).mean() > 0.95


def test_the_spike_ins(shared):
    def changes(X, groups):
        return gi.differential(X, groups, log=False)[["log2fc", "p"]].to_numpy().T

    # limma has 5,092 true hits in all, and these shares of false ones.
    found = [spike_in_hits(name, changes) for name in SPIKE_INS]
    assert sum(each["true"] for each in found) > 1.08 * 5092
    for each, limma in zip(found, (0.032, 0.056, 0.105), strict=True):
        assert each["false"] / (each["true"] + each["false"]) <= max(0.05, limma + 0.01)


@pytest.mark.parametrize("kind", ["the spike-in's background, 4 v 4", "spinal fluid, 5 v 40"])
def test_real_nulls(shared, kind):
    splits = map(NULLS[kind], range(6))
    tables = pd.concat(gi.differential(X, groups)[genes] for X, groups, _, genes in splits)
    assert (tables.q < 0.05).sum() <= 6
    assert 0.025 < (tables.p.dropna() < 0.05).mean() < 0.07
