"""Ways to make a matrix non-negative, learned from one set of samples and applied to any."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Mask
from ..core.matrix import Matrix
from ..core.model_file import storable
from ..errors import InputError
from ..options import Option
from .sparse import SparseMatrix

NEGATIVES = Option("negatives", str, "refuse", choices=("refuse", "shift", "split", "exp2"))

_REMEDY = (
    "Negative values in data cannot be factorised. For log ratios, set negatives (--negatives) to "
    "'shift' (subtract each gene's minimum), 'split' (separate up from down) or 'exp2' (undo log2)"
)


def needing_dense(rule: str) -> str | None:
    """The rule, in words, if it cannot be applied to sparse data."""
    return None if NEGATIVES.check(rule) == "refuse" else f"negatives='{rule}'"


@storable("NonNegative")
@dataclass(frozen=True)
class NonNegative:
    """`floors` holds each gene's lowest training value, for the rule `shift`."""

    rule: str
    floors: Floats | None = None

    @classmethod
    def learn(cls, rule: str, values: Floats) -> "NonNegative":
        rule = NEGATIVES.check(rule)
        return cls(rule, np.nan_to_num(np.fmin.reduce(values, axis=1)) if rule == "shift" else None)

    def apply(self, matrix: Matrix) -> Floats:
        """Gaps stay gaps. `split` gives the positive parts, and under them the negative parts."""
        values = matrix.values
        if isinstance(matrix, SparseMatrix):
            if (stored := matrix.values.data).min(initial=0) < 0:
                place = int((stored < 0).argmax())
                raise InputError(f"{matrix.stored_cell(place)} is {stored[place]:g}: {_REMEDY}")
            return values
        if self.rule == "split":
            return np.maximum(np.vstack([values, -values]), 0)
        if self.floors is not None:
            _refuse(matrix, np.abs(values) > np.finfo(values.dtype).max / 2, "rescale the matrix")
            return np.maximum(values - self.floors[:, None], 0)
        if self.rule == "exp2":
            too_high = values >= np.finfo(values.dtype).maxexp
            _refuse(matrix, too_high, "negatives='exp2' is for values on a log2 scale")
            return np.exp2(values)
        if np.fmin.reduce(values, axis=None) < 0:
            _refuse(matrix, values < 0, _REMEDY)
        return values

    def undo(self, model: Floats) -> Floats:
        """A model of what `apply` gave, on the scale of what it was given."""
        if self.rule == "split":
            return np.subtract(*np.split(model, 2))
        if self.floors is not None:
            return model + self.floors[:, None]
        if self.rule == "exp2":
            with np.errstate(divide="ignore"):
                return np.log2(model)
        return model


def _refuse(matrix: Matrix, wrong: Mask, remedy: str) -> None:
    if wrong.any():
        row, column = divmod(int(wrong.argmax()), wrong.shape[1])
        raise InputError(f"{matrix.cell(row, column)} is {matrix.values[row, column]:g}: {remedy}")
