"""`differential` beside limma and limpa: true hits, nulls, counts, and time.

limpa takes seconds for each contrast, so its results come from peer_results.json, and are measured
only where that lacks them.
"""

import warnings
from collections.abc import Iterator
from functools import cache, partial
from itertools import combinations
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

import geneimpute as gi
from geneimpute.abundance.significance import q_values
from geneimpute.arrays import Doubles, Indexes, Mask

from .datasets import SHARED, load_frame, load_labels
from .measure import Rows, run_parts, show
from .peer_results import stored
from .r_peers import CPU_CLOCK, run_r

FDR = 0.05
ECOLI_PERCENT = {"a": 3.0, "b": 4.5, "c": 6.0, "d": 7.5, "e": 9.0}
SPIKE_INS = ("ionstar", "three_species", "ups_twofold")
TREAT = """{
  fit <- lmFit(x, design)
  treat(fit[!is.na(fit$coefficients[, 2]), ], fc = 1.2)
}"""
# Each peer's package, and a call that gives a limma fit.
PEERS = {
    "limma": ("limma", "eBayes(lmFit(x, design))"),
    "limma, trend and robust": ("limma", "eBayes(lmFit(x, design), trend = TRUE, robust = TRUE)"),
    # The curve fitted by dpcCN finds more here than limpa's default slope does.
    "limpa": ("limpa", "eBayes(dpcDE(dpcImpute(x, dpc = dpcCN(x)), design, plot = FALSE))"),
    "limma's `treat`, 1.2-fold": ("limma", TREAT),
}
VOOM = """{
  kept <- filterByExpr(x, group = group)
  eBayes(lmFit(voom(calcNormFactors(DGEList(x[kept, ])), design), design))
}"""
BLOCKED = """{
  rho <- duplicateCorrelation(x, design, block = subject)$consensus.correlation
  eBayes(lmFit(x, design, block = subject, correlation = rho))
}"""
OURS = {"`differential`": {}, "`differential`, 1.2-fold": {"min_fold_change": 1.2}}
FILLS = {f"`{name}`, then limma": name for name in ("auto", "downshift", "minprob")}
TESTS = ["`differential`", *list(PEERS)[:3], *FILLS, "`differential`, 1.2-fold", list(PEERS)[3]]
LIMMA = {"gaps": False, "trend": False}


def changes(name: str, X: Doubles, groups: Indexes) -> tuple[Doubles, Doubles]:
    """Each gene's log2 fold change and p."""
    if name in PEERS:
        return _in_r(*PEERS[name], X, groups)[:2]
    if name in FILLS:
        table = gi.differential(gi.impute(X, FILLS[name]), groups, log=False, **LIMMA)
    else:
        table = gi.differential(X, groups, log=False, **OURS[name])
    return table["log2fc"].to_numpy(), table["p"].to_numpy()


def _in_r(
    package: str, call: str, X: Doubles, groups: Indexes, setup: str = ""
) -> tuple[Doubles, Doubles, float]:
    setup += f"\ngroup <- c{tuple(groups.tolist())}; design <- cbind(mean = 1, group)"
    unpack = """{
      out <- x * NA
      out[rownames(filled), 1:2] <- cbind(filled$coefficients[, 2], filled$p.value[, 2])
      out
    }"""
    result, seconds = run_r(package, call, X, setup=setup, unpack=unpack, clock=CPU_CLOCK)
    # R's NA is a signalling NaN.
    result = np.where(np.isnan(result), np.nan, result)
    return result[:, 0], result[:, 1], seconds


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


def scores(test: str, name: str) -> dict[str, Any]:
    """A hit is true if the protein changes, and that way. On/off hits are counted apart too."""

    def measure() -> dict[str, Any]:
        parts = []
        for X, groups, truth in contrasts(name):
            log2fc, p = changes(test, X, groups)
            on_off = np.isnan(X[:, groups == 0]).all(axis=1) | np.isnan(X[:, groups == 1]).all(
                axis=1
            )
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

    return (stored(f"spike-in {name}: {test}", measure) if test == "limpa" else measure()) or {}


def hits(sets: list[str]) -> Rows:
    for test in sets:
        # limpa stops with an error on a matrix without gaps.
        names = SPIKE_INS[:2] if test == "limpa" else SPIKE_INS
        row: dict[str, Any] = {"test": test, **dict.fromkeys(SPIKE_INS)}
        total = 0
        for name in names:
            true, false = map(scores(test, name).get, ("true", "false"))
            row[name], total = f"{true} / {false} ({false / (true + false):.1%})", total + true
        yield row | {"true, in sum": total}


