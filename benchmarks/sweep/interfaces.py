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
from scipy import sparse

import geneimpute as gi
from geneimpute.cli import main
from geneimpute.imputation.table import METHODS
from geneimpute.sklearn import NMF, GeneSelector, Imputer

from .analyses import DELTA, NEW_SAMPLES, RANK
from .inputs import Case
from .job import Job
from .pacing import whole

Calls = dict[str, Callable[[], Any]]


def labelled(values: Any) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("s").add_prefix("g", axis=0)


def interface_times(name: str, job: Job, case: Case) -> dict[str, float]:
    """Seconds by interface. Commands run in this process."""
    values = job.matrix(case)
    frame = labelled(values.toarray() if sparse.issparse(values) else values)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "in", "matrix.tsv")
        source.parent.mkdir()
        gi.write(frame, source)
        function = partial(job.call(case), threads=1)
        calls: Calls = {
            "array": partial(function, values),
            "float32": partial(function, values.astype(np.float32)),
            "frame": partial(function, frame),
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
    options = job.options | {"method": name, "threads": 1}
    samples, out, runs = np.ascontiguousarray(case.X.T), source.parents[1] / "out.tsv", count()
    fitted = Imputer(**options).fit(samples)
    return {
        "fit": partial(Imputer(**options).fit, samples),
        "transform": partial(fitted.transform, samples[:NEW_SAMPLES] + 0.1),
        "command": partial(command, "impute", source, "-o", out, **options),
        "batch": lambda: command("batch", source.parent, "-o", f"{out}{next(runs)}", **options),
    }


def _analysis(name: str, job: Job, case: Case, source: Path) -> Calls:
    subcommand, _, method = name.partition(" ")
    options, out = job.options | {"threads": 1}, source.parents[1] / "out"
    samples, sheet = np.ascontiguousarray(case.complete.T), source.parents[1] / "sheet.tsv"
    case.sheet.rename(index="s{}".format).to_csv(sheet, sep="\t", index_label="sample")
    run = partial(command, subcommand, source, **options)
    if subcommand == "bicluster":
        return {"command": partial(run, "-o", out, method=method, delta=DELTA, count=1)}
    if subcommand == "differential":
        subjects = {} if "subjects" in options else {"no_subjects": True}
        words = "-o", f"{out}.tsv", "--contrast", "treated", "control"
        return {"command": partial(run, *words, design=sheet, **subjects)}
    if subcommand == "classify":
        fitted = job.function(case.complete, **options)
        return {"transform": partial(fitted.predict, samples[:NEW_SAMPLES])}
    if name == "transform":
        gi.fit(labelled(case.complete), threads=1).save(model := f"{out}.model")
        run = partial(command, "impute", source, "-o", f"{out}.tsv", reference=model, **options)
        return {"command": run}
    if subcommand == "programs":
        run = partial(command, "nmf", source, "-o", out, programs=True, rank=RANK, **options)
        return {} if method else {"command": run}
    if subcommand == "sparse":
        return {"fit": partial(NMF(RANK, method=method, **options).fit, case.counts.T)}
    if subcommand == "nmf":
        estimator = NMF(RANK, method=method, **options)
        run = partial(run, "-o", out, method=method, rank=RANK)
    else:
        estimator = GeneSelector(**options)
        run = partial(run, "-o", f"{out}.tsv", labels=sheet, genes=estimator.genes)
    return {
        "fit": partial(estimator.fit, samples, case.labels),
        "transform": partial(estimator.transform, samples[:NEW_SAMPLES]),
        "command": run,
    }
