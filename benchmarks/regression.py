"""svd, bpca and lls beside pcaMethods, on one thread."""

import warnings
from functools import partial
from typing import Any

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Doubles
from references.datasets import TEN_SETS, hide, load, nrmse

from .measure import Rows, run_parts, timed
from .r_peers import run_r

STEPS = 5


def pcamethods(call: str, X: Doubles, turned: bool = False) -> tuple[Doubles, float]:
    """`turned` gives R the genes in columns."""
    setup, unpack = (
        ("x <- t(x)", "t(completeObs(filled))") if turned else ("", "completeObs(filled)")
    )
    return run_r("pcaMethods", f"suppressWarnings({call})", X, setup=setup, unpack=unpack)


def side_by_side(X: Doubles, peer: tuple[Doubles, float], **options: Any) -> dict[str, float]:
    filled, seconds = timed(partial(gi.impute, X, threads=1, clip=False, **options))
    return {
        "ms": 1e3 * seconds,
        "x pcaMethods": peer[1] / seconds,
        "largest difference": np.abs(filled - peer[0]).max(),
    }


def bpca_speed(sets: list[str]) -> Rows:
    for name in sets:
        X = hide(load(name))[0]
        rank = min(30, X.shape[1] - 1)
        peer = pcamethods(f'pca(x, "bpca", nPcs = {rank}, maxSteps = {STEPS}, verbose = FALSE)', X)
        equal = {"method": "bpca", "rank": rank, "form": "published", "max_iter": STEPS, "tol": 0}
        yield {"set": name, "rank": rank} | side_by_side(X, peer, **equal)


def svd_speed(sets: list[str]) -> Rows:
    """pcaMethods regresses each column of its input, so it is far faster with genes in rows."""
    for name in sets:
        X = hide(load(name))[0]
        rank = min(10, X.shape[1] // 2)
        call = f'pca(x, "svdImpute", nPcs = {rank}, threshold = 0, maxSteps = {STEPS})'
        equal = {"method": "svd", "rank": rank, "shrink": False, "center": "genes"}
        equal |= {"max_iter": STEPS, "tol": 0}
        in_columns = side_by_side(X, pcamethods(call, X, turned=True), **equal)
        filled, seconds = pcamethods(call, X)
        in_rows = side_by_side(np.ascontiguousarray(X.T), (filled.T, seconds), **equal)
        for genes, figures in (("in columns", in_columns), ("in rows", in_rows)):
            yield {"set": name, "rank": rank, "R's genes": genes} | figures


def lls_speed(sets: list[str]) -> Rows:
    """llsImpute draws on complete genes, so one cell is hidden in each of a third of the genes."""
    for name in sets:
        X = load(name)
        X = X[~np.isnan(X).any(axis=1)][:3000]
        if len(X) < 500:
            continue
        rng = np.random.default_rng(0)
        X += 1e-4 * rng.standard_normal(X.shape)
        genes = np.arange(0, len(X), 3)
        X[genes, rng.integers(X.shape[1], size=len(genes))] = np.nan
        equal = {"method": "lls", "k": 10, "ridge": 0, "center": False, "donors": "complete"}
        peer = pcamethods("llsImpute(x, k = 10)", X, turned=True)
        yield {"set": name, "genes": len(X)} | side_by_side(X, peer, **equal)


def defaults(sets: list[str]) -> Rows:
    for name in sets:
        truth = load(name)
        X, hidden = hide(truth)
        row: dict[str, Any] = {"set": name}
        for method in ("svd", "bpca", "lls", "nmf"):
            filled, seconds = timed(partial(gi.impute, X, method, threads=1), budget=0.2)
            row[method] = f"{nrmse(filled, truth, hidden):.4f}"
            row[f"{method}, ms"] = 1e3 * seconds
        yield row


if __name__ == "__main__":
    warnings.simplefilter("ignore", gi.ConvergenceWarning)
    run_parts(__doc__, [bpca_speed, svd_speed, lls_speed, defaults], TEN_SETS)
