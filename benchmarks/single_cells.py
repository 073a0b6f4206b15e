"""Sparse NMF beside scikit-learn and RcppML, and `programs` beside cNMF.

cNMF needs a Python that has it, named by the environment variable CNMF_PYTHON.
"""

import json
import os
import subprocess
import tempfile
import tracemalloc
import warnings
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF

import geneimpute as gi
from references.datasets import SHARED, separated_programmes

from .imputers import seconds_of
from .measure import Rows, run_parts
from .r_peers import has_r_package

SETS = {"pbmc": (None, None), "20k": (20_000, 2_000)}
RANKS, RUNS = (5, 10, 30), 20

RCPPML = """
suppressMessages({library(Matrix); library(RcppML)})
a <- commandArgs(TRUE); n <- as.integer(a[2:5]); f <- file(a[1], "rb"); setRcppMLthreads(1)
X <- new("dgCMatrix", Dim = n[1:2], p = readBin(f, 0L, n[2] + 1), i = readBin(f, 0L, n[3]),
         x = readBin(f, 0, n[3], size = 4))
took <- system.time(m <- nmf(X, n[4], seed = 1, verbose = FALSE))
h <- m$h * m$d
loss <- sum(X@x^2) - 2 * sum(as.matrix(t(m$w) %*% X) * h) + sum(crossprod(m$w) * tcrossprod(h))
cat(sprintf("%.12g", c(took[[1]] + took[[2]], loss)))
"""
CNMF = """
import json, sys, time
from cnmf import cNMF
from threadpoolctl import threadpool_limits
folder, rank, runs = sys.argv[1], *map(int, sys.argv[2:])
with threadpool_limits(1):
    began, job = time.process_time(), cNMF(folder, "job")
    job.prepare(folder + "/counts.h5ad", [rank], runs, seed=1, num_highvar_genes=2000)
    job.factorize(0, 1); job.combine(); job.consensus(rank, show_clustering=False, build_ref=False)
    seconds = time.process_time() - began
usage, scores, tpm, _ = job.load_results(rank, 0.5)
found = {"s": seconds, "scores": scores.values.tolist(), "usage": usage.values.tolist()}
json.dump(found, open(folder + "/found.json", "w"))
"""


def counts() -> Any:
    """Cells x genes."""
    return sparse.csr_matrix(sparse.load_npz(SHARED / "data" / "pbmc_counts.npz"), dtype="f4")


@lru_cache(1)
def matrix(name: str) -> Any:
    """Resampled cells x the genes of highest variance over mean, each scaled to variance 1."""
    x, (cells, genes) = counts(), SETS[name]
    mean = np.asarray(x.mean(axis=0, dtype="f8")).ravel()
    variance = np.asarray(x.power(2).mean(axis=0, dtype="f8")).ravel() - mean**2
    x.data /= np.sqrt(variance)[x.indices].astype("f4")
    if genes:
        x = x[:, np.sort(np.argsort(-variance / np.maximum(mean, 1e-9), kind="stable")[:genes])]
    return x[np.random.default_rng(0).integers(x.shape[0], size=cells)] if cells else x


def squared_error(x: Any, w: Any, h: Any) -> float:
    """Of cells x genes `x` against w @ h, in float64, so that all are judged alike."""
    w, h, x = w.astype("f8"), h.astype("f8"), x.astype("f8")
    return float(x.data @ x.data - 2 * np.vdot(x @ h.T, w) + np.vdot(w.T @ w, h @ h.T))


def scikit_learn(x: Any, rank: int) -> dict[str, float]:
    model = NMF(rank, random_state=0)
    w, seconds = seconds_of(partial(model.fit_transform, x))
    return {"seconds": seconds, "loss": squared_error(x, w, model.components_)}


