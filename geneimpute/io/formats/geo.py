"""GEO's series matrix, and its SOFT: a data set with one table, or a table for each sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays import Indexes
from ...errors import InputError, some_of
from ..body import Layout, not_a_number, typed_table
from ..files import File, Output
from ..grid import START, STOP, Grid
from ..pages import as_texts, head, in_place, labels, leading, write_page
from ..table import Annotation, Annotations, Table

_BEGIN, _END, _SAMPLE = "!series_matrix_table_begin", "!series_matrix_table_end", "!Sample_"
# Those of a data set's value types that name their units.
_UNITS = {"log2 ratio": "log2", "log10 ratio": "log10", "log e ratio": "ln"}


def series_layout(grid: Grid) -> Layout | None:
    if not grid.first_cell(0).lower().startswith(("!series_", "!sample_")):
        return None
    starts = grid.lines[:, START] + (grid.first_bytes() == ord('"'))
    marked = {row: grid.row(row) for row in np.flatnonzero(grid.text[starts] == ord("!")).tolist()}
    places = {cells[0].lower(): row for row, cells in marked.items()}
    begin, end = places.get(_BEGIN, len(grid)), places.get(_END, 0)
    if end < begin + 2:
        raise InputError(f"the series matrix is cut off: it has no table that ends in {_END}")
    names = grid.trimmed_row(begin + 1)
    if end == begin + 2:
        raise InputError(
            f"this series matrix lists {len(names) - 1} samples but has no rows of data; GEO keeps "
            "sequencing results in the series' supplementary files"
        )
    sample_rows, series = [], []
    for row, cells in marked.items():
        if row < begin and cells[0].startswith(_SAMPLE):
            sample_rows.append((cells[0].removeprefix(_SAMPLE), cells))
        elif row < begin:
            series.append(grid.trimmed_row(row))
    grid.keep(slice(end))
    data = list(range(1, len(names)))
    return Layout("geo", names, begin + 2, sample_rows, 0, data, original=series)


def write_series(table: Table, out: Output) -> None:
    """With the lines that GEOquery needs, if the table lacks them."""
    notes = table.annotations
    series = list(notes.original) if notes.format == "geo" else []
    for key in ("!Series_title", "!Series_summary"):
        if len(series) < 2 and key not in [cells[0] for cells in series]:
            series.append([key, "unknown"])
    names = as_texts(table.samples)
    needed = {"title": names, "geo_accession": names, "platform_id": ["unknown"] * len(names)}
    present = {note.name for note in notes.samples}
    rows = [(name, cells) for name, cells in needed.items() if name not in present]
    lines = [_line(key, cells or [""]) for key, *cells in series] + ["\n"]
    lines += [_line(_SAMPLE + name, cells) for name, cells in rows]
    lines += [_line(_SAMPLE + note.name, note.values) for note in notes.samples]
    lines += [_BEGIN + "\n", _line('"ID_REF"', names)]
    columns = leading([labels(table, "ID_REF")])
    write_page(out, table, "".join(lines), columns, gap="null")
    out.write(f"{_END}\n".encode())


def _line(key: str, cells: Sequence[Any]) -> str:
    texts = ('"' + cell.replace('"', '""') + '"' for cell in as_texts(cells))
    return "\t".join([key, *texts]) + "\n"


@dataclass
class _Entity:
    """A '^' line with its '!' lines. `rows` are those of its table, the header first."""

    kind: str
    name: str
    facts: list[tuple[str, str]] = field(default_factory=list)
    rows: range = range(0)

    def fact(self, key: str) -> str:
        return next((value for name, value in self.facts if name == key), "")


@dataclass(frozen=True)
class _Family:
    """What it takes to put fills back: each sample's rows, their genes, and its VALUE column."""

    grid: Grid
    samples: list[str]
    genes: list[str]
    tables: list[tuple[range, Indexes, int]]


def _entities(grid: Grid) -> list[_Entity]:
    found: list[_Entity] = []
    begin = None
    for row in np.flatnonzero(np.isin(grid.first_bytes(), list(b"^!"))).tolist():
        key, _, value = (part.strip() for part in grid.line(row).partition("="))
        if key.lower().endswith("_table_begin"):
            begin = row + 1
        elif key.lower().endswith("_table_end") and begin:
            found[-1].rows, begin = range(begin, row), None
        elif begin is None and key.startswith("^"):
            found.append(_Entity(key[1:].lower(), value))
        elif begin is None and found:
            found[-1].facts.append((key.partition("_")[2], value))
    if begin is not None:
        raise InputError(
            f"the SOFT file is cut off: the table from {grid.place(begin - 1)} has no end"
        )
    return found


def read_soft(file: File) -> Table:
    grid = Grid(file, separator="tab")
    entities = _entities(grid)
    for entity in entities:
        if entity.kind == "dataset" and entity.rows:
            return _data_set(grid, entity.rows, entities)
    return _family(grid, entities)


def _data_set(grid: Grid, rows: range, entities: list[_Entity]) -> Table:
    names = grid.row(rows.start)
    above = "".join(grid.line(row) + "\n" for row in range(rows.start))
    subsets: dict[str, dict[str, str]] = {}
    for entity in entities:
        if entity.kind == "subset":
            members = entity.fact("sample_id").split(",")
            labels = subsets.setdefault(entity.fact("type"), {})
            labels |= dict.fromkeys(members, entity.fact("description"))
    notes = [(kind, [labels.get(name, "") for name in names]) for kind, labels in subsets.items()]
    data = [at for at, name in enumerate(names) if name.startswith("GSM")] or None
    grid.keep(slice(rows.stop))
    layout = Layout("soft", names, rows.start + 1, notes, 0, data, original=above)
    layout.others = {at for at, name in enumerate(names) if name == "IDENTIFIER"}
    kinds = (entity.fact("value_type") for entity in entities if entity.kind == "dataset")
    layout.units = _UNITS.get(next(filter(None, kinds), ""))
    return grid.table(layout)


