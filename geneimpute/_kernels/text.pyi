import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Floats, Indexes

_Bytes = NDArray[np.uint8]
_Lines = NDArray[np.int64]
_Slots = NDArray[np.int32]

PADDING: int

def lines(text: _Bytes, start: int, stop: int, isa: int) -> tuple[_Lines, int]: ...
def widths(text: _Bytes, rows: _Lines, separator: int, isa: int) -> Indexes: ...
def parse(
    text: _Bytes,
    rows: _Lines,
    separator: int,
    point: int,
    marks: bytes,
    slots: _Slots,
    values: Doubles,
    counts: Indexes,
    faults: Indexes,
    threads: int,
    isa: int,
) -> None: ...
def strings(
    text: _Bytes, rows: _Lines, separator: int, slots: _Slots, strip: bool, isa: int
) -> list[list[str]]: ...
def hashes(
    text: _Bytes, rows: _Lines, separator: int, slots: _Slots, threads: int, isa: int
) -> Indexes: ...
def format_rows(
    values: Floats,
    pieces: _Bytes,
    ends: Indexes,
    cuts: Indexes,
    before: bytes,
    after: bytes,
    gap: bytes,
    isa: int,
) -> _Bytes: ...
