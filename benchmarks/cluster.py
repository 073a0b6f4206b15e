"""`auto` on a Dask array with one and two workers, and a model of what more would give."""

import math
import pickle
import tempfile
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any

import dask.array as da
import numpy as np
from distributed import futures_of, wait

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.distributed import connect
from references.datasets import synthetic

from .measure import Rows, run_parts, timed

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
        (model,) = futures_of(filled)
        tasks = timed(lambda: wait(client.map(abs, range(500), pure=False)), budget=0)[1]
        return {
            "workers": workers,
            "survey and fit, s": fitted - began,
            "fill, s": finished - fitted,
            "same bytes as in memory": "yes" if result.tobytes() == expected.tobytes() else "no",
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
    alone = one["survey and fit, s"]
    fit = np.clip(2 * two["survey and fit, s"] - alone, 0, alone)
    per_block = (alone - fit + one["fill, s"]) * BLOCK_GENES / GENES
    # Each gene's count and mean go to one worker, and from there to the caller.
    transfers = (2 * 16 * genes + 1e6 * one["model, MB"] * math.log2(workers)) / rate
    scheduling = blocks * TASKS_PER_BLOCK * two["per task, ms"] / 1e3
    return float(fit + transfers + math.ceil(blocks / workers) * per_block + scheduling)


@cache
def measured() -> list[dict[str, Any]]:
    X = synthetic(GENES, SAMPLES)
    expected = gi.impute(X)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "X.npy"), X)
        return [on_cluster(path, expected, count) for count in (1, 2)]


def workers(_: list[str]) -> Rows:
    yield from measured()


def model(_: list[str]) -> Rows:
    """Record it in the same run as `workers`, from whose figures it is computed."""
    one, two = measured()
    for genes in (GENES, 28_000_000):
        yield {f"genes x {SAMPLES} samples": f"{genes:,}"} | {
            f"{nodes} node{'s' * (nodes > 1)}": f"{modelled(one, two, genes, nodes):.1f} s"
            for nodes in (1, 10, 100)
        }


if __name__ == "__main__":
    run_parts(__doc__, (workers, model))
