"""`geneimpute differential`, and the steps around `geneimpute impute`."""

import json
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from tests.command import ROOT, run

STUDY = "proteinGroups.txt", "--groups", "design.tsv"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    for name in "proteinGroups.txt", "design.tsv":
        shutil.copy(ROOT / "examples" / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return gi.read("proteinGroups.txt")


def table(path):
    return pd.read_csv(path, sep="\t", index_col=0, float_precision="round_trip")


def groups_of(study):
    return gi.read_labels("design.tsv", study.columns)


def test_from_a_search_engine_to_a_gene_list(study):
    flags = "--pairs", "donor", "--normalise", "ratio", "-o", "all.tsv", "--hits", "hits.tsv"
    result = run("differential", *STUDY, *flags, "--report", "report.json")
    assert result.exit_code == 0, result.stderr
    expected = gi.differential(gi.normalise(study, "ratio"), groups_of(study), pairs=[*"abcd"] * 2)
    written, hits = table("all.tsv"), table("hits.tsv")
    assert written.index.tolist() == study.index.tolist()
    np.testing.assert_allclose(written[["log2fc", "se", "p", "q"]], expected.iloc[:, :4])
    assert hits.p.is_monotonic_increasing
    assert len(hits) == (expected.q < 0.05).sum() > 22
    assert (hits.index > "P030").sum() <= 3
    assert hits.loc["P001", ["on_off", "Gene names"]].tolist() == [True, "GENE1"]
    with open("report.json") as file:
        (facts,) = json.load(file)["results"]
    assert facts["up"] + facts["down"] == len(hits)
    assert "normalise the samples" not in result.stderr
    assert f"{facts['down']} lower in treated than in control" in result.stderr


def test_nothing_is_filtered_or_normalised_unasked(study):
    assert "normalise the samples" in run("differential", *STUDY, "-o", "all.tsv").stderr
    expected = gi.differential(study, groups_of(study))
    np.testing.assert_allclose(table("all.tsv").log2fc, expected.log2fc)


def test_one_sheet_serves_every_term(study):
    sheet = table("design.tsv").assign(batch=[*"xyxyyxyx"], age=[3, 1, 4, 1, 5, 9, 2, 6])
    sheet.to_csv("sheet.csv")
    flags = ["--groups", "sheet.csv", "--batches", "sheet.csv", "--covariate", "age"]
    flags += ["--contrast", "control", "treated", "--contrast", "treated", "control"]
    assert run("differential", "proteinGroups.txt", *flags, "-o", "all.tsv").exit_code == 0
    terms = {"batches": list(sheet.batch), "covariates": list(sheet.age)}
    expected = gi.differential(study, list(sheet.group), **terms).log2fc
    np.testing.assert_allclose(table("all.tsv").log2fc, np.r_[-expected, expected], atol=1e-3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--contrast", "drug", "control"], "--contrast names 'drug'"),
        (["--batches", "group"], "confounded"),
        (["--covariate", "weight"], "weight"),
        (["--covariate", "group"], "--covariate must be numbers"),
        (["--min-valid", "70"], "--min-valid is 70, but a group has only 4"),
        (["--min-valid", "most"], "a share such as 70%"),
        (["--valid-in", "each"], "needs --min-valid"),
        (["--subjects", "donor", "--subjects", "group"], "--subjects can be given only once"),
        (["--formula", "~ group + sex"], "--formula names 'sex'"),
        (["--test", "dose"], "names 'dose'"),
        (["--min-fold-change", "0.5"], "--min-fold-change must be"),
        (["--units", "proportion"], "--units cannot take these values for proportion"),
        (["--fdr", "5"], "--fdr must be"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(flags, message, tmp_path):
    result = run("differential", *STUDY, *flags, "-o", "all.tsv")
    assert result.exit_code != 0
    assert message in result.stderr
    assert not (tmp_path / "all.tsv").exists()


def test_a_repeated_flag_keeps_every_value(study):
    sheet = table("design.tsv").assign(plate=[*"xxxyxyyy"], sex=[*"fmmfmfmf"])
    sheet.to_csv("sheet.csv")
    sheet[["plate"]].to_csv("plates.csv")
    expected = gi.differential(
        study,
        list(sheet.group),
        batches=[
            *map(
                pd.Series,
                [dict(zip(study.columns, sheet[x], strict=True)) for x in ("plate", "sex")],
            )
        ],
    )
    assert len(expected.attrs["adjusted_for"]) == 2
    for flags in (
        ["--batches", "plate", "--batches", "sex"],
        ["--batches", "plates.csv", "--batches", "sex"],
        ["--formula", "~ group + plate + sex", "--contrast", "treated", "control"],
        ["--formula", "~ group + plate", "--batches", "sex", "--test", "group"],
    ):
        run("differential", "proteinGroups.txt", "--design", "sheet.csv", *flags, "-o", "all.tsv")
        np.testing.assert_allclose(table("all.tsv").p, expected.p, atol=1e-4)


def test_repeats_in_the_sheet_stop_the_job_until_a_flag_settles_them():
    table("design.tsv").assign(donor=[*"aabbccdd"]).to_csv("design.tsv", sep="\t")
    line = "differential", *STUDY, "-o", "all.tsv"
    assert "Pass --subjects donor, or --no-subjects" in run(*line).stderr
    assert run(*line, "--subjects", "donor").exit_code == run(*line, "--no-subjects").exit_code == 0


def test_what_the_sheet_lacks_is_named():
    sheet = table("design.tsv").assign(Age=[3, 1, None, 1, 5, 9, 2, 6])
    sheet.iloc[-1, 0] = ""
    sheet.to_csv("design.tsv", sep="\t", na_rep="NA")
    assert "no label for 'group' were left out: 'LFQ" in run("differential", *STUDY).stderr
    assert "'Age' has no number for" in run("differential", *STUDY, "--covariate", "Age").stderr


def test_counts_are_tested_as_they_are_and_an_f_test_has_a_page(tmp_path):
    pytest.importorskip("matplotlib")
    counts, sheet = (ROOT / "examples" / name for name in ("counts.tsv", "mice.tsv"))
    flags = "--formula", "~ genotype * diet", "--test", "genotype:diet", "--normalise", "median"
    flags += "--test", "genotype[T.wild], diet[T.fat]", "--report", "page.html", "-o", "all.tsv"
    said = run("differential", counts, "--design", sheet, *flags).stderr
    assert "Counts need no --normalise" in said
    assert "taken for counts" in said
    assert "change with genotype[T.wild], diet[T.fat]" in said
    assert (tmp_path / "page.html").read_text().count("<h3>Volcano plot") == 1


@pytest.mark.parametrize("page", ["proteomics.md", "differential.md"])
def test_the_manual_shows_what_the_command_says(page):
    pytest.importorskip("matplotlib")
    shutil.copytree(ROOT / "examples", "examples")
    text = (ROOT / "docs" / page).read_text().replace("\\\n", "")
    sessions = re.findall(r"```console\n\$ geneimpute (.*?)\n(.*?)```", text, re.DOTALL)
    assert sessions
    for line, shown in sessions:
        assert run(*shlex.split(line)).stderr.endswith(shown.removeprefix("...\n"))


def test_the_pages(tmp_path):
    pytest.importorskip("matplotlib")
    sheet = tmp_path / "design.tsv"
    sheet.write_text(sheet.read_text().replace("\ttreated\t", "\t<b>$x_$\t"))
    assert run("differential", *STUDY, "-o", "all.tsv", "--report", "test.html").exit_code == 0
    assert run("impute", *STUDY, "-o", "filled.tsv", "--report", "fill.html").exit_code == 0
    test, fill = ((tmp_path / name).read_text() for name in ("test.html", "fill.html"))
    parts = "Volcano plot", "On/off genes", "Principal components", "Each sample", "Smyth 2004, "
    assert all(part in test for part in (*parts, "<td>GENE1</td><td>P001</td>"))
    assert "<b>$x" not in test
    assert all(part in fill for part in ("Gaps by group", "before and after filling"))


def test_impute_filters_normalises_and_marks_its_fills(study):
    flags = "--min-valid", "75%", "--normalise", "median", "--mask", "mask.tsv"
    result = run("impute", *STUDY, *flags, "--precision-weights", "weights.tsv", "-o", "filled.tsv")
    assert "geneimpute differential" in result.stderr
    kept = gi.normalise(study[gi.valid_genes(study, 3, groups_of(study))])
    assert f"the {len(kept)} with at least 75% of values in at least one group" in result.stderr
    mask, weights, filled = gi.read("mask.tsv"), table("weights.tsv"), gi.read("filled.tsv")
    assert filled.index.tolist() == mask.index.tolist() == kept.index.tolist()
    np.testing.assert_array_equal(mask, kept.isna())
    np.testing.assert_array_equal(weights < 1, kept.isna())
    np.testing.assert_allclose(filled.mask(kept.isna()), kept)


def test_a_filtered_h5ad_file_keeps_its_layers(study):
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(study.T.to_numpy())
    data.layers["copy"] = np.nan_to_num(data.X)
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad("in.h5ad")
    run("impute", "in.h5ad", "--min-valid", "8", "-o", "out.h5ad")
    out = anndata.read_h5ad("out.h5ad")
    np.testing.assert_array_equal(out.layers["copy"].T, study.dropna())
