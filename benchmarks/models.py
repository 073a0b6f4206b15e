"""Filling new samples from a fitted model: errors, intervals, speed and the size of its file."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer

import geneimpute as gi
from geneimpute.arrays import Doubles, Mask
from geneimpute.imputation.table import METHODS
from references.datasets import hide, load, nrmse, synthetic
from references.loadings import Ridge

from .measure import Rows, run_parts, timed

COHORTS = ("cohort_ecoli", "cohort_ccle", "cohort_breast", "cohort_gdsc", "cohort_mirna")
ARRAYS = (
    *("breast_expo", "methyl_christensen", "gasch", "gravier", "spellman", "shipp", "west"),
    *("srbct", "pomeroy", "colon", "infection", "ronen", "yoshi", "ogawa", "derisi"),
)
SETS = (*COHORTS, *ARRAYS)
TIMED = (*COHORTS, "methyl_christensen", "gasch", "west")
ABSENT = (0.1, 0.5, 0.92)
NEW_SAMPLES, MOST_GENES = 100, 7000
PENALTIES = 10 ** np.arange(-3, 2.1, 0.25)
CLOCKS, CLOCK_GENES = 8, 100


@cache
def split(name: str) -> tuple[Doubles, Doubles, Mask]:
    """A cohort; a fifth of the samples as new ones; and which of their cells were measured.

    The set's own gaps are filled first, since the ridge needs samples that share theirs.
    """
    values = load(name)[:MOST_GENES]
    values = values[:, np.random.default_rng(0).permutation(values.shape[1])]
    filled, count = gi.impute(values), min(NEW_SAMPLES, max(2, values.shape[1] // 5))
    return filled[:, count:].copy(), filled[:, :count].copy(), ~np.isnan(values[:, :count])


def without(truth: Doubles, share: float) -> Doubles:
    return np.where(np.random.default_rng(1).random((len(truth), 1)) < share, np.nan, truth)


def errors(sets: list[str]) -> Rows:
    """Our RMSE over the best ridge's, and the share of the true values inside our intervals."""
    for name in sets:
        cohort, truth, measured = split(name)
        model, ratios, covered = gi.fit(cohort), {}, {}
        for share in ABSENT:
            new = without(truth, share)
            scored = np.isnan(new) & measured
            filled, report = model.transform(new, standard_errors=True, return_report=True)
            ridge = min(nrmse(Ridge(cohort, p).transform(new), truth, scored) for p in PENALTIES)
            ratios[f"error, {share:.0%} absent"] = nrmse(filled, truth, scored) / ridge
            inside = np.abs(filled - truth) < 1.96 * report.per_cell["standard_error"]
            covered[f"covered, {share:.0%}"] = f"{inside[scored].mean():.0%}"
        yield {"set": name, "cohort": "{:,} x {:,}".format(*cohort.shape), **ratios, **covered}


def clocks(sets: list[str]) -> Rows:
    """The share of complete samples' scores inside the intervals, for clocks of a cohort's axes."""
    for name in (name for name in sets if name in (*COHORTS[:3], "methyl_christensen")):
        cohort, truth, _ = split(name)
        model, centred = gi.fit(cohort), cohort - cohort.mean(axis=1, keepdims=True)
        axes, row = np.linalg.svd(centred, full_matrices=False)[2], {"set": name}
        for share in ABSENT:
            new, ours, apart = without(truth, share), [], []
            report = model.transform(new, standard_errors=True, return_report=True)[1]
            variances = np.nan_to_num(report.per_cell["standard_error"]) ** 2
            for axis in axes[1 : CLOCKS + 1]:
                genes, weights = _clock(centred, axis)
                sums = model.weighted_sum(new, dict(zip(genes.tolist(), weights, strict=True)))
                misses = np.abs(sums["value"] - weights @ truth[genes])
                ours.append(misses <= 1.96 * sums["se"])
                apart.append(misses <= 1.96 * np.sqrt(weights**2 @ variances[genes]))
            row[f"{share:.0%} absent"] = f"{np.mean(ours):.0%} ({np.mean(apart):.0%})"
        yield row


def _clock(centred: Doubles, target: Doubles) -> tuple[np.ndarray, Doubles]:
    """Ridge regression on every third of the genes that follow the target best."""
    likeness = np.abs(centred @ target) / np.linalg.norm(centred, axis=1)
    genes = np.argsort(-likeness)[: 3 * CLOCK_GENES : 3]
    products = centred[genes] @ centred[genes].T
    ridge = products.trace() / CLOCK_GENES * np.eye(CLOCK_GENES)
    return genes, np.linalg.solve(products + ridge, centred[genes] @ target)


