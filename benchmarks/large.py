"""auto on large synthetic matrices: time and peak memory, in memory and from disk."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import geneimpute as gi
from references.datasets import hide, load, nrmse
from references.synthetic_cohorts import cohort, error, with_gaps

from .measure import Rows, run_parts, timed

MEGABYTE = 1 << 20
BAND = 10_000


def resident(field: str) -> int:
    """In bytes; Linux only."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def fill(folder: Path, memory: int | None) -> tuple[int, int]:
    """The peak memory, and the memory before the job."""
    gi.impute_blocks(np.array([[1, np.nan], [2, 3]]), np.empty((2, 2)))
    before = resident("VmRSS")
    if memory is None:
        np.save(folder / "out.npy", gi.impute(np.load(folder / "in.npy")))
    else:
        source = np.load(folder / "in.npy", mmap_mode="r")
        out = np.lib.format.open_memmap(folder / "out.npy", "w+", source.dtype, source.shape)
        gi.impute_blocks(source, out, memory=memory)
    return resident("VmHWM"), before


def measured(folder: str, memory: int | None) -> tuple[dict[str, object], np.ndarray]:
    """Fill the folder's matrix in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        peak, before = process.submit(fill, Path(folder), memory).result()
    filled = np.load(Path(folder, "out.npy"), mmap_mode="r")
    return {
        "input, MB": filled.nbytes // MEGABYTE,
        "budget, MB": memory and memory // MEGABYTE,
        "added to the process, MB": (peak - before) // MEGABYTE,
        "peak / input": peak / filled.nbytes,
    }, filled


def growth(_: list[str]) -> Rows:
    """Ten times each axis, both sides of the change to a low rank, and a few named genes."""
    widths = 50, 500, 640, 641, 5000
    for shape in [*((6000, samples) for samples in widths), (60_000, 50), (20_000, 1500)]:
        truth = cohort("modules", *shape)
        X, hidden = with_gaps(truth, 0.05)
        (filled, one), two = (timed(partial(gi.impute, X, threads=n), n, 1) for n in (1, 2))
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
