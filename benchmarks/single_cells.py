"""Sparse NMF beside scikit-learn and RcppML, and `programs` beside cNMF.

The peers are slow, so all but cNMF's results are kept in peer_results.json. cNMF needs a Python
that has it, named by the environment variable CNMF_PYTHON.
"""

import json
import os
import subprocess
import tempfile
import tracemalloc
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF, non_negative_factorization

import geneimpute as gi

from .datasets import SHARED, separated_programmes
from .imputers import seconds_of
from .measure import Rows, run_parts
from .peer_results import stored
from .r_peers import has_r_package

SETS = {"pbmc": (None, None), "20k": (20_000, 2_000), "100k": (100_000, None)}
RANKS, THREADS, RUNS = (5, 10, 30), (1, 2), 20

RCPPML = """
suppressMessages({library(Matrix); library(RcppML)})
a <- commandArgs(TRUE); n <- as.integer(a[2:6]); f <- file(a[1], "rb"); setRcppMLthreads(n[5])
X <- new("dgCMatrix", Dim = n[1:2], p = readBin(f, 0L, n[2] + 1), i = readBin(f, 0L, n[3]),
         x = readBin(f, 0, n[3], size = 4))
took <- system.time(m <- nmf(X, n[4], seed = 1, verbose = FALSE))
h <- m$h * m$d
loss <- sum(X@x^2) - 2 * sum(as.matrix(t(m$w) %*% X) * h) + sum(crossprod(m$w) * tcrossprod(h))
cat(sprintf("%.12g", c(if (n[5] == 1) took[[1]] + took[[2]] else took[[3]], loss)))
"""
CNMF = """
import json, multiprocessing, sys, time
from cnmf import cNMF
from threadpoolctl import threadpool_limits
folder, rank, runs, workers = sys.argv[1], *map(int, sys.argv[2:])
with threadpool_limits(1):
    began, job = time.perf_counter(), cNMF(folder, "job")
    job.prepare(folder + "/counts.h5ad", [rank], runs, seed=1, num_highvar_genes=2000)
    with multiprocessing.get_context("fork").Pool(workers) as pool:
        pool.starmap(job.factorize, [(worker, workers) for worker in range(workers)])
with threadpool_limits(workers):
    job.combine(); job.consensus(rank, show_clustering=False, build_ref=False)
    seconds = time.perf_counter() - began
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


def scikit_learn(x: Any, rank: int, threads: int) -> dict[str, float]:
    model = NMF(rank, random_state=0)
    w, seconds = seconds_of(partial(model.fit_transform, x), threads)
    return {"seconds": round(seconds, 3), "loss": squared_error(x, w, model.components_)}


def rcppml(x: Any, rank: int, threads: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/x", "wb") as file:
            for part in (x.indptr.astype("i4"), x.indices.astype("i4"), x.data):
                part.tofile(file)
        Path(folder, "fit.R").write_text(RCPPML)
        sizes = map(str, (*x.shape[::-1], x.nnz, rank, threads))
        said = subprocess.check_output(["Rscript", f"{folder}/fit.R", f"{folder}/x", *sizes])
    return dict(zip(("seconds", "loss"), map(float, said.split()), strict=True))


def pace(call: Callable[..., Any], more: int, threads: int) -> float:
    """The seconds of an iteration, from `more` of them beyond the first."""
    longer, shorter = (seconds_of(partial(call, max_iter=n), threads)[1] for n in (1 + more, 1))
    return (longer - shorter) / more


def scikit_learn_kl(x: Any, rank: int, threads: int) -> dict[str, float]:
    call = partial(
        non_negative_factorization, x, n_components=rank, init="random", solver="mu",
        beta_loss="kullback-leibler", tol=0, random_state=0,
    )  # fmt: skip
    return {"seconds": round(pace(call, 2, threads), 4)}


PEERS = {"cd": scikit_learn, "RcppML": rcppml, "kl": scikit_learn_kl}


def peer_fit(peer: str, name: str, rank: int, threads: int) -> dict[str, float] | None:
    """The peer's quickest fit on up to so many threads."""
    at_hand, fits = peer != "RcppML" or has_r_package(peer), []
    for count in range(1, threads + 1):
        measure = partial(PEERS[peer], matrix(name), rank, count) if at_hand else None
        fits.append(stored(f"cells {name}, rank {rank}, {count} threads: {peer}", measure))
    return min(filter(None, fits), key=lambda fit: fit["seconds"], default=None)


