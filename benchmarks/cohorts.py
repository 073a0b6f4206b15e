"""auto on synthetic cohorts of hundreds to thousands of samples, beside slideimp's PCA."""

from collections.abc import Callable
from functools import partial

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Mask, Singles

from .imputers import pca_imp
from .measure import Rows, run_parts, timed
from .r_peers import has_r_package

KINDS = ("modules", "heavy", "methylation", "tight", "large")
GENES = 6000


def cohort(kind: str, genes: int, samples: int, seed: int = 0, part: int = 0) -> Singles:
    """Factors that all genes share, residuals that a module of genes shares, and noise.

    modules: 600 factors, and modules of about five genes.
    heavy: Student's t throughout, and genes and samples of uneven spread.
    methylation: proportions near 0 and 1, whose modules are runs of adjacent rows.
    tight: few factors, and strong modules of about twenty genes.
    large: fifteen modules.

    Each further `part` holds other genes, under the same factors.
    """
    rng = np.random.default_rng(seed)
    other_genes = np.random.default_rng([seed, part]) if part else rng

    def normal(shape: tuple[int, int]) -> Singles:
        return rng.standard_normal(shape, np.float32)

    def heavy(shape: tuple[int, int]) -> Singles:
        return (rng.standard_t(4, shape) / 2**0.5).astype(np.float32)

    def by_gene(low: float, high: float) -> Singles:
        return rng.uniform(low, high, (genes, 1)).astype(np.float32)

    def factors(count: int, decay: float, draw: Callable[..., Singles] = normal) -> Singles:
        weights = (0.5 * np.arange(1, count + 1) ** -decay).astype(np.float32)
        nonlocal rng
        loadings, scores = normal((genes, count)), draw((count, samples))
        rng = other_genes
        return (normal(loadings.shape) if part else loadings) * weights @ scores

    def modules(size: int, draw: Callable[..., Singles] = normal) -> Singles:
        count = max(genes // size, 1)
        return draw((count, samples))[rng.integers(count, size=genes)]

    levels, shape = 8 + 2 * normal((genes, 1)), (genes, samples)
    if kind == "heavy":
        shared = factors(200, 0.8, heavy) + by_gene(0, 0.6) * modules(10, heavy)
        noise = by_gene(0.1, 0.5) * heavy(shape) * np.exp(0.3 * normal((1, samples)))
        return levels + (shared + noise) * np.exp(0.4 * normal((genes, 1)))
    if kind == "methylation":
        logits = factors(40, 1.0) * by_gene(0.2, 2)
        runs = np.cumsum(rng.random(genes) < 0.3)
        shared = by_gene(0, 0.6) * normal((runs[-1] + 1, samples))[runs]
        logits += shared + by_gene(0.1, 0.4) * normal(shape)
        states = rng.choice([-3, 0, 2.5], runs[-1] + 1, p=[0.4, 0.2, 0.4])[runs, None]
        logits += (states + 0.5 * normal((genes, 1))).astype(np.float32)
        return 1 / (1 + np.exp(-logits))
    count, size, weights, sds = {
        "modules": (600, 5, (0, 0.8), (0.1, 0.5)),
        "tight": (10, 20, (0.6, 1.2), (0.2, 0.5)),
        "large": (5, genes // 15, (0.2, 1), (0.2, 0.6)),
    }[kind]
    truth = levels + factors(count, 0.6)
    truth += by_gene(*weights) * modules(size)
    truth += by_gene(*sds) * normal(shape)
    return truth


def with_gaps(truth: Singles, rate: float, seed: int = 1) -> tuple[Singles, Mask]:
    hidden = np.random.default_rng(seed).random(truth.shape, np.float32) < rate
    return np.where(hidden, np.float32(np.nan), truth), hidden


def error(filled: np.ndarray, truth: Singles, hidden: Mask) -> float:
    """NRMSE."""
    known = truth[hidden].astype(np.float64)
    return float(np.sqrt(np.mean((filled[hidden] - known) ** 2)) / known.std())


def errors(kinds: list[str]) -> Rows:
    for kind in kinds:
        for rate in (0.01, 0.05, 0.5):
            row: dict[str, object] = {"cohort": kind, "hidden": f"{rate:.0%}"}
            for samples in (300, 400, 1000, 3000, 5000):
                truth = cohort(kind, GENES, samples)
                X, hidden = with_gaps(truth, rate)
                row[f"{samples} samples"] = error(gi.impute(X), truth, hidden)
            yield row


def speed(kinds: list[str]) -> Rows:
    for kind in kinds:
        for samples in (1000, 3000):
            truth = cohort(kind, GENES, samples)
            X, hidden = with_gaps(truth, 0.05)
            for threads in (1, 2):
                filled, seconds = timed(partial(gi.impute, X, threads=threads), threads, 2)
                row = {"cohort": kind, "samples": samples, "threads": threads, "seconds": seconds}
                row["NRMSE"] = error(filled, truth, hidden)
                if has_r_package("slideimp"):
                    filled, theirs = pca_imp(X.astype(np.float64), 100, threads=threads)
                    row["pca_imp, seconds"] = theirs
                    row["its NRMSE"] = error(filled, truth, hidden)
                    row["speed-up"] = theirs and theirs / seconds
                yield row


def growth(kinds: list[str]) -> Rows:
    """Ten times each axis, and a few named genes."""
    for threads in (1, 2):
        for shape in (6000, 500), (60_000, 500), (6000, 5000):
            X = with_gaps(cohort(kinds[0], *shape), 0.05)[0]
            fill = partial(gi.impute, X, threads=threads)
            named = partial(fill, genes=range(0, len(X), len(X) // 300))
            yield {
                "genes x samples": "{:,} x {:,}".format(*shape),
                "threads": threads,
                "seconds": timed(fill, threads, 2)[1],
                "300 named genes": timed(named, threads)[1],
            }


if __name__ == "__main__":
    run_parts(__doc__, [errors, speed, growth], KINDS)
