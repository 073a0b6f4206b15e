import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from geneimpute.imputation.table import METHODS
from tests.command import ROOT, SMALL_DISK, STALLED_WRITE, run, save_matrix, start, wait_until

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits and terminals")


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_matrix("in.tsv")


@pytest.mark.parametrize("method", METHODS)
def test_the_result_is_the_function_s(method):
    example = ROOT / "examples" / "expression.tsv"
    done = run("impute", example, "-o", "out.csv.gz", "--method", method.upper(), "--seed", 3)
    assert (done.exit_code, done.stdout) == (0, "")
    assert f"in 300 genes x 12 samples with {method}" in done.stderr
    expected = gi.impute(gi.read(example), method, seed=3)
    pd.testing.assert_frame_equal(gi.read("out.csv.gz"), expected, check_exact=True)


def test_method_flags_and_the_report(frame):
    flags = "--method", "knn", "--k", 3, "--donors", "gene", "--report", "facts.json"
    assert run("impute", "in.tsv", "-o", "out.tsv", *flags).exit_code == 0
    assert gi.read("out.tsv").equals(gi.impute(frame, "knn", k=3, donors="gene"))
    assert json.loads(Path("facts.json").read_text())["parameters"]["k"] == 3


def test_groups_reach_the_method(frame, oracle):
    oracle.truth = np.zeros(frame.shape)
    Path("groups.csv").write_text("".join(f"s{at},{'xy'[at % 2]}\n" for at in range(5, -1, -1)))
    run("impute", "in.tsv", "-o", "out.tsv", "--method", "oracle", "--groups", "groups.csv")
    assert oracle.problems[0].design.groups.tolist() == [0, 1, 0, 1, 0, 1]


def test_standard_errors(frame):
    assert run("impute", "in.tsv", "-o", "out.tsv", "--standard-errors", "se.csv").exit_code == 0
    filled, report = gi.impute(frame, standard_errors=True, return_report=True)
    assert gi.read("out.tsv").equals(filled)
    assert gi.read("se.csv").notna().equals(frame.isna())
    assert np.array_equal(gi.read("se.csv"), report.per_cell["standard_error"], equal_nan=True)


def test_several_imputations(frame):
    run("impute", "in.tsv", "-o", "out.TSV.gz", "--imputations", 2, "--seed", 5)
    assert sorted(os.listdir()) == ["in.tsv", "out.1.TSV.gz", "out.2.TSV.gz"]
    for at, expected in enumerate(gi.multiple_imputations(frame, 2, seed=5), 1):
        assert gi.read(f"out.{at}.TSV.gz").equals(expected)


def test_standard_input_and_output():
    flags = "--method", "mean", "--output-format", "csv", "--missing", "-9"
    done = run("impute", "-", "-o", "-", *flags, input="id;a;b;c\nx;1,5;-9;2,5\ny;1;2;3\n")
    assert done.stdout == "id,a,b,c\nx,1.5,2,2.5\ny,1,2,3\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("absent.tsv -o out.tsv", 2, "'absent.tsv' does not exist"),
        ("bad.tsv -o out.tsv", 1, "bad.tsv: line 3, gene 'y', sample 'a': 'inf' is infinite"),
        ("bad.tsv -o out.tsv", 1, "list it under --missing"),
        ("in.tsv -o out.tsv --method nearest", 2, "--method must be one of"),
        ("in.tsv -o out.tsv --method knn --k 0", 2, "--k must be a whole number, at least 1"),
        ("in.tsv -o out.tsv --method sknn --rank 2", 2, "its options are --k"),
        ("in.tsv -o out.tsv --threads 0", 2, "--threads must be"),
        ("in.tsv -o ./in.tsv", 1, "is an input, which is never overwritten"),
        ("in.tsv -o out.tsv --report out.tsv", 1, "is named for two outputs"),
        ("in.tsv -o nowhere/out.tsv", 1, "its folder does not exist"),
        ("in.tsv -o .", 1, "is a folder"),
        (". -o out.tsv", 1, "`geneimpute batch` fills a folder's files"),
        ("in.tsv -o out.tsv --imputations 0", 2, "--imputations must be a whole number"),
        ("in.tsv -o - --imputations 2", 2, "needs a file name"),
        ("in.tsv -o out.tsv --imputations 2 --report r.json", 2, "--report cannot be used with"),
        ("in.tsv -o out.tsv --method knn --standard-errors e.tsv", 2, "one of auto, gaussian"),
        ("in.tsv -o out.npy --memory 1G", 1, "only npy, Zarr and HDF5"),
        ("in.tsv -o out.rds", 1, ".rds files cannot be written"),
    ],
)
def test_bad_input_gets_a_message_and_no_output(arguments, status, message):
    Path("bad.tsv").write_text("gene\ta\tb\nx\t1\t2\ny\tinf\t3\n")
    done = run("impute", *arguments.split())
    assert done.exit_code == status
    assert message in done.stderr
    assert sorted(os.listdir()) == ["bad.tsv", "in.tsv"]


