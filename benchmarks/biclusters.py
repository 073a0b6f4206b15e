"""bisa, bibpca, biills and the search for biclusters, beside peers and their NumPy references."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.impute import KNNImputer

import geneimpute as gi
from geneimpute._kernels.bicluster import NUCLEUS_ROWS, Nucleator
from geneimpute.bicluster.annealing import nuclei as nuclei_of
from geneimpute.bicluster.search import BlockSearch, SearchOptions
from geneimpute.core.runtime import running
from geneimpute.core.survey import survey
from geneimpute.imputation.method import Problem
from geneimpute.imputation.methods.first_fill import first_fill
from references import bicluster as reference
from references.annealing import Stream
from references.bisa import bisa_cell

from .datasets import hide, jaccard, load, nrmse, planted, synthetic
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


def published_deletion(sets: list[str]) -> Rows:
    """Two 60 x 12 blocks in 500 x 40. Each search gets the delta that is best for each block."""
    for noise in (0.1, 0.3, 0.5):
        ours, theirs = [], []
        deltas = [1 / 3, *(share * noise**2 for share in (0.8, 1, 1.2, 1.5))]
        for seed in PLANTED_SEEDS:
            X, blocks = planted((500, 40), [(60, 12)] * 2, noise, seed=seed)
            found = [b for delta in deltas for b in gi.biclusters(X, delta, 5, "deletion")]
            masks = [np.outer(*b) for delta in deltas for b in reference.cheng_church(X, delta, 5)]
            ours += [jaccard(truth, found) for truth in blocks]
            theirs += [max((t & m).sum() / (t | m).sum() for m in masks) for t in blocks]
        yield {"noise": noise, "deletion": np.mean(ours), "as published": np.mean(theirs)}


def search_speed(sets: list[str]) -> Rows:
    """The three steps of a search, on each set's complete genes, against the same in NumPy."""
    for name in sets:
        X = load(name)
        X = X[~np.isnan(X).any(axis=1)]
        with running(1) as run:
            search = BlockSearch(X, survey(X, run), None, SearchOptions(), run)
            yield {"set": name} | step_ratios(search)


def deletion_speed(sets: list[str]) -> Rows:
    """The whole call for one block, against the NumPy reference, which prepares nothing."""
    for shape in ((200, 6), (6000, 48), (100_000, 20), (2000, 1000)):
        X = synthetic(*shape, missing=0)
        seconds = timed(partial(gi.biclusters, X, 1, 1, "deletion", threads=1), budget=0.3)[1]
        slow = timed(partial(reference.deletion, X, 1), budget=0.3)[1]
        yield {"matrix": "{} x {}".format(*shape), "ms": 1e3 * seconds, "x NumPy": slow / seconds}


def step_ratios(search: BlockSearch) -> dict[str, Any]:
    values, delta, run = np.ascontiguousarray(search.fresh.values), search.scaled_delta, search.run
    pruned, pruning = timed(search.by_deletion, budget=0.2)
    start, slow_pruning = timed(partial(reference.deletion, values, delta), budget=0.2)

    anchors = run.random(0).integers(values.shape, size=(16, 2))
    rows, columns = np.empty((16, NUCLEUS_ROWS), np.intp), np.empty((16, values.shape[1]), bool)
    nuclei = partial(Nucleator(search.fresh).nuclei, anchors, rows, columns)
    seeking = timed(partial(nuclei, np.empty(16)), budget=0.2)[1]
    slow_seeking = timed(
        lambda: [reference.nucleus(values, p, q, delta) for p, q in anchors], budget=0.2
    )[1]

    first = nuclei_of(search, 256)[0]
    members = [np.isin(np.arange(n), lines) for n, lines in zip(values.shape, first, strict=True)]
    levels = search.levels / np.sqrt(search.unit)
    (chain,), annealing = timed(
        partial(search.fresh.anneal, [first], 0, 0, 20, 0.3, 0.8, 0, 0.55, False), budget=0.2
    )
    end, slow_annealing = timed(
        lambda: reference.anneal(values, members, delta, Stream(0).branch(0), levels=levels),
        budget=0.2,
    )
    pairs = zip((*pruned[:2], *chain[:2]), (*start, *end), strict=True)
    return {
        "deletion x NumPy": slow_pruning / pruning,
        "nuclei x NumPy": slow_seeking / seeking,
        "chain x NumPy": slow_annealing / annealing,
        "same blocks": all(np.array_equal(ours, np.flatnonzero(theirs)) for ours, theirs in pairs),
    }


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
    searches = [first_five, recovery, published_deletion, search_speed, deletion_speed]
    run_parts(__doc__, [bisa_gain, bisa_speed, block_speed, *searches], PAPER_SETS)
