"""Read one label for each sample."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from ..errors import InputError, some_of
from ..isa import isa_code
from ..runtime import Runtime
from .cls import is_cls, parse_cls
from .content import load
from .field_layouts import MAXQUANT_PREFIXES
from .grid import Grid
from .options import SEPARATORS, ReadOptions, matching
from .output import PathLike
from .reading import binary_format, naming

_HEADINGS = ("class", "group", "label", "condition", "phenotype", "treatment", "type")


def read_labels(path: PathLike, samples: Sequence[Any], column: str | None = None) -> list[str]:
    """The labels of `samples`, in their order.

    A table, in text or a workbook, is matched by sample name; `column` picks among several columns
    of labels. A CLS file, or a list with one label on each line, goes by position.
    """
    options, run = ReadOptions(), Runtime(1, isa_code())
    with naming(path):
        content = load(path, options)
        if binary_format(content) == "workbook":
            grids = [import_module(".workbook", __package__).first_grid(content, options, run)]
        else:
            grids = [Grid(content, replace(options, separator=name), run) for name in SEPARATORS]
        if is_cls(grids[0]):
            return _by_position(parse_cls(grids[0]), samples)
        tables = [[grid.row(row) for row in range(len(grid))] for grid in grids]
        keys = [_key(sample) for sample in samples]
        exact = len(set(keys)) < len(set(samples))
        keys = [str(sample) for sample in samples] if exact else keys
        _, at, rows = max(
            ((*_column_of_names(rows, keys, exact), rows) for rows in tables),
            key=lambda found: found[0],
        )
        if at is not None:
            return _by_name(rows, at, dict(zip(keys, samples, strict=True)), keys, exact, column)
        if any(grid.usual_width() > 1 for grid in grids[:3]):
            raise InputError(f"no column has the matrix's sample names, such as '{samples[0]}'")
        labels = [row[0] for row in tables[0]]
        headed = labels[0].lower().rstrip("es") in [name.rstrip("es") for name in _HEADINGS]
        return _by_position(labels[headed:], samples)


def _key(name: Any) -> str:
    """Case does not count, nor MaxQuant's words before a sample's name."""
    key = str(name).lower()
    for prefix in MAXQUANT_PREFIXES:
        key = key.removeprefix(prefix.lower())
    return key


def _column_of_names(rows: list[list[str]], keys: list[str], exact: bool) -> tuple[int, int | None]:
    """How many samples the best column names, and that column."""
    named: dict[int, set[str]] = {}
    for row in rows:
        for at, cell in enumerate(row if len(row) > 1 else ()):
            named.setdefault(at, set()).add(cell if exact else _key(cell))
    counts = {at: len(cells.intersection(keys)) for at, cells in named.items()}
    best = max(counts, key=counts.__getitem__, default=None)
    return (0, None) if best is None or not counts[best] else (counts[best], best)


def _by_name(
    rows: list[list[str]],
    at: int,
    samples: dict[str, Any],
    keys: list[str],
    exact: bool,
    column: str | None,
) -> list[str]:
    names = [(row[at] if exact else _key(row[at])) if at < len(row) else None for row in rows]
    found = [(name, row) for name, row in zip(names, rows, strict=True) if name in samples]
    above = rows[: next(number for number, name in enumerate(names) if name in samples)]
    source = _column_of_labels(above, [row for _, row in found], at, column)
    labels: dict[str | None, str] = {}
    for name, row in found:
        label = row[source] if source < len(row) else ""
        if labels.setdefault(name, label) != label:
            raise InputError(f"sample '{row[at]}' is labelled both '{labels[name]}' and '{label}'")
    if absent := [f"'{samples[key]}'" for key in keys if labels.get(key, "") in ("", "NA")]:
        raise InputError(f"there is no label for sample {some_of(absent)}")
    return [labels[key] for key in keys]


def _column_of_labels(
    above: list[list[str]], rows: list[list[str]], names: int, column: str | None
) -> int:
    width = max(map(len, rows))
    used = sorted({at for row in rows for at, cell in enumerate(row) if cell} - {names})
    headers = [[""] * (width - len(row)) + row for row in above if len(row) >= width - 1]
    header = max(headers, key=lambda row: sum(map(bool, row)), default=[""] * width)
    if column is not None:
        return min(matching("label_column", [column], header))
    if len(used) <= 1:
        return used[0] if used else width
    for heading in _HEADINGS:
        for at in used:
            if header[at].lower() == heading:
                return at
    offered = some_of([f"'{header[at] or at + 1}'" for at in used], 8)
    raise InputError(
        f"several columns could be the labels ({offered}): head one of them 'class' or 'group', "
        "or name it as the label_column"
    )


def _by_position(labels: list[str], samples: Sequence[Any]) -> list[str]:
    if len(labels) != len(samples):
        raise InputError(f"there are {len(labels)} labels for {len(samples)} samples")
    return labels
