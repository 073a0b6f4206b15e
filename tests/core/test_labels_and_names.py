"""The one path for labels, and the matchers of sample names and gene ids."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import geneimpute as gi
from geneimpute.core.names import gene_rows, match_samples
from geneimpute.sklearn import TumorClassifier
from tests.command import run

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(8, 1, (60, 12))).add_prefix("s").add_prefix("g", axis=0)
X.iloc[:6, 6:] += 3
X.iloc[9, 0] = np.nan
GROUPS = ["a"] * 6 + ["b"] * 6


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["A1", "a1"], ["A1", "a1"]),
        (["Ctrl 1", "Ctrl 2"], ["ctrl_1", "CTRL-2"]),
        (["C1", "C2"], ["C-1", "C.2"]),
        ([r"D:\raw\C1.mzML", r"D:\raw\C10.mzML"], ["/data/C1.raw", "/data/C10.raw"]),
        (["X20241.C", "X20241.T"], ["20241-C", "20241-T"]),
        (["LFQ intensity C1", "LFQ intensity C1_2"], ["C1.raw", "C1_2.raw"]),
        (["LFQ intensity CD4-_1", "LFQ intensity CD4+_1"], ["CD4-_1", "CD4+_1"]),
        (["Abundance: F1: Sample", "Abundance: F2: Sample"], ["F1", "F2", "sample"]),
        (["A1/quant.sf", "A2/quant.sf"], ["A1", "A2"]),
        (["AAACCTGAGAAA-1", "AAACCTGAGCCC-1"], ["AAACCTGAGAAA", "AAACCTGAGCCC"]),
        (["TCGA.02.0001.01C.01D", "TCGA.02.0003.01A.01R"], ["TCGA-02-0001", "TCGA-02-0003"]),
        (["TCGA-02-0001-01C-01D", "TCGA-02-0001-11A-01D"], ["TCGA-02-0001-01", "TCGA-02-0001-11"]),
    ],
)
def test_samples_match_across_spellings(ours, theirs):
    pairs = dict(zip(ours, theirs, strict=False))
    assert match_samples(ours, theirs[::-1]) == pairs
    assert match_samples(theirs[:2], ours) == {other: own for own, other in pairs.items()}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["new_A1", "new_A2"], ["A1", "A2"]),
        (["s1_1"], ["s11"]),
        (["C1.d"], ["C1.raw", "C1.mzML"]),
        (["A9/quant.sf", "A8/quant.sf"], ["B7/quant.sf", "B6/quant.sf"]),
        (["AAACCTGAGAAA-1"], ["AAACCTGAGAAA-2"]),
        (["TCGA-02-0001-01C", "TCGA-02-0001-11A"], ["TCGA-02-0001"]),
    ],
)
def test_samples_that_could_be_others_do_not_match(ours, theirs):
    assert match_samples(ours, theirs) == {}


def test_genes_match_across_spellings_and_that_is_said():
    ours = ["ENSG00000141510.16", "NM_000546.5", "Trp53", "HLA-A", "1007_s_at", 7157.0, "cg01", "M"]
    theirs = ["ENSG00000141510", "NM_000546.6", "TRP53", "HLA.A", "X1007_s_at", "7157", "cg01_TC21"]
    with pytest.warns(gi.Note, match="'ENSG00000141510' is taken .* 5 more"):
        assert gene_rows(ours, theirs[::-1]).tolist() == [6, 5, 4, 3, 2, 1, 0, -1]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(["AC004556.1"], ["AC004556.3"]), (["H1-2"], ["H12"]), (["abc"], ["ABC", "Abc"])],
)
def test_genes_that_could_be_others_do_not_match(ours, theirs):
    assert gene_rows(ours, theirs).tolist() == [-1]


def test_a_failed_match_shows_both_kinds_of_name(tmp_path):
    with pytest.raises(gi.InputError, match=r"'s0'.* like 'p0', 'p1', 'p2'"):
        gi.rank_genes(X, pd.Series(GROUPS).add_prefix("p"))
    pd.Series(GROUPS, name="group").add_prefix("p").to_csv(tmp_path / "labels.csv")
    with pytest.raises(gi.InputError, match=r"such as 's0'.* 'p11'"):
        gi.read_labels(tmp_path / "labels.csv", X.columns)
    with pytest.raises(gi.InputError, match=r"has 'g0'.* they 'hg0'"):
        gi.fit(X, "mean").transform(X.add_prefix("h", axis=0))
    with pytest.raises(gi.InputError, match=r"lacks: 'TP53'.* like 'g0'"):
        gi.impute(X, genes=["TP53"])


def test_labels_and_genes_in_memory_use_the_same_matchers():
    labels = pd.Series(GROUPS, X.columns.str.upper() + ".raw")[::-1]
    sheet = labels.rename("group").rename_axis("file").reset_index()
    expected = gi.differential(X, GROUPS).p
    with pytest.warns(gi.Note, match="'S0.raw' is taken to name the sample 's0'"):
        assert_array_equal(gi.differential(X, labels).p, expected)
    with pytest.warns(gi.Note):
        assert_array_equal(gi.differential(X, "group", design=sheet).p, expected)
    with pytest.warns(gi.Note, match="'g9' is taken to name the gene 'G9'"):
        assert gi.impute(X, genes=["G9"]).notna().all(axis=None)


def test_a_string_names_a_column_everywhere():
    cells = anndata.AnnData(X.T, obs=pd.DataFrame({"tissue": GROUPS}, X.columns))
    report = gi.impute(cells, groups="Tissue", return_report=True)[1]
    assert report.details["groups"] == gi.rank_genes(cells, "tissue").classes == ["a", "b"]
    for analyse in gi.impute, gi.compare, gi.fit, gi.multiple_imputations:
        with pytest.raises(gi.InputError, match="'tissue' could name a sample annotation"):
            analyse(X.iloc[:, :6], groups="tissue")


@pytest.mark.parametrize(
    "blank", [None, np.nan, pd.NA, "", " ", "NA", "n/a", "#N/A", "NaN", "NULL", -(2**31)]
)
def test_an_unlabelled_sample_is_left_out_and_that_is_said(blank):
    labels, rest = [*GROUPS[:-1], blank], X.iloc[:, :-1]
    for analyse, figures in (
        (gi.differential, lambda found: found.p),
        (gi.rank_genes, lambda found: found.scores),
        (lambda *given: gi.classify(*given, repeats=1), lambda found: found.probabilities),
    ):
        with pytest.warns(gi.StudyWarning, match="left out: 's11'"):
            assert_array_equal(figures(analyse(X, labels)), figures(analyse(rest, GROUPS[:-1])))
    assert gi.impute(X, groups=labels, return_report=True)[1].details["groups"] == ["a", "b"]


def test_an_estimator_has_no_class_called_na():
    with pytest.warns(gi.StudyWarning):
        fitted = TumorClassifier().fit(X.T, [*GROUPS[:-2], "#N/A", "#N/A"])
    assert fitted.classes_.tolist() == ["a", "b"]
    assert fitted.predict(X.T).tolist() == GROUPS


@pytest.mark.parametrize("name", ["None", "Na", "-", 0])
def test_some_short_words_are_labels(name):
    assert name in gi.rank_genes(X, [name] * 6 + [1 if name == 0 else "x"] * 6).classes


@pytest.mark.parametrize(
    ("columns", "chosen"),
    [
        (
            {"Label": 1, "Fraction_Group": range(12), "MSstats_Condition": GROUPS},
            "MSstats_Condition",
        ),
        (
            {"comment[label]": "free", "factor value[drug]": GROUPS, "age": [1, 2] * 6},
            "factor value[drug]",
        ),
        ({"label": ["126", "127"] * 6, "cell type": ["x", "y", "z"] * 4, "group": GROUPS}, "group"),
        ({"group": GROUPS, "treatment": ["x"] * 6 + ["y"] * 6}, "group"),
        ({"group": GROUPS, "treatment": ["x", "y"] * 6}, None),
        ({"label": ["126", "127"] * 6, "MSstats_Condition": GROUPS}, None),
    ],
)
def test_the_column_of_groups_is_taken_only_if_it_is_the_one(columns, chosen, tmp_path):
    sheet = pd.DataFrame(columns, X.columns)
    sheet.to_csv(tmp_path / "sheet.csv", index_label="sample")
    if chosen is None:
        with pytest.raises(gi.InputError, match="several columns could be the labels"):
            gi.read_labels(tmp_path / "sheet.csv", X.columns)
    else:
        assert gi.read_labels(tmp_path / "sheet.csv", X.columns) == sheet[chosen].tolist()


def test_the_command_takes_columns_annotations_and_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sheet = pd.DataFrame({"group": GROUPS, "run": ["x", "y"] * 6}, X.columns)
    sheet.to_csv("sheet.csv", index_label="sample")
    (tmp_path / "in").mkdir()
    anndata.AnnData(X.T, obs=sheet).write_h5ad("in/x.h5ad")
    gi.write(X, "x.tsv")

    def design(*words, report="r.json"):
        assert run(*words).exit_code == 0
        details = pd.read_json(report, typ="series")["details"]
        return details["groups"], details["declared_batches"]

    start, both = ("impute", "-o", "o.tsv", "--report", "r.json"), (["a", "b"], ["x", "y"])
    assert design(*start, "x.tsv", "--groups", "sheet.csv", "--batches", "run") == both
    assert design(*start, "in/x.h5ad", "--groups", "group", "--batches", "run") == both
    assert design(*start, "x.tsv", "--batches", "found") == ([], [])
    batch = "batch", "in", "-o", "out", "--groups", "group", "--batches", "found"
    assert design(*batch, report="out/x.h5ad.report.json") == (["a", "b"], [])


@pytest.mark.parametrize("flag", ["--groups", "--batches", "--method", "--units", "--k"])
def test_a_repeated_flag_never_drops_its_first_value(flag):
    done = run("impute", __file__, "-o", "-", flag, "1", flag, "2")
    assert (done.exit_code, done.stderr) == (2, f"Error: {flag} can be given only once\n")
