"""What a matrix's numbers are, and the logs of counts."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles, Floats
from ..options import Option
from .logs import looks_raw
from .matrix import Matrix
from .model_file import storable
from .scale import sorted_cells

UNITS = Option(
    "units",
    str,
    help="What the values are. By default the file's format says, or else the values.",
    optional=True,
    choices=("counts", "linear", "log2", "ln", "log10", "proportion"),
)


@storable("Units")
@dataclass(frozen=True)
class Units:
    """`name` is one of the choices of `UNITS`, and `reason` says how that is known."""

    name: str
    reason: str

    @classmethod
    def of(cls, matrix: Matrix, units: str | None) -> "Units":
        if (units := UNITS.check(units)) is not None:
            return cls(units, "as given")
        cells = sorted_cells(matrix.values)
        if cells.size and cells[0] >= 0 and cells[-1] <= 1:
            return cls("proportion", "the values lie from 0 to 1")
        if cells.size and cells[0] == 0 and not np.any(cells % 1):
            return cls("counts", "the values are whole numbers from 0 up")
        if looks_raw(matrix.values):
            return cls("linear", "the values are too large or too skewed for logs")
        return cls("log2", "assumed, since the values look like logs")


def log_counts(counts: Floats, depths: Doubles) -> Doubles:
    """Log2 counts per million, as voom takes them. `depths` are the samples' library sizes."""
    return np.log2((counts + 0.5) * (1e6 / (depths + 1)))
