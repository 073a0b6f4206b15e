"""What each way of calling a method adds to its time."""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from click.testing import CliRunner

import geneimpute as gi
from geneimpute.cli import main
from geneimpute.core.runtime import running
from geneimpute.imputation.method import Problem
from geneimpute.imputation.table import METHODS
from geneimpute.sklearn import NMF, GeneSelector, Imputer

from .analyses import DELTA, NEW_SAMPLES, RANK
from .inputs import Case
from .job import Job
from .pacing import whole

Calls = dict[str, Callable[[], Any]]


def interface_times(name: str, job: Job, case: Case) -> dict[str, float]:
    """Seconds by interface. Commands run in this process; `files` is their reading and writing."""
    frame = pd.DataFrame(job.matrix(case)).rename(index="g{}".format, columns="s{}".format)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "in", "matrix.tsv")
        source.parent.mkdir()
        gi.write(frame, source)
        function = partial(job.function, threads=1, **job.options)
        calls: Calls = {
            "array": partial(function, job.matrix(case)),
            "float32": partial(function, job.matrix(case).astype(np.float32)),
            "frame": partial(function, frame),
            "files": partial(gi.read_table, source, threads=1),
        }
        calls |= (_imputer if name in METHODS else _analysis)(name, job, case, source)
        for call in calls.values():
            call()  # a first call loads modules
        return {label: whole(call).value for label, call in calls.items()}


def command(*words: Any, **options: Any) -> None:
    flags = [
        f"--{name.replace('_', '-')}" + (value is not True) * f"={value}"
        for name, value in options.items()
    ]
    done = CliRunner().invoke(main, [*map(str, words), *flags], catch_exceptions=False)
    if done.exit_code:
        raise RuntimeError(done.output)


def _imputer(name: str, job: Job, case: Case, source: Path) -> Calls:
    def kernel() -> None:
        with running(1) as run:
            METHODS[name].complete(Problem(case.X, run), METHODS[name].settings(job.options))

    options = job.options | {"method": name, "threads": 1}
    samples, out, runs = np.ascontiguousarray(case.X.T), source.parents[1] / "out.tsv", count()
    fitted = Imputer(**options).fit(samples)
    filled = gi.impute(gi.read_table(source), **options)
    return {
        "kernel": kernel,
        "fit": partial(Imputer(**options).fit, samples),
        "transform": partial(fitted.transform, samples[:NEW_SAMPLES] + 0.1),
        "files": lambda: (gi.read_table(source, threads=1), gi.write(filled, out, threads=1)),
        "command": partial(command, "impute", source, "-o", out, **options),
        "batch": lambda: command("batch", source.parent, "-o", f"{out}{next(runs)}", **options),
    }


def _analysis(name: str, job: Job, case: Case, source: Path) -> Calls:
    subcommand, _, method = name.partition(" ")
    options, out = job.options | {"threads": 1}, source.parents[1] / "out"
    samples, labels = np.ascontiguousarray(case.complete.T), source.parents[1] / "labels.txt"
    labels.write_text("".join(f"class{label}\n" for label in case.labels))
    run = partial(command, subcommand, source, **options)
    if subcommand == "bicluster":
        return {"command": partial(run, "-o", out, method=method, delta=DELTA, count=1)}
    if subcommand == "differential":
        return {"command": partial(run, "-o", f"{out}.tsv", groups=labels)}
    if subcommand == "classify":
        fitted = job.function(case.complete, **options)
        return {"transform": partial(fitted.predict, samples[:NEW_SAMPLES])}
    if subcommand == "nmf":
        estimator = NMF(RANK, method=method, **options)
        run = partial(run, "-o", out, method=method, rank=RANK)
    else:
        estimator = GeneSelector(**options)
        run = partial(run, "-o", f"{out}.tsv", labels=labels, genes=estimator.genes)
    return {
        "fit": partial(estimator.fit, samples, case.labels),
        "transform": partial(estimator.transform, samples[:NEW_SAMPLES]),
        "command": run,
    }


def other_subcommands(case: Case) -> dict[str, list[float]]:
    """For those that no single method stands behind: the command, and the calls that it makes."""
    frame = pd.DataFrame(case.X).rename(index="g{}".format, columns="s{}".format)
    with tempfile.TemporaryDirectory() as folder:
        source, labels = Path(folder, "matrix.tsv"), Path(folder, "labels.txt")
        gi.write(frame, source)
        labels.write_text("".join(f"class{label}\n" for label in case.labels))
        read = partial(gi.read_table, source, threads=1)
        few = {"threads": 1, "repeats": 1}
        row, column = np.argwhere(np.isnan(case.X))[0]
        gap = {"gene": frame.index[row], "sample": frame.columns[column], "threads": 1}
        pairs = {
            "block": (
                partial(command, "block", source, **gap),
                lambda: gi.bisa_block(read(), **gap),
            ),
            "inspect": (partial(command, "inspect", source, threads=1), read),
            "compare": (
                partial(command, "compare", source, methods="gaussian,knn", **few),
                lambda: gi.compare(read(), ["gaussian", "knn"], **few),
            ),
            "classify": (
                partial(command, "classify", source, labels=labels, genes=100, rank=RANK, **few),
                lambda: gi.classify(read(), case.labels, genes=100, rank=RANK, **few),
            ),
        }
        return {name: [whole(call, 0.4).value for call in pair] for name, pair in pairs.items()}
