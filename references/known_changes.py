"""Studies whose true changes are known: spike-ins, and nulls in which nothing changes."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import geneimpute as gi
from geneimpute.abundance.study import q_values
from geneimpute.arrays import Doubles, Indexes, Mask

from .datasets import SHARED, load_frame, load_labels

NULL_SPLITS = 10
FDR = 0.05
ECOLI_PERCENT = {"a": 3.0, "b": 4.5, "c": 6.0, "d": 7.5, "e": 9.0}
SPIKE_INS = ("ionstar", "three_species", "ups_twofold")


@cache
def _spike_in(name: str) -> tuple[Doubles, Any, Doubles]:
    """Log2 values, the labels, and by protein whether it is spiked, or how it changes."""
    X, labels = load_frame(f"proteomics_{name}").to_numpy(), load_labels(f"proteomics_{name}")
    if name == "ionstar":
        species = pd.read_csv(SHARED / "data" / "proteomics_ionstar.species.tsv", sep="\t")
        return X, labels.to_numpy(), 1.0 * (species["species"] != "human").to_numpy()
    truth = pd.read_csv(SHARED / "data" / f"proteomics_{name}.truth.tsv", sep="\t")
    return np.log2(X), labels.to_numpy(), truth["spike"].to_numpy(float)


def _centred(X: Doubles, truth: Doubles) -> tuple[Doubles, Doubles]:
    """The proteins with two values or more, centred on the complete ones that do not change."""
    kept = np.count_nonzero(X == X, axis=1) >= 2
    steady = X[(truth == 0) & ~np.isnan(X).any(axis=1)]
    return X[kept] - np.median(steady - steady.mean(axis=1, keepdims=True), axis=0), truth[kept]


def contrasts(name: str) -> Iterator[tuple[Doubles, Indexes, Doubles]]:
    """Each one's matrix and groups, and the true log2 changes."""
    X, labels, spike = _spike_in(name)
    if name == "ionstar":
        amounts, pairs = ECOLI_PERCENT, list(combinations("abcde", 2))
    elif name == "ramus":
        amounts = {label: int(label[1:]) for label in labels}
        levels = sorted(amounts, key=amounts.__getitem__)
        pairs = [(levels[at], levels[at + step]) for step in (1, 3) for at in range(9 - step)]
    else:
        pairs = [(min(labels), max(labels))]
        amounts = dict(zip(pairs[0], (1, 2), strict=True))
    for low, high in pairs:
        samples = np.isin(labels, [low, high])
        values, truth = _centred(X[:, samples], spike * np.log2(amounts[high] / amounts[low]))
        yield values, 1 * (labels[samples] == high), truth


def spike_in_hits(
    name: str, changes: Callable[[Doubles, Indexes], tuple[Doubles, Doubles]]
) -> dict[str, Any]:
    """`changes` gives each protein's log2 fold change and p.

    A hit is true if the protein changes, and that way. On/off hits are counted apart too.
    """
    parts = []
    for X, groups, truth in contrasts(name):
        log2fc, p = changes(X, groups)
        on_off = np.isnan(X[:, groups == 0]).all(axis=1) | np.isnan(X[:, groups == 1]).all(axis=1)
        parts.append(np.c_[log2fc, truth, on_off][q_values(p) < FDR])
    log2fc, truth, on_off = np.vstack(parts).T
    true, on_off = log2fc * truth > 0, on_off > 0
    sizes = np.abs(log2fc[on_off & ~true])
    return {
        "true": int(true.sum()),
        "false": int((~true).sum()),
        "on/off": [int((on_off & each).sum()) for each in (true, ~true)],
        "false change": float(np.median(sizes)) if sizes.size else None,
    }


def censored_study(
    groups: Indexes,
    genes: int,
    limit: float,
    seed: int = 0,
    ratio: float = 1,
    subjects: Indexes | None = None,
) -> Doubles:
    """Log2 intensities about 25 under a soft limit. The first group is `ratio` times as noisy."""
    rng = np.random.default_rng(seed)

    def noise(count: int) -> Doubles:
        return 0.3 * np.sqrt(5 / rng.chisquare(5, (genes, 1))) * rng.normal(size=(genes, count))

    X = rng.normal(25, 2, (genes, 1)) + noise(groups.size) * np.where(groups, 1, ratio)
    if subjects is not None:
        X += 1.5 * noise(subjects.max() + 1)[:, subjects]
    return np.where(X + 0.3 * rng.logistic(size=X.shape) < limit, np.nan, X)


Null = tuple[Doubles, Indexes, dict[str, Any], Mask | slice]


