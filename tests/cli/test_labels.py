"""Batches, pairs, covariates and patients are never another column taken in silence."""

from pathlib import Path

import pytest

import geneimpute as gi
from tests.command import run, save_matrix


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_matrix("in.tsv", samples=8)
    Path("groups.txt").write_text("0\n1\n" * 4)


def sheet(heading, last="y"):
    lines = [f"s{at},{'ab'[at // 4]},{'xy'[at // 2 % 2] if at < 7 else last}\n" for at in range(8)]
    Path("sheet.csv").write_text(f"sample,type,{heading}\n{''.join(lines)}")


@pytest.mark.parametrize("flag", ["--batches", "--pairs", "--covariate"])
def test_a_list_of_groups_has_no_other_column(flag):
    done = run("differential", "in.tsv", "--groups", "groups.txt", flag, "age")
    assert "names 'age', but the label file has no columns" in done.stderr


def test_a_sheet_s_classes_do_not_stand_in_for_its_batches():
    line = "differential", "in.tsv", "--groups", "groups.txt", "--batches", "sheet.csv"
    sheet("batch")
    assert run(*line).exit_code == 0
    sheet("batch", last="")
    assert "were left out: 's7'" in run(*line).stderr
    sheet("day")
    assert "keep only one headed 'batch'" in run(*line).stderr


@pytest.mark.parametrize(
    "slip", ["trait\N{LATIN SMALL LETTER E WITH ACUTE}.", "traite\N{COMBINING ACUTE ACCENT}"]
)
def test_labels_that_look_alike_get_a_warning(slip):
    Path("groups.txt").write_text(f"trait\xe9\n{slip}\n", "utf-8")
    with pytest.warns(gi.FileWarning, match="how they were typed"):
        gi.read_labels("groups.txt", ["a", "b"])
