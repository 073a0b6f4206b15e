"""Sparse NMF beside scikit-learn and RcppML, and `programs` beside cNMF.

Times are CPU seconds on one thread, except in `threads`. The peers are slow, so `--cache` keeps
their results. RcppML needs R, and cNMF an interpreter that has it, named by `--cnmf-python`.
"""

import argparse
import json
import subprocess
import tempfile
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF, non_negative_factorization
from threadpoolctl import threadpool_limits

import geneimpute as gi

from .datasets import SHARED
from .measure import Rows, print_table, timed

SETS = {"pbmc": (None, None), "20k": (20_000, 2_000), "100k": (100_000, None)}
RUNS = 20

RCPPML = """
suppressMessages({library(Matrix); library(RcppML)}); setRcppMLthreads(1)
a <- commandArgs(TRUE); n <- as.integer(a[2:5]); f <- file(a[1], "rb")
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
folder, rank, runs = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
with threadpool_limits(1):
    began, job = time.process_time(), cNMF(folder, "job")
    job.prepare(folder + "/counts.h5ad", [rank], runs, seed=1, num_highvar_genes=2000)
    job.factorize(); job.combine(); job.consensus(rank, show_clustering=False, build_ref=False)
    seconds = time.process_time() - began
usage, scores, tpm, _ = job.load_results(rank, 0.5)
found = {"s": seconds, "scores": scores.values.tolist(), "usage": usage.values.tolist()}
json.dump(found, open(folder + "/found.json", "w"))
"""


@dataclass(frozen=True)
class Plan:
    sets: list[str]
    ranks: list[int]
    peers: list[str]
    cache: Path | None
    cnmf_python: str

    def cases(self) -> Iterator[tuple[dict[str, Any], Any, int]]:
        for name, rank in product(self.sets, self.ranks):
            yield {"set": name, "rank": rank}, matrix(name), rank

    def peer(self, name: str, row: dict[str, Any], call: Callable[[], Any]) -> Any:
        """From the cache, or run now if it is among `peers`, or else None."""
        path = self.cache and self.cache / f"{name}-{row['set']}-{row['rank']}.json"
        if path and path.exists():
            return json.loads(path.read_text())
        found = call() if name in self.peers else None
        if path and found:
            path.write_text(json.dumps(found))
        return found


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


def cpu(call: Callable[[], Any]) -> tuple[Any, float]:
    with threadpool_limits(1):
        began = process_time()
        return call(), process_time() - began


def squared_error(x: Any, w: Any, h: Any) -> float:
    """Of cells x genes `x` against w @ h, in float64, so that all are judged alike."""
    w, h, x = w.astype("f8"), h.astype("f8"), x.astype("f8")
    return float(x.data @ x.data - 2 * np.vdot(x @ h.T, w) + np.vdot(w.T @ w, h @ h.T))


def scikit_learn(x: Any, rank: int) -> tuple[float, float]:
    model = NMF(rank, random_state=0)
    w, seconds = cpu(partial(model.fit_transform, x))
    return seconds, squared_error(x, w, model.components_)