def _simulated(sizes: tuple[int, int], limit: float, ratio: float, repeats: int, seed: int) -> Null:
    groups = np.repeat([0, 1], sizes).repeat(repeats)
    subjects = np.arange(groups.size) // repeats if repeats > 1 else None
    X = censored_study(groups, 4000, limit, seed, ratio, subjects)
    return X, groups, {"subjects": subjects}, slice(None)


@cache
def _members(name: str, label: str) -> Doubles:
    X = load_frame(name).loc[:, load_labels(name) == label].to_numpy()
    return X[np.nansum(X, axis=1) > 0]


def _split(name: str, label: str, sizes: tuple[int, int], seed: int) -> Null:
    X = _members(name, label)
    X = X[:, np.random.default_rng(seed).permutation(X.shape[1])[: sum(sizes)]]
    X = X if name.startswith("rnaseq") else gi.normalise(np.log2(X), "ratio")
    return X, np.repeat([0, 1], sizes), {}, slice(None)


def _background(seed: int) -> Null:
    """The human proteins of the spike-in, with one run of each of a to d on either side."""
    X, labels, spike = _spike_in("ionstar")
    rng = np.random.default_rng(seed)
    runs = np.array([rng.permutation(np.flatnonzero(labels == level))[:2] for level in "abcd"])
    X, truth = _centred(X[:, runs.T.ravel()], spike)
    return X, np.repeat([0, 1], 4), {}, truth == 0


FLUID = partial(_split, "proteomics_csf", "biochemical control")


NULLS = {
    **{
        f"twice as noisy, {sizes[0]} v {sizes[1]}{', with a limit' * (limit > 0)}": partial(
            _simulated, sizes, limit, 2, 1
        )
        for sizes in ((3, 3), (4, 30), (30, 4), (100, 100))
        for limit in (-99, 23.5)
    },
    "3 v 3 subjects, run thrice, with a limit": partial(_simulated, (3, 3), 23.5, 1, 3),
    "the spike-in's background, 4 v 4": _background,
    **{f"spinal fluid, {a} v {b}": partial(FLUID, (a, b)) for a, b in ((4, 4), (5, 40), (54, 54))},
    "RNA-seq of women, 4 v 14": partial(_split, "rnaseq_pickrell", "female", (4, 14)),
}


def moderated_hits(values: Doubles, second: Mask) -> int:
    """Genes at 5% FDR by the moderated t of Smyth 2004, on a complete matrix."""
    parts, freedom = (values[:, ~second], values[:, second]), values.shape[1] - 2
    variances = sum(part.var(axis=1) * part.shape[1] for part in parts) / freedom
    logs = np.log(np.maximum(variances, 1e-5 * np.median(variances)))
    logs += np.log(freedom / 2) - special.digamma(freedom / 2)
    excess = logs.var(ddof=1) - special.polygamma(1, freedom / 2)
    half = optimize.brentq(lambda x: special.polygamma(1, x) - excess, 1e-3, 1e6)
    prior = np.exp(logs.mean() + special.digamma(half) - np.log(half))
    moderated = (2 * half * prior + freedom * variances) / (2 * half + freedom)
    errors = np.sqrt(moderated * sum(1 / part.shape[1] for part in parts))
    t = (parts[1].mean(axis=1) - parts[0].mean(axis=1)) / errors
    q = stats.false_discovery_control(2 * stats.t.sf(np.abs(t), freedom + 2 * half))
    return int(np.count_nonzero(q < 0.05))


def null_hits() -> dict[str, float]:
    """Mean hits among human proteins, when each side has one run of each of four spike levels."""
    frame, levels = load_frame("proteomics_ionstar"), load_labels("proteomics_ionstar")
    species = pd.read_csv(SHARED / "data/proteomics_ionstar.species.tsv", sep="\t").iloc[:, 1]
    human, rng = species.str.lower().str.startswith("h").to_numpy(), np.random.default_rng(0)
    second, hits = np.arange(8) >= 4, []
    for _ in range(NULL_SPLITS):
        runs = [rng.permutation(levels.index[levels == level])[:2] for level in "abcd"]
        values = frame[np.transpose(runs).ravel()].to_numpy()
        kept = np.count_nonzero(values == values, axis=1) >= 2
        values, background = values[kept], human[kept]
        complete = values[background & ~np.isnan(values).any(axis=1)]
        values -= np.median(complete - complete.mean(axis=1, keepdims=True), axis=0)
        fills = gi.impute(values), gi.impute(values, groups=second)
        hits.append([moderated_hits(filled[background], second) for filled in fills])
    return dict(zip(("without groups", "with groups"), np.mean(hits, axis=0).tolist(), strict=True))
