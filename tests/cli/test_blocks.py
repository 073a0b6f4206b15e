"""`geneimpute impute` on npy, Zarr and HDF5 files that stay on disk."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import geneimpute as gi
from references.datasets import synthetic
from tests.command import SMALL_DISK, run, start, wait_until

h5py, zarr = pytest.importorskip("h5py"), pytest.importorskip("zarr")

X = synthetic(2000, 8).astype(np.float32)
EXPECTED, REPORT = gi.impute(X, standard_errors=True, return_report=True)
INPUTS = ["in.npy", "in.zarr", "in.h5"]


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", X)
    group = zarr.open_group("in.zarr", mode="w", attributes={"study": "x"})
    group.create_array("data/betas", data=X, chunks=(500, 8), attributes={"unit": "beta"})
    group.create_array("ids", data=np.arange(2000))
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("data/betas", data=X, chunks=(500, 8), compression="gzip")
        file["ids"], file.attrs["study"] = np.arange(2000), "x"
        file["data/betas"].attrs["unit"] = "beta"


def load(path):
    if path.endswith(".npy"):
        return np.load(path)
    root = zarr.open(path, mode="r") if path.endswith(".zarr") else h5py.File(path)
    if not hasattr(root, "shape"):
        root = root["matrix" if "matrix" in root else "data/betas"]
    return root[:]


@pytest.mark.parametrize("ending", ["npy", "zarr", "h5"])
@pytest.mark.parametrize("source", INPUTS)
def test_the_fills_are_those_of_a_run_in_memory(source, ending):
    flags = "--memory", "200M", "--standard-errors", f"se.{ending}", "--report", "facts.json"
    done = run("impute", source, "-o", f"out.{ending}", *flags)
    assert done.exit_code == 0, done.stderr
    assert load(f"out.{ending}").tobytes() == EXPECTED.tobytes()
    errors = REPORT.per_cell["standard_error"]
    assert np.allclose(load(f"se.{ending}"), errors, equal_nan=True)
    assert json.loads(Path("facts.json").read_text())["filled_cells"] == np.isnan(X).sum()
    assert ("without ids" in done.stderr) == (source not in ("in.npy", f"in.{ending}"))


@pytest.mark.parametrize(("ending", "opener"), [("zarr", zarr.open), ("h5", h5py.File)])
def test_the_rest_of_a_store_is_kept_and_an_old_output_replaced(ending, opener):
    for method in ("gaussian", "auto"):
        assert not run(
            "impute", f"in.{ending}", "-o", f"out.{ending}", "--method", method
        ).exit_code
    root = opener(f"out.{ending}", mode="r")
    assert (root.attrs["study"], root["data/betas"].attrs["unit"]) == ("x", "beta")
    assert (root["ids"][1999], root["data/betas"].chunks) == (1999, (500, 8))
    assert (root["data/betas"][:] == EXPECTED).all()
    assert sorted(os.listdir()) == sorted([*INPUTS, f"out.{ending}"])


def test_a_transposed_store_and_a_name_as_the_shell_completes_it():
    zarr.create_array("wide.zarr", data=X.T, shards=(8, 400), chunks=(8, 100))
    assert "2,000 genes" in run("impute", "wide.zarr/", "-o", "out.zarr/", "--transpose").stderr
    assert (load("out.zarr") == EXPECTED.T).all()


def test_an_h5ad_layer_has_samples_in_rows():
    anndata = pytest.importorskip("anndata")
    anndata.AnnData(np.ones((8, 2000)), layers={"log": X.T}).write_h5ad("in.h5ad")
    Path("groups.txt").write_text("a\n" * 4 + "b\n" * 4)
    flags = "--dataset", "layers/log", "--groups", "groups.txt"
    assert "2,000 genes x 8 samples" in run("impute", "in.h5ad", "-o", "out.h5ad", *flags).stderr
    data = anndata.read_h5ad("out.h5ad")
    assert (data.layers["log"] == gi.impute(X, groups=list("aaaabbbb")).T).all()
    assert (data.X == 1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.npy -o out.npy --memory 1k", "--memory must be at least"),
        ("in.npy -o out.zarr --memory lots", "--memory must be a size"),
        ("in.npy -o out.tsv --memory 1G", "is written as .npy, .zarr"),
        ("in.npy -o out.h5ad --memory 1G", "only an h5ad input"),
        ("in.npy -o out.h5 --sheet 1", "--sheet does not apply"),
        ("in.h5 -o out.h5 --dataset ids", "dense matrices of floats (data/betas)"),
        ("in.zarr -o in.zarr/", "overlaps the input"),
        ("in.zarr -o in.zarr/data/filled.zarr", "overlaps the input"),
        ("in.zarr -o out.zarr --standard-errors out.zarr", "two outputs"),
        ("in.zarr -o papers.zarr", "exists and is not a Zarr store"),
        ("cut.npy -o out.h5", "cut off, damaged or not"),
    ],
)
def test_refusals_leave_nothing(arguments, message):
    os.mkdir("papers.zarr")
    Path("cut.npy").write_bytes(Path("in.npy").read_bytes()[:-9])
    before = sorted(Path().rglob("*"))
    done = run("impute", *arguments.split())
    assert done.exit_code != 0
    assert message in done.stderr
    assert sorted(Path().rglob("*")) == before


@pytest.mark.skipif(os.name != "posix", reason="needs limits")
@pytest.mark.parametrize("job", ["npy npy", "npy zarr", "npy h5", "h5 h5"])
def test_a_write_that_runs_out_of_room_leaves_nothing(job):
    source, out = "in.{} out.{}".format(*job.split()).split()
    process = start("impute", source, "-o", out, "--memory", "1G", before=SMALL_DISK)
    assert (process.communicate()[1], process.returncode) == (f"Error: {out}: File too large\n", 1)
    assert sorted(os.listdir()) == sorted(INPUTS)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigterm_leaves_nothing():
    np.save("in.npy", synthetic(400_000, 8))
    process = start("impute", "in.npy", "-o", "out.zarr", "--memory", "100M", "--threads", 1)
    wait_until(lambda: any(Path().glob(".out*/c")), process)
    process.terminate()
    assert (process.communicate()[1], process.returncode) == ("Stopped by SIGTERM.\n", 143)
    assert sorted(os.listdir()) == sorted(INPUTS)
