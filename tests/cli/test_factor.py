"""The nmf, select and classify subcommands."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute.cli import main
from tests.extras import skip_if_for_want_of_an_extra

rng = np.random.default_rng(0)
CODES = np.arange(18) % 3
LABELS = np.array(["<b>a", "b", "$c$"])[CODES].tolist()
VALUES = 3 + 0.3 * rng.normal(size=(60, 18)) + 4 * (np.arange(60)[:, None] // 5 == CODES)
X = pd.DataFrame(np.where(rng.random((60, 18)) < 0.05, np.nan, VALUES).round(3))
X = X.add_prefix("s").add_prefix("g", axis=0).rename({"g0": "<i>g0"})
CLASSIFY = "classify --labels labels.csv --genes 15 --rank 3 --scaling none --repeats 2"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gi.write(X, "in.tsv")
    gi.write(X.iloc[::-1, :4].add_prefix("new_"), "new.csv")
    gi.write(X.add_prefix("x", axis=0), "other.tsv")
    gi.write(X - 3, "ratios.tsv")
    pd.Series(LABELS, X.columns, name="class")[::-1].to_csv("labels.csv")

    def invoke(line, source="in.tsv", status=0):
        name, *flags = line.split()
        done = CliRunner().invoke(main, [name, source, *flags], catch_exceptions=False)
        skip_if_for_want_of_an_extra(done.exception)
        assert done.exit_code == status, done.output
        return done

    return invoke


def table(path):
    return pd.read_csv(path, sep="\t", index_col=0, float_precision="round_trip")


def test_nmf_writes_the_functions_result(run):
    run("nmf --rank 3 --method mrcnmf --smoothing 0 --seed 2 --top 5 --project new.csv -o fit")
    fit = gi.nmf(X, 3, "mrcnmf", smoothing=0, seed=2)
    for part in ("W", "H", "outliers"):
        assert_array_equal(table(f"fit.{part}.tsv"), getattr(fit, part))
    assert table("fit.W.tsv").index.equals(X.index)
    assert_allclose(table("fit.projected.tsv"), fit.project(X.iloc[:, :4]))
    assert table("fit.genes.tsv").gene["metagene_2"].tolist() == fit.top_genes(5)["metagene_2"]
    assert_array_equal(table("fit.clusters.tsv").metagene, fit.clusters + 1)


def test_nmf_chooses_a_rank_and_clusters(run):
    os.mkdir("out")
    done = run("nmf --rank 1-2,3 --runs 4 -o out --report nmf.json")
    assert "Held-out cells favour rank 3" in done.stdout
    assert table("out/ranks.tsv").cophenetic.isna().tolist() == [True, False, False]
    assert_array_equal(table("out/clusters.tsv").consensus_cluster, CODES + 1)
    assert_array_equal(table("out/consensus.tsv") > 0.5, CODES[:, None] == CODES)
    assert json.loads(Path("nmf.json").read_text())["rank_choice"]["ranks"] == [1, 2, 3]


def test_a_prefix_gives_the_format(run):
    run("nmf -r 2 --negatives split -o fit.csv.gz", "ratios.tsv")
    assert pd.read_csv("fit.W.csv.gz").gene[[1, 61]].tolist() == ["g1+", "g1-"]
    assert len(pd.read_csv("fit.clusters.csv.gz").columns) == 2


def test_select_gives_the_functions_ranking(run):
    printed = table(io.StringIO(run("select --labels labels.csv --genes 15 --score s2n").stdout))
    assert printed.equals(gi.rank_genes(X, LABELS, "s2n", genes=15).to_frame())
    assert set(printed.index) == set(X.index[:15])


def test_classify_validates_and_predicts(run):
    done = run(f"{CLASSIFY} --predict new.csv -o fit --report -")
    facts = json.loads(done.stdout)
    assert (facts["accuracy"], facts["parameters"]["genes"]) == (1, 15)
    assert_array_equal(table("fit.confusion.tsv"), 12 * np.eye(3))
    assert table("fit.genes.tsv").stability.to_dict() == dict.fromkeys(X.index[:15], 1)
    assert table("fit.samples.tsv").predicted.tolist() == LABELS
    assert table("fit.predictions.tsv")["class"].tolist() == LABELS[:4]
    assert "new_s1\tb" in run(f"{CLASSIFY} --predict new.csv").stdout


@pytest.mark.parametrize("line", [f"{CLASSIFY} --predict new.csv", "select --labels labels.csv"])
def test_pages_have_pictures_and_keep_names_as_text(run, line):
    pytest.importorskip("matplotlib")
    run(f"{line} --report page.html")
    page = Path("page.html").read_text()
    assert "data:image/png" in page
    assert "&lt;i&gt;g0" in page
    assert "<i>g0" not in page
    assert "<b>a" not in page


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("nmf --rank 19 -o fit", 2, "--rank must be at most 18"),
        ("nmf --rank 2-19 -o fit", 2, "--rank must be at most 18"),
        ("nmf --rank 5-2", 2, "--rank must be whole numbers"),
        ("nmf --rank 1-999999999", 2, "at most 1000 in a range"),
        ("nmf --rank 2 --runs 1", 2, "--runs must be at least 2"),
        ("nmf --rank 2 --smoothing 1", 2, "--smoothing is not an option of method 'hals'"),
        ("nmf --rank 2 --project new.csv", 2, "needs --output"),
        ("nmf --rank 2 --project other.tsv -o fit", 1, "lacks 60"),
        ("nmf --rank 2 -o fit.xlsx", 2, "TSV or CSV"),
        ("nmf --rank 2 -o absent/fit", 1, "folder does not exist"),
        ("nmf --rank 2 -o fit --report fit.H.tsv", 1, "two outputs"),
        ("select --labels labels.csv -o labels.csv", 1, "never overwritten"),
        (f"{CLASSIFY} --predict other.tsv -o fit", 1, "lacks 15"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, line, status, message):
    before = sorted(os.listdir())
    assert message in run(line, status=status).stderr
    assert sorted(os.listdir()) == before


def test_wrong_data_is_named(run):
    said = run("nmf --rank 2", "ratios.tsv", status=1).stderr
    assert "gene '<i>g0', sample 's1' is -0." in said
    assert "--negatives" in said
    assert "no column has the matrix's sample names" in run(CLASSIFY, "new.csv", status=1).stderr
