import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import geneimpute as gi
from geneimpute.batch import job
from tests.command import ROOT, SMALL_DISK, STALLED_WRITE, run, save_matrix, start, wait_until

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and limits")
KNN = "--method", "knn"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    names = "a.tsv", "b.csv.gz", "c.gct"
    return {name: save_matrix(f"in/{name}", seed=seed) for seed, name in enumerate(names)}


def batch(*flags, source="in", folder="out"):
    return run("batch", source, "-o", folder, *KNN, *flags)


def tally(done):
    """Filled, already done, failed."""
    return [int(part.split()[0]) for part in done.stderr.splitlines()[-1].split(", ")]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_each_result_is_the_function_s_and_has_a_report(inputs):
    done = batch("--k", 4)
    assert (done.exit_code, tally(done)) == (0, [3, 0, 0])
    for name, frame in inputs.items():
        assert (gi.read(f"out/{name}").values == gi.impute(frame, "knn", k=4).values).all()
        report = json.loads(Path(f"out/{name}.report.json").read_text())
        assert report["filled_cells"] == frame.isna().sum().sum()


def test_it_goes_on_past_a_bad_file_and_says_so():
    Path("in/a0.tsv").write_text("gene\ta\tb\nx\t1\t2\ny\t3\n")
    done = batch()
    assert (done.exit_code, tally(done)) == (1, [3, 0, 1])
    summary = pd.read_table("out/batch-summary.tsv")
    assert summary.status.tolist() == ["done", "failed", "done", "done"]
    assert "line 3 ('y') has 2 fields" in summary.message[1]
    assert not list(Path("out").glob("*a0*"))


