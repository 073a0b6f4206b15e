"""NMF beside scikit-learn; GNMF, MRCNMF and ACSP beside their NumPy references."""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from time import sleep
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF, non_negative_factorization
from sklearn.exceptions import ConvergenceWarning

import geneimpute as gi
from geneimpute.arrays import Floats
from geneimpute.core.runtime import running
from geneimpute.selection.acsp import moments
from references import factorisation as reference
from references import selection

from .datasets import TEN_SETS, hide, load, load_frame, load_labels, nrmse
from .labelled import FIVE_SETS, load_labelled, shifted
from .measure import print_table, timed

Rows = Iterator[dict[str, Any]]
LOSSES = {"mu": "frobenius", "kl": "kullback-leibler"}


@dataclass(frozen=True)
class Plan:
    sets: list[str]
    ranks: list[int]
    threads: list[int]
    dtype: str

    def cases(self) -> Iterator[tuple[dict[str, Any], Floats, int]]:
        for name, threads in product(self.sets, self.threads):
            yield {"set": name, "threads": threads}, matrix(name).astype(self.dtype), threads


@cache
def matrix(name: str) -> Floats:
    return shifted(load_labelled(name)[0])


def let_blas_rest(threads: int) -> None:
    """After a peer's call, OpenBLAS's threads spin for a while on the cores that we would use."""
    sleep(0.2 * (threads > 1))


def start_for(X: Floats, rank: int) -> tuple[Floats, Floats]:
    w, h = reference.random_start(X, rank)
    return w.astype(X.dtype), h.astype(X.dtype)


def peer_steps(X: Floats, w: Floats, h: Floats, method: str, steps: int) -> tuple[Floats, Floats]:
    return non_negative_factorization(
        X, w.copy(), h.copy(), len(h), init="custom", solver="mu", beta_loss=LOSSES[method],
        tol=0, max_iter=steps,
    )[:2]  # fmt: skip


def our_steps(
    X: Floats, w: Floats, h: Floats, method: str, steps: int, threads: int = 1
) -> gi.Factorisation:
    return gi.nmf(X, len(h), method, start=(w, h), tol=0, max_iter=steps, threads=threads)


def parity(plan: Plan) -> Rows:
    """The relative distance between the two models after 50 iterations from the same start."""
    for name, method in product(plan.sets, LOSSES):
        X, row = matrix(name).astype(plan.dtype), {"set": name, "method": method}
        for rank in plan.ranks:
            start = start_for(X, rank)
            fit = our_steps(X, *start, method, 50)
            peer = np.matmul(*peer_steps(X, *start, method, 50))
            distance = np.linalg.norm(fit.W @ fit.H - peer) / np.linalg.norm(peer)
            row[f"rank {rank}"] = float(distance)
        yield row


def pace(call: Any, steps: int, threads: int) -> float:
    """Seconds per iteration. Taking a short run's time from a long one's cancels the set-up."""
    long, short = (timed(partial(call, n), threads, 0.25)[1] for n in (steps + 1, 1))
    return (long - short) / steps


def per_iteration(method: str, plan: Plan) -> Rows:
    for row, X, threads in plan.cases():
        for rank in plan.ranks:
            start = start_for(X, rank)
            let_blas_rest(threads)
            ours = pace(partial(our_steps, X, *start, method, threads=threads), 80, threads)
            peer = pace(partial(peer_steps, X, *start, method), 20, threads)
            row |= {f"rank {rank}, ms": 1000 * ours, f"x at {rank}": peer / ours}
        yield row


def peak_share(plan: Plan) -> Rows:
    """One thread: the multiplications and additions that the updates need, beside a large gemm."""
    square = np.ones((1500, 1500), plan.dtype)
    peak = 2 * len(square) ** 3 / timed(partial(np.matmul, square, square))[1]
    for name, method in product(plan.sets, LOSSES):
        X, row = matrix(name).astype(plan.dtype), {"set": name, "method": method}
        for rank in plan.ranks:
            needed = (
                8 * X.size * rank if method == "kl" else (4 * X.size + 3 * len(X) * rank) * rank
            )
            seconds = pace(partial(our_steps, X, *start_for(X, rank), method), 80, 1)
            row[f"rank {rank}"] = needed / seconds / peak
        yield row | {"gemm, GFLOP/s": peak / 1e9}


def to_equal_loss(plan: Plan) -> Rows:
    """A default `cd` fit beside `hals`, from its own start, stopped at that loss. Whole calls."""
    for row, X, threads in plan.cases():
        for rank in plan.ranks:
            model, peer = timed(partial(NMF(rank, random_state=0).fit, X), threads, 0.2)
            goal = float(model.reconstruction_err_) ** 2
            call = partial(gi.nmf, X, rank, "hals", tol=1e-12, threads=threads)
            steps = _steps_to(call, goal)
            row[f"cd at {rank}, s"], row[f"x at {rank}"] = peer, None
            if steps:
                let_blas_rest(threads)
                row[f"x at {rank}"] = peer / timed(partial(call, max_iter=steps), threads, 0.2)[1]
        yield row


