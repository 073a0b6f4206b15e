"""Formulas, contrasts, subjects and unequal variances."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from tests.studies import assert_null, censored, censored_study, halves, noise

LIMMA = Path(__file__).parents[1] / "fixtures" / "limma"
SHEET = pd.DataFrame(
    {
        "group": list("abc") * 4,
        "batch": list("xxxxxyyyyyxy"),
        "age": [31, 45, 52, 38, 60, 41, 29, 57, 48, 35, 66, 43],
        "litter": np.repeat([1, 2, 3, 4], 3),
    }
)
CROSSED, ADDED = "~ group * batch + age", "~ group + batch + age"
PLAIN = {"gaps": False, "trend": False}
LIMITS = pytest.mark.parametrize("limit", [-99, 23.5], ids=["complete", "censored"])


def study(limit, *parts):
    """Genes about 25, plus each part's function of a generator and the number of genes."""
    rng = np.random.default_rng(0)
    return censored(
        rng.normal(25, 2, (2000, 1)) + sum(part(rng, 2000) for part in parts), limit, rng
    )


@pytest.mark.parametrize(
    ("at", "arguments"),
    [
        (0, {"formula": CROSSED, "contrast": "group:batch"}),
        (0, {"formula": "~ batch * group + age", "contrast": "group : batch"}),
        (1, {"formula": CROSSED, "contrast": "age"}),
        (2, {"formula": CROSSED, "contrast": "group[T.c]:batch[T.y]"}),
        (3, {"formula": ADDED, "contrast": "group"}),
        (3, {"formula": "~ 0 + group + batch + age", "contrast": "group"}),
        (3, {"formula": ADDED, "contrast": "a - b, a - c, b - c"}),
        (3, {"groups": "group", "batches": "batch", "covariates": "age", "contrast": "group"}),
        (4, {"formula": "~ group + age", "contrast": ("a", "rest")}),
        (4, {"formula": "~ group + I(age + 2e9)", "contrast": "a - (b + c) / 2"}),
        (5, {"formula": ADDED, "contrast": ("c", "a"), "min_fold_change": 1.5}),
        (6, {"formula": "~ group + C(litter)", "contrast": ("group[c]", "group[a]")}),
        (6, {"groups": "group", "subjects": "litter", "contrast": ("c", "a")}),
    ],
)
def test_without_its_extras_it_is_limma(at, arguments, isa):
    X = np.genfromtxt(LIMMA / "complete.tsv")[1:]
    expected = np.genfromtxt(LIMMA / "formulas.expected.tsv")[:, 2 * at : 2 * at + 2]
    table = gi.differential(X, design=SHEET, **arguments, **PLAIN)
    ours = table[["F" if "F" in table else "t", "p"]]
    np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-6)


@LIMITS
@pytest.mark.parametrize("sizes", [(3, 3), (4, 30), (30, 4), (100, 100)], ids=str)
@pytest.mark.parametrize("which", ["all genes", "some genes"])
def test_a_noisier_group_is_no_change(sizes, which, limit):
    groups = np.repeat([0, 1], sizes)
    noisy = (np.arange(2000) < (2000 if which == "all genes" else 400))[:, None] & (groups == 0)
    X = study(limit, lambda rng, genes: noise(rng, genes, groups.size, 0.35) * (1 + noisy))
    assert_null(gi.differential(X, groups))


def test_one_variance_fails_there_and_gains_little_elsewhere():
    groups = np.repeat([0, 1], [4, 30])
    X = study(-99, lambda rng, genes: noise(rng, genes, 34) * (2 - groups))
    assert (gi.differential(X, groups, equal_variances=True).q < 0.05).sum() > 50
    assert gi.differential(X, groups).attrs["variance_ratios"]["0"] == pytest.approx(3.1, rel=0.1)
    X = censored_study(2000, 34, shift=(np.arange(2000)[:, None] < 500) * 0.5 * groups)
    one, two = (
        (gi.differential(X, groups, equal_variances=x).q < 0.05).sum() for x in (True, False)
    )
    assert two > 0.92 * one > 150


def repeats(subjects, groups, ratio=1):
    return (
        lambda rng, genes: noise(rng, genes, subjects.max() + 1, 0.45)[:, subjects],
        lambda rng, genes: noise(rng, genes, subjects.size, 0.25) * ratio**groups,
    )