def rcppml(x: Any, rank: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/x", "wb") as file:
            for part in (x.indptr.astype("i4"), x.indices.astype("i4"), x.data):
                part.tofile(file)
        Path(folder, "fit.R").write_text(RCPPML)
        sizes = map(str, (*x.shape[::-1], x.nnz, rank))
        said = subprocess.check_output(["Rscript", f"{folder}/fit.R", f"{folder}/x", *sizes])
    return [*map(float, said.split())]


def kl_pace(x: Any, rank: int) -> float:
    call = partial(
        non_negative_factorization, x, n_components=rank, init="random", solver="mu",
        beta_loss="kullback-leibler", tol=0, random_state=0,
    )  # fmt: skip
    return (cpu(partial(call, max_iter=3))[1] - cpu(partial(call, max_iter=1))[1]) / 2


def cnmf(python: str, rank: int) -> Any:
    import anndata

    with tempfile.TemporaryDirectory() as folder:
        anndata.AnnData(counts()).write_h5ad(f"{folder}/counts.h5ad")
        command = [python, "-c", CNMF, folder, str(rank), str(RUNS)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(folder, "found.json").read_text())


def peers(plan: Plan) -> Rows:
    """Each peer's default fit: its seconds and its loss."""
    for row, x, rank in plan.cases():
        for name, call in (("cd", scikit_learn), ("RcppML", rcppml)):
            seconds, loss = plan.peer(name, row, partial(call, x, rank)) or (None, None)
            row |= {f"{name}, s": seconds, f"{name}, loss": loss}
        yield row


def hals(plan: Plan) -> Rows:
    """Our default fit, and whole calls that stop at each peer's final loss."""
    for row in peers(plan):
        x = matrix(row["set"])
        call = partial(gi.nmf, x.T, row["rank"], threads=1)
        fit, row["default, s"] = cpu(call)
        loss = squared_error(x, fit.H.T, fit.W.T)
        for name in ("cd", "RcppML"):
            goal = row.pop(f"{name}, loss")
            row[f"loss over {name}'s, ppm"] = goal and round(1e6 * (loss / goal - 1), 1)
            row[f"x {name}"] = None
            # Losses that agree to a millionth are equal, in float32.
            if goal and (reached := fit.loss_history * loss / fit.loss <= goal * (1 + 1e-6)).any():
                steps = max(int(fit.loss_iterations[reached.argmax()]), 1)
                row[f"x {name}"] = row[f"{name}, s"] / cpu(partial(call, max_iter=steps))[1]
        yield row


def kl(plan: Plan) -> Rows:
    for row, x, rank in plan.cases():
        call = partial(gi.nmf, x.T, rank, "kl", tol=0, threads=1)
        ours = (cpu(partial(call, max_iter=6))[1] - cpu(partial(call, max_iter=1))[1]) / 5
        peer = plan.peer("kl", row, partial(kl_pace, x, rank))
        yield row | {"ms per iteration": 1000 * ours, "x scikit-learn": peer and peer / ours}


def threads(plan: Plan) -> Rows:
    """Elapsed time of ten iterations with their start, and the peak of added memory."""
    for row, x, rank in plan.cases():
        call = partial(gi.nmf, x.T, rank, max_iter=10)
        one, two = (timed(partial(call, threads=n), n, 0.3)[1] for n in (1, 2))
        tracemalloc.start()
        call(max_iter=1)
        added = tracemalloc.get_traced_memory()[1] / (x.data.nbytes + x.indices.nbytes)
        tracemalloc.stop()
        yield row | {"one thread, s": one, "x on two": one / two, "memory over input": added}


def programs(plan: Plan) -> Rows:
    """On the raw counts. A cell is placed if its strongest programme is mostly its population's."""
    populations = pd.read_csv(SHARED / "data" / "pbmc_counts.cells.tsv", sep="\t").subpop

    def placed(usage: Any) -> float:
        return float(pd.crosstab(np.argmax(usage, 1), populations).max(axis=1).sum() / len(usage))

    for rank in plan.ranks:
        row: dict[str, Any] = {"set": "pbmc", "rank": rank}
        peer = plan.peer("cNMF", row, partial(cnmf, plan.cnmf_python, rank))
        found, seconds = cpu(partial(gi.programs, counts().T, rank, runs=RUNS, threads=1))
        row |= {"s": seconds, "cells placed": placed(found.usages.T)}
        if peer:
            pairs = np.corrcoef(found.scores.T, np.nan_to_num(peer["scores"]).T)[:rank, rank:]
            matched = pairs[linear_sum_assignment(-pairs)]
            row |= {"by cNMF": placed(peer["usage"]), "x cNMF": peer["s"] / seconds}
            row |= {"median r": float(np.median(matched)), "lowest r": float(matched.min())}
        yield row


def main() -> None:
    parts = {part.__name__: part for part in (peers, hals, kl, threads, programs)}
    names = ["cd", "RcppML", "kl", "cNMF"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts)[1:], choices=list(parts))
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=list(SETS))
    parser.add_argument("--ranks", nargs="+", type=int, default=[5, 10, 30])
    parser.add_argument("--peers", nargs="*", default=names, choices=names)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--cnmf-python", default="python")
    arguments = vars(parser.parse_args())
    warnings.simplefilter("ignore")
    for part in arguments.pop("parts"):
        print(f"{part}\n")
        print_table(parts[part](Plan(**arguments)))


if __name__ == "__main__":
    main()
