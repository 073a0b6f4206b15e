"""GenePattern's CLS files: counts, class names, then a label for each sample."""

import re
import warnings

from ...errors import FileWarning, InputError
from ..options import ReadOptions
from ..text.grid import START, STOP, Grid


class ClassFileError(InputError):
    """A CLS file was given where a matrix is needed."""

    def __init__(self, labels: list[str]) -> None:
        super().__init__(
            f"this CLS file holds the classes of {len(labels)} samples, not a matrix: give it as "
            "the labels or groups of one"
        )
        self.labels = labels


def layout(grid: Grid, options: ReadOptions) -> None:
    if is_cls(grid):
        raise ClassFileError(parse_cls(grid))


def _words(grid: Grid, row: int) -> list[str]:
    line = grid.text[grid.lines[row, START] : grid.lines[row, STOP]].tobytes()
    return line.decode(errors="replace").split()


def is_cls(grid: Grid) -> bool:
    if len(grid) < 2 or grid.lines[0, STOP] - grid.lines[0, START] > 10_000:
        return False
    counts = re.fullmatch(r"[0-9]{1,9} [0-9]{1,9} 1", " ".join(_words(grid, 0)))
    return bool(counts) and "".join(_words(grid, 1)).startswith("#")


def parse_cls(grid: Grid) -> list[str]:
    """Labels are class names, or numbers from 0; any others take the names in order of use."""
    for row in range(len(grid)):
        grid.row(row)  # refuses another encoding
    samples, classes, _ = map(int, _words(grid, 0))
    names = " ".join(_words(grid, 1)).removeprefix("#").split()
    labels = [label for row in range(2, len(grid)) for label in _words(grid, row)]
    used = list(dict.fromkeys(labels))
    if len(labels) != samples or len(names) != classes or len(used) > classes:
        raise InputError(
            f"the first line declares {samples} samples in {classes} classes, but the file has "
            f"{len(labels)} labels of {len(used)} kinds, and {len(names)} class names"
        )
    for keys in (names, map(str, range(classes)), used):
        meaning = dict(zip(keys, names, strict=False))
        if meaning.keys() >= set(used):
            break
    if used[0] not in names and [meaning[label] for label in used] != names[: len(used)]:
        message = (
            f"the CLS file's first label, {used[0]}, is read as '{meaning[used[0]]}', by its "
            f"number; GSEA gives the names in order of first use, so check that {names} is right"
        )
        warnings.warn(FileWarning(message), stacklevel=2)
    return [meaning[label] for label in labels]
