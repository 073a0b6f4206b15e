"""`geneimpute batch`."""

import os
import re
import warnings
from collections import Counter
from concurrent.futures import Executor
from contextlib import closing, suppress
from typing import Any

import click
import pandas as pd

from .._system.files import remove_drafts
from ..batch.job import Job, Outcome, Recipe, run_job
from ..batch.ownership import not_ours, starts_as
from ..batch.plan import SUMMARY, check_apart, plan, shard_of
from ..core.jobs import outcomes
from ..errors import (
    ConvergenceWarning,
    FallbackWarning,
    FileWarning,
    MissingCodeWarning,
    OptionError,
)
from ..io.output import write_results
from .console import EXPECTED_ERRORS, describe, in_flags, say
from .flags import cluster_flags, seed_flag, threads_flag
from .impute import method_flags
from .inputs import reading_flags
from .labels import named_column

_COUNTS = ("genes", "samples", "filled_cells", "fallback_cells")
_SUMMARY_COLUMNS = ("input", "output", "status", *_COUNTS, "message")


def _shard(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/0*([1-9][0-9]{0,8})", "1/1" if text is None else text)
    if not found or int(found[1]) > int(found[2]):
        raise OptionError("shard", f"must be I/N with I from 0 to N, such as 3/10, not '{text}'")
    return int(found[1]) or int(found[2]), int(found[2])


@click.command("batch")
@click.argument("source", type=click.Path(exists=True))
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False),
    required=True,
    help="The folder for the results and their reports.",
)
@click.option("--pattern", metavar="GLOB", help="The folder's files to take: '**/*.gct'.")
@click.option(
    "--ending", metavar="TEXT", help="The results' format: tsv.gz.  [default: the input's]"
)
@click.option("--shard", metavar="I/N", callback=_shard, help="Do only the Ith of every N files.")
@click.option("--redo", is_flag=True, help="Fill every file again, finished or not.")
@method_flags
@threads_flag
@seed_flag
@cluster_flags
@reading_flags
def command(
    source: str,
    folder: str,
    pattern: str | None,
    ending: str | None,
    shard: tuple[int, int],
    redo: bool,
    method: str,
    groups: str | None,
    batches: str | None,
    no_clip: bool,
    options: dict[str, Any],
    threads: int | None,
    seed: int,
    executor: Executor | None,
    reading: dict[str, Any],
) -> None:
    """Fill every matrix in SOURCE: a folder, or a manifest with one path on each line.

    Run it again to resume: it redoes only what is unfinished, or whose input or options changed.
    It goes on past a bad file, and exits with 1 if any failed.

    \b
    Example:
      geneimpute batch arrays/ -o filled/ --ending tsv.gz
    """
    columns = named_column("label_column"), named_column("batch_column")
    recipe = Recipe(method, options, reading, not no_clip, seed, *columns).checked()
    folder, given = os.path.abspath(folder), folder
    everything = plan(source, folder, pattern, ending, groups, batches)
    part = "" if shard[1] == 1 else ".{}-of-{}".format(*shard)
    summary = os.path.join(given, f"{SUMMARY}{part}.tsv")
    os.makedirs(folder, exist_ok=True)
    check_apart(everything, [source], [summary])
    jobs = shard_of(everything, *shard)
    remove_drafts([summary, *(path for job in jobs for path in job.writes())])
    if not _remove_summary(summary):
        raise not_ours(summary)
    for category in (ConvergenceWarning, FallbackWarning, FileWarning, MissingCodeWarning):
        warnings.simplefilter("ignore", category)  # Each is shown below, beside its file's name.

    rows, tally = [], Counter[str]()
    calls = [(job, recipe, threads, redo) for job in jobs]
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
    # The whole's summary outdates those of shards, and a shard's new results outdate the whole's.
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
    report, error, own = outcome.report or {}, outcome.error, click.get_current_context().command
    if error is None:
        message = in_flags("; ".join([*report["warnings"], *report.get("notes", ())]), own)
    elif isinstance(error, EXPECTED_ERRORS):
        message = describe(error, own).removeprefix(f"{job.input}: ")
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