@LIMITS
@pytest.mark.parametrize(
    ("subjects", "groups", "ratio"),
    [
        (np.arange(18) // 3, halves(9), 1),
        (np.repeat(range(9), [1, 2, 4] * 3), np.repeat([0, 1], [7, 14]), 2),
        (np.r_[0:3, 0:3, 3:9], np.repeat([0, 1, 0, 1], 3), 1),
        (np.r_[0:3, 0:3, 3:18], np.repeat([0, 1, 0, 1], [3, 3, 3, 12]), 2),
        (np.r_[0:100, 0:100], halves(100), 2),
    ],
    ids=["technical", "uneven", "partly paired", "few pairs", "many pairs"],
)
def test_repeats_are_no_change(subjects, groups, ratio, limit):
    X = study(limit, *repeats(subjects, groups, ratio))
    assert_null(gi.differential(X, groups, subjects=subjects))


def test_technical_repeats_come_to_their_means():
    subjects = np.arange(18) // 3
    X = study(-99, *repeats(subjects, halves(9))) + (np.arange(2000)[:, None] < 200) * 2 * halves(9)
    table = gi.differential(X, halves(9), subjects=subjects)
    means = gi.differential(X.reshape(-1, 6, 3).mean(axis=2), halves(3))
    np.testing.assert_allclose(table.log2fc, means.log2fc, atol=1e-6)
    assert (table.q[:200] < 0.05).sum() > 0.95 * (means.q[:200] < 0.05).sum() > 100
    assert (gi.differential(X, halves(9)).q[200:] < 0.05).sum() > 200


def test_a_partly_paired_study_uses_all_of_its_samples():
    subjects, groups = np.r_[0:3, 0:3, 3:15], np.repeat([0, 1, 0, 1], [3, 3, 6, 6])
    X = study(-99, *repeats(subjects, groups)) + (np.arange(2000)[:, None] < 300) * 0.8 * groups
    ways = {"subjects": subjects}, {"batches": subjects}, {}
    both, *others = ((gi.differential(X, groups, **way).q[:300] < 0.05).sum() for way in ways)
    assert both > 1.2 * max(others)


def test_a_sheet_that_shows_repeats_is_not_ignored():
    X, sheet = censored_study(50, 8), pd.DataFrame({"group": halves(4)})
    for heading in "Mouse", "MSstats_BioReplicate", "patient id", "characteristics[individual]":
        sheet = sheet[["group"]].assign(**{heading: np.arange(8) // 2})
        with pytest.raises(gi.InputError, match=r"subjects is needed.*4 labels for 8 samples"):
            gi.differential(X, "group", design=sheet)
    assert gi.differential(X, "group", design=sheet, subjects=False).attrs["subjects"] is None
    assert gi.differential(X, "group", design=sheet, subjects=heading).attrs["subjects"] == 4
    paired = gi.differential(X, halves(4), design={"donor": np.arange(8) % 4})
    assert "`subjects=donor` will find more" in paired.attrs["notes"][-1]
    for harmless in {"donor": np.arange(8)}, {"donor": [1] * 8}, {"concentrate": np.arange(8) // 2}:
        assert len(gi.differential(X, halves(4), design=harmless).attrs["notes"]) == 1


@LIMITS
def test_interactions_f_tests_and_trends(limit):
    sheet = pd.DataFrame({"bait": list("xxxxxxxxyyyyyyyy"), "drug": list("ppppqqqq") * 2})
    sheet["dose"], sheet["cell"] = np.arange(16) % 4, sheet.bait + sheet.drug
    bait, drug = (sheet.bait == "y").to_numpy(), (sheet.drug == "q").to_numpy()
    changed = np.arange(2000)[:, None] < 200

    def errors(rng, genes):
        return noise(rng, genes, 16) * (1 + bait * drug)

    def main_effects(rng, genes):
        return rng.normal(size=(genes, 2)) @ np.array([bait, drug])

    for formula, contrast, parts, effect, size in [
        ("~ bait * drug", "bait:drug", [errors, main_effects], bait * drug, 3),
        ("~ cell", "cell", [errors], bait * drug, 3),
        ("~ dose + bait", "dose", [errors], sheet.dose.to_numpy(), 0.7),
    ]:
        model = {"design": sheet, "formula": formula, "contrast": contrast}
        assert_null(gi.differential(study(limit, *parts), **model))
        X = study(limit, *parts, lambda rng, genes, shift=size * effect: changed * shift)
        table = gi.differential(X, **model)[:200]
        assert (table.q < 0.05).sum() > 120
        assert "F" in table or table.log2fc.median() == pytest.approx(size, rel=0.1)


def test_gaps_count_in_every_contrast_of_groups():
    X, groups = censored_study(1000, 16), np.repeat(list("abcd"), 4)
    X[0] = np.r_[27.1, 26.9, 27.2, 27, [np.nan] * 4, 27, 27.1, 26.8, 27, 27.2, 27, 26.9, 27.1]
    contrasts = [("b", "rest"), "b - a - (d - c)", "group"]
    with_gaps, without = (
        gi.differential(X, groups, contrasts, gaps=x).loc[0] for x in (True, False)
    )
    assert (with_gaps.p < 0.001).all()
    assert with_gaps.on_off.all()
    assert without.p.isna().all()


@LIMITS
def test_a_change_just_at_the_least_fold_change_is_no_hit(limit):
    shift = np.where(np.arange(2000)[:, None] % 2, 1, -1) * np.log2(1.5) * halves(5)
    X = censored_study(2000, 10, limit, shift=shift)
    assert (gi.differential(X, halves(5)).q < 0.05).sum() > 500
    assert_null(gi.differential(X, halves(5), min_fold_change=1.5))


def test_a_sheet_goes_by_its_index_or_a_column_of_names_or_in_order():
    X = pd.DataFrame(censored_study(100, 12), columns=[f"s{at}" for at in range(12)])
    named, model = SHEET.set_axis(X.columns), {"formula": ADDED, "contrast": ("c", "a")}
    expected = gi.differential(X, design=SHEET, **model)
    for sheet in named[::-1], named[::-1].reset_index(), SHEET.to_dict("list"), SHEET.astype(str):
        pd.testing.assert_frame_equal(gi.differential(X, design=sheet, **model), expected)


@pytest.mark.parametrize("name", ["class", "scale", "C", "cell type", "1st", "a:b"])
def test_a_column_may_have_any_name(name):
    X = censored_study(50, 12)
    expected = gi.differential(X, SHEET.group, ("c", "a"), covariates=SHEET.age).p
    for column, model in [
        ("group", {"groups": name, "covariates": "age"}),
        ("age", {"groups": "group", "covariates": name}),
        ("group", {"formula": f"~ `{name}` + age"}),
    ]:
        table = gi.differential(
            X, design=SHEET.rename(columns={column: name}), contrast=("c", "a"), **model
        )
        np.testing.assert_allclose(table.p, expected, rtol=1e-6)


@pytest.mark.parametrize("term", ["poly(age, 3)", "bs(age, df=3)", "bs(center(age), df=3)"])
def test_curves_get_an_f_test(term):
    X, powers = censored_study(50, 12), SHEET.assign(b=SHEET.age**2, c=SHEET.age**3, df=np.nan)
    expected = gi.differential(X, design=powers, formula="~ age + b + c", contrast="age, b, c")
    table = gi.differential(X, design=powers, formula=f"~ {term}")
    np.testing.assert_allclose(table.p, expected.p, atol=2e-3)


def test_a_categorical_column_keeps_its_order_and_is_no_quantity():
    anndata = pytest.importorskip("anndata")
    X = censored_study(50, 8, -99, shift=2 * halves(4))
    sheet = pd.DataFrame({"plate": pd.Categorical(5 + 5 * halves(4), [10, 5])}, list("stuvwxyz"))
    for data, design in (X, sheet), (anndata.AnnData(X.T, sheet), None):
        table = gi.differential(data, design=design, formula="~ plate")
        assert table.log2fc.mean() == pytest.approx(-2, abs=0.1)


def test_how_a_formula_was_read_is_said():
    table = gi.differential(
        censored_study(50, 12), design=SHEET, formula="~ group * batch + litter", contrast="batch"
    )
    assert "'litter' is taken for a quantity" in table.attrs["notes"][1]
    assert "'batch' is part of an interaction" in table.attrs["notes"][2]
    assert list(table.attrs["groups"]) == ["a.x", "a.y", "b.x", "b.y", "c.x", "c.y"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"formula": "~ group + twin"}, "confounded: 'group' cannot be told apart from 'twin'$"),
        ({"formula": "~ group * C(half)", "contrast": "group:C(half)"}, "lack a combination"),
        ({"formula": "~ group + flat", "contrast": "flat"}, "cannot estimate 'flat'"),
        ({"formula": "~ group * C(litter)"}, "use up all 12 samples"),
        ({"formula": "~ group + sex"}, "names 'sex', but the sheet's columns are 'group'"),
        ({"formula": "~ group +"}, "formula cannot be used"),
        ({"formula": "~ group + (1 | litter)"}, "given as `subjects`"),
        ({"formula": "y ~ group"}, "Nothing stands before"),
        ({"formula": "~ group + log(flat - 1)"}, "finite numbers"),
        ({"formula": "~ group + nonsense(age)"}, "nonsense"),
        ({"formula": "~ age", "groups": "group"}, "must use the `groups`"),
        ({"formula": ADDED, "contrast": None}, "is needed.*terms are 'group', 'batch', 'age'"),
        ({"formula": ADDED, "contrast": "a - z"}, "names 'z'"),
        ({"formula": ADDED, "contrast": "a + b"}, "weights sum to 0"),
        ({"formula": ADDED, "contrast": "a - a"}, "compares nothing"),
        ({"formula": ADDED, "contrast": ("a", "x")}, "'a' of 'group' with 'x' of 'batch'"),
        ({"formula": "~ group + twin", "contrast": ("a", "b")}, r"'group\[a\]' or 'twin\[a\]'"),
        ({"formula": ADDED, "min_fold_change": 2}, "not an F-test"),
        ({"formula": ADDED, "min_fold_change": 0.5}, "at least 1"),
        ({"formula": "~ group", "subjects": "twin"}, "told apart from the subjects"),
        ({"groups": "group", "covariates": "Age"}, "'Age' has no number for sample column 2"),
        ({"groups": "group", "design": "sheet.tsv"}, "read_design"),
        ({}, "groups is needed"),
    ],
)
def test_what_cannot_be_estimated_is_named(arguments, message):
    sheet = SHEET.assign(twin=SHEET.group, flat=1, half=[0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0])
    sheet["Age"] = SHEET.age.where(SHEET.index != 2)
    with pytest.raises(gi.InputError, match=message):
        gi.differential(
            censored_study(20, 12), **{"design": sheet, "contrast": "group"} | arguments
        )
