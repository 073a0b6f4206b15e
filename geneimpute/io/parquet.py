"""Parquet: a column for the labels, for each annotation and for each sample.

The schema's metadata says which is which, and holds the sample annotations, under a versioned key.
"""

import json
from typing import IO

import numpy as np

from ..containers import mostly_numbers
from ..errors import InputError, require
from ..headings import names_annotation, names_labels
from ..matrix import as_floats
from ..runtime import Runtime
from .content import Bytes, unpadded
from .options import ReadOptions, chosen_columns
from .table import Annotation, Annotations, Table, distinct
from .text_writing import as_texts
from .typed import damage_in

EXTRA = "pyarrow.parquet", "parquet"
_KEY, _VERSION = b"geneimpute", 1


def read(content: Bytes, options: ReadOptions, run: Runtime) -> Table:
    parquet, arrow = require(*EXTRA), require("pyarrow", "parquet")
    with damage_in("a Parquet file"):
        file = parquet.ParquetFile(arrow.BufferReader(arrow.py_buffer(unpadded(content))))
        options.check_cells(file.metadata.num_rows, file.metadata.num_columns)
        stored = file.read(use_threads=run.threads > 1)
        own = json.loads((stored.schema.metadata or {}).get(_KEY, "{}"))
        index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
    if own.get("version", _VERSION) > _VERSION:
        raise InputError("a later release of geneimpute wrote this file: upgrade to read it")
    names = stored.column_names
    chosen = chosen_columns(options, names)
    kinds = (arrow.types.is_floating, arrow.types.is_integer, arrow.types.is_decimal)
    numeric = [
        arrow.types.is_null(kind) or any(test(kind) for test in kinds)
        for kind in stored.schema.types
    ]
    id_column = chosen.id_column
    if not options.id_column:
        labels = [at for at, name in enumerate(names) if name in index]
        labels += [0] if names and names_labels(names[0]) and names_annotation(names[0]) else []
        labels += [at for at in range(len(names)) if not numeric[at]]
        id_column = labels[0] if labels else None

    def is_data(at: int) -> bool:
        if at == id_column or at in chosen.annotations:
            return False
        if chosen.data is not None:
            return at in chosen.data
        if "annotations" in own:
            return names[at] not in own["annotations"]
        if names[at] in index or names_annotation(names[at]):
            return False
        return numeric[at] or mostly_numbers(stored[at][:100].to_pylist())

    data = [at for at in range(len(names)) if is_data(at)]
    if not data or not stored.num_rows:
        raise InputError("the table has no rows, or no column of numbers")
    genes = range(stored.num_rows) if id_column is None else as_texts(stored[id_column].to_pylist())
    samples = [own.get("renamed", {}).get(names[at], names[at]) for at in data]
    single = all(stored.schema.types[at] == arrow.float32() for at in data)
    by_sample = np.empty((len(data), len(genes)), np.float32 if single else np.float64)
    gaps = {mark.lower() for mark in options.gap_marks()} | {""}
    for row, at in enumerate(data):
        cells = stored[at].to_numpy()
        if not numeric[at]:
            cells = np.array(
                [None if str(cell).lower() in gaps else cell for cell in cells], object
            )
        by_sample[row] = as_floats(cells[:, None], genes, samples[row : row + 1])[:, 0]

    others = sorted(set(range(len(names))) - {*data, id_column})
    id_name = "" if id_column is None or "__index_level" in names[id_column] else names[id_column]
    notes = Annotations(
        tuple(Annotation(names[at], stored[at].to_pylist()) for at in others),
        tuple(
            Annotation(name, [cells.get(names[at], "") for at in data])
            for name, cells in own.get("samples", [])
        ),
        id_name,
        format="parquet",
    )
    return Table(np.ascontiguousarray(by_sample.T), genes, samples, annotations=notes)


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
