"""Parquet: a column for the labels, for each annotation and for each sample.

The schema's metadata says which is which, and holds the sample annotations, under a versioned key.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Doubles, Floats, Indexes
from ...core.containers import mostly_numbers
from ...core.matrix import float_type
from ...errors import InputError, require
from ..body import Layout, read_body
from ..files import File, Output, damage_in, unpadded
from ..headings import names_annotation, names_labels
from ..long import pivot
from ..pages import as_texts
from ..table import Table, distinct
from ..tools import recognise

EXTRA = "pyarrow.parquet", "parquet"
_KEY, _VERSION = b"geneimpute", 1
_SAMPLE_ROWS = 200


def read(file: File) -> Table:
    with damage_in("a Parquet file"):
        cells = _Cells(file)
        schema, count = cells.file.schema_arrow, len(cells)
        own = json.loads((schema.metadata or {}).get(_KEY, "{}"))
        if own.get("version", _VERSION) > _VERSION:
            raise InputError("a later release of geneimpute wrote this file: upgrade to read it")
        names = [own.get("renamed", {}).get(name, name) for name in schema.names]
        found = None if own else recognise(names)
        cells.gaps |= {mark.lower() for mark in found.tool.gaps} if found else set()
        if not own and (table := pivot(cells, names, found)):
            return table

        index = (schema.pandas_metadata or {}).get("index_columns", [])
        texts = [at for at, numeric in enumerate(cells.numeric) if not numeric]
        labels = [at for at, name in enumerate(schema.names) if name in index]
        labels += [0] if names and names_labels(names[0]) and names_annotation(names[0]) else []
        layout = Layout("parquet", names, found=found, labelled=False)
        layout.id_column = next(iter(labels + texts), None)
        words = zip(texts, cells.texts(texts, np.arange(min(count, 100))), strict=True)
        layout.others = {*labels, *(at for at, some in words if not mostly_numbers(some))}
        if "annotations" in own:
            layout.data = [
                at for at, name in enumerate(schema.names) if name not in own["annotations"]
            ]
        for name, facts in own.get("samples", []):
            layout.sample_rows.append((name, [facts.get(each, "") for each in schema.names]))
        table = read_body(cells, layout)

        # A table of text gets its labels first and its samples last.
        notes = table.annotations
        genes = tuple(replace(note, place=0) for note in notes.genes)
        id_name = "" if "__index_level" in notes.id_name else notes.id_name
        if isinstance(ids := table.genes, range):  # pandas keeps a range in the metadata alone.
            entry = next((each for each in index if isinstance(each, dict)), {})
            stored = range(entry.get("start", 0), entry.get("stop", 0), entry.get("step", 1))
            ids, id_name = (stored, entry["name"] or "") if len(stored) == len(ids) else (ids, "")
        notes = replace(notes, genes=genes, id_name=id_name, id_place=0, margins=None)
        single = {
            name for name, kind in zip(names, schema.types, strict=True) if str(kind) == "float"
        }
        values = table.values.astype("f4" if single >= {*table.samples} else "f8", copy=False)
        return replace(table, values=values, genes=ids, annotations=notes)


class _Cells:
    """Each column is read when it is first asked for. Text stays dictionary-coded."""

    point = "."

    def __init__(self, file: File) -> None:
        parquet, self.arrow = require(*EXTRA), require("pyarrow", "parquet")
        source, types = self.arrow.py_buffer(unpadded(file.content)), self.arrow.types
        schema = parquet.read_schema(self.arrow.BufferReader(source))
        tests = types.is_floating, types.is_integer, types.is_decimal, types.is_null
        self.numeric = [any(test(kind) for test in tests) for kind in schema.types]
        coded = [field.name for field in schema if "string" in str(field.type)[:12]]
        self.file = parquet.ParquetFile(self.arrow.BufferReader(source), read_dictionary=coded)
        self.names, self.options, self.threaded = schema.names, file.options, file.run.threads > 1
        self.gaps = {mark.lower() for mark in (*file.options.gap_marks(), "")}
        self.rows: Indexes | None = None
        self.columns: dict[int, Any] = {}

    def __len__(self) -> int:
        return self.file.metadata.num_rows if self.rows is None else len(self.rows)

    def place(self, row: int) -> str:
        return f"row {1 + (row if self.rows is None else self.rows[row])}"

    def drop(self, rows: Indexes) -> None:
        self.rows = np.delete(np.arange(len(self)) if self.rows is None else self.rows, rows)
        self.columns = {}

    def _read(self, columns: Sequence[int]) -> list[Any]:
        if absent := [at for at in columns if at not in self.columns]:
            self.options.check_cells(len(self), len(absent) + len(self.columns))
            groups = list(map(self.file.metadata.row_group, range(self.file.num_row_groups)))
            texts = (each.column(at) for at in absent if not self.numeric[at] for each in groups)
            self.options.check_size(sum(each.total_uncompressed_size for each in texts), "its text")
            stored = self.file.read([self.names[at] for at in absent], use_threads=self.threaded)
            stored = stored if self.rows is None else stored.take(self.rows)
            for at in absent:
                column = stored[self.names[at]]
                self.columns[at] = column if self.numeric[at] else column.combine_chunks()
        return [self.columns[at] for at in columns]

    def _floats(self, column: Any) -> Floats:
        if hasattr(column, "indices"):
            if len(column.dictionary) > len(column):
                return np.array(list(map(self._number, column.to_pylist())))
            numbers = np.array([*map(self._number, column.dictionary.to_pylist()), np.nan])
            return numbers[column.indices.fill_null(-1).to_numpy()]
        cells = column.to_numpy(zero_copy_only=False)
        return cells if cells.dtype.kind in "fiu" else np.array(list(map(self._number, cells)))

    def _number(self, cell: Any) -> float:
        try:
            return np.nan if cell is None or str(cell).lower() in self.gaps else float(str(cell))
        except ValueError:
            return np.inf

    def sample(self) -> Doubles:
        """A small table is read whole, as it will be needed; of a report, few columns are."""
        if len(self) < _SAMPLE_ROWS**2 or len(self.columns) == len(self.names):
            columns = [each[:_SAMPLE_ROWS] for each in self._read(range(len(self.names)))]
        else:
            columns = next(self.file.iter_batches(_SAMPLE_ROWS, use_threads=self.threaded)).columns
        return np.array(list(map(self._floats, columns)), float).T

    def numbers(self, columns: Sequence[int]) -> tuple[Floats, Indexes]:
        found = list(map(self._floats, self._read(columns)))
        values = np.array(found, float_type(*(each.dtype for each in found))).reshape(-1, len(self))
        return values.T, np.flatnonzero(np.isinf(values).any(axis=0))

    def verbatim(self, columns: Sequence[int], rows: Indexes | None = None) -> list[list[Any]]:
        found = []
        for column in self._read(columns):
            column = column if rows is None else column.take(rows)
            if hasattr(column, "indices"):  # The file may hold a long text once for many rows.
                lengths = require("pyarrow.compute", "parquet").binary_length(column.dictionary)
                self.options.check_size(lengths.take(column.indices).sum().as_py() or 0, "its text")
                column = column.dictionary_decode()
            found.append(column.to_pylist())
        return found

    def texts(self, columns: Sequence[int], rows: Indexes | None = None) -> list[list[str]]:
        return list(map(as_texts, self.verbatim(columns, rows)))

    def keys(self, column: int) -> Indexes:
        (cells,) = self._read([column])
        if self.arrow.types.is_nested(cells.type):
            cells = self.arrow.array(self.texts([column])[0])
        coded = (cells.combine_chunks() if self.numeric[column] else cells).dictionary_encode()
        codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
        return codes.to_numpy().astype(np.intp)


def write(table: Table, out: Output) -> None:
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
    parquet.write_table(stored, out.file, use_dictionary=others)
