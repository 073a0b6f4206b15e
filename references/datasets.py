"""The public matrices, and the protocol for hiding cells and scoring fills."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from geneimpute.arrays import Doubles, Mask
from geneimpute.bicluster.api import Bicluster

SHARED = Path(os.environ.get("GENEIMPUTE_SHARED", Path(__file__).parents[2] / "shared"))
TEN_SETS = (
    *("spellman", "gasch", "derisi", "infection", "ronen"),
    *("ogawa", "yoshi", "colon", "srbct", "methyl_christensen"),
)
LOGGED_BY_PROTOCOL = ("colon", "derisi", "srbct")


def load_frame(name: str) -> pd.DataFrame:
    return pd.read_csv(SHARED / "data" / f"{name}.tsv.gz", sep="\t", index_col=0).astype(float)


def load_labels(name: str) -> pd.Series:
    return pd.read_csv(SHARED / "data" / f"{name}.labels.tsv", sep="\t", index_col=0).iloc[:, 0]


def load(name: str) -> Doubles:
    """A matrix as the protocol prepares it: on a log scale, no gene more than half missing."""
    values = load_frame(name).to_numpy()
    if name in LOGGED_BY_PROTOCOL:
        values = np.log2(values)
    return np.ascontiguousarray(values[np.isnan(values).mean(axis=1) <= 0.5])


def hide(truth: Doubles, rate: float = 0.1, seed: int = 0) -> tuple[Doubles, Mask]:
    """The matrix with a random share of its observed cells hidden, and those cells."""
    hidden = (np.random.default_rng(seed).random(truth.shape) < rate) & ~np.isnan(truth)
    return np.where(hidden, np.nan, truth), hidden


def nrmse(filled: Doubles, truth: Doubles, hidden: Mask) -> float:
    return float(np.sqrt(np.mean((filled[hidden] - truth[hidden]) ** 2)) / truth[hidden].std())


def synthetic(genes: int, samples: int, missing: float = 0.1, seed: int = 0) -> Doubles:
    """Five factors plus noise, with gaps at random and no tied distances."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(genes, 5)) @ rng.normal(size=(5, samples))
    values += 0.5 * rng.normal(size=values.shape)
    values[rng.random(values.shape) < missing] = np.nan
    return values


def separated_programmes(genes: int, cells: int) -> Any:
    """Sparse counts, cells x genes, of 12 programmes that share few genes. About 7% are stored."""
    rng = np.random.default_rng(0)
    w = rng.gamma(0.3, 1, (12, genes)) * (rng.random((12, genes)) < 0.3) + 0.01
    usages, w = rng.dirichlet(np.full(12, 0.1), cells), w * (0.086 / w.mean())
    # Each programme deals its reads out to the cells and the genes, so no dense matrix is made.
    reads = rng.poisson(usages.sum(axis=0) * w.sum(axis=1))
    places = [
        np.concatenate([_dealt(shares, n, rng) for shares, n in zip(side, reads, strict=True)])
        for side in (usages.T, w)
    ]
    return sparse.csr_matrix((np.ones(reads.sum(), np.float32), places), (cells, genes))


def _dealt(shares: Doubles, count: int, rng: np.random.Generator) -> Any:
    numbers = rng.multinomial(count, shares / shares.sum())
    return rng.permutation(np.repeat(np.arange(len(shares), dtype=np.int32), numbers))


def planted(
    shape: tuple[int, int],
    sizes: list[tuple[int, int]],
    noise: float = 0.1,
    missing: float = 0.0,
    seed: int = 0,
) -> tuple[Doubles, list[Mask]]:
    """Standard normal cells, but for additive blocks on separate genes; and those blocks' cells."""
    rng = np.random.default_rng(seed)
    values, genes, blocks = rng.normal(size=shape), rng.permutation(shape[0]), []
    for height, width in sizes:
        cells = np.ix_(genes[:height], rng.permutation(shape[1])[:width])
        genes = genes[height:]
        # The blocks have the variance of the rest, so only their coherence gives them away.
        effects = rng.normal(size=(height, 1)) + rng.normal(size=width)
        values[cells] = effects * np.sqrt((1 - noise**2) / 2)
        values[cells] += noise * rng.normal(size=(height, width))
        blocks.append(np.zeros(shape, bool))
        blocks[-1][cells] = True
    values[rng.random(shape) < missing] = np.nan
    return values, blocks


def jaccard(truth: Mask, found: Iterable[Bicluster]) -> float:
    """Shared cells over all cells, for the best match."""
    shared = [(truth[np.ix_(each.rows, each.columns)].sum(), each.volume) for each in found]
    return float(max(both / (truth.sum() + volume - both) for both, volume in shared))
