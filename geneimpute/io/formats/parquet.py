"""Parquet: a column for the labels, for each annotation and for each sample.

The schema's metadata says which is which, and holds the sample annotations, under a versioned key.
"""

import json
from collections.abc import Sequence
from itertools import compress
from typing import IO, Any

import numpy as np

from ..._system.files import PathLike
from ...arrays import Doubles, Indexes
from ...core.columns import judge
from ...core.containers import mostly_numbers
from ...core.headings import names_annotation, names_labels
from ...core.matrix import as_floats
from ...core.runtime import Runtime
from ...errors import InputError, require
from ..content import Bytes, unpadded
from ..long import as_long, pivot
from ..options import ReadOptions, chosen_columns
from ..table import Annotation, Annotations, Table, distinct
from ..text.writing import as_texts
from ..tool import flagged_rows, recognise, remarks_on
from ..typed import damage_in

EXTRA = "pyarrow.parquet", "parquet"
_KEY, _VERSION = b"geneimpute", 1


def read(content: Bytes, path: PathLike, options: ReadOptions, run: Runtime) -> Table:
    parquet, arrow = require(*EXTRA), require("pyarrow", "parquet")
    source = arrow.py_buffer(unpadded(content))
    with damage_in("a Parquet file"):
        file = parquet.ParquetFile(arrow.BufferReader(source))
        schema, count = file.schema_arrow, file.metadata.num_rows
        own = json.loads((schema.metadata or {}).get(_KEY, "{}"))
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = schema.names
    if own.get("version", _VERSION) > _VERSION:
        raise InputError("a later release of geneimpute wrote this file: upgrade to read it")
    if not count:
        raise InputError("the table has no rows")
    kinds = (arrow.types.is_floating, arrow.types.is_integer, arrow.types.is_decimal)
    numeric = [
        arrow.types.is_null(kind) or any(test(kind) for test in kinds) for kind in schema.types
    ]
    found = None if own else recognise(names)
    gaps = {
        mark.lower() for mark in (*options.gap_marks(), "", *(found.tool.gaps if found else ()))
    }
    options.check_cells(count, 3)
    lines = _Lines(source, names, gaps, run)
    if not own:
        found = found or as_long(lines, names, numeric, options)
    if found and found.tool.runs:
        return pivot(lines, names, found, options)
    options.check_cells(count, len(names))
    with damage_in("a Parquet file"):
        stored = file.read(use_threads=run.threads > 1)
    flags = [as_texts(stored[at].to_pylist()) for at in found.flags] if found else []
    dropped, remarks = flagged_rows(found, flags, options)
    rows = np.delete(np.arange(count), dropped)
    stored = stored.take(rows) if dropped else stored

    chosen = chosen_columns(options, names)
    id_column = chosen.id_column
    if not options.id_column:
        labels = [found.id_column] if found and found.id_column is not None else []
        labels += [at for at, name in enumerate(names) if name in index]
        labels += [0] if names and names_labels(names[0]) and names_annotation(names[0]) else []
        labels += [at for at in range(len(names)) if not numeric[at]]
        id_column = labels[0] if labels else None
    if id_column is None:
        genes, id_name = _numbered(index, count, rows)
    else:
        genes = as_texts(stored[id_column].to_pylist())
        id_name = "" if "__index_level" in names[id_column] else names[id_column]

    fixed = chosen.data or (found and found.data)
    if not fixed and "annotations" in own:
        fixed = [at for at, name in enumerate(names) if name not in own["annotations"]]
    candidates = fixed or [
        at
        for at, name in enumerate(names)
        if name not in index and (numeric[at] or mostly_numbers(stored[at][:100].to_pylist()))
        if numeric[at] or not names_annotation(name)
    ]
    data = sorted({*candidates} - chosen.annotations - {id_column})
    data = [at for at in data if fixed or not found or at not in found.others]
    samples = [own.get("renamed", {}).get(names[at], names[at]) for at in data]
    single = [schema.types[at] == arrow.float32() for at in data]
    by_sample = np.empty((len(data), len(genes)), np.float32 if all(single) else np.float64)
    for row, at in enumerate(data):
        by_sample[row] = _floats(stored[at], gaps, genes, samples[row])
    cautions = []
    if data and not fixed:
        verdict = judge(samples, data, by_sample.T, options.transpose)
        if verdict.doubt:
            raise InputError(verdict.doubt)
        cautions, kept = verdict.cautions, verdict.samples
        if not kept.all():
            data, samples = list(compress(data, kept)), list(compress(samples, kept))
            by_sample = by_sample[kept].astype(np.float32 if all(compress(single, kept)) else float)
    if not data:
        raise InputError("the table has no column of numbers")

    others = sorted(set(range(len(names))) - {*data, id_column})
    notes = Annotations(
        tuple(Annotation(names[at], stored[at].to_pylist()) for at in others),
        tuple(
            Annotation(name, [cells.get(names[at], "") for at in data])
            for name, cells in own.get("samples", [])
        ),
        id_name,
        format="parquet",
        cautions=tuple(cautions),
        remarks=(*(remarks_on(found.tool, samples) if found else ()), *remarks),
        zero_is_gap=bool(found and found.tool.zero_is_gap),
    )
    return Table(np.ascontiguousarray(by_sample.T), genes, samples, annotations=notes)


