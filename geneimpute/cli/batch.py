"""`geneimpute batch`."""

import os
import re
import warnings
from collections import Counter
from contextlib import closing, suppress
from typing import Any

import click
import pandas as pd

from .._system.files import remove_drafts
from ..batch.job import Job, Outcome, Recipe, not_ours, run_job, starts_as
from ..batch.plan import SUMMARY, check_apart, plan
from ..core.jobs import outcomes
from ..errors import (
    ConvergenceWarning,
    FallbackWarning,
    MissingCodeWarning,
    OptionError,
)
from ..io.writing import write_results
from .console import EXPECTED_ERRORS, describe, in_flags, say
from .flags import argument, flag
from .impute import Filling
from .shared import OnCluster

_COUNTS = ("genes", "samples", "filled_cells", "fallback_cells")
_SUMMARY_COLUMNS = ("input", "output", "status", *_COUNTS, "message")


def _shard(name: str, text: str) -> tuple[int, int]:
    """Shard 0 is the last, so that an array may be numbered from 0 or from 1."""
    found = re.fullmatch(r"([0-9]{1,9})/0*([1-9][0-9]{0,8})", text)
    if not found or int(found[1]) > int(found[2]):
        raise OptionError(name, f"must be I/N with I from 0 to N, such as 3/10, not '{text}'")
    return int(found[1]) or int(found[2]), int(found[2])


class Batch(Filling, OnCluster):
    """Fill every matrix in SOURCE: a folder, or a manifest with one path on each line.

    Run it again to resume: it redoes only what is unfinished, or whose input or options changed.
    It goes on past a bad file, and exits with 1 if any failed.

    \b
    Example:
      geneimpute batch arrays/ -o filled/ --ending tsv.gz
    """

    source: str = argument(type=click.Path(exists=True))
    output: str = flag(
        "The folder for the results and their reports.",
        "-o",
        type=click.Path(file_okay=False),
        required=True,
    )
    pattern: str | None = flag("The folder's files to take: '**/*.gct'.", metavar="GLOB")
    ending: str | None = flag("The results' format: tsv.gz.  [default: the input's]")
    shard: tuple[int, int] = flag(
        "Do only the Ith of every N files.", metavar="I/N", default="1/1", parse=_shard
    )
    redo: bool = flag("Fill every file again, finished or not.", is_flag=True)

    def run(self) -> None:
        flags = self.given("method", "options", "reading", "seed", "label_column", "batch_column")
        recipe = Recipe(clip=not self.no_clip, **flags).checked()
        folder, shard, executor = os.path.abspath(self.output), self.shard, self.executor
        everything = plan(self.source, folder, self.pattern, self.ending, self.groups, self.batches)
        part = "" if shard[1] == 1 else ".{}-of-{}".format(*shard)
        summary = os.path.join(self.output, f"{SUMMARY}{part}.tsv")
        os.makedirs(folder, exist_ok=True)
        check_apart(everything, [self.source], [summary])
        jobs = everything[shard[0] - 1 :: shard[1]]
        remove_drafts([summary, *(path for job in jobs for path in job.writes())])
        if not _remove_summary(summary):
            raise not_ours(summary)
        for category in (ConvergenceWarning, FallbackWarning, MissingCodeWarning):
            warnings.simplefilter(
                "ignore", category
            )  # Each is shown below, beside its file's name.

        rows, tally = [], Counter[str]()
        calls = [(job, recipe, self.threads, self.redo) for job in jobs]
        with closing(outcomes(run_job, calls, executor)) as results:
            for number, (job, result) in enumerate(zip(jobs, results, strict=True), 1):
                try:
                    outcome = result()
                except OSError:
                    raise
                except Exception as error:  # The cluster gave up on it.
                    outcome = Outcome(error=error)
                rows.append(_row(job, outcome, folder))
                tally["kept" if outcome.kept else rows[-1]["status"]] += 1
                if not outcome.kept:
                    say(f"[{number}/{len(jobs)}] {_news(rows[-1])}")
        write_results(summary, pd.DataFrame(rows, columns=_SUMMARY_COLUMNS, dtype=object))
        # A whole run outdates the summaries of shards, and a shard's new results that of the whole.
        if not part:
            for name in filter(
                re.compile(rf"{SUMMARY}\.\d+-of-\d+\.tsv").fullmatch, os.listdir(folder)
            ):
                _remove_summary(os.path.join(folder, name))
        elif tally["done"] or tally["failed"]:
            _remove_summary(os.path.join(folder, f"{SUMMARY}.tsv"))
        say(
            f"{tally['done']} filled, {tally['kept']} already done, {tally['failed']} failed. "
            f"Summary: {summary}"
        )
        if tally["failed"]:
            raise SystemExit(1)


def _remove_summary(path: str) -> bool:
    """False if the file is none of ours."""
    with suppress(FileNotFoundError):
        if not starts_as(path, "\t".join(_SUMMARY_COLUMNS).encode()):
            return False
        os.unlink(path)
    return True


def _row(job: Job, outcome: Outcome, folder: str) -> dict[str, Any]:
    report, error = outcome.report or {}, outcome.error
    if error is None:
        message = in_flags("; ".join([*report["warnings"], *report.get("notes", ())]))
    elif isinstance(error, EXPECTED_ERRORS):
        message = describe(error).removeprefix(f"{job.input}: ")
    else:
        message = f"unexpected {type(error).__name__}: {error}"
    return {
        "input": click.format_filename(_within(job.input, os.getcwd())),
        "output": click.format_filename(_within(job.output, folder)),
        "status": "failed" if error else "done",
        **{name: report.get(name) for name in _COUNTS},
        "message": message,
    }


def _within(path: str, folder: str) -> str:
    return path.removeprefix(os.path.join(folder, ""))


def _news(row: dict[str, Any]) -> str:
    if row["status"] == "failed":
        return f"{row['input']} FAILED: {row['message']}"
    caution = f". Note: {row['message']}" if row["message"] else ""
    return f"{row['input']}: filled {row['filled_cells']:,} cells{caution}"
