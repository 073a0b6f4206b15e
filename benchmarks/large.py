"""auto on a matrix the size of a methylation array: peak memory in memory, and on disk."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter

import numpy as np

import geneimpute as gi

from .datasets import hide, load, nrmse
from .measure import print_table

GENES, SAMPLES = 450_000, 57
MEGABYTE = 1 << 20


def resident(field: str) -> int:
    """In bytes; Linux only."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def fill(folder: Path, memory: int | None) -> tuple[float, int, int]:
    """In a process of its own: the seconds, the peak memory, and the memory before the job."""
    gi.impute_blocks(np.array([[1, np.nan], [2, 3]]), np.empty((2, 2)))
    before, began = resident("VmRSS"), perf_counter()
    if memory is None:
        np.save(folder / "out.npy", gi.impute(np.load(folder / "in.npy")))
    else:
        source = np.load(folder / "in.npy", mmap_mode="r")
        out = np.lib.format.open_memmap(folder / "out.npy", "w+", source.dtype, source.shape)
        gi.impute_blocks(source, out, memory=memory)
    return perf_counter() - began, resident("VmHWM"), before


def main() -> None:
    # Mixtures of two real genes, with noise, give structure without duplicates.
    rng, real = np.random.default_rng(0), load("methyl_christensen")[:, :SAMPLES]
    shares = rng.random((GENES, 1))
    truth = shares * rng.choice(real, GENES) + (1 - shares) * rng.choice(real, GENES)
    truth = np.clip(truth + rng.normal(0, 0.02, truth.shape), 0, 1)
    X, hidden = hide(truth)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "in.npy"), X)
        for memory in (None, 300 * MEGABYTE, X.nbytes // 2):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds, peak, before = process.submit(fill, Path(folder), memory).result()
            rows.append(
                {
                    "input, MB": X.nbytes // MEGABYTE,
                    "budget, MB": memory and memory // MEGABYTE,
                    "added to the process, MB": (peak - before) // MEGABYTE,
                    "peak / input": peak / X.nbytes,
                    "seconds": seconds,
                    "NRMSE": f"{nrmse(np.load(Path(folder, 'out.npy')), truth, hidden):.4f}",
                }
            )
    print_table(rows)


if __name__ == "__main__":
    main()
