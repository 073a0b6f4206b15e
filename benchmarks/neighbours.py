"""knn, sknn and mknn beside KNNImputer, impute.knn and slideimp."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.impute import KNNImputer

import geneimpute as gi
from geneimpute.arrays import Doubles
from references.datasets import TEN_SETS, hide, load, nrmse, synthetic

from .imputers import Timed, knn_imp, knn_imputer, seconds_of
from .measure import Rows, run_parts
from .r_peers import has_r_package, run_r

K = 10
EXACT_IMPUTE_KNN = "capture.output(result <- impute.knn(x, k = 10, maxp = nrow(x), rowmax = 1))"


def ours(X: Doubles, method: str, threads: int = 1, **options: Any) -> tuple[Any, float]:
    call = partial(gi.impute, X, method, k=K, threads=threads, clip=False, **options)
    return seconds_of(call, threads, budget=0.4)


def impute_knn(X: Doubles) -> tuple[Doubles, float]:
    return run_r("impute", EXACT_IMPUTE_KNN, X, unpack="result$data")


def parity(sets: list[str]) -> Rows:
    """Real values have few decimals, so a jitter of 1e-4 breaks their ties first."""
    for name in sets:
        X = hide(load(name)[:2000])[0]
        X += 1e-4 * np.random.default_rng(1).standard_normal(X.shape)
        peer = KNNImputer(n_neighbors=K, weights="distance").fit_transform(X)
        per_gene, report = gi.impute(X, "knn", donors="gene", clip=False, return_report=True)
        yield {
            "set": name,
            "from KNNImputer": np.abs(gi.impute(X, "knn", clip=False) - peer).max(),
            "from impute.knn": np.abs(per_gene - impute_knn(X)[0])[~report.fallback].max(),
            "fallback cells left out": report.fallback.sum(),
        }


def knn_speed(sets: list[str]) -> Rows:
    """Each pair is one thread / two."""
    for name in (*sets, "west", "pomeroy", "shipp"):
        X = hide(load(name))[0]
        seconds = [ours(X, "knn", threads)[1] for threads in (1, 2)]
        row = {"set": name, "genes x samples": f"{len(X)} x {X.shape[1]}"}
        row["knn, ms"] = " / ".join(f"{1e3 * each:.0f}" for each in seconds)
        peers: dict[str, Callable[..., Timed]] = {"KNNImputer": knn_imputer}
        if has_r_package("slideimp"):
            peers["slideimp's knn_imp"] = knn_imp
        for title, peer in peers.items():
            ratios = (peer(X, K, threads=n)[1] / own for n, own in enumerate(seconds, 1))
            row[f"x {title}"] = " / ".join(f"{ratio:.0f}" for ratio in ratios)
        yield row


def accuracy(sets: list[str]) -> Rows:
    variants: dict[str, dict[str, Any]] = {
        "knn": {"method": "knn"},
        "sknn": {"method": "sknn"},
        "mknn, k = 10": {"method": "mknn", "k": K},
        "mknn, default": {"method": "mknn"},
        "mknn, published": {"method": "mknn", "form": "published"},
    }
    for name in sets:
        truth = load(name)
        X, hidden = hide(truth)
        yield {"set": name} | {
            label: nrmse(gi.impute(X, **options), truth, hidden)
            for label, options in variants.items()
        }


def approximate(sets: list[str]) -> Rows:
    """An eighth of each large set's genes, and 8,192 of 100,000 synthetic ones."""
    matrices = {name: load(name) for name in sets} | {"synthetic": synthetic(100_000, 57, 0)}
    for name, truth in matrices.items():
        if len(truth) < 9000:
            continue
        X, hidden = hide(truth)
        size = min(len(X) // 8, 8192)
        for method in ("knn", "sknn"):
            exact, exact_seconds = ours(X, method, 2)
            (filled, report), seconds = ours(X, method, 2, search_genes=size, return_report=True)
            yield {
                "set": name,
                "search_genes": size,
                "method": method,
                "recall": report.details["recall"],
                "NRMSE, exact": nrmse(exact, truth, hidden),
                "NRMSE": nrmse(filled, truth, hidden),
                "x exact": exact_seconds / seconds,
            }


def memory(sets: list[str]) -> Rows:
    for genes in (6_000, 60_000):
        X = synthetic(genes, 20)
        row: dict[str, Any] = {"matrix": f"{genes} x 20"}
        calls = {name: partial(gi.impute, X, name) for name in ("knn", "sknn", "mknn")}
        if genes < 10_000:
            calls["KNNImputer"] = partial(KNNImputer(n_neighbors=K).fit_transform, X)
        for name, call in calls.items():
            tracemalloc.start()
            call()
            row[name] = tracemalloc.get_traced_memory()[1] / X.nbytes
            tracemalloc.stop()
        yield row | {"KNNImputer": row.get("KNNImputer")}


if __name__ == "__main__":
    run_parts(__doc__, (parity, knn_speed, accuracy, approximate, memory), TEN_SETS)