def _family(grid: Grid, entities: list[_Entity]) -> Table:
    listed = [entity for entity in entities if entity.kind == "sample"]
    samples = [entity for entity in listed if len(entity.rows) > 1]
    if not samples:
        raise InputError(
            f"this SOFT file lists {len(listed)} samples but has no table of their values; GEO "
            "keeps sequencing results in the series' supplementary files"
        )
    if len(platforms := sorted({sample.fact("platform_id") for sample in samples})) > 1:
        raise InputError(
            f"the samples are from several platforms ({some_of(platforms)}): use the series "
            "matrix of one"
        )
    places: dict[str, int] = {}
    tables, columns, unread = [], [], set[str]()
    for sample in samples:
        names, rows = grid.row(sample.rows.start), slice(sample.rows.start + 1, sample.rows.stop)
        if "VALUE" not in (upper := [name.upper() for name in names]):
            raise InputError(f"{grid.place(sample.rows.start)}: {sample.name} has no VALUE column")
        at, (ids,) = upper.index("VALUE"), grid.texts([0], rows)
        cells = grid.parse(rows, [at], len(names))
        if cells.faults.any():
            row = rows.start + int(cells.faults.argmax())
            raise InputError(f"{grid.place(row)}: {not_a_number(grid, row, at)}")
        if len(set(ids)) < len(ids):
            raise InputError(f"the table of {sample.name} repeats an ID_REF")
        genes = np.array([places.setdefault(name, len(places)) for name in ids])
        grid.options.check_cells(len(places), len(samples))
        tables.append((sample.rows, genes, at))
        columns.append(cells.values[:, 0])
        unread.update(names[1:at], names[at + 1 :])
    values = np.full((len(places), len(samples)), np.nan)
    for number, ((_, genes, _), column) in enumerate(zip(tables, columns, strict=True)):
        values[genes, number] = column
    names, ids = [sample.name for sample in samples], list(places)
    left = [f"the samples' columns {some_of(sorted(unread))}"] if unread else []
    left += [f"{each.name}, which has no values" for each in listed if len(each.rows) <= 1]
    left += [
        f"the table of {each.name}" for each in entities if each.kind != "sample" and each.rows
    ]
    notes = Annotations(
        samples=tuple(_sample_facts(samples)),
        id_name="ID_REF",
        format="soft",
        original=_Family(grid, names, ids, tables),
        remarks=(f"left out, unless written as SOFT: {some_of(left)}",) if left else (),
    )
    return typed_table(values, ids, names, notes, grid.options)


def _sample_facts(samples: list[_Entity]) -> Iterator[Annotation]:
    """As the lines of a series matrix: a key that a sample repeats gives several annotations."""
    rows: dict[tuple[str, int], list[str]] = {}
    for number, sample in enumerate(samples):
        seen: dict[str, int] = {}
        for key, value in sample.facts:
            seen[key] = seen.get(key, 0) + 1
            rows.setdefault((key, seen[key]), [""] * len(samples))[number] = value
    return (Annotation(key, cells) for (key, _), cells in rows.items())


def lost_in_soft(table: Table) -> tuple[Annotation, ...]:
    own = isinstance(table.annotations.original, str) or _fitting_family(table)
    return () if own else table.annotations.samples


def _fitting_family(table: Table) -> _Family | None:
    family = table.annotations.original
    if not isinstance(family, _Family):
        return None
    return family if (family.genes, family.samples) == (table.genes, table.samples) else None


def write_soft(table: Table, out: Output) -> None:
    """A family is written as it was read, with its fills; anything else as a data set."""
    if family := _fitting_family(table):
        for part in _family_parts(table, family):
            out.write(part)
        return
    above = table.annotations.original
    if isinstance(above, str):
        columns = in_place(table)
    else:
        notes = table.annotations.genes
        columns = leading([Annotation("ID_REF", table.genes), *notes])
        names = [*(note.name for note in columns.notes), *as_texts(table.samples)]
        described = "".join(f"#{' '.join(name.split())} = column\n" for name in names)
        above = f"^DATASET = matrix\n!dataset_title = matrix\n{described}!dataset_table_begin\n"
    write_page(out, table, above + head(table, columns, ()), columns, gap="null")
    out.write(b"!dataset_table_end\n")


def _family_parts(table: Table, family: _Family) -> Iterator[bytes]:
    grid, done = family.grid, 0
    for (rows, genes, at), values in zip(family.tables, table.values.T, strict=True):
        yield grid.text[done : grid.lines[rows.start, STOP]].tobytes() + b"\n"
        width = len(grid.row(rows.start))
        old = grid.parse(slice(rows.start + 1, rows.stop), [at], width).values[:, 0]
        lines = [grid.line(row) for row in rows[1:]]
        absent = np.setdiff1d(np.flatnonzero(~np.isnan(values)), genes)
        lines += [family.genes[gene] for gene in absent]
        new = values[np.concatenate([genes, absent])]
        changed = np.concatenate([new[: len(old)] != old, np.ones(len(absent), bool)])
        for row in np.flatnonzero(changed).tolist():
            cells = lines[row].split("\t")
            cells += [""] * (width - len(cells))
            cells[at] = "null" if np.isnan(new[row]) else repr(float(new[row]))
            lines[row] = "\t".join(cells)
        yield "".join(line + "\n" for line in lines).encode()
        done = grid.lines[rows.stop, START]
    yield grid.text[done : grid.lines[-1, STOP]].tobytes() + b"\n"