def _numbered(index: list[Any], count: int, rows: Indexes) -> tuple[Sequence[Any], str]:
    """pandas keeps a range of ids in the metadata alone."""
    for entry in index:
        if isinstance(entry, dict) and entry.get("kind") == "range":
            ids = range(entry["start"], entry["stop"], entry["step"])
            if len(ids) == count:
                return ids if len(rows) == count else [ids[at] for at in rows], entry["name"] or ""
    return range(len(rows)), ""


def _floats(column: Any, gaps: set[str], genes: Sequence[Any] | None, name: str) -> Any:
    cells = column.to_numpy()
    if cells.dtype == object:
        cells = np.array([None if str(cell).lower() in gaps else cell for cell in cells], object)
    return as_floats(cells[:, None], genes, [name])[:, 0]


class _Lines:
    """A long report's columns, each read when it is asked for. Text stays dictionary-coded."""

    def __init__(self, source: Any, names: list[str], gaps: set[str], run: Runtime) -> None:
        self.source, self.names, self.gaps, self.run = source, names, gaps, run
        self.columns: dict[int, Any] = {}

    def _read(self, columns: list[int], coded: bool) -> list[Any]:
        parquet, arrow = require(*EXTRA), require("pyarrow", "parquet")
        if absent := [at for at in columns if at not in self.columns]:
            names = [self.names[at] for at in absent]
            with damage_in("a Parquet file"):
                reader = arrow.BufferReader(self.source)
                file = parquet.ParquetFile(reader, read_dictionary=names if coded else None)
                stored = file.read(names, use_threads=self.run.threads > 1)
                self.columns |= {at: stored[self.names[at]] for at in absent}
        return [self.columns[at] for at in columns]

    def keys(self, first: int, second: int) -> Sequence[Indexes]:
        coded = (each.dictionary_encode() for each in self._read([first, second], True))
        parts = ([chunk.indices for chunk in each.unify_dictionaries().chunks] for each in coded)
        return [
            np.concatenate(
                [(c.fill_null(-1) if c.null_count else c).to_numpy() for c in part], dtype=np.intp
            )
            for part in parts
        ]

    def numbers(self, column: int) -> Doubles:
        cells = _floats(self._read([column], False)[0], self.gaps, None, self.names[column])
        return cells.astype(np.float64, copy=False)

    def texts(self, rows: Indexes, column: int) -> list[str]:
        (cells,) = self._read([column], True)
        # Chunk by chunk, since `take` on the whole would first join them all. `rows` are in order.
        starts = np.cumsum([0, *map(len, cells.chunks)])
        groups = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        texts = []
        for chunk, start, group in zip(cells.chunks, starts, groups, strict=False):
            taken = chunk.take(group - start)
            texts += (taken.dictionary_decode() if hasattr(taken, "indices") else taken).to_pylist()
        return as_texts(texts)


def write(table: Table, file: IO[bytes], run: Runtime) -> None:
    import pandas as pd

    parquet, arrow = require(*EXTRA), require("pyarrow", "parquet")
    table = table.as_filed()
    notes, samples = table.annotations, as_texts(table.samples)
    # Samples come first here, so that it is an annotation that gives way when names repeat.
    *names, id_name = distinct([*samples, *(n.name for n in notes.genes), notes.id_name or "gene"])
    columns, others = names[: len(samples)], names[len(samples) :]
    frame = pd.concat(
        [
            table.gene_annotations().set_axis(others, axis=1).reset_index(drop=True),
            pd.DataFrame(table.values, columns=columns),
        ],
        axis=1,
    ).set_axis(pd.Index(as_texts(table.genes), name=id_name))
    own = {
        "version": _VERSION,
        "annotations": others,
        "renamed": {new: old for new, old in zip(columns, samples, strict=True) if new != old},
        "samples": [
            (note.name, dict(zip(columns, as_texts(note.values), strict=True)))
            for note in notes.samples
        ],
    }
    stored = arrow.Table.from_pandas(frame, nthreads=1).select([id_name, *others, *columns])
    stored = stored.replace_schema_metadata({**stored.schema.metadata, _KEY: json.dumps(own)})
    parquet.write_table(stored, file, use_dictionary=others)
