import json

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from references.datasets import planted
from tests.command import run


def shell(line):
    return run(*line.split())


@pytest.fixture
def frame(tmp_path, monkeypatch):
    """It is saved as in.tsv, in the current folder. The planted genes' names are markup."""
    monkeypatch.chdir(tmp_path)
    values, (truth,) = planted((120, 16), [(25, 7)], missing=0.05)
    genes = [f"<b>{row}" if inside else f"g{row}" for row, inside in enumerate(truth.any(axis=1))]
    frame = pd.DataFrame(values.round(3), genes).add_prefix("s")
    gi.write(frame, "in.tsv")
    return frame


def test_the_members_and_the_report_are_those_of_the_function(frame):
    done = shell("bicluster in.tsv --count 2 --min-genes 4 -o out.csv --report r.json")
    expected = gi.biclusters(frame, count=2, min_genes=4)
    assert done.exit_code == 0
    assert "2 bicluster(s) by annealing" in done.stdout
    members = pd.read_csv("out.csv").query("bicluster == 1")
    assert members.query("kind == 'gene'").name.tolist() == [g for g in frame.index if "<b>" in g]
    assert members.query("kind == 'sample'").name.tolist() == expected[0].samples
    assert set(members.volume) == {25 * 7}
    with open("r.json") as file:
        assert json.load(file)["biclusters"] == expected.to_dict()["biclusters"]


def test_standard_output_holds_only_the_table(frame):
    done = shell("bicluster in.tsv --method deletion --delta 0.1 --count 1 -o -")
    assert done.stdout.startswith("bicluster\tkind\tname\tresidue\tvolume\n1\tgene\t")
    assert "delta = 0.1" in done.stderr


def test_the_page_draws_each_bicluster_and_keeps_names_as_text(frame, tmp_path):
    pytest.importorskip("matplotlib")
    assert shell("bicluster in.tsv --count 1 --report r.html").exit_code == 0
    page = (tmp_path / "r.html").read_text()
    name = next(gene for gene in frame.index if "<b>" in gene)
    assert "25 genes in 7 samples" in page
    assert f"{name}," not in page
    assert f"&lt;b&gt;{name[3:]}," in page


def test_the_heat_map_leads_with_the_block(frame):
    pytest.importorskip("matplotlib")
    (block,) = gi.biclusters(frame, count=1)
    axes = gi.plot.bicluster(frame, block).axes[0]
    assert {label.get_text() for label in axes.get_xticklabels()[:7]} == set(block.samples)
    spreads = np.ma.masked_invalid(axes.images[0].get_array()).std(axis=0)
    assert spreads[:7].max() < 0.3 < spreads[7:].min()
    with pytest.raises(gi.InputError, match="does not lie within"):
        gi.plot.bicluster(frame[:10], block)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--delta -1", "--delta must be a number, above 0"),
        ("--delta 1e-15 --min-genes 9", "--delta of 1e-15 was met by no block"),
        ("--cooling 2", "--cooling must be"),
        ("--min-samples 17", "(--min-genes, --min-samples)"),
    ],
)
def test_an_impossible_request_writes_nothing(frame, tmp_path, flags, message):
    done = run("bicluster", "in.tsv", "-o", "out.tsv", *flags.split())
    assert done.exit_code
    assert message in done.stderr
    assert not (tmp_path / "out.tsv").exists()


def test_block_explains_the_fill_of_impute(frame):
    gene, sample = frame.isna().stack().idxmax()
    shared = "in.tsv", "--seed", 3, "--stages", 5
    run("impute", *shared, "--method", "bisa", "-o", "out.tsv")
    block = json.loads(run("block", *shared, "--gene", gene, "--sample", sample).stdout)
    assert block["fill"] == gi.read("out.tsv").loc[gene, sample]
    assert set(block["genes"]) < set(frame.index)
    assert "0 are named 'x'" in run("block", *shared, "--gene", "x", "--sample", sample).stderr


def test_the_members_are_written_in_any_format_of_results(frame):
    pytest.importorskip("pyarrow")
    for name in ("members.tsv", "members.parquet"):
        assert run("bicluster", "in.tsv", "--count", 1, "-o", name).exit_code == 0
    assert pd.read_parquet("members.parquet").shape == pd.read_table("members.tsv").shape
