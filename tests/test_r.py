"""The recipe in docs/r.md runs in R, and gives Python's fills."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import geneimpute as gi

ROOT = Path(__file__).parents[1]
RECIPE, ON_MATRIX, ON_EXPERIMENT = re.findall(
    r"^```r\n(.*?)^```", (ROOT / "docs/r.md").read_text(), re.MULTILINE | re.DOTALL
)


def run_r(*blocks):
    return subprocess.run(
        ["Rscript", "-"],
        input="\n".join(blocks),
        cwd=ROOT,
        env=os.environ | {"RETICULATE_PYTHON": sys.executable, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )


@cache
def r_can(code):
    return bool(shutil.which("Rscript")) and run_r(code).returncode == 0


@pytest.fixture
def from_r(tmp_path):
    """Runs the recipe and the blocks, and returns the R matrices that `names` give."""
    if not r_can("reticulate::r_to_py(diag(2))"):
        pytest.skip("needs R, with a reticulate that works with this NumPy")

    def run(*blocks, names):
        path = tmp_path / "matrices"
        done = run_r(RECIPE, *blocks, f"writeBin(c({', '.join(names)}), '{path.as_posix()}')")
        assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
        return np.fromfile(path).reshape(len(names), 12, -1).transpose(0, 2, 1)

    return run


@pytest.fixture(scope="module")
def example():
    X = gi.read(ROOT / "examples/expression.tsv")
    return X, gi.read_labels(ROOT / "examples/groups.tsv", X.columns)


def test_a_matrix_keeps_its_names_and_gets_the_same_fills(from_r, example):
    checks = """
    stopifnot(anyNA(x), identical(dimnames(filled), dimnames(x)))
    stopifnot(identical(filled[!is.na(x)], x[!is.na(x)]))
    whole <- trunc(x)
    storage.mode(whole) <- "integer"
    """
    X, groups = example
    expected = [
        gi.impute(X),
        gi.impute(X, "knn", k=10),
        gi.impute(X, groups=groups),
        gi.impute(np.trunc(X), "mean"),
    ]
    names = ["filled", "by_knn", "by_group", "gene_impute(whole, method = 'mean')"]
    np.testing.assert_allclose(from_r(ON_MATRIX, checks, names=names), expected, atol=1e-6)


def test_a_summarized_experiment_keeps_its_annotations(from_r, example):
    if not r_can("find.package('SummarizedExperiment')"):
        pytest.skip("needs R's SummarizedExperiment")
    checks = "stopifnot(identical(dimnames(se), dimnames(x)), identical(se$group, groups))"
    X, groups = example
    (filled,) = from_r(ON_MATRIX, ON_EXPERIMENT, checks, names=["SummarizedExperiment::assay(se)"])
    np.testing.assert_allclose(filled, gi.impute(X, groups=groups), atol=1e-6)