def cnmf(python: str, rank: int, workers: int) -> Any:
    import anndata

    with tempfile.TemporaryDirectory() as folder:
        anndata.AnnData(counts()).write_h5ad(f"{folder}/counts.h5ad")
        command = [python, "-c", CNMF, folder, *map(str, (rank, RUNS, workers))]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(folder, "found.json").read_text())


def _by_threads(figures: list[float | None]) -> str:
    return " / ".join("-" if figure is None else f"{figure:.3g}" for figure in figures)


def _row(name: str, rank: int) -> dict[str, Any]:
    return {"cells x genes": "{:,} x {:,}".format(*matrix(name).shape), "rank": rank}


def _hals(name: str, rank: int) -> dict[str, Any]:
    x, row = matrix(name), _row(name, rank)

    @lru_cache
    def timed_fit(threads: int, max_iter: int | None) -> tuple[Any, float]:
        options: dict[str, Any] = {} if max_iter is None else {"max_iter": max_iter}
        return seconds_of(partial(gi.nmf, x.T, rank, threads=threads, **options), threads)

    fit = timed_fit(1, None)[0]
    loss = squared_error(x, fit.H.T, fit.W.T)

    def speed_up(peer: str, threads: int) -> float | None:
        if not (theirs := peer_fit(peer, name, rank, threads)):
            return None
        # Losses that agree to a millionth are equal, in float32.
        reached = fit.loss_history * loss / fit.loss <= theirs["loss"] * (1 + 1e-6)
        if not reached.any():
            return 0
        steps = max(int(fit.loss_iterations[reached.argmax()]), 1)
        return theirs["seconds"] / timed_fit(threads, steps)[1]

    for peer in ("cd", "RcppML"):
        row[f"x {peer}"] = _by_threads([speed_up(peer, threads) for threads in THREADS])
    row["default fit, s"] = _by_threads([timed_fit(threads, None)[1] for threads in THREADS])
    theirs = peer_fit("cd", name, rank, 1)
    row["its loss over cd's"] = theirs and f"{loss / theirs['loss'] - 1:+.4%}"
    tracemalloc.start()
    gi.nmf(x.T, rank, max_iter=30)  # two exchanges, after which the peak repeats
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
        theirs = seconds_of(partial(peer.fit, cells), 1, 3)[1]
        fit, ours = seconds_of(partial(gi.nmf, cells.T, 12, threads=1), 1, 3)
        yield {
            "values": dtype,
            "stored": f"{x.nnz / np.prod(x.shape):.0%}",
            "iterations of cd": peer.n_iter_,
            "x cd": theirs / ours,
            "loss over cd's": f"{fit.loss / peer.reconstruction_err_**2 - 1:+.4%}",
        }


def kl(sets: list[str]) -> Rows:
    for name, rank in product(sets, RANKS):
        call = partial(gi.nmf, matrix(name).T, rank, "kl", tol=0, init="random")
        ours = [pace(partial(call, threads=threads), 5, threads) for threads in THREADS]
        theirs = [peer_fit("kl", name, rank, threads) for threads in THREADS]
        ratios = [peer and peer["seconds"] / own for peer, own in zip(theirs, ours, strict=True)]
        yield _row(name, rank) | {
            "x scikit-learn": _by_threads(ratios),
            "s per iteration": _by_threads(list(ours)),
        }


def programs(_: list[str]) -> Rows:
    """On the raw counts. A cell is placed if its strongest programme is mostly its population's."""
    populations = pd.read_csv(SHARED / "data" / "pbmc_counts.cells.tsv", sep="\t").subpop
    x, python = counts(), os.environ.get("CNMF_PYTHON")

    def placed(usage: Any) -> str:
        return f"{pd.crosstab(np.argmax(usage, 1), populations).max(axis=1).sum() / len(usage):.1%}"

    for rank, threads in product(RANKS, THREADS):
        call = partial(gi.programs, x.T, rank, runs=RUNS, threads=threads)
        found, seconds = seconds_of(call, threads, 2)
        row = {"rank": rank, "threads": threads, "s": seconds}
        row["cells placed"] = placed(found.usages.T)
        if python:
            peer = cnmf(python, rank, threads)
            pairs = np.corrcoef(found.scores.T, np.nan_to_num(peer["scores"]).T)[:rank, rank:]
            matched = pairs[linear_sum_assignment(-pairs)]
            row |= {"by cNMF": placed(peer["usage"]), "x cNMF": peer["s"] / seconds}
            row |= {"median r": float(np.median(matched)), "lowest r": float(matched.min())}
        yield row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, (hals, separated, kl, programs), list(SETS))