def test_a_warning_names_the_flag_to_raise():
    done = run("impute", "in.tsv", "-o", "out.tsv", "--method", "bpca", "--max-iter", 1)
    assert done.exit_code == 0
    assert "Warning: bpca did not converge in 1 iterations: raise --max-iter" in done.stderr


def test_inspect():
    Path("few.csv").write_text("id,note,a,b,c\nx,p,0.5,,\ny,q,0,1,\nx,r,0.25,0.75,\n")
    facts = json.loads(run("inspect", "few.csv", "--json", "--threads", 1).stdout)
    assert (facts["genes"], facts["samples"], facts["missing_cells"]) == (3, 3, 4)
    assert (facts["gene_annotations"], facts["repeated_gene_names"]) == (["note"], 1)
    assert facts["gaps_by_sample"]["each"] == [0, 1, 3]
    assert (facts["scale"], facts["threads"]) == ("proportions", 1)
    text = run("inspect", "few.csv").stdout
    for part in ("3 genes x 3 samples", "4 cells (44.4%)", "most 3 (c)", gi.instruction_set()):
        assert part in text


def test_help_lists_every_method_and_needs_no_numpy():
    text = run("impute", "--help").stdout
    assert all(f"\n  {name} " in text.partition("Methods:")[2] for name in METHODS)
    blocked = start("--help", before="import sys; sys.modules['numpy'] = None", stdout=-1)
    assert "impute" in blocked.communicate()[0]


def test_the_main_job_loads_no_heavy_library():
    heavy = "pandas", "sklearn", "matplotlib", "dask", "pyarrow", "tqdm", "scipy.linalg"
    before = f"import sys; sys.modules.update(dict.fromkeys({heavy}))"
    process = start("impute", "in.tsv", "-o", "out.tsv", before=before)
    assert process.communicate()[1].startswith("Filled")


@posix
def test_a_terminal_gets_a_bar_and_ctrl_c_stops_the_work():
    save_matrix("large.npy", 200_000, 30)
    ours, theirs = os.openpty()
    pytest.importorskip("termios").tcsetwinsize(theirs, (24, 80))
    # A shell that runs the tests in the background has them ignore Ctrl-C.
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    arguments = "impute", "large.npy", "-o", "out.npy", "--method", "knn"
    process = start(*arguments, before=heeding, stderr=theirs)
    os.close(theirs)
    shown = b""
    while b"% |" not in shown:
        shown += os.read(ours, 1000)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert b"Stopped by SIGINT" in os.read(ours, 10_000)
    os.close(ours)
    assert sorted(os.listdir()) == ["in.tsv", "large.npy"]


@posix
def test_sigterm_while_writing_keeps_the_old_output():
    save_matrix("in.tsv", 2000)
    Path("out.tsv").write_text("old")
    process = start("impute", "in.tsv", "-o", "out.tsv", "--method", "mean", before=STALLED_WRITE)
    wait_until(lambda: any(path.stat().st_size for path in Path().glob(".*.part")), process)
    process.terminate()
    assert (process.communicate()[1], process.returncode) == ("Stopped by SIGTERM.\n", 143)
    assert sorted(os.listdir()) == ["in.tsv", "out.tsv"]
    assert Path("out.tsv").read_text() == "old"


@posix
@pytest.mark.parametrize("name", ["out.tsv", "out.xlsx", "out.parquet"])
def test_a_write_that_runs_out_of_room_leaves_nothing(name):
    if name == "out.parquet":
        pytest.importorskip("pyarrow")
    save_matrix("in.tsv", 2000)
    process = start("impute", "in.tsv", "-o", name, "--method", "mean", before=SMALL_DISK)
    assert (process.communicate()[1], process.returncode) == (f"Error: {name}: File too large\n", 1)
    assert os.listdir() == ["in.tsv"]


@posix
def test_a_reader_that_leaves_early_causes_no_message():
    save_matrix("in.tsv", 20_000)
    process = start("impute", "in.tsv", "-o", "-", "--method", "mean", stdout=subprocess.PIPE)
    assert process.stdout.readline().startswith("gene\t")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def test_fewer_imputations_do_not_pass_older_ones_off_as_current(tmp_path):
    gi.write(
        np.where(np.eye(60, 6), np.nan, np.random.default_rng(0).random((60, 6))),
        tmp_path / "some.tsv",
    )
    arguments = "impute", tmp_path / "some.tsv", "-o", tmp_path / "drawn.tsv", "--imputations"
    assert run(*arguments, 3).exit_code == 0
    assert "drawn.3.tsv looking like one of them" in run(*arguments, 2).stderr
