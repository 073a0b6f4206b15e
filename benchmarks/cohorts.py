"""auto on synthetic cohorts of hundreds to thousands of samples, beside slideimp and softImpute.

The errors of version 0.1.0 and of references/cohort.py are kept in peer_results.json. To measure
them again, name a folder that holds a build of 0.1.0 in the environment variable FIRST_RELEASE.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Mask, Singles
from references.cohort import low_rank_and_partners

from .imputers import ours, pca_imp, seconds_of, soft_impute
from .measure import Rows, run_parts
from .peer_results import stored
from .r_peers import has_r_package

KINDS = ("modules", "heavy", "methylation", "tight", "large")
GENES, SAMPLES, RATES = 6000, (300, 400, 1000, 3000, 5000), (0.01, 0.05, 0.5)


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


def _by_first_release(X: Singles) -> Singles:
    script = "import geneimpute as gi, numpy as np; np.save('out', gi.impute(np.load('in.npy')))"
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "in.npy"), X)
        variables = os.environ | {"PYTHONPATH": os.environ["FIRST_RELEASE"]}
        subprocess.run([sys.executable, "-c", script], cwd=folder, env=variables, check=True)
        return np.load(Path(folder, "out.npy"))


def _baseline(kind: str, truth: Singles, rate: float) -> float | None:
    """The lowest error of version 0.1.0, and of the NumPy reference at two ranks."""

    def measure() -> dict[str, Any]:
        X, hidden = with_gaps(truth, rate)
        fills = {f"rank {rank}": partial(low_rank_and_partners, rank=rank) for rank in (128, 256)}
        every: dict[str, Callable[[Singles], Singles]] = {"0.1.0": _by_first_release, **fills}
        return {name: round(error(fill(X), truth, hidden), 5) for name, fill in every.items()}

    key = f"cohort {kind}, {GENES} x {truth.shape[1]}, {rate:.0%} hidden: baselines"
    found = stored(key, measure if "FIRST_RELEASE" in os.environ else None)
    return min(found.values()) if found else None


def errors(kinds: list[str]) -> Rows:
    """Each cell is NRMSE, and how it compares with the baseline."""
    for kind in kinds:
        truths = [cohort(kind, GENES, samples) for samples in SAMPLES]
        for rate in RATES:
            row, found = {"cohort": kind, "hidden": f"{rate:.0%}"}, []
            for truth in truths:
                X, hidden = with_gaps(truth, rate)
                found.append(error(gi.impute(X), truth, hidden))
                baseline = _baseline(kind, truth, rate)
                change = f" ({found[-1] / baseline - 1:+.1%})" if baseline else ""
                row[f"{truth.shape[1]:,}"] = f"{found[-1]:.3f}{change}"
            yield row | {"worst step": f"{max(b / a for a, b in pairwise(found)) - 1:+.1%}"}


def speed(kinds: list[str]) -> Rows:
    """Each pair is one thread / two. The first kind is also run larger, and with more hidden."""
    cases = [(kind, samples, 0.05) for kind in kinds[:3] for samples in (1000, 3000)]
    for kind, samples, rate in cases + [
        (kinds[0], *case) for case in ((5000, 0.05), (1000, 0.22), (1000, 0.5))
    ]:
        truth = cohort(kind, GENES, samples)
        X, hidden = with_gaps(truth, rate)
        (filled, one), (again, two) = (ours(X, threads=threads) for threads in (1, 2))
        assert filled.tobytes() == again.tobytes()
        row: dict[str, Any] = {"cohort": kind, "samples": samples, "hidden": f"{rate:.0%}"}
        row["seconds"] = f"{one:.2f} / {two:.2f}"
        if has_r_package("slideimp"):
            theirs = [pca_imp(X.astype(np.float64), 100, threads=threads) for threads in (1, 2)]
            row["x pca_imp"] = f"{theirs[0][1] / one:.1f} / {theirs[1][1] / two:.1f}"
            lead = 1 - error(filled, truth, hidden) / error(theirs[0][0], truth, hidden)
            row["less error than it"] = f"{lead:.1%}"
        yield row


def other_settings(kinds: list[str]) -> Rows:
    """The peers over a grid, on the first kind with 1,000 samples."""
    truth = cohort(kinds[0], GENES, 1000)
    X, hidden = with_gaps(truth, 0.05)
    wide = X.astype(np.float64)
    calls: dict[str, Callable[[], tuple[Any, float]]] = {"auto": partial(ours, X)}
    if has_r_package("slideimp"):
        calls |= {
            f"pca_imp, {n} components": partial(pca_imp, wide, n) for n in (50, 100, 200, 400)
        }
    if has_r_package("softImpute"):
        calls |= {f"softImpute, penalty {p}": partial(soft_impute, wide, p) for p in (0.05, 0.02)}
    for name, call in calls.items():
        filled, seconds = call()
        yield {"method": name, "NRMSE": error(filled, truth, hidden), "seconds": seconds}


def growth(kinds: list[str]) -> Rows:
    """Ten times each axis, and a few named genes. Each pair is one thread / two."""
    for shape in (6000, 500), (60_000, 500), (6000, 5000):
        X = with_gaps(cohort(kinds[0], *shape), 0.05)[0]
        row = {"genes x samples": "{:,} x {:,}".format(*shape)}
        for title, genes in ("seconds", None), ("300 named genes", range(0, len(X), len(X) // 300)):
            calls = {n: partial(gi.impute, X, genes=genes, threads=n) for n in (1, 2)}
            row[title] = " / ".join(f"{seconds_of(call, n, 3)[1]:.2f}" for n, call in calls.items())
        yield row


if __name__ == "__main__":
    run_parts(__doc__, [errors, speed, other_settings, growth], KINDS)