def _steps_to(call: Any, goal: float) -> int | None:
    for limit in (100, 1000):
        fit = call(max_iter=limit)
        if fit.loss <= goal:
            return max(int(fit.loss_iterations[np.argmax(fit.loss_history <= goal)]), 1)
    return None


def regularised(method: str, plan: Plan) -> Rows:
    """Whole calls of 100 iterations. MRCNMF's come after its warm-up, and it needs about 250."""
    for row, X, threads in plan.cases():
        for rank in plan.ranks:
            start = start_for(X, rank)
            let_blas_rest(threads)
            ours = timed(partial(our_steps, X, *start, method, 100, threads), threads, 0.3)[1]
            if method == "gnmf":
                plain = partial(reference.gnmf, X, *start, 100)
            else:
                plain = partial(reference.mrcnmf, X, *start, max_iter=100, tol=0)
            row |= {f"rank {rank}, s": ours, f"x at {rank}": timed(plain, threads, 0.3)[1] / ours}
        yield row


def acsp(plan: Plan) -> Rows:
    """The largest class against the rest: ACSP of both, and then the whole of rank_genes."""
    for row, X, threads in plan.cases():
        labels = load_labelled(row["set"])[1]
        largest = labels == max(set(labels), key=list(labels).count)
        ours = plain = 0.0
        for members in (np.flatnonzero(largest), np.flatnonzero(~largest)):
            with running(threads) as run:
                ours += timed(partial(moments, X, None, members, 0.8, run), threads, 0.1)[1]
            plain += timed(partial(selection.acsp, X.take(members, axis=1)), threads, 0.2)[1]
        row |= {"ACSP, ms": 1000 * ours, "x NumPy": plain / ours}
        ours = timed(partial(gi.rank_genes, X, largest, threads=threads), threads, 0.2)[1]
        plain = timed(partial(selection.scores, X, largest), threads, 0.2)[1]
        yield row | {"rank_genes, ms": 1000 * ours, "x its reference": plain / ours}


def imputer(plan: Plan) -> Rows:
    """A tenth hidden, one thread. The reference is 200 masked updates at the rank that we chose."""
    for name in TEN_SETS:
        truth = load(name)
        X, hidden = hide(truth)
        call = partial(gi.impute, X, "nmf", threads=1, return_report=True)
        (filled, report), ours = timed(call, 1, 0.2)
        rank, floor = report.parameters["rank"], min(np.nanmin(X), 0)
        known, weights = np.nan_to_num(X - floor), 1.0 - np.isnan(X)
        plain = partial(reference.weighted_mu, known, weights, *start_for(known, rank), 200)
        (w, h), seconds = timed(plain, 1, 0.2)
        yield {
            "set": name,
            "rank": rank,
            "NRMSE": nrmse(filled, truth, hidden),
            "of the reference": nrmse(w @ h + floor, truth, hidden),
            "of bpca": nrmse(gi.impute(X, "bpca"), truth, hidden),
            "s": ours,
            "x reference": seconds / ours,
        }


def leukaemias(plan: Plan) -> Rows:
    """The default choice of rank on Brunet's set, and on the same with each gene permuted."""
    frame = load_frame("leukaemia_brunet")
    X, labels = frame.to_numpy(plan.dtype), load_labels("leukaemia_brunet")[frame.columns]
    for seed in range(5):
        choice = gi.choose_rank(X, seed=seed, threads=1)
        table = pd.crosstab(choice.consensus[3].clusters, labels).to_numpy()
        null = gi.choose_rank(np.random.default_rng(seed).permuted(X, axis=1), seed=seed, threads=1)
        yield {
            "seed": seed,
            "rank": choice.rank,
            "stablest": choice.stablest_rank,
            "placed at rank 3": table[linear_sum_assignment(-table)].sum(),
            "permuted: rank": null.rank,
            "stable ranks": sum(found.stable for found in null.consensus.values()),
        }


PARTS = {
    "parity": parity,
    "mu": partial(per_iteration, "mu"),
    "kl": partial(per_iteration, "kl"),
    "peak": peak_share,
    "hals": to_equal_loss,
    "gnmf": partial(regularised, "gnmf"),
    "mrcnmf": partial(regularised, "mrcnmf"),
    "acsp": acsp,
    "imputer": imputer,
    "leukaemias": leukaemias,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    usual = ["colon", "mll_armstrong", "sarcoma_nakayama"]
    parser.add_argument("--sets", nargs="+", default=usual, choices=FIVE_SETS)
    parser.add_argument("--ranks", nargs="+", type=int, default=[3, 10, 30])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--dtype", default="float64", choices=["float64", "float32"])
    arguments = vars(parser.parse_args())
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", gi.ConvergenceWarning)
    warnings.simplefilter("ignore", gi.FallbackWarning)
    for part in arguments.pop("parts"):
        print(f"{part}\n")
        print_table(PARTS[part](Plan(**arguments)))


if __name__ == "__main__":
    main()
