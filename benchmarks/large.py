"""auto on the largest matrices: time and peak memory, in memory and from disk."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter, process_time

import numpy as np

import geneimpute as gi

from .cohorts import cohort, error, with_gaps
from .datasets import hide, load, nrmse
from .measure import Rows, run_parts

MEGABYTE = 1 << 20
BAND = 10_000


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
    """850,000 x 1,000 in float32, the size of a methylation study. The last band is scored."""
    with tempfile.TemporaryDirectory() as folder:
        source = np.lib.format.open_memmap(Path(folder, "in.npy"), "w+", "f4", (850_000, 1000))
        for top in range(0, len(source), BAND):
            truth = cohort("methylation", BAND, 1000, part=top)
            source[top : top + BAND], hidden = with_gaps(truth, 0.05, top + 1)
        del source
        row, filled = measured(folder, 4000 * MEGABYTE)
        yield row | {"NRMSE": error(filled[-BAND:], truth, hidden)}


if __name__ == "__main__":
    run_parts(__doc__, [few_samples, in_memory, from_disk], ["synthetic"])
