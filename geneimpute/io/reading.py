"""Read a matrix from a file."""

from dataclasses import dataclass
from typing import Any

from ..matrix import as_matrix
from ..options import checked_options, option
from .output import PathLike
from .table import Table


@dataclass(frozen=True)
class ReadOptions:
    transpose: bool = option(False, "The file has samples in rows.")


def read_table(path: PathLike, *, threads: int | None = None, **options: Any) -> Table:
    import pandas as pd

    settings = checked_options(ReadOptions, options, "read")
    separator = "," if ".csv" in str(path) else "\t"
    frame = pd.read_csv(path, sep=separator, index_col=0, float_precision="round_trip")
    frame = frame.T if settings.transpose else frame
    return Table(as_matrix(frame).values, list(map(str, frame.index)), list(frame.columns))


def read(path: PathLike, **options: Any) -> Any:
    """Read a file as a DataFrame with genes in rows."""
    return read_table(path, **options).to_frame()
