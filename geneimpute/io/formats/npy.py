"""NumPy's .npy: the numbers alone."""

import io
from math import prod
from typing import IO

import numpy as np

from ..._system.files import PathLike
from ...core.runtime import Runtime
from ...errors import InputError
from ..body import typed_table
from ..content import Bytes, damage_in, unpadded
from ..options import ReadOptions
from ..table import Annotation, Annotations, Table


def read(content: Bytes, path: PathLike, options: ReadOptions, run: Runtime) -> Table:
    head = io.BytesIO(unpadded(content)[: 1 << 16])
    with damage_in("an npy file"):
        major, _ = np.lib.format.read_magic(head)
        shape, by_column, dtype = getattr(np.lib.format, f"read_array_header_{min(major, 2)}_0")(
            head
        )
    if len(shape) != 2 or min(shape) < 1 or dtype.kind not in "fiub":
        raise InputError(f"the array has shape {shape} and type {dtype}, not a matrix of numbers")
    options.check_cells(*shape)
    data = unpadded(content)[head.tell() :]
    if len(data) < prod(shape) * dtype.itemsize:
        raise InputError(f"the file is cut off: it is too short for an array of shape {shape}")
    values = np.frombuffer(data, dtype, prod(shape)).reshape(shape, order="F" if by_column else "C")
    return typed_table(values, range(shape[0]), range(shape[1]), Annotations(format="npy"), options)


def lost(table: Table) -> tuple[Annotation, ...]:
    return table.annotations.genes + table.annotations.samples


def write(table: Table, file: IO[bytes], run: Runtime) -> None:
    values = table.as_filed().values
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(values))
    step = max((1 << 24) // values[0].nbytes, 1)
    for start in range(0, len(values), step):
        file.write(values[start : start + step].data.cast("B"))
