import numpy as np
from numpy.typing import NDArray

from ..arrays import Doubles, Indexes

_Codes = NDArray[np.int32]

def numbered(keys: Indexes, span: int = 0) -> tuple[_Codes, Indexes]: ...
def scatter(
    rows: _Codes, columns: _Codes, cells: Doubles, values: Doubles, zero_gives_way: bool
) -> int: ...
