"""One matrix from file to file. A job, its recipe and its outcome all pickle."""

import errno
import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .._system.files import FileSet, together
from ..core.report import envelope
from ..errors import InputError
from ..imputation.api import impute
from ..imputation.table import METHODS
from ..io.files import collecting
from ..io.labels import BATCH_HEADINGS, read_labels
from ..io.options import ReadOptions, read_options
from ..io.reading import read_table
from ..io.table import Table
from ..io.writing import SAMPLES_ENDING, samples_file, write, write_json

REPORT_ENDING = ".report.json"
_REPORT_START = b'{\n  "format_version": 1,\n  "kind": "batch"'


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

    @property
    def retired_report(self) -> str:
        """A hidden one, which no longer says that the result is current, but still whose it is."""
        folder, name = os.path.split(self.report)
        return os.path.join(folder, f".{name.removesuffix('.json')}.old")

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
        _check_report(job.report)
        with together(job.output, job.report) as files:
            report = _fill(job, recipe, threads, files) | {"made_from": made_from}
            write_json(job.report, report)
        with suppress(FileNotFoundError):
            os.unlink(job.retired_report)
        return Outcome(report)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        with suppress(OSError, InputError):
            _check_report(job.report)
            os.replace(job.report, job.retired_report)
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
    design: dict[str, Any] = {"groups": job.groups, "batches": job.batches}
    columns = recipe.label_column, recipe.batch_column or BATCH_HEADINGS
    # A warning would not reach the report.
    with collecting() as (cautions, remarks):
        table = read_table(job.input, threads=threads, **recipe.reading)
        for (name, path), column in zip(design.items(), columns, strict=True):
            if path and os.path.isabs(path):
                design[name] = read_labels(
                    path, table.samples, column, recipe.reading.get("encoding")
                )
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
    replaced = table.values[report.filled]
    for code in np.unique(replaced[~np.isnan(replaced)]).tolist():
        cautions.append(f"cells that hold {code:g} were taken for gaps (--missing none keeps them)")
    os.makedirs(os.path.dirname(job.output), exist_ok=True)
    with collecting():
        _check_replaceable(job, filled, threads)
    with collecting() as (losses, _):
        write(filled, job.output, threads=threads)
    endings = ["", SAMPLES_ENDING] if samples_file(filled, job.output) else [""]
    return {
        **envelope("batch", os.path.basename(job.input)),
        **report.to_dict(),
        "warnings": [*cautions, *report.warnings, *losses],
        "notes": remarks,
        "output_bytes": {ending: files.size(job.output + ending) for ending in endings},
    }


def not_ours(path: str) -> InputError:
    return InputError(
        f"{path} is not as a batch made it, so it is left alone: move it, or choose another folder"
    )


def starts_as(path: str, start: bytes) -> bool:
    """Also if it was cut off before the end of `start`."""
    with open(path, "rb") as file:
        return start.startswith(file.read(len(start)))


def _check_report(report: str) -> None:
    """Refuse a file of that name that is no batch's report."""
    with suppress(FileNotFoundError):
        if not starts_as(report, _REPORT_START) and not _recorded_sizes(report):
            raise not_ours(report)


def _recorded_sizes(report: str) -> dict[str, int]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return dict(json.loads(Path(report).read_bytes())["output_bytes"])
    return {}


def _check_replaceable(job: Job, filled: Table, threads: int | None) -> None:
    """Refuse a file that is neither as the last report has it, nor the start of the new result.

    The second kind is what a kill or a cut leaves.
    """
    sizes = _recorded_sizes(job.report) or _recorded_sizes(job.retired_report)
    for ending in ("", SAMPLES_ENDING):
        old = Path(job.output + ending)
        if not old.exists() or old.stat().st_size == sizes.get(ending):
            continue
        with TemporaryDirectory() as folder:
            write(filled, os.path.join(folder, os.path.basename(job.output)), threads=threads)
            new = Path(folder, old.name)
            if not (new.exists() and new.read_bytes().startswith(old.read_bytes())):
                raise not_ours(job.output + ending)
