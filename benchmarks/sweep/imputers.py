"""Each imputation method, and the peers or references that do the same work."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import geneimpute as gi
from geneimpute.arrays import Doubles
from references import factorisation, local, lowrank
from references.bisa import bisa_cell
from references.gaussian import gaussian
from references.mknn import mknn
from references.neighbours import sknn

from ..neighbours import EXACT_IMPUTE_KNN
from ..r_peers import CPU_CLOCK, has_r_package, run_r
from .inputs import Case
from .job import Job
from .pacing import BUDGET, Seconds, in_part, whole

RANK, STEPS, DONORS = 3, 3, 50
# What R is given of a large job: genes, or differences to compute.
R_GENES, R_DIFFERENCES = 1000, 3e8
# R counts CPU time in milliseconds, so a call is repeated until it has met so many cells.
R_CELLS = 20_000


def in_r(package: str, call: str, X: Doubles, budget: float = BUDGET) -> Seconds:
    if not has_r_package(package):
        return Seconds(np.inf)
    repeats = max(R_CELLS // X.size, 1)
    loop = f"for (again in 1:{repeats}) {call}"
    return Seconds(run_r(package, loop, X, unpack="x", budget=budget, clock=CPU_CLOCK)[1] / repeats)


def on_first_genes(package: str, call: str, most: int, case: Case) -> Seconds:
    return in_r(package, call, case.X[:most]).times(max(case.genes / most, 1))


def exact_impute_knn(case: Case) -> Seconds:
    """The complete genes of the part cost it nothing but their loading, which is taken off."""
    total = len(case.incomplete)
    count = min(total, int(R_DIFFERENCES / case.X.size))
    seconds = in_r("impute", EXACT_IMPUTE_KNN, case.with_gaps_in(count))
    if count == total or seconds.value == np.inf:
        return seconds
    fixed = in_r("impute", EXACT_IMPUTE_KNN, case.with_gaps_in(1)).value
    return Seconds(fixed + (seconds.value - fixed) * (total - 1) / (count - 1), True)


def knn_imputer(case: Case) -> Seconds:
    fitted = KNNImputer(n_neighbors=10, weights="distance").fit(case.X)
    total = len(case.incomplete)
    # It shares work within a batch of genes, so the part must not be small.
    return in_part(fitted.transform, lambda n: case.X[case.incomplete[:n]], total, min(total, 32))


def gene_by_gene(reference: Callable[[Doubles], Any], case: Case, least: int = 0) -> Seconds:
    return in_part(reference, case.with_gaps_in, len(case.incomplete), least)


def plain_sknn(case: Case) -> Seconds:
    """The pool of donors grows as it goes, so a part gets a pool of the mean size."""
    total = len(case.incomplete)
    if case.genes <= 200:
        return whole(partial(sknn, case.X))
    pool = case.complete[: case.genes - total // 2]
    return in_part(sknn, lambda n: np.vstack([pool[n // 2 :], case.X[case.incomplete[:n]]]), total)


def mean_filled(X: Doubles) -> Doubles:
    return np.where(np.isnan(X), np.nanmean(X, axis=1, keepdims=True), X)


def from_means(reference: Callable[..., Any], *arguments: Any) -> Callable[[Case], Seconds]:
    return partial(gene_by_gene, lambda X: reference(X, mean_filled(X), *arguments))


def plain_bisa(case: Case) -> Seconds:
    cells, filled = np.argwhere(np.isnan(case.X)), mean_filled(case.X)

    def fill(some: Any) -> None:
        for gene, sample in some.tolist():
            bisa_cell(case.X, filled, gene, sample)

    return in_part(fill, lambda n: cells[:n], len(cells), 0)


def em_steps(case: Case) -> int:
    return gi.impute(case.X, "gaussian", return_report=True)[1].iterations


def iterative_imputer(case: Case) -> Seconds:
    """One round, over a part of the samples."""

    def part(count: int) -> Doubles:
        return np.hstack([case.X[:, :count], case.complete[:, count:]])

    peer = IterativeImputer(max_iter=1, skip_complete=True)
    return in_part(peer.fit_transform, part, case.samples, 0)


def per_em_step(peer: Callable[[Case], Seconds], case: Case) -> Seconds:
    return peer(case).times(em_steps(case))


def plain_nmf(X: Doubles) -> Doubles:
    seen, values = ~np.isnan(X), np.nan_to_num(X)
    w, h = factorisation.weighted_mu(values, seen, *factorisation.random_start(X, RANK), 20)
    return np.where(seen, X, w @ h)


def drawn(X: Doubles, centres: Doubles, sds: Doubles) -> Doubles:
    filled = X.copy()
    rows, columns = np.nonzero(np.isnan(X))
    filled[rows, columns] = np.random.default_rng(0).normal(centres[columns], sds[columns])
    return filled


def plain_downshift(X: Doubles) -> Doubles:
    sds = np.nanstd(X, axis=0, ddof=1)
    return drawn(X, np.nanmean(X, axis=0) - 1.8 * sds, 0.3 * sds)


def plain_minprob(X: Doubles) -> Doubles:
    sd = np.median(np.nanstd(X, axis=1, ddof=1))
    return drawn(X, np.nanquantile(X, 0.01, axis=0), np.full(X.shape[1], sd))


def plain_qrilc(X: Doubles) -> Doubles:
    filled, steps, random = X.copy(), np.linspace(0, 1, 100), np.random.default_rng(0)
    for sample in filled.T:
        gaps = np.isnan(sample)
        normal = ndtri(0.001 + gaps.mean() + steps * (0.99 - gaps.mean()))
        sd, mean = np.polyfit(normal, np.quantile(sample[~gaps], 0.001 + 0.99 * steps), 1)
        sample[gaps] = mean + sd * ndtri(ndtr(normal[0]) * random.random(gaps.sum()))
    return filled


def numpy(reference: Callable[[Doubles], Any]) -> dict[str, Callable[[Case], Seconds]]:
    return {"NumPy": lambda case: whole(partial(reference, case.X))}


def pca_methods(call: str, reference: Callable[..., Any]) -> dict[str, Callable[[Case], Seconds]]:
    def plain(case: Case) -> Seconds:
        fill = partial(reference, rank=RANK, steps=STEPS)
        return in_part(fill, lambda n: case.X[:n], case.genes, 50)

    call = f"suppressWarnings(pca(x, nPcs = {RANK}, maxSteps = {STEPS}, verbose = FALSE, {call}))"
    return {"pcaMethods": partial(on_first_genes, "pcaMethods", call, R_GENES), "NumPy": plain}


def imputer(method: str, peers: Any, by_gene: bool = False, **options: Any) -> tuple[str, Job]:
    return method, Job(partial(gi.impute, method=method), options, peers, by_gene)


DEFAULT_IMPUTE_KNN = partial(on_first_genes, "impute", "capture.output(impute.knn(x))", 10_000)
EM_PEERS = {
    "IterativeImputer": partial(per_em_step, iterative_imputer),
    "NumPy": partial(per_em_step, partial(gene_by_gene, partial(gaussian, iterations=1))),
}
FEW_STEPS = {"rank": RANK, "max_iter": STEPS, "tol": 1e-300}
BLOCK = {"k": DONORS, "threshold": 0.2, "start": "mean"}
IMPUTERS = dict(
    [
        imputer("auto", {"default impute.knn": DEFAULT_IMPUTE_KNN, "KNNImputer": knn_imputer}),
        imputer("gaussian", EM_PEERS),
        imputer("knn", {"KNNImputer": knn_imputer, "impute.knn": exact_impute_knn}),
        imputer("sknn", {"NumPy": plain_sknn}),
        imputer(
            "mknn",
            {"NumPy": partial(gene_by_gene, partial(mknn, first_fill="mean"), least=1)},
            True,
            first_fill="mean",
        ),
        imputer(
            "svd", pca_methods('method = "svdImpute", threshold = 0', lowrank.svd), **FEW_STEPS
        ),
        imputer("bpca", pca_methods('method = "bpca"', lowrank.bpca), **FEW_STEPS),
        imputer(
            "lls",
            {"NumPy": from_means(local.lls, DONORS, 1.0, "distance")},
            True,
            **{"k": DONORS, "ridge": 1, "similarity": "distance", "start": "mean"},
        ),
        imputer(
            "bibpca", {"NumPy": from_means(local.cell_blocks, DONORS, 0.2, None)}, True, **BLOCK
        ),
        imputer(
            "biills",
            {"NumPy": from_means(local.cell_blocks, DONORS, 0.2, 1.0)},
            True,
            **BLOCK,
            ridge=1,
        ),
        imputer("bisa", {"NumPy": plain_bisa}, True, start="mean"),
        imputer("nmf", numpy(plain_nmf), rank=RANK, max_iter=20, tol=1e-300),
        imputer("downshift", numpy(plain_downshift), scale="linear"),
        imputer("minprob", numpy(plain_minprob), scale="linear"),
        imputer("qrilc", numpy(plain_qrilc), scale="linear"),
        imputer("mean", numpy(mean_filled)),
    ]
)
