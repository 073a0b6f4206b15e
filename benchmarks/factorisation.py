"""NMF beside scikit-learn; GNMF and MRCNMF beside their NumPy references."""

import warnings
from collections.abc import Callable, Iterable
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
from references import factorisation as reference
from references.datasets import load_frame, load_labels

from .imputers import seconds_of
from .labelled import load_labelled, shifted
from .measure import Rows, run_parts, show, timed

SETS = ("colon", "mll_armstrong", "sarcoma_nakayama")
RANKS, USUAL_RANK = (3, 8, 30), 8
THREADS = (1, 2)
LOSSES = {"mu": "frobenius", "kl": "kullback-leibler"}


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


def by_threads(figures: Iterable[float | None]) -> str:
    return " / ".join(show(figure, 2) for figure in figures)


def race(
    name: str, peer: str, seconds: Callable[..., tuple[float | None, float]], unit: str = ""
) -> dict[str, str]:
    """The peer's time over ours at each rank. With a unit, also our time at the usual rank."""
    times = {rank: [seconds(matrix(name), rank, count) for count in THREADS] for rank in RANKS}
    row = {"set": name}
    for rank, pairs in times.items():
        heading = f"x {peer}: rank {rank}" if rank == RANKS[0] else f"rank {rank}"
        row[heading] = by_threads(ours and theirs / ours for ours, theirs in pairs)
    if unit:
        scale = {"s": 1, "ms": 1000}[unit]
        row[f"{unit} at rank {USUAL_RANK}"] = by_threads(scale * t for t, _ in times[USUAL_RANK])
    return row


def parity(sets: list[str]) -> Rows:
    """The relative distance between the two models after 50 iterations from the same start."""
    for method in LOSSES:
        distances = []
        for X, rank in product(map(matrix, sets), RANKS):
            start = start_for(X, rank)
            fit = our_steps(X, *start, method, 50)
            peer = np.matmul(*peer_steps(X, *start, method, 50))
            distances.append(np.linalg.norm(fit.W @ fit.H - peer) / np.linalg.norm(peer))
        yield {"method": f"`{method}`", "largest relative distance": f"{max(distances):.0e}"}


def pace(call: Any, steps: int, threads: int) -> float:
    """Seconds per iteration. Taking a short run's time from a long one's cancels the set-up."""
    long, short = (timed(partial(call, n), threads, 0.25)[1] for n in (steps + 1, 1))
    return (long - short) / steps


def per_iteration(sets: list[str]) -> Rows:
    def seconds(method: str, X: Floats, rank: int, threads: int) -> tuple[float, float]:
        start = start_for(X, rank)
        let_blas_rest(threads)
        ours = pace(partial(our_steps, X, *start, method, threads=threads), 80, threads)
        return ours, pace(partial(peer_steps, X, *start, method), 20, threads)

    for method, name in product(LOSSES, sets):
        yield {"method": f"`{method}`"} | race(name, "scikit-learn", partial(seconds, method), "ms")


def hals(sets: list[str]) -> Rows:
    """A default `cd` fit beside `hals`, from its own start, stopped at that loss. Whole calls."""

    def seconds(X: Floats, rank: int, threads: int) -> tuple[float | None, float]:
        model, peer = timed(partial(NMF(rank, random_state=0).fit, X), threads, 0.2)
        call = partial(gi.nmf, X, rank, "hals", tol=1e-12, threads=threads)
        steps = _steps_to(call, float(model.reconstruction_err_) ** 2)
        let_blas_rest(threads)
        return steps and timed(partial(call, max_iter=steps), threads, 0.2)[1], peer

    for name in sets:
        yield race(name, "scikit-learn", seconds)


def _steps_to(call: Any, goal: float) -> int | None:
    for limit in (100, 1000):
        fit = call(max_iter=limit)
        if fit.loss <= goal:
            return max(int(fit.loss_iterations[np.argmax(fit.loss_history <= goal)]), 1)
    return None


def regularised(sets: list[str]) -> Rows:
    """Whole calls of 100 iterations. MRCNMF needs about 250."""

    references = {
        "gnmf": partial(reference.gnmf, iterations=100),
        "mrcnmf": partial(reference.mrcnmf, max_iter=100, tol=0),
    }
    for method, name in product(references, sets):
        row, X = {"method": f"`{method}`", "set": name}, matrix(name)
        for rank in RANKS:
            start = start_for(X, rank)
            ours = seconds_of(partial(our_steps, X, *start, method, 100))[1]
            plain = seconds_of(partial(references[method], X, *start))[1]
            row[f"x NumPy, rank {rank}"] = show(plain / ours, 2)
        yield row


def leukaemias(_: list[str]) -> Rows:
    """The default choice of rank on Brunet's set, and on the same with each gene permuted."""
    frame = load_frame("leukaemia_brunet")
    X, labels = frame.to_numpy(), load_labels("leukaemia_brunet")[frame.columns]
    for seed in range(2):
        choice = gi.choose_rank(X, seed=seed, threads=1)
        table = pd.crosstab(choice.consensus[3].clusters, labels).to_numpy()
        null = gi.choose_rank(np.random.default_rng(seed).permuted(X, axis=1), seed=seed, threads=1)
        yield {
            "seed": seed,
            "rank": choice.rank,
            "subtypes": choice.subtypes,
            "placed at rank 3": table[linear_sum_assignment(-table)].sum(),
            "permuted: rank": null.rank,
            "permuted: stable ranks": sum(found.stable for found in null.consensus.values()),
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", gi.ConvergenceWarning)
    parts = parity, per_iteration, hals, leukaemias, regularised
    run_parts(__doc__, parts, SETS)