def limits(sets: list[str]) -> Rows:
    """Under a soft limit at the 20th percentile, with and without the detection curve."""
    for name in (name for name in sets if name in (*COHORTS[:3], "shipp")):
        cohort, truth, _ = split(name)
        rng, limit, blur = np.random.default_rng(2), np.quantile(cohort, 0.2), 0.2 * cohort.std()
        known, new = (
            np.where(each + blur * rng.normal(size=each.shape) < limit, np.nan, each)
            for each in (cohort, truth)
        )
        scored = np.isnan(new) & ~np.isnan(known).all(axis=1, keepdims=True)
        model, blind = (gi.fit(known, censored=each) for each in (True, False))
        filled, report = model.transform(new, standard_errors=True, return_report=True)
        misses, others = ((each - truth)[scored] for each in (filled, blind.transform(new)))
        inside = np.abs(misses) < 1.96 * report.per_cell["standard_error"][scored]
        yield {
            "set": name,
            "RMSE": float(np.sqrt(np.mean(misses**2))),
            "bias": f"{misses.mean():+.2f}",
            "covered": f"{inside.mean():.0%}",
            "RMSE without the curve": float(np.sqrt(np.mean(others**2))),
        }


def speed(sets: list[str]) -> Rows:
    """The ridge's time over ours, on one thread, and our own milliseconds."""
    for name in (name for name in sets if name in TIMED):
        cohort, truth, _ = split(name)
        truth = np.resize(truth.T, (NEW_SAMPLES, len(truth))).T.copy()
        ours, ridge = partial(gi.fit(cohort).transform, threads=1), Ridge(cohort).transform
        row: dict[str, str | float] = {"set": name}
        for share in ABSENT:
            new = without(truth, share)
            own, peer = (timed(partial(fill, new), budget=0.2)[1] for fill in (ours, ridge))
            row[f"{share:.0%} absent"] = f"{peer / own:.1f}x ({1000 * own:.1f} ms)"
        one, scattered = without(truth, 0.5)[:, :1].copy(), hide(truth)[0]
        own, peer = (timed(partial(fill, one), budget=0.1)[1] for fill in (ours, ridge))
        row["one sample, 50%"] = f"{peer / own:.1f}x ({1000 * own:.1f} ms)"
        own = timed(partial(ours, scattered), budget=0.2)[1]
        peer = NEW_SAMPLES * timed(partial(ridge, scattered[:, :1]), budget=0.1)[1]
        yield row | {"10% of the cells": f"{peer / own:.0f}x ({1000 * own:.1f} ms)"}


def methods(sets: list[str]) -> Rows:
    """The speeds are KNNImputer's time over ours, on one thread."""
    truth = load("gasch")[:3000]
    truth = truth[:, np.random.default_rng(0).permutation(truth.shape[1])]
    cohort, truth = truth[:, NEW_SAMPLES:], truth[:, :NEW_SAMPLES]
    (new, hidden), lacking = hide(truth), without(truth, 0.3)[:, :10]
    absent = np.isnan(lacking) & ~np.isnan(truth[:, :10])
    peer, seconds = KNNImputer(n_neighbors=10).fit(cohort.T), {}
    transforms = {"KNNImputer": lambda X: peer.transform(X.T).T}
    for method in METHODS:
        transforms[method] = partial(gi.fit(cohort, method).transform, threads=1)
    for method, transform in transforms.items():
        filled, many = timed(partial(transform, new), budget=0.2)
        seconds[method] = timed(partial(transform, new[:, :1]), budget=0.1)[1], many
        speeds = np.divide(seconds["KNNImputer"], seconds[method]).tolist()
        yield {
            "method": method,
            "NRMSE": nrmse(filled, truth, hidden),
            "30% of genes absent": nrmse(transform(lacking), truth[:, :10], absent),
            "speed, one sample": speeds[0],
            "speed, 100": speeds[1],
        }


def sizes(sets: list[str]) -> Rows:
    """The file of `auto`, with names of ten letters, over the cohort in float32."""
    cohorts = {name: load(name) for name in sets if name in (*COHORTS, "methyl_christensen")}
    for name, values in (cohorts | {"synthetic": synthetic(8000, 2000, 0)}).items():
        names = [f"cg{row:08}" for row in range(len(values))]
        with tempfile.TemporaryDirectory() as folder:
            gi.fit(pd.DataFrame(values, names)).save(path := Path(folder, "cohort.model"))
            size = path.stat().st_size
        shape = "{:,} x {:,}".format(*values.shape)
        yield {"set": name, "cohort": shape, "MB": size / 1e6, "share": size / (4 * values.size)}


if __name__ == "__main__":
    run_parts(__doc__, (errors, clocks, limits, speed, methods, sizes), SETS)