def rcppml(x: Any, rank: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/x", "wb") as file:
            for part in (x.indptr.astype("i4"), x.indices.astype("i4"), x.data):
                part.tofile(file)
        Path(folder, "fit.R").write_text(RCPPML)
        sizes = map(str, (*x.shape[::-1], x.nnz, rank))
        said = subprocess.check_output(["Rscript", f"{folder}/fit.R", f"{folder}/x", *sizes])
    return dict(zip(("seconds", "loss"), map(float, said.split()), strict=True))


PEERS = {"cd": scikit_learn, "RcppML": rcppml}


def cnmf(python: str, rank: int) -> Any:
    import anndata

    with tempfile.TemporaryDirectory() as folder:
        anndata.AnnData(counts()).write_h5ad(f"{folder}/counts.h5ad")
        command = [python, "-c", CNMF, folder, *map(str, (rank, RUNS))]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(folder, "found.json").read_text())


def _hals(name: str, rank: int) -> dict[str, Any]:
    x = matrix(name)
    row: dict[str, Any] = {"cells x genes": "{:,} x {:,}".format(*x.shape), "rank": rank}
    call = partial(gi.nmf, x.T, rank, threads=1)
    fit, seconds = seconds_of(call)
    loss = squared_error(x, fit.H.T, fit.W.T)
    peers = {
        name: peer(x, rank) for name, peer in PEERS.items() if name == "cd" or has_r_package(name)
    }
    for peer, theirs in peers.items():
        # Losses that agree to a millionth are equal, in float32.
        reached = fit.loss_history * loss / fit.loss <= theirs["loss"] * (1 + 1e-6)
        steps = max(int(fit.loss_iterations[reached.argmax()]), 1)
        ours = seconds_of(partial(call, max_iter=steps))[1]
        row[f"x {peer}"] = theirs["seconds"] / ours if reached.any() else "not reached"
    row |= {
        "default fit, s": seconds,
        "its loss over cd's": f"{loss / peers['cd']['loss'] - 1:+.4%}",
    }
    tracemalloc.start()
    call(max_iter=30)  # two exchanges, after which the peak repeats
    added = tracemalloc.get_traced_memory()[1] / (x.data.nbytes + x.indices.nbytes)
    tracemalloc.stop()
    return row | {"added memory / input": added}


def hals(sets: list[str]) -> Rows:
    """Our default fit, and whole calls that stop at each peer's final loss."""
    for name, rank in product(sets, RANKS):
        yield _hals(name, rank)


def separated(_: list[str]) -> Rows:
    """12,000 cells x 6,000 genes of 12 clear programmes, on which `cd` stops early."""
    x = separated_programmes(6000, 12_000)
    for dtype in ("float32", "float64"):
        cells, peer = x.astype(dtype), NMF(12, random_state=0)
        theirs = seconds_of(partial(peer.fit, cells), 1, 2)[1]
        fit, ours = seconds_of(partial(gi.nmf, cells.T, 12, threads=1), 1, 1)
        yield {
            "values": dtype,
            "stored": f"{x.nnz / np.prod(x.shape):.0%}",
            "iterations of cd": peer.n_iter_,
            "x cd": theirs / ours,
            "loss over cd's": f"{fit.loss / peer.reconstruction_err_**2 - 1:+.4%}",
        }


def programs(_: list[str]) -> Rows:
    """On the raw counts. A cell is placed if its strongest programme is mostly its population's."""
    populations = pd.read_csv(SHARED / "data" / "pbmc_counts.cells.tsv", sep="\t").subpop
    x, python = counts(), os.environ.get("CNMF_PYTHON")

    def placed(usage: Any) -> str:
        return f"{pd.crosstab(np.argmax(usage, 1), populations).max(axis=1).sum() / len(usage):.1%}"

    for rank in RANKS[:2]:
        found, seconds = seconds_of(partial(gi.programs, x.T, rank, runs=RUNS, threads=1), 1, 1)
        row = {"rank": rank, "s": seconds}
        row["cells placed"] = placed(found.usages.T)
        if python:
            peer = cnmf(python, rank)
            pairs = np.corrcoef(found.scores.T, np.nan_to_num(peer["scores"]).T)[:rank, rank:]
            matched = pairs[linear_sum_assignment(-pairs)]
            row |= {"by cNMF": placed(peer["usage"]), "x cNMF": peer["s"] / seconds}
            row |= {"median r": float(np.median(matched)), "lowest r": float(matched.min())}
        yield row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, (hals, separated, programs), list(SETS))
