"""The jobs of a folder or a manifest, checked so that no output replaces an input or another."""

import os
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

from .._system.files import file_identity
from ..errors import InputError, OptionError
from ..io.files import File, naming, split_name
from ..io.formats import FORMATS, MATRIX_ENDINGS, WORKBOOK_ENDINGS
from ..io.formats.mtx import companions
from ..io.grid import Grid
from ..io.writing import SAMPLES_ENDING, format_of
from .job import Job

SUMMARY = "batch-summary"

_UNPACKED = [ending for row in FORMATS.values() if not row.packs for ending in row.endings]
_COLUMNS = ("input", "output", "groups")
_MOST_TITLE_ROWS = 20


def plan(
    source: str,
    folder: str,
    pattern: str | None,
    ending: str | None,
    groups: str | None,
    batches: str | None,
) -> list[Job]:
    """In an order that every shard agrees on, with absolute paths."""
    folder = os.path.abspath(folder)
    # What is no file names an annotation of each matrix, or the batches that are found.
    labels = [os.path.abspath(x) if x and os.path.exists(x) else x for x in (groups, batches)]
    groups, batches = labels
    if os.path.isdir(source):
        entries = _folder_entries(Path(source).absolute(), Path(folder), pattern, labels)
    elif pattern is not None:
        raise OptionError("pattern", "applies to a folder, not to a manifest")
    else:
        with naming(source):
            entries = _manifest_entries(source)
    jobs = [
        Job(
            entry["input"],
            os.path.join(folder, entry.get("output") or _output_name(entry["name"], ending)),
            entry.get("groups") or groups,
            batches,
        )
        for entry in entries
    ]
    for job in jobs:
        format_of(job.output)
    return jobs


def _output_name(name: str, ending: str | None) -> str:
    stem, own, packing = split_name(name)
    if ending:
        return f"{stem}.{ending.lstrip('.')}"
    if own in WORKBOOK_ENDINGS:
        return stem + ".xlsx"
    return stem + own if packing and own in _UNPACKED else name


def _folder_entries(
    source: Path, folder: Path, pattern: str | None, labels: list[str | None]
) -> list[dict[str, str]]:
    results = folder.resolve()
    if results == source.resolve():
        raise InputError(f"{folder} holds the inputs, which are never overwritten: choose another")
    try:
        paths = sorted(source.glob(pattern or "*"))
    except (ValueError, NotImplementedError):
        raise OptionError(
            "pattern", f"must be like '*.tsv' or '**/*.gct', not '{pattern}'"
        ) from None
    nested = source.resolve() in results.parents
    skipped = {None, *(file_identity(path) for path in labels if path)}
    of_matrices = {file for path in paths for file in companions(path)}
    entries = [
        {"input": str(path), "name": str(path.relative_to(source))}
        for path in paths
        if _may_be_matrix(path.name, pattern)
        and not path.is_dir()
        and str(path) not in of_matrices
        and not (nested and results in path.parent.resolve().joinpath(path.name).parents)
        and file_identity(path) not in skipped
    ]
    if not entries:
        raise InputError(f"{source} has no file that {'matches' if pattern else 'is a matrix'}")
    return entries


def _may_be_matrix(name: str, pattern: str | None) -> bool:
    if name.startswith((".", "~$", SUMMARY)) or name.endswith(SAMPLES_ENDING):
        return False
    stem, ending, _ = split_name(name)
    return bool(pattern) or (ending in MATRIX_ENDINGS and not stem.endswith(".labels"))


def _manifest_entries(path: str) -> list[dict[str, str]]:
    """A path on each line, or a table with the columns input, output and groups."""
    header, rows = _manifest_rows(path)
    entries, home = [], os.path.dirname(os.path.abspath(path))
    for place, cells in rows.items():
        entry = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
        if "input" not in entry or any(cells[len(header) :]) or "\0" in "".join(cells):
            raise InputError(
                f"{place} does not fit: a manifest has one path on each line, or the columns "
                "input, output and groups under a header"
            )
        for name in entry.keys() & {"input", "groups"}:
            entry[name] = os.path.join(home, os.path.expanduser(entry[name]))
        entries.append(entry | {"name": os.path.basename(entry["input"])})
    if not entries:
        raise InputError("the manifest lists no file")
    return entries


def _manifest_rows(path: str) -> tuple[list[str], dict[str, list[str]]]:
    """The header, and the rows below it by their places."""
    file = File(path)
    for separator in ("comma", "semicolon", "tab"):
        grid = Grid(file, separator=separator)
        every = enumerate(grid.rows())
        rows = [(grid.place(row), cells) for row, cells in every if not cells[0].startswith("#")]
        for at, (place, cells) in enumerate(rows[:_MOST_TITLE_ROWS]):
            header = [name.lower() for name in cells]
            if "input" not in header:
                continue
            for name in set(header) - {*_COLUMNS}:
                if meant := get_close_matches(name, _COLUMNS, 1, 0.8):
                    raise InputError(f"{place}: is the column '{name}' meant to be '{meant[0]}'?")
            return header, dict(rows[at + 1 :])
    return ["input"], dict(rows)


def check_apart(jobs: Sequence[Job], inputs: Iterable[str], outputs: Iterable[str]) -> None:
    """Over all shards, and through links. `inputs` and `outputs` are the batch's own."""
    read = {
        *inputs,
        *(path for job in jobs for path in (job.input, job.groups, job.batches) if path),
    }
    protected = set(map(file_identity, read))
    writers: dict[Hashable, str] = {}
    for writer, paths in [("the summary", outputs), *((job.input, job.writes()) for job in jobs)]:
        for path in paths:
            identity = file_identity(path)
            if identity is None:
                raise InputError(f"{path} exists and is not a plain file")
            if identity in protected:
                raise InputError(f"{path} is an input, which is never overwritten")
            if identity in writers:
                raise InputError(
                    f"{path} would be written for both {writers[identity]} and {writer}: give "
                    "them different outputs in a manifest"
                )
            writers[identity] = writer
