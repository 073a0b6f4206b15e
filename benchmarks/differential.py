"""`differential` beside limma and limpa: true hits, nulls, counts, and time.

limpa takes seconds for each contrast, so its results come from peer_results.json, and are measured
only where that lacks them.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from time import process_time
from typing import Any

import numpy as np

import geneimpute as gi
from geneimpute.abundance.study import q_values
from geneimpute.arrays import Doubles, Indexes
from references.datasets import load_frame, load_labels
from references.known_changes import FDR, NULLS, SPIKE_INS, censored_study, spike_in_hits

from .measure import Rows, run_parts, show
from .peer_results import stored
from .r_peers import CPU_CLOCK, run_r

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


def scores(test: str, name: str) -> dict[str, Any]:
    measure = partial(spike_in_hits, name, partial(changes, test))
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
