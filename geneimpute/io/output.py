"""The endings of outputs, their compression, and text, JSON and tables of results."""

import csv
import io
import json
import os
import struct
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._system.files import PathLike, atomic
from ..errors import InputError, require
from .formats.table import FOREIGN_ENDINGS, WRITTEN_AS
from .text.writing import disarmed

if TYPE_CHECKING:
    import pandas as pd

# Of the file beside a matrix that holds its sample annotations.
SAMPLES_ENDING = ".samples.tsv"

_PACKINGS = {".gz": "isal.isal_zlib", ".bz2": "bz2", ".xz": "lzma"}


def is_page(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith((".html", ".htm"))


def split_name(path: PathLike) -> tuple[str, str, str]:
    """'a/b.TSV.gz' as 'a/b', '.tsv' and '.gz'."""
    stem, packing = os.path.splitext(path)
    if packing.lower() not in _PACKINGS:
        return stem, packing.lower(), ""
    stem, ending = os.path.splitext(stem)
    return stem, ending.lower(), packing.lower()


class Packing:
    """Compression as a name asks for it. `block` runs on any thread, and `joined` in order.

    Digits gain little from the slower levels. A gzip file is one member, as R's gzcon needs.
    """

    def __init__(self, path: PathLike) -> None:
        self.ending = split_name(path)[2]
        self.library: Any = self.ending and import_module(_PACKINGS[self.ending])

    def block(self, data: Any) -> Any:
        if self.ending == ".gz":
            deflate = self.library.compressobj(1, wbits=-15)
            packed = deflate.compress(data) + deflate.flush(self.library.Z_SYNC_FLUSH)
            return packed, self.library.crc32(data), len(data)
        if self.ending == ".xz":
            return self.library.compress(data, preset=1)
        return self.library.compress(data) if self.ending else data

    def joined(self, blocks: Iterable[Any]) -> Iterator[Any]:
        if self.ending != ".gz":
            yield from blocks
            return
        check = size = 0
        yield b"\x1f\x8b\x08\0\0\0\0\0\x04\xff"  # RFC 1952: deflate, with no name or time
        for packed, own_check, length in blocks:
            check, size = self.library.crc32_combine(check, own_check, length), size + length
            yield packed
        yield b"\x03\0" + struct.pack("<II", check, size % 2**32)  # after an empty last block

    def whole(self, data: Any) -> Iterator[Any]:
        return self.joined([self.block(data)])


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as file:
        file.writelines(Packing(path).whole(text.encode()))


def write_json(path: PathLike, facts: Any) -> None:
    """NumPy values become plain ones, and NaN and infinity, which JSON lacks, become null."""
    plain = json.loads(
        json.dumps(facts, default=lambda value: value.tolist()), parse_constant=lambda name: None
    )
    write_text(path, json.dumps(plain, indent=2) + "\n")


def results_format(path: PathLike) -> str:
    """The format of a table of results, by its ending. Fails now if it cannot be written."""
    _, ending, packing = split_name(path)
    name = WRITTEN_AS.get(ending, "tsv")
    possible = ("tsv", "csv") if packing else ("tsv", "csv", "xlsx", "parquet")
    if ending in FOREIGN_ENDINGS or name not in possible:
        raise InputError(
            f"{os.fspath(path)}: a table of results cannot be written as {ending}{packing}; end "
            "the name in .tsv, .csv, .xlsx or .parquet"
        )
    if name == "parquet":
        require("pyarrow.parquet", "parquet")
    return name


def write_results(path: PathLike, table: "pd.DataFrame", gap: str | None = "NA") -> None:
    """With its index, if that has a name. `gap` stands for NaN, save in Parquet, which has null."""
    format, table = results_format(path), table.reset_index() if table.index.name else table
    if format == "parquet":
        # A column of Parquet has one type.
        kinds = {
            name: set(map(type, own.dropna())) for name, own in table.items() if own.dtype == object
        }
        mixed = [name for name, types in kinds.items() if str in types and len(types) > 1]
        with atomic(path) as file:
            table.astype(dict.fromkeys(mixed, "string")).to_parquet(file, index=False)
        return
    rows = [list(table), *table.astype(object).where(table.notna(), gap).to_numpy().tolist()]
    if format == "xlsx":
        with atomic(path) as file:
            import_module(".formats.xlsx", __package__).write_rows(rows, file)
        return
    if format == "csv":
        rows = [disarmed(["" if cell is None else str(cell) for cell in row]) for row in rows]
    text, separator = io.StringIO(), "," if format == "csv" else "\t"
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    write_text(path, text.getvalue())
