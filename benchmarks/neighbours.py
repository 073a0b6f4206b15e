"""knn, sknn and mknn beside KNNImputer, impute.knn, slideimp and their NumPy references."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.impute import KNNImputer

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.core.runtime import running
from geneimpute.core.survey import survey
from geneimpute.neighbours.search import screened
from references.mknn import mknn
from references.neighbours import sknn

from .datasets import TEN_SETS, hide, load, nrmse, synthetic
from .imputers import knn_imp, seconds_of
from .measure import Rows, run_parts, timed
from .peer_results import peer_result
from .r_peers import has_r_package, run_r

K = 10
EXACT_IMPUTE_KNN = "capture.output(result <- impute.knn(x, k = 10, maxp = nrow(x), rowmax = 1))"


def ours(X: Doubles, method: str, threads: int = 1, **options: Any) -> tuple[Any, float]:
    call = partial(gi.impute, X, method, k=K, threads=threads, clip=False, **options)
    return seconds_of(call, threads, budget=0.4)


def impute_knn(X: Doubles) -> tuple[Doubles, float]:
    return run_r("impute", EXACT_IMPUTE_KNN, X, unpack="result$data")


def slideimp_ratio(X: Doubles, threads: int, seconds: float) -> float | None:
    if not has_r_package("slideimp"):
        return None
    return knn_imp(X, K, threads=threads)[1] / seconds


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


def knn_against_stored(sets: list[str]) -> Rows:
    """One thread, each peer at its best k, which hardly changes its time; ours has k = 10."""
    for name in (*sets, "west", "pomeroy", "shipp"):
        truth = load(name)
        seconds = ours(hide(truth)[0], "knn")[1]
        row: dict[str, Any] = {"set": name, "genes x samples": f"{len(truth)} x {truth.shape[1]}"}
        row["knn, ms"] = 1e3 * seconds
        for peer in ("KNNImputer", "knn_imp"):
            theirs = peer_result(peer, name, truth)["seconds"]
            row[f"x {peer}"] = theirs and theirs / seconds
        yield row


def many_samples(sets: list[str]) -> Rows:
    """mknn on 2,000 genes, with the shared axes and, where that is bearable, without."""
    for samples in (100, 300, 1000, 3000):
        truth = _modules(2000, samples)
        X, hidden = hide(truth)
        row: dict[str, Any] = {"samples": samples}
        for label, axes in (("default", None), ("axes=0", 0)):
            row[label] = None
            if axes is None or samples <= 300:
                filled, seconds = seconds_of(partial(gi.impute, X, "mknn", axes=axes, threads=1))
                row[label] = f"{nrmse(filled, truth, hidden):.3f} / {seconds:.3g}"
        yield row


def _modules(genes: int, samples: int) -> Doubles:
    """600 factors of falling weight, modules of about five genes, noise, and a level per gene."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(genes, 600)) * 0.5 * np.arange(1, 601) ** -0.6
    values = loadings @ rng.normal(size=(600, samples))
    weights, modules = rng.uniform(0, 0.8, (genes, 1)), rng.normal(size=(genes // 5, samples))
    values += weights * modules[rng.integers(len(modules), size=genes)]
    values += rng.uniform(0.1, 0.5, (genes, 1)) * rng.normal(size=values.shape)
    return values + rng.normal(8, 2, (genes, 1))


def knn_speed(sets: list[str]) -> Rows:
    for name in sets:
        X = hide(load(name))[0]
        peer = KNNImputer(n_neighbors=K, weights="distance")
        # impute.knn has no threads.
        exact = impute_knn(X)[1]
        for threads in (1, 2):
            seconds = ours(X, "knn", threads)[1]
            yield {
                "set": name,
                "threads": threads,
                "knn, ms": 1e3 * seconds,
                "x KNNImputer": timed(partial(peer.fit_transform, X), threads)[1] / seconds,
                "x impute.knn": exact / seconds,
                "x slideimp": slideimp_ratio(X, threads, seconds),
            }


def sequential_speed(sets: list[str]) -> Rows:
    references: dict[str, Callable[..., Doubles]] = {"sknn": sknn, "mknn": mknn}
    for name in sets:
        X = hide(load(name))[0]
        row: dict[str, Any] = {"set": name}
        for method, reference in references.items():
            filled, seconds = ours(X, method)
            expected, reference_seconds = timed(partial(reference, X, K))
            row[f"{method}, ms"] = 1e3 * seconds
            row[f"{method} x NumPy"] = reference_seconds / seconds
            row[f"{method} difference"] = np.abs(filled - expected).max()
        yield row | {"mknn x slideimp": slideimp_ratio(X, 1, seconds)}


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


def scaling(sets: list[str]) -> Rows:
    for name in sets:
        X = hide(load(name))[0]
        row: dict[str, Any] = {"set": name}
        identical = True
        for method in ("knn", "sknn", "mknn"):
            # Alternating the two keeps a slow spell of the machine from landing on one.
            runs = [ours(X, method, threads) for threads in (1, 2, 1, 2)]
            row[method] = min(runs[0][1], runs[2][1]) / min(runs[1][1], runs[3][1])
            identical &= runs[0][0].tobytes() == runs[1][0].tobytes()
        yield row | {"identical bytes": identical}


def approximate(sets: list[str]) -> Rows:
    """An eighth of each large set's genes, and 8,192 of 200,000 synthetic ones."""
    matrices = {name: load(name) for name in sets} | {"synthetic": synthetic(200_000, 57, 0)}
    for name, truth in matrices.items():
        if len(truth) < 9000:
            continue
        X, hidden = hide(truth)
        size = min(len(X) // 8, 8192)
        for method in ("knn", "sknn", "mknn"):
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


def peak_share(sets: list[str]) -> Rows:
    """The screen, with its list keeping, against BLAS's float32 product on one core."""
    square = np.ones((1536, 1536), np.float32)
    peak = 2 * 1536**3 / timed(lambda: square @ square)[1]
    for name in sets:
        X = hide(load(name))[0]
        with running(1) as run:
            depth, everyone = np.full(len(X), K + 3), np.full(len(X), np.inf)
            (search, _), seconds = timed(partial(screened, X, survey(X, run), depth, everyone, run))
        # The plain sum has a subtraction, a multiplication and an addition for each term.
        rate = 3 * search.visited / seconds
        yield {
            "set": name,
            "GFLOP/s": rate / 1e9,
            "sgemm GFLOP/s": peak / 1e9,
            "share": rate / peak,
            "work left by symmetry and pruning": search.visited / (len(X) * X.size),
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
    speeds = knn_against_stored, knn_speed, sequential_speed, many_samples, scaling, peak_share
    run_parts(__doc__, (parity, *speeds, accuracy, approximate, memory), TEN_SETS)