def drift(sets: list[str]) -> Rows:
    for test in (each for each in sets if each not in FILLS):
        found = scores(test, "ramus")
        yield {
            "test": test,
            "true / false": f"{found['true']} / {found['false']}",
            "on/off: true / false": "{} / {}".format(*found["on/off"]),
            "median false on/off change": show(found["false change"], 2),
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


def nulls(sets: list[str]) -> Rows:
    """limma's figures come from its quicker equal, `gaps=False, trend=False`, without subjects."""
    for label, make in NULLS.items():
        found: list[list[Any]] = [[], []]
        for X, groups, design, genes in map(make, range(40)):
            for tables, settings in zip(found, (design, LIMMA), strict=True):
                tables.append(gi.differential(X, groups, **settings)[["p", "q"]].to_numpy()[genes])
        row = {"null": label}
        for name, tables in zip(("", "limma's "), found, strict=True):
            p, q = np.vstack(tables).T
            row[f"{name}mean hits"] = f"{(q < FDR).sum() / len(tables):.2f}"
            row[f"{name}p under 0.05"] = f"{(p < 0.05).sum() / np.isfinite(p).sum():.1%}"
        yield row


def _count_sets() -> Iterator[tuple[str, Doubles, Indexes]]:
    frames = {
        name: (load_frame(f"rnaseq_{name}").to_numpy(), load_labels(f"rnaseq_{name}").to_numpy())
        for name in ("pasilla", "pickrell", "montgomery", "cheung", "colorectal")
    }
    tumours = combinations(("CMS1", "CMS2", "CMS3", "CMS4"), 2)
    pairs = [("pasilla", "untreated", "treated"), *(("colorectal", *pair) for pair in tumours)]
    for name, low, high in [*pairs, *((name, "female", "male") for name in list(frames)[1:4])]:
        X, labels = frames[name]
        samples = np.isin(labels.astype(str), [low, high])
        yield f"{name}, {high} v {low}", X[:, samples], 1 * (labels[samples] == high)
    both = np.c_[frames["pickrell"][0][:, :4], frames["montgomery"][0][:, :4]]
    yield "montgomery v pickrell", both, np.repeat([0, 1], 4)


def counts(sets: list[str]) -> Rows:
    """CPU seconds on one thread."""
    gi.differential(censored_study(np.arange(4) % 2, 10, -99), np.arange(4) % 2)
    for label, X, groups in _count_sets():
        X = np.ascontiguousarray(X)
        _, p, seconds = _in_r("edgeR", VOOM, X, groups)
        began = process_time()
        ours = gi.differential(X, groups, threads=1)["q"].to_numpy() < FDR
        spent, theirs = process_time() - began, q_values(p) < FDR
        pooled = gi.differential(X, groups, equal_variances=True)["q"] < FDR
        yield {
            "contrast": label,
            "samples": "{1} v {0}".format(*np.bincount(groups)),
            "voom": theirs.sum(),
            "`differential`": ours.sum(),
            "in both": (ours & theirs).sum(),
            "with `equal_variances`": pooled.sum(),
            "x voom's speed": show(seconds / spent, 2),
        }


def speed(sets: list[str]) -> Rows:
    """CPU seconds on one thread."""
    for genes, samples, limit, repeats in (
        (4000, 8, 23, 1),
        (10_000, 200, 23, 1),
        (10_000, 200, -99, 1),
        (50_000, 40, 23, 1),
        (10_000, 24, -99, 3),
    ):
        subjects = np.arange(samples) // repeats
        groups, given = subjects % 2, subjects if repeats > 1 else None
        X = censored_study(groups, genes, limit, subjects=given)
        ours = min(_cpu_seconds(X, groups, subjects=given) for _ in range(5))
        call = BLOCKED if repeats > 1 else PEERS["limma"][1]
        limma = _in_r("limma", call, X, groups, f"subject <- c{tuple(subjects.tolist())}")[2]
        yield {
            "matrix": f"{genes:,} x {samples}" + f", {samples // repeats} subjects" * (repeats > 1),
            "gaps": f"{np.isnan(X).mean():.0%}",
            "limma": limma,
            "`differential`": ours,
            "x limma's speed": limma / ours,
        }


def _cpu_seconds(X: Doubles, groups: Indexes, **design: Any) -> float:
    began = process_time()
    gi.differential(X, groups, **design, threads=1)
    return process_time() - began


if __name__ == "__main__":
    warnings.simplefilter("ignore", gi.StudyWarning)
    run_parts(__doc__, (hits, drift, nulls, counts, speed), TESTS)
