"""auto on large synthetic matrices: time and peak memory, in memory and from disk."""

import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from time import perf_counter, process_time

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Mask, Singles

from .datasets import hide, load, nrmse
from .measure import Rows, run_parts, timed

MEGABYTE = 1 << 20
BAND = 10_000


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


def resident(field: str) -> int:
    """In bytes; Linux only."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def fill(folder: Path, memory: int | None) -> tuple[float, float, int, int]:
    """The seconds, the processor's seconds, the peak memory, and the memory before the job."""
    gi.impute_blocks(np.array([[1, np.nan], [2, 3]]), np.empty((2, 2)))
    before, began = resident("VmRSS"), (perf_counter(), process_time())
    if memory is None:
        np.save(folder / "out.npy", gi.impute(np.load(folder / "in.npy")))
    else:
        source = np.load(folder / "in.npy", mmap_mode="r")
        out = np.lib.format.open_memmap(folder / "out.npy", "w+", source.dtype, source.shape)
        gi.impute_blocks(source, out, memory=memory)
    return perf_counter() - began[0], process_time() - began[1], resident("VmHWM"), before


def measured(folder: str, memory: int | None) -> tuple[dict[str, object], np.ndarray]:
    """Fill the folder's matrix in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        seconds, busy, peak, before = process.submit(fill, Path(folder), memory).result()
    filled = np.load(Path(folder, "out.npy"), mmap_mode="r")
    return {
        "input, MB": filled.nbytes // MEGABYTE,
        "budget, MB": memory and memory // MEGABYTE,
        "added to the process, MB": (peak - before) // MEGABYTE,
        "peak / input": peak / filled.nbytes,
        "seconds": seconds,
        "CPU seconds": busy,
    }, filled


def growth(_: list[str]) -> Rows:
    """Ten times each axis, both sides of the change to a low rank, and a few named genes."""
    for shape in (6000, 50), (60_000, 50), (6000, 500), (6000, 640), (6000, 641), (6000, 5000):
        truth = cohort("modules", *shape)
        X, hidden = with_gaps(truth, 0.05)
        (filled, one), two = (timed(partial(gi.impute, X, threads=n), n, 2) for n in (1, 2))
        assert filled.tobytes() == two[0].tobytes()
        named = partial(gi.impute, X, genes=range(0, len(X), len(X) // 300), threads=1)
        yield {
            "genes x samples": "{:,} x {:,}".format(*shape),
            "NRMSE": error(filled, truth, hidden),
            "seconds": one,
            "on two threads": two[1],
            "300 named genes": timed(named)[1],
        }


def few_samples(_: list[str]) -> Rows:
    """450,000 x 57. Mixtures of two real genes, with noise, give structure without duplicates."""
    rng, real = np.random.default_rng(0), load("methyl_christensen")[:, :57]
    shares = rng.random((450_000, 1))
    truth = shares * rng.choice(real, len(shares)) + (1 - shares) * rng.choice(real, len(shares))
    truth = np.clip(truth + rng.normal(0, 0.02, truth.shape), 0, 1)
    X, hidden = hide(truth)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "in.npy"), X)
        for memory in (None, 300 * MEGABYTE, X.nbytes // 2):
            row, filled = measured(folder, memory)
            yield row | {"NRMSE": f"{nrmse(filled, truth, hidden):.4f}"}


def in_memory(_: list[str]) -> Rows:
    """20,000 x 5,000 in float32."""
    truth = cohort("modules", 20_000, 5000)
    X, hidden = with_gaps(truth, 0.05)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "in.npy"), X)
        row, filled = measured(folder, None)
        yield row | {"NRMSE": error(filled, truth, hidden)}


def from_disk(_: list[str]) -> Rows:
    """250,000 x 1,000 in float32. The last band is scored."""
    with tempfile.TemporaryDirectory() as folder:
        source = np.lib.format.open_memmap(Path(folder, "in.npy"), "w+", "f4", (250_000, 1000))
        for top in range(0, len(source), BAND):
            truth = cohort("methylation", BAND, 1000, part=top)
            source[top : top + BAND], hidden = with_gaps(truth, 0.05, top + 1)
        del source
        row, filled = measured(folder, 1000 * MEGABYTE)
        yield row | {"NRMSE": error(filled[-BAND:], truth, hidden)}


if __name__ == "__main__":
    run_parts(__doc__, [growth, few_samples, in_memory, from_disk], ["synthetic"])
