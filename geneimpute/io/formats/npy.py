"""NumPy's .npy: the numbers alone."""

import numpy as np

from ...errors import InputError
from ..body import typed_table
from ..files import File, Output, damage_in
from ..table import Annotations, Table


def read(file: File) -> Table:
    with damage_in("an npy file"), file.open() as stream:
        major, _ = np.lib.format.read_magic(stream)
        shape, _, dtype = getattr(np.lib.format, f"read_array_header_{min(major, 2)}_0")(stream)
        if len(shape) != 2 or min(shape) < 1 or dtype.kind not in "fiub":
            raise InputError(
                f"the array has shape {shape} and type {dtype}, not a matrix of numbers"
            )
        file.options.check_cells(*shape)
        stream.seek(0)
        values = np.load(stream)
    genes, samples = map(range, shape)
    return typed_table(values, genes, samples, Annotations(format="npy"), file.options)


def write(table: Table, out: Output) -> None:
    # Not np.save, which neither writes to a pipe nor says that a disk is full.
    values = table.as_filed().values
    np.lib.format.write_array_header_1_0(out.file, np.lib.format.header_data_from_array_1_0(values))
    step = max((1 << 24) // values[0].nbytes, 1)
    for start in range(0, len(values), step):
        out.write(values[start : start + step].data.cast("B"))
