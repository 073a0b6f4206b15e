"""A command replaces all of its outputs or none, and leaves no older table looking current."""

import errno
import itertools
import os
from pathlib import Path

import numpy as np
import pytest

import geneimpute as gi
from geneimpute._system import files
from geneimpute.cli import SUBCOMMANDS
from tests.command import run, save_matrix

COMMANDS = [
    "impute in.gct -o out/f.tsv --standard-errors out/se.tsv --mask out/mask.npy "
    "--precision-weights out/w.csv --report out/r.json",
    "impute in.gct -o out/f.gct --method mean --save-model out/m.model",
    "impute in.gct -o out/f.tsv --imputations 2",
    "impute in.gct -o out/f.gct --method mean --reference in.gct --save-model out/m.model",
    "impute in.npy -o out/f.npy --memory 1G --standard-errors out/se.npy --report out/r.json",
    "impute in.npy -o out/f.zarr --memory 1G --report out/r.json",
    "compare in.gct --methods mean --repeats 1 -o out/t.tsv --report out/r.json",
    "differential in.gct --groups groups.tsv -o out/t.tsv --hits out/h.csv --report out/r.json",
    "nmf in.gct -r 2 --negatives split -o out/p --save-model out/m.model --report out/r.json",
    "bicluster in.gct --count 1 -o out/t.tsv --report out/r.json",
    "select in.gct --labels groups.tsv -o out/t.tsv --report out/r.json",
    "classify in.gct --labels groups.tsv --folds 2 --repeats 1 -o out/p --save-model out/m.model",
    "predict known.model in.gct -o out/t.tsv",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = save_matrix("in.npy", 40, 12)
    groups = ["a", "b"] * 6
    rows = [f"{name}\t{group}\n" for name, group in zip(frame, groups, strict=True)]
    Path("groups.tsv").write_text("sample\tgroup\n" + "".join(rows))
    gi.write(frame, "plain.tsv")
    header, *lines = Path("plain.tsv").read_text().splitlines()
    top = ["#1.3", "40\t12\t0\t1", header, "\t".join(["group", *groups])]
    Path("in.gct").write_text("\n".join([*top, *lines, ""]))
    os.mkdir("out")


def contents():
    return {str(path): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def failing(function, call):
    """As a disk that is full at that call, counted from 0."""
    count = itertools.count()

    def wrapped(*arguments, **settings):
        if next(count) == call:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return function(*arguments, **settings)

    return wrapped


def fails_at_each_step(arguments, monkeypatch, kept):
    """Returns how many steps there are: drafts to write, and files to move."""
    steps = 0
    for owner, name in ((files, "_hidden_name"), (os, "rename"), (os, "replace")):
        for call in itertools.count():
            for path in map(Path, contents()):  # Old bytes that no run would write.
                if path.suffix in (".tsv", ".csv", ".gct", ".npy") and "summary" not in path.name:
                    path.write_bytes(path.read_bytes()[:-1] + b"?")
            before = contents()
            with monkeypatch.context() as patch:
                patch.setattr(owner, name, failing(getattr(owner, name), call))
                done = run(*arguments)
            if done.exit_code == 0:
                break
            assert "No space left" in done.stderr
            assert kept(contents(), before)
            steps += 1
    return steps


@pytest.mark.parametrize("line", COMMANDS)
def test_a_failure_at_any_step_leaves_the_old_results(line, monkeypatch):
    if "zarr" in line:
        pytest.importorskip("zarr")
    if line.startswith("predict"):
        run(*COMMANDS[-2].split()[:-4], "--save-model", "known.model")
    assert run(*line.split()).exit_code == 0
    steps = fails_at_each_step(line.split(), monkeypatch, lambda now, before: now == before)
    assert steps >= 2 * len(os.listdir("out"))


def test_every_subcommand_that_writes_is_tried():
    tried = {line.split()[0] for line in COMMANDS}
    assert tried | {"batch", "inspect", "block"} == set(SUBCOMMANDS)


def test_a_batch_replaces_a_result_with_its_report(monkeypatch):
    def old_or_new(now, before):
        names = [name for name in before if "summary" not in name]
        return len({now[name] == before[name] for name in names if name.endswith(".tsv")}) == 1

    Path("list.txt").write_text("in.gct\n")
    line = ["batch", "list.txt", "-o", "out", "--ending", "tsv", "--method", "mean", "--redo"]
    assert run(*line).exit_code == 0
    assert fails_at_each_step(line, monkeypatch, old_or_new) >= 6


def test_a_first_run_that_fails_leaves_nothing(monkeypatch):
    monkeypatch.setattr(os, "replace", failing(os.replace, 2))
    assert run(*COMMANDS[0].split()).exit_code == 1
    assert not contents()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_an_output_that_is_a_device_counts_too():
    line = ["impute", "plain.tsv", "-o", "out/f.tsv", "--report"]
    assert (run(*line, "/dev/full").exit_code, contents()) == (1, {})
    assert (run(*line, "/dev/null").exit_code, len(contents())) == (0, 1)


@pytest.mark.parametrize("prefix", ["out/p", "out/", "out/p.csv.gz"])
def test_a_rerun_removes_the_tables_that_it_does_not_write(prefix, monkeypatch):
    line = ["nmf", "plain.tsv", "--negatives", "split", "-o", prefix, "-r"]
    run(*line, 2)
    few = contents()
    run(*line, 2, "--runs", 3, "--project", "plain.tsv")
    many = contents()
    assert len(many) == len(few) + 2
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing(os.replace, 1))
        assert (run(*line, 2).exit_code, contents()) == (1, many)
    assert (run(*line, 2).exit_code, contents()) == (0, few)


def test_a_table_that_a_run_has_no_result_for_is_removed():
    line = ["nmf", "plain.tsv", "--negatives", "split", "-o", "out/", "--runs", 3, "-r"]
    run(*line, 2)
    assert "out/consensus.tsv" in {Path(name).as_posix() for name in contents()}
    gi.write(np.outer(range(1, 41), range(1, 13)), "plain.tsv")
    assert "Rank 1 by" in run(*line, "2-3").stdout
    assert not os.path.exists("out/consensus.tsv")


def test_a_table_that_no_run_wrote_with_the_others_is_named_and_kept():
    line = ["nmf", "plain.tsv", "--negatives", "split", "-o", "out/", "-r", 2]
    Path("out/scores.tsv").write_text("my own work")
    os.utime("out/scores.tsv", (1, 1))
    assert "scores.tsv" not in run(*line).stderr
    assert "scores.tsv is left as it is" in run(*line).stderr
    assert Path("out/scores.tsv").read_text() == "my own work"


def test_a_matrix_and_its_samples_file_go_together(monkeypatch):
    table = gi.read_table("in.gct")
    gi.write(table, "out/x.tsv")
    before = contents()
    for other in (table.wrap(table.values + 1), np.eye(2)):
        with monkeypatch.context() as patch:
            patch.setattr(os, "rename", failing(os.rename, 1))
            with pytest.raises(OSError, match="No space"):
                gi.write(other, "out/x.tsv")
        assert contents() == before
