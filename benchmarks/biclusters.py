"""bisa, bibpca, biills and the search for biclusters, beside peers and their NumPy references."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.impute import KNNImputer

import geneimpute as gi
from geneimpute.core.runtime import running
from geneimpute.imputation.method import Problem
from geneimpute.imputation.methods.lls import first_fill
from references import bicluster as reference
from references.bisa import bisa_cell
from references.datasets import hide, jaccard, load, nrmse, planted

from .measure import Rows, run_parts, timed
from .regression import pcamethods

PAPER_SETS = ("infection", "ronen", "ogawa", "yoshi")
SEEDS = range(3)
PLANTED_SEEDS = range(100, 105)
# The matrix, its blocks, their noise, and the share missing.
PLANTINGS = (
    ((200, 6), [(40, 4)], 0.1, 0.01),
    ((500, 40), [(60, 12), (40, 8), (30, 10)], 0.1, 0.1),
    ((500, 40), [(60, 12), (60, 12)], 0.2, 0.4),
    ((500, 40), [(60, 12), (60, 12)], 0.3, 0.0),
    ((500, 40), [(60, 12), (60, 12)], 0.5, 0.0),
    ((1000, 50), [(100, 15), (100, 15)], 0.5, 0.05),
    ((5000, 60), [(100, 12), (60, 15), (200, 8)], 0.2, 0.05),
    ((2000, 1000), [(100, 100), (100, 100)], 0.3, 0.01),
    ((100_000, 20), [(3000, 8), (3000, 8)], 0.1, 0.01),
)


def bisa_gain(sets: list[str]) -> Rows:
    """The same hidden cells throughout, so that only the annealing's seed varies."""
    others: dict[str, dict[str, Any]] = {
        "seed block": {"method": "bisa", "stages": 0},
        "sknn": {"method": "sknn"},
        "bisa from gene means": {"method": "bisa", "start": "mean"},
        "published": {"method": "bisa", "form": "published"},
        "its seed block": {"method": "bisa", "form": "published", "stages": 0},
    }
    for name in sets:
        truth = load(name)
        X, hidden = hide(truth)
        errors = [nrmse(gi.impute(X, "bisa", seed=seed), truth, hidden) for seed in SEEDS]
        spread = f"{np.ptp(errors) / np.mean(errors):.2%}"
        yield {"set": name, "bisa": np.mean(errors), "range over seeds": spread} | {
            label: nrmse(gi.impute(X, **options), truth, hidden)
            for label, options in others.items()
        }


def bisa_speed(sets: list[str]) -> Rows:
    """The reference fills 20 cells. Our time for a cell includes the first fill and the search."""
    for name in sets:
        X = hide(load(name))[0]
        filled, seconds = timed(partial(gi.impute, X, "bisa", threads=1, clip=False))
        with running(1) as run:
            first = first_fill(Problem(X, run), "bpca")
        gaps = np.argwhere(np.isnan(X))
        some = gaps[:: len(gaps) // 20].tolist()
        expected, slow = timed(lambda: [bisa_cell(X, first, p, q) for p, q in some])  # noqa: B023
        peer = KNNImputer(n_neighbors=10, weights="distance")
        yield {
            "set": name,
            "gaps": len(gaps),
            "bisa, s": seconds,
            "x NumPy": slow / len(some) * len(gaps) / seconds,
            "largest difference": np.abs(
                [filled[p, q] for p, q in some] - np.array(expected)
            ).max(),
            "x KNNImputer": timed(partial(peer.fit_transform, X))[1] / seconds,
        }


def block_speed(sets: list[str]) -> Rows:
    """On yoshi, with the choice of k included. pcaMethods' default has only 2 components."""
    X = hide(load("yoshi"))[0]
    peers = {
        rank: pcamethods(f'pca(x, "bpca", nPcs = {rank}, verbose = FALSE)', X)[1]
        for rank in (2, X.shape[1] - 1)
    }
    for method in ("bibpca", "biills"):
        seconds = timed(partial(gi.impute, X, method, threads=1))[1]
        yield {"method": method, "s": seconds} | {
            f"x pcaMethods' bpca, rank {rank}": peer / seconds for rank, peer in peers.items()
        }


def recovery(sets: list[str]) -> Rows:
    for shape, sizes, noise, missing in PLANTINGS:
        row: dict[str, Any] = {
            "matrix": "{} x {}".format(*shape),
            "blocks": ", ".join("{} x {}".format(*size) for size in sizes),
            "noise": noise,
            "missing": f"{missing:.0%}",
        }
        cases = [planted(shape, sizes, noise, missing, seed) for seed in PLANTED_SEEDS]
        for method in ("annealing", "deletion"):
            scores = []
            for X, blocks in cases:
                found = gi.biclusters(X, count=len(blocks), method=method)
                scores += [jaccard(truth, found) for truth in blocks]
            row |= {f"{method}, mean": np.mean(scores), f"{method}, worst": min(scores)}
        yield row


def first_five(sets: list[str]) -> Rows:
    """Of ten biclusters by default. Correlations are pandas', over the samples of each pair."""
    for name in ("gasch", "spellman", *sets):
        X = load(name)
        row: dict[str, Any] = {"set": name}
        for method in ("annealing", "deletion"):
            found, seconds = timed(partial(gi.biclusters, X, method=method, threads=1))
            cells = [X[np.ix_(block.rows, block.columns)] for block in found[:5]]
            correlations = [reference.mean_correlation(each) for each in cells]
            row |= {
                f"{method}, s": seconds,
                f"{method}, best block": "{} x {}".format(*cells[0].shape),
                f"{method}, correlations": " ".join(f"{each:.2f}" for each in correlations),
            }
        yield row


if __name__ == "__main__":
    run_parts(__doc__, [bisa_gain, bisa_speed, block_speed, first_five, recovery], PAPER_SETS)
