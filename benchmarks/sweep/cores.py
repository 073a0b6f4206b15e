"""Large jobs on one thread and on two, and the share of each that stays on one core.

The serial time is the calling thread's CPU time outside parallel loops. regions.c measures those,
so each job runs in a process that preloads it. That needs Linux, and a build with GCC's OpenMP.
"""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter, process_time, thread_time
from typing import Any

import numpy as np
import pandas as pd

import geneimpute as gi
from references.datasets import separated_programmes

from .analyses import JOBS, alternate
from .inputs import WARM_UP, Case
from .interfaces import command, labelled

# Each side counts with its quickest run, since a shared host only ever adds time.
ROUNDS = 3
# Given its input and a folder, makes the call, which takes the threads.
Maker = Callable[[Case, Path], Callable[..., Any]]


def imputing(method: str, **options: Any) -> Maker:
    return lambda case, _: partial(gi.impute, case.X, method, **options)


def under_a_limit(case: Case, _: Path) -> Callable[..., Any]:
    """The faintest cells are missing, under a soft limit."""
    blurred = case.complete + np.random.default_rng(13).normal(0, 0.3, case.complete.shape)
    lost = blurred < np.quantile(blurred, case.missing)
    return partial(gi.impute, np.where(lost, np.nan, case.complete))


def factorising(method: str, **options: Any) -> Maker:
    return lambda case, _: partial(gi.nmf, case.complete, 10, method, tol=0, **options)


def as_swept(name: str) -> Maker:
    return lambda case, _: partial(JOBS[name].call(case), JOBS[name].matrix(case))


def on_programmes(function: Callable[..., Any]) -> Maker:
    return lambda case, _: partial(function, separated_programmes(case.genes, case.samples).T, 12)


def transforming(case: Case, _: Path) -> Callable[..., Any]:
    """A model of the first 100 samples fills the others, which come as a frame."""
    new = pd.DataFrame(np.asfortranarray(case.X[:, 100:]), copy=False)
    return partial(gi.fit(case.complete[:, :100]).transform, new)


def gzip_to_gzip(case: Case, folder: Path) -> Callable[..., Any]:
    gi.write(labelled(case.X.round(4)), folder / "in.tsv.gz")
    return partial(command, "impute", folder / "in.tsv.gz", "-o", folder / "out.tsv.gz")


LARGE_JOBS: dict[str, tuple[Case, Maker]] = {
    "auto": (Case(20_000, 1500, 0.05), imputing("auto")),
    "auto, under a limit": (Case(30_000, 200, 0.2), under_a_limit),
    "multiple imputations": (
        Case(30_000, 200, 0.05),
        lambda case, _: partial(gi.multiple_imputations, case.X, 10),
    ),
    "fit": (Case(20_000, 600, 0.05), lambda case, _: partial(gi.fit, case.X)),
    "the command, gzip to gzip": (Case(200_000, 200, 0.05), gzip_to_gzip),
    "transform": (Case(40_000, 2100, 0.05), transforming),
    "knn": (Case(80_000, 60, 0.03), imputing("knn")),
    "knn, by region": (Case(150_000, 60, 0.03), imputing("knn", search_genes=8192)),
    "mknn": (Case(4000, 600, 0.03), imputing("mknn")),
    "svd": (Case(30_000, 600, 0.1), imputing("svd")),
    "bpca": (Case(120_000, 200, 0.1), imputing("bpca")),
    "lls": (Case(20_000, 60, 0.03), imputing("lls")),
    "bisa": (Case(12_000, 60, 0.03), imputing("bisa")),
    "nmf": (Case(100_000, 200, 0.1), imputing("nmf")),
    "differential": (Case(850_000, 12, 0.05), as_swept("differential")),
    "differential, 100 samples": (Case(850_000, 100, 0.05), as_swept("differential")),
    "nmf hals": (Case(20_000, 200, 0), factorising("hals", max_iter=700)),
    "nmf mrcnmf": (Case(20_000, 200, 0), factorising("mrcnmf", max_iter=120)),
    "sparse hals, clear programmes": (Case(6000, 60_000, 0), on_programmes(gi.nmf)),
    "programs": (Case(6000, 15_000, 0), on_programmes(gi.programs)),
    "biclusters": (Case(10_000, 80, 0), lambda case, _: partial(gi.biclusters, case.complete)),
    "classify": (
        Case(20_000, 300, 0),
        lambda case, _: partial(gi.classify, case.complete, alternate(case.X)),
    ),
}


def on_two_cores(name: str) -> dict[str, float]:
    """CPU `seconds` on one thread, the `gain` of a second by the clock, and the `serial` share."""
    with tempfile.TemporaryDirectory() as folder:
        library, source = f"{folder}/regions.so", Path(__file__).with_name("regions.c")
        subprocess.run(["cc", "-O2", "-fPIC", "-shared", source, "-ldl", "-o", library], check=True)
        # OpenMP now loads before geneimpute can ask it for brief waits.
        settings = {"LD_PRELOAD": library, "GOMP_SPINCOUNT": "1000", "OPENBLAS_NUM_THREADS": "1"}
        child = [sys.executable, "-m", __name__, name, folder]
        return json.loads(subprocess.check_output(child, env=os.environ | settings))


def _measure(name: str, folder: Path) -> dict[str, float]:
    shared_seconds = ctypes.CDLL(os.environ["LD_PRELOAD"]).shared_seconds
    shared_seconds.restype = ctypes.c_double
    case, make = LARGE_JOBS[name]
    gi.impute(WARM_UP.X)
    call = make(case, folder)

    def clocks() -> tuple[float, float, float]:
        return perf_counter(), process_time(), thread_time() - shared_seconds()

    def run(threads: int) -> list[float]:
        before = clocks()
        call(threads=threads)
        return [now - then for now, then in zip(clocks(), before, strict=True)]

    run(2)  # which loads modules, and has the system find the memory
    rounds = [(run(1), run(2)) for _ in range(ROUNDS)]
    (slow, seconds, _), (quick, total, serial) = map(min, zip(*rounds, strict=True))
    return {"seconds": seconds, "gain": slow / quick, "serial": serial / total}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(_measure(sys.argv[1], Path(sys.argv[2]))))
