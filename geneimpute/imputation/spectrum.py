"""The unit of the local methods' ridges."""

import numpy as np

from ..arrays import Doubles

SPECTRUM_SAMPLE = (2000, 200)


def typical_variance(filled: Doubles) -> float:
    """The median variance along the principal axes: a unit for ridges that ignores the signal."""
    rows, columns = (
        1 + (size - 1) // most for size, most in zip(filled.shape, SPECTRUM_SAMPLE, strict=True)
    )
    sample = filled[::rows, ::columns]
    sample = sample - sample.mean(axis=0)
    squares = np.linalg.eigvalsh(sample.T @ sample)[::-1][: len(sample) - 1]
    median = (squares[len(squares) // 2] + squares[(len(squares) - 1) // 2]) / 2
    return max(float(median), 0.0) / max(sample.shape)
