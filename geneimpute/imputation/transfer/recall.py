"""Recognise a training sample, so that it gets the fills that the fit gave it."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Mask

# A sample is looked up by so many genes, spread evenly, and then compared in full.
KEY_GENES = 64


@dataclass(frozen=True)
class Recall:
    filled: Floats
    gaps: Mask
    columns: dict[bytes, list[int]]

    @classmethod
    def of(cls, filled: Floats, gaps: Mask) -> "Recall":
        columns: dict[bytes, list[int]] = {}
        for column, key in enumerate(_keys(filled, gaps)):
            columns.setdefault(key, []).append(column)
        return cls(filled, gaps, columns)

    def find(self, values: Floats) -> list[tuple[int, int]]:
        """The columns of `values` that are training samples, each with its own in the cohort."""
        found = []
        for at, key in enumerate(_keys(values, None)):
            for column in self.columns.get(key, ()):
                observed = np.where(self.gaps[:, column], np.nan, self.filled[:, column])
                if np.array_equal(observed, values[:, at], equal_nan=True):
                    found.append((at, column))
                    break
        return found


def _keys(values: Floats, gaps: Mask | None) -> list[bytes]:
    genes = slice(None, None, len(values) // KEY_GENES + 1)
    lacking = np.isnan(values[genes]) if gaps is None else gaps[genes]
    # NaN has many spellings in bits.
    cells = np.where(lacking, np.inf, values[genes]).T.astype(np.float64, order="C")
    return cells.view(f"V{cells[0].nbytes}").ravel().tolist()
