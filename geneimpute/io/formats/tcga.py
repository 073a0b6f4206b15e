"""Two header rows, as in TCGA's files: the samples, then what was measured of each."""

import re

import numpy as np

from ...core.headings import QUANTITIES, plain_words
from ...errors import InputError, some_of
from ..options import ReadOptions
from ..text.grid import Grid
from ..text.layout import Layout

_CORNER = re.compile(r"(?:hybridization|sample|scan)[ ._]ref", re.IGNORECASE)
# In order of preference.
_MEASURES = (
    *("beta value", "normalized count", "raw count", "raw counts"),
    *("reads per million mirna mapped", "read count", "signal"),
)


def layout(grid: Grid, options: ReadOptions) -> Layout | None:
    if len(grid) < 3 or options.header is False or options.transpose:
        return None
    if re.search(r"\d\W*$", grid.line(1)[-3:]) and not _CORNER.fullmatch(grid.first_cell(0)):
        return None  # The usual case, settled quickly: the row ends in a number.
    width = int(grid.widths([1])[0])
    if width < 2 or not np.isinf(grid.parse([1], range(1, width), width).values).all():
        return None
    above, below = grid.row(0), grid.row(1)
    words = plain_words(below)
    kinds = list(dict.fromkeys(words[1:]))
    amounts = [kind for kind in kinds if QUANTITIES & set(kind.split())]
    repeats = len(set(above[1:]) - {""}) * len(kinds) == width - 1 >= 2 * len(kinds)
    if len(above) != width or not (_CORNER.fullmatch(above[0]) or (amounts and repeats)):
        return None
    # A merged cell names a sample once, over its first column.
    samples = above.copy()
    for at in range(1, width):
        samples[at] = samples[at] or samples[at - 1]
    names = [below[0], *map(" ".join, zip(samples[1:], below[1:], strict=True))]
    found = Layout("tcga", names, 2, id_column=0, head=[above, below], titles=samples)
    if options.columns:
        return found
    best = [kind for kind in _MEASURES if kind in kinds][:1] or amounts or kinds
    if len(best) > 1:
        offered = some_of([f"`columns='* {below[words.index(kind)]}'`" for kind in best])
        raise InputError(f"each sample has columns of {len(kinds)} kinds: pass one of {offered}")
    found.data = [at for at in range(1, width) if words[at] == best[0]]
    if len(kinds) > 1:
        found.remarks.append(f"of each sample's columns, '{below[found.data[0]]}' is the data")
    return found
