"""One matrix from file to file. A job, its recipe and its outcome all pickle."""

import errno
import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from .._system.files import FileSet, together
from ..core.report import envelope
from ..errors import InputError
from ..imputation.api import impute
from ..imputation.table import METHODS
from ..io.labels import BATCH_HEADINGS, cautions_on_labels, load_labels
from ..io.options import ReadOptions, read_options
from ..io.output import SAMPLES_ENDING, write_json
from ..io.reading import load_table
from ..io.writing import cautions_on_writing, samples_file, save_table
from .ownership import check_replaceable, check_report, retire_report, retired_name

REPORT_ENDING = ".report.json"


@dataclass(frozen=True)
class Job:
    """Paths are absolute. `groups` and `batches` may instead be text, as for `impute`."""

    input: str
    output: str
    groups: str | None = None
    batches: str | None = None

    @property
    def report(self) -> str:
        return self.output + REPORT_ENDING

    def writes(self) -> tuple[str, ...]:
        """Every file that it may write."""
        return self.output, self.report, self.output + SAMPLES_ENDING


@dataclass(frozen=True)
class Recipe:
    """Everything besides the files that decides a result."""

    method: str
    options: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    clip: bool = True
    seed: int = 0
    label_column: str | None = None
    batch_column: str | None = None

    def checked(self) -> "Recipe":
        """Without the options that only repeat a default, so that equal recipes compare equal."""
        method = METHODS.named(self.method)
        options = _changed(method.settings(self.options), method.settings({}))
        reading = _changed(read_options(self.reading), ReadOptions())
        return replace(self, method=method.name, options=options, reading=reading)


def _changed(given: Any, defaults: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(given).items() if value != getattr(defaults, name)}


@dataclass(frozen=True)
class Outcome:
    """A report, which an earlier run wrote if `kept`; or the error that stopped the job."""

    report: dict[str, Any] | None = None
    kept: bool = False
    error: Exception | None = None


def run_job(job: Job, recipe: Recipe, threads: int | None = None, redo: bool = False) -> Outcome:
    """Fill one file, unless its report shows that this was done. Raises only for a full disk."""
    try:
        made_from = _made_from(job, recipe)
        if not redo and (report := _finished_report(job, made_from)):
            return Outcome(report, kept=True)
        check_report(job.report)
        with together(job.output, job.report) as files:
            report = _fill(job, recipe, threads, files) | {"made_from": made_from}
            write_json(job.report, report)
        with suppress(FileNotFoundError):
            os.unlink(retired_name(job.report))
        return Outcome(report)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        with suppress(OSError, InputError):
            retire_report(job.report)
        # A traceback would keep the matrix alive.
        error.__cause__ = error.__context__ = None
        return Outcome(error=error.with_traceback(None))


def _made_from(job: Job, recipe: Recipe) -> dict[str, Any]:
    facts = asdict(recipe)
    facts["reading"].pop("max_gb", None)
    if recipe.batch_column is None:
        del facts["batch_column"]  # as in folders that were made without it
    for name, path in (("input", job.input), ("groups", job.groups), ("batches", job.batches)):
        if path is not None and not os.path.isabs(path):
            facts[name] = path
        elif path is not None:
            with open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                read_options(recipe.reading).check_size(size, f"{path}: the file")
                facts[f"{name}_sha256"] = hashlib.file_digest(file, "sha256").hexdigest()
    return facts


def _finished_report(job: Job, made_from: dict[str, Any]) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        with open(job.report, "rb") as file:
            report = json.load(file)
        sizes = report["output_bytes"].items()
        whole = all(os.path.getsize(job.output + ending) == size for ending, size in sizes)
        if whole and report["made_from"] == made_from:
            return report
    return None


def _fill(job: Job, recipe: Recipe, threads: int | None, files: FileSet) -> dict[str, Any]:
    table = load_table(job.input, threads, recipe.reading)
    cautions, remarks = list(table.annotations.cautions), list(table.annotations.remarks)
    design: dict[str, Any] = {}
    encoding = recipe.reading.get("encoding")
    for name, column in (
        ("groups", recipe.label_column),
        ("batches", recipe.batch_column or BATCH_HEADINGS),
    ):
        design[name] = path = getattr(job, name)
        if path and os.path.isabs(path):
            design[name], matched = load_labels(path, table.samples, column, encoding)
            cautions, remarks = cautions + cautions_on_labels(design[name]), remarks + matched
    filled, report = impute(
        table,
        recipe.method,
        **design,
        missing=read_options(recipe.reading).codes_to_find(),
        clip=recipe.clip,
        threads=threads,
        seed=recipe.seed,
        return_report=True,
        **recipe.options,
    )
    # A warning would name no file, and would not reach the report.
    replaced = table.values[report.filled]
    for code in np.unique(replaced[~np.isnan(replaced)]).tolist():
        cautions.append(f"cells that hold {code:g} were taken for gaps (--missing none keeps them)")
    os.makedirs(os.path.dirname(job.output), exist_ok=True)
    check_replaceable(job.output, job.report, lambda path: save_table(filled, path, None, threads))
    save_table(filled, job.output, None, threads)
    endings = ["", SAMPLES_ENDING] if samples_file(filled, job.output) else [""]
    return {
        **envelope("batch", os.path.basename(job.input)),
        **report.to_dict(),
        "warnings": [*cautions, *report.warnings, *cautions_on_writing(filled, job.output)],
        "notes": remarks,
        "output_bytes": {ending: files.size(job.output + ending) for ending in endings},
    }