def test_only_what_is_unfinished_or_changed_is_redone():
    batch()
    whole = contents("out")
    assert tally(batch("--threads", 1, "--k", 10)) == [0, 3, 0]
    os.utime("in/a.tsv")
    assert tally(batch()) == [0, 3, 0]
    os.truncate("out/a.tsv", 100)
    os.truncate("out/c.gct.report.json", 100)
    assert tally(batch()) == [2, 1, 0]
    assert contents("out") == whole
    before = os.stat("in/a.tsv")
    Path("in/a.tsv").write_text(Path("in/a.tsv").read_text().replace("1", "2"))
    os.utime("in/a.tsv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tally(batch()) == [1, 2, 0]
    for flags in (["--k", 3], ["--k", 3, "--seed", 1], ["--k", 3, "--seed", 1, "--redo"]):
        assert tally(batch(*flags)) == [3, 0, 0]


@pytest.mark.parametrize("first", [0, 1])
def test_shards_do_each_file_once(first):
    counts = [tally(batch("--shard", f"{index}/2")) for index in (first, first + 1)]
    assert sorted(counts) == [[1, 0, 0], [2, 0, 0]]
    assert tally(batch()) == [0, 3, 0]
    assert "--shard must be I/N" in batch("--shard", "3/2").stderr


def test_manifests():
    Path("in/list.txt").write_text("# two of them\na.tsv\n\nc.gct\n")
    assert tally(batch("--ending", "npy", source="in/list.txt")) == [2, 0, 0]
    assert sorted(path.name for path in Path("out").glob("*.npy")) == ["a.npy", "c.npy"]
    Path("jobs.csv").write_text("My runs;;\nInput;Output;Notes\nin/a.tsv;x/1.csv;ok\ngone.tsv;;\n")
    done = batch(source="jobs.csv")
    assert (tally(done), os.path.exists("out/x/1.csv")) == ([1, 0, 1], True)
    assert "No such file" in done.stderr
    Path("jobs.csv").write_text("input,group\nin/a.tsv,g.tsv\n")
    assert "is the column 'group' meant to be 'groups'" in batch(source="jobs.csv").stderr


def test_no_input_or_result_is_overwritten():
    before = contents("in")
    assert "holds the inputs" in batch(folder="in").stderr
    Path("list.txt").write_text("in/a.tsv\n")
    assert "never overwritten" in batch(source="list.txt", folder="in").stderr
    os.mkdir("out")
    os.link("in/c.gct", "out/a.tsv")
    assert "never overwritten" in batch().stderr
    assert contents("in") == before
    save_matrix("in/a.csv")
    assert "would be written for both" in batch("--ending", "npy").stderr


def test_results_inside_the_source_are_not_taken_for_inputs():
    for expected in ([3, 0, 0], [0, 3, 0]):
        assert tally(batch("--pattern", "**/*", folder="in/filled")) == expected


@posix
@pytest.mark.parametrize(("stop", "half"), [("SIGKILL", 100), ("SIGTERM", 5)])
def test_stopped_half_way_then_resumed_equals_an_unbroken_run(stop, half, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    for number in range(3, 2 * half):
        save_matrix(f"in/m{number:03}.tsv", 2000 if number == half else 20, seed=number)
    process = start("batch", "in", "-o", "out", *KNN, before=STALLED_WRITE)
    draft = f"out/.m{half:03}*"
    wait_until(lambda: any(path.stat().st_size for path in Path().glob(draft)), process)
    process.send_signal(getattr(signal, stop))
    process.communicate()
    assert process.returncode != 0
    assert len(os.listdir("out")) == 2 * half + (stop == "SIGKILL")
    assert not os.path.exists(f"out/m{half:03}.tsv")
    assert tally(batch()) == [half, half, 0]
    batch(folder="unbroken")
    assert contents("out") == contents("unbroken")


@posix
def test_a_write_that_fails_part_way_leaves_nothing_of_that_file():
    save_matrix("in/b0.tsv", 2000)
    process = start("batch", "in", "-o", "out", *KNN, before=SMALL_DISK)
    assert "3 filled, 0 already done, 1 failed" in process.communicate()[1]
    assert not [name for name in os.listdir("out") if "b0" in name]


def test_a_full_disk_ends_the_batch(monkeypatch):
    def full(path, facts):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    with monkeypatch.context() as patch:
        patch.setattr(job, "write_json", full)
        done = batch()
    assert (done.exit_code, os.listdir("out")) == (1, [])
    assert "No space left" in done.stderr
    assert tally(batch()) == [3, 0, 0]


def test_a_dask_cluster_gives_the_same_files():
    distributed = pytest.importorskip("distributed")
    Path("in/a0.tsv").write_text("gene\ta\n")
    batch("--threads", 1, folder="here")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=2, processes=False, **local) as cluster:
        done = batch("--threads", 1, "--scheduler", cluster.scheduler_address)
    assert tally(done) == [3, 0, 1]
    assert contents("out") == contents("here")


@posix
def test_the_example_job_script(tmp_path):
    launcher = tmp_path / "geneimpute"
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m geneimpute "$@"\n')
    launcher.chmod(0o755)
    slurm = {"SLURM_ARRAY_TASK_ID": "2", "SHARDS": "3", "SLURM_CPUS_PER_TASK": "1"}
    paths = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    script = ROOT / "examples" / "batch.sbatch"
    subprocess.run(["bash", script, "in", "out", *KNN], env=os.environ | slurm | paths, check=True)
    assert set(contents("out")) == {"b.csv.gz", "b.csv.gz.report.json", "batch-summary.2-of-3.tsv"}
    assert json.loads(Path("out/b.csv.gz.report.json").read_text())["threads"] == 1


@pytest.mark.parametrize("name", ["a.tsv", "a.tsv.report.json", "a.tsv.samples.tsv"])
@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_file_that_no_batch_made_is_left_alone(name, earlier_run):
    batch() if earlier_run else os.mkdir("out")
    Path("out", name).write_text("sample\tmy own work\n")
    done = batch("--redo")
    assert (tally(done), "is left alone" in done.stderr) == ([2, 0, 1], True)
    assert Path("out", name).read_text() == "sample\tmy own work\n"


def test_summaries_are_ours_and_current():
    batch("--shard", "1/2")
    batch()
    assert [path.name for path in Path("out").glob("batch-*")] == ["batch-summary.tsv"]
    Path("out/batch-summary.tsv").write_text("mine")
    assert "is left alone" in batch().stderr


def test_a_result_is_replaced_once_its_broken_input_is_mended():
    batch()
    Path("in/a.tsv").write_text("gene\ta\n")
    assert (tally(batch()), os.path.exists("out/a.tsv.report.json")) == ([0, 2, 1], False)
    save_matrix("in/a.tsv", genes=50)
    assert tally(batch()) == [1, 2, 0]
    assert not list(Path("out").glob(".*"))


def test_a_file_of_batches_among_the_inputs_is_no_matrix(inputs):
    samples = inputs["a.tsv"].columns
    plexes = pd.Series(["one", "two"] * len(samples))[: len(samples)].set_axis(samples)
    plexes.to_csv("in/plexes.csv", header=["plex"], index_label="sample")
    done = batch("--batches", "in/plexes.csv")
    assert (done.exit_code, tally(done)) == (0, [3, 0, 0])


def test_a_code_for_missing_is_told_of_each_file_and_kept_in_its_report(inputs):
    for name in "a.tsv", "b.csv.gz":
        gi.write(inputs[name].fillna(-999), f"in/{name}")
    assert batch().stderr.count("-999 were taken for gaps") == 2
    assert "-999" in json.loads(Path("out/a.tsv.report.json").read_text())["warnings"][0]
    assert Path("out/batch-summary.tsv").read_text().count("-999") == 2


def test_a_doubt_about_the_label_file_reaches_the_summary():
    Path("classes.cls").write_text("6 2 1\n# MUT WT\n1 1 1 0 0 0\n")
    assert tally(batch("--groups", "classes.cls")) == [3, 0, 0]
    assert pd.read_table("out/batch-summary.tsv").message.str.contains("GSEA gives").all()
