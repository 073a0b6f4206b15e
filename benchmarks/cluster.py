"""`auto` on a Dask array with one and two workers, and a model of what more would give."""

import math
import pickle
import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

import dask.array as da
import numpy as np
from distributed import futures_of, wait

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.distributed import connect

from .datasets import synthetic
from .measure import print_table, timed

GENES, SAMPLES, BLOCK_GENES = 450_000, 57, 28_160
CORES_PER_NODE = 32
TASKS_PER_BLOCK = 6
NETWORK_BYTES_PER_SECOND = 10e9 / 8


def read_block(path: Path, block_info: Any = None) -> Doubles:
    return np.array(np.load(path, mmap_mode="r")[slice(*block_info[None]["array-location"][0])])


def on_cluster(path: Path, expected: Doubles, workers: int) -> dict[str, Any]:
    chunks = da.core.normalize_chunks((BLOCK_GENES, SAMPLES), (GENES, SAMPLES))
    X = da.map_blocks(read_block, path, chunks=chunks, meta=np.empty((0, 0)))
    with connect(workers=workers) as cluster:
        client = cluster.client
        client.run(gi.impute, synthetic(2000, 8))
        began = perf_counter()
        filled = gi.impute(X)
        fitted = perf_counter()
        done = filled.persist()
        wait(done)
        finished = perf_counter()
        result, fetch = timed(done.compute, budget=0)
        (model,) = (each for each in futures_of(filled) if str(each.key).startswith("_fit"))
        tasks = timed(lambda: wait(client.map(abs, range(500), pure=False)), budget=0)[1]
        return {
            "workers": workers,
            "survey and fit, s": fitted - began,
            "fill, s": finished - fitted,
            "same bytes": result.tobytes() == expected.tobytes(),
            "model, MB": len(pickle.dumps(model.result())) / 1e6,
            "transfer, MB/s": result.nbytes / fetch / 1e6,
            "per task, ms": 1e3 * tasks / 500,
        }


def modelled(one: dict[str, Any], two: dict[str, Any], genes: int, nodes: int) -> float:
    """Seconds, if the fit is serial, the model spreads as a tree, and blocks share out evenly."""
    blocks = math.ceil(genes / BLOCK_GENES)
    workers = min(nodes * CORES_PER_NODE, blocks)
    rate = min(NETWORK_BYTES_PER_SECOND, 1e6 * one["transfer, MB/s"])
    # What a second worker did not halve is the fit.
    fit = max(2 * two["survey and fit, s"] - one["survey and fit, s"], 0)
    per_block = (one["survey and fit, s"] - fit + one["fill, s"]) * BLOCK_GENES / GENES
    # Each gene's count and mean go to one worker, and from there to the caller.
    transfers = (2 * 16 * genes + 1e6 * one["model, MB"] * math.log2(workers)) / rate
    scheduling = blocks * TASKS_PER_BLOCK * two["per task, ms"] / 1e3
    return float(fit + transfers + math.ceil(blocks / workers) * per_block + scheduling)


def main() -> None:
    X = synthetic(GENES, SAMPLES)
    expected, seconds = timed(lambda: gi.impute(X, threads=1), budget=0)
    print(f"In memory, on one thread: {seconds:.2f} s\n")
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "X.npy"), X)
        runs = [on_cluster(path, expected, workers) for workers in (1, 2)]
    print_table(runs)
    print(f"A model, not a measurement: seconds on nodes of {CORES_PER_NODE} workers\n")
    print_table(
        {"genes": f"{genes:,}"}
        | {f"{nodes} node(s)": modelled(runs[0], runs[1], genes, nodes) for nodes in (1, 10, 100)}
        for genes in (GENES, 28_000_000)
    )


if __name__ == "__main__":
    main()
