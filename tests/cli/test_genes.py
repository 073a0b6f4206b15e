import gzip
from pathlib import Path

import numpy as np
import pytest

import geneimpute as gi
from tests.command import run, save_matrix


@pytest.mark.parametrize("genes", ["{0}, {1}", "list.txt", "clock.csv"])
def test_only_the_named_genes_are_filled(genes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = save_matrix("in.tsv")
    names = list(frame.index[frame.isna().any(axis=1)][:2])
    Path("list.txt").write_text("{}\r\n\r\n{}\r\n".format(*names))
    Path("clock.csv").write_text('marker,weight\n"{}",0.5\n{},2\n'.format(*names))
    flags = "--genes", genes.format(*names), "--report", "report.json"
    done = run("impute", "in.tsv", "-o", "out.tsv", *flags)
    assert f"Filled {frame.loc[names].isna().sum().sum()} gaps" in done.stderr
    assert gi.read("out.tsv").equals(gi.impute(frame, genes=names))


def test_blocks_take_row_numbers_and_unknown_genes_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = save_matrix("in.tsv").to_numpy()
    np.save("in.npy", values)
    run("impute", "in.npy", "-o", "out.npy", "--memory", "1G", "--genes", "0,1,2,3")
    np.testing.assert_array_equal(np.load("out.npy"), gi.impute(values, genes=range(4)))
    assert "lacks: 'TP53'" in run("impute", "in.tsv", "-o", "out.tsv", "--genes", "TP53").stderr


def test_the_page_says_that_other_gaps_were_left(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    gaps = save_matrix("in.tsv").isna().sum(axis=1)
    Path("groups.txt").write_text("a\nb\n" * 3)
    flags = "--genes", gaps.idxmax(), "--groups", "groups.txt", "--report", "r.html"
    assert run("impute", "in.tsv", "-o", "out.tsv", *flags).exit_code == 0
    page = Path("r.html").read_text()
    assert f"{gaps.max()} missing values" in page
    assert f"{gaps.sum() - gaps.max()} gaps in others were left" in page


def test_a_list_of_genes_is_read_like_any_file_and_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = save_matrix("in.tsv")
    gene = frame.isna().sum(axis=1).idxmax()
    Path("list.txt").write_text(f"gene\n{gene}\n", encoding="utf-8-sig")
    Path("list.gz").write_bytes(gzip.compress(Path("list.txt").read_bytes()))
    run("impute", "in.tsv", "-o", "out.tsv", "--genes", "list.gz")
    assert gi.read("out.tsv").equals(gi.impute(frame, genes=[gene]))
    assert "is an input" in run("impute", "in.tsv", "-o", "list.txt", "--genes", "list.txt").stderr
