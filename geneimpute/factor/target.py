"""The matrix that is factorised, in the forms that the solvers read. Each is made once."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from .._kernels import nmf as kernel
from ..arrays import Doubles, Floats, Mask
from ..core.runtime import Runtime
from ..errors import InputError, OptionError
from ..options import Option
from .sparse import is_sparse, sum_of_squares, with_values

# Within these, no product or sum in the kernels can overflow or reach their floor, even in float32.
SAFE_MAGNITUDES = (2.0**-6, 2.0**24)
STRONGEST_ANCHOR = 0.1


def scaled_safely(values: Any, highest: float) -> tuple[Any, int]:
    """The values over 2^exponent, which loses no bit, and the exponent: usually 0, with no copy."""
    if SAFE_MAGNITUDES[0] <= highest <= SAFE_MAGNITUDES[1]:
        return values, 0
    exponent = math.frexp(highest)[1]
    if is_sparse(values):
        return with_values(values, np.ldexp(values.data, -exponent)), exponent
    return np.ldexp(values, -exponent), exponent


class Target:
    """Non-negative genes x samples, NaN for gaps. `values` is the original over 2^exponent.

    It is an array, or the values of a SparseMatrix, which has no gaps.
    """

    def __init__(self, values: Any, anchored: bool = True) -> None:
        self.anchored, self.sparse = anchored, is_sparse(values)
        highest = (values.data if self.sparse else values).max(initial=0)
        self.has_gaps = bool(np.isnan(highest))
        if self.has_gaps:
            highest = np.fmax.reduce(values, axis=None)
        if not highest > 0:
            raise InputError("every value is zero or missing, so there is nothing to factorise")
        self.values, self.exponent = scaled_safely(values, float(highest))
        self._made: dict[Any, Any] = {}

    @classmethod
    def if_any(cls, values: Any) -> "Target | None":
        """None where no value is above zero, as in a part of a matrix."""
        try:
            return cls(values)
        except InputError:
            return None

    @cached_property
    def zero_samples(self) -> Mask:
        """Those that have values, and none above zero."""
        if not self.sparse:
            # The first genes clear almost every sample, so the matrix is seldom read.
            zero = ~(self.values[:16] > 0).any(axis=0)
            zero[zero] = np.fmax.reduce(self.values[:, zero], axis=0) == 0
            return zero
        starts = self.values.indptr
        zero = np.diff(starts) == 0
        zero[~zero] = np.maximum.reduceat(self.values.data, starts[:-1][~zero]) == 0
        return zero

    def __getstate__(self) -> dict[str, Any]:
        """The strips are cheap to remake, and would lose their alignment and spare rows."""
        return self.__dict__ | {"_made": {}}

    def check_rank(self, rank: int, option: str = "rank") -> int:
        rank, (genes, samples) = Option(option, int, minimum=1).check(rank), self.values.shape
        if rank > min(genes, samples):
            raise OptionError(
                option,
                f"must be at most {min(genes, samples)} for {genes} genes x {samples} samples, "
                f"not {rank}",
            )
        return rank

    def filled(self, run: Runtime) -> Floats:
        """With each gene's mean in its gaps: for starts and for distances between samples."""
        return self._with_means(run)[0] if self.has_gaps else self.values

    def sweeps(self, rule: str, w: Floats, h: Floats, run: Runtime) -> kernel.Sweeps:
        if self.sparse:
            if rule != "kl" and "squares" not in self._made:
                self._made["squares"] = sum_of_squares(self.values)
            columns = kernel.Columns(self.values, run.threads, run.isa)
            offset = 0 if rule == "kl" else self._made["squares"]
            return kernel.Sweeps(rule, columns, None, w, h, run.threads, run.isa, offset)
        x, weights = self._strips(len(h), run)
        return kernel.Sweeps(rule, x, weights, w.astype(x.dtype), h, run.threads, run.isa)

    def _strips(self, rank: int, run: Runtime) -> tuple[Floats, Floats | None]:
        rank = rank if self.has_gaps else 0
        made = self._made.get("strips")
        if made is None or made[0] != rank:
            x, weights = kernel.to_strips(self.values, run.threads), None
            if self.has_gaps:
                _, means, counts = self._with_means(run)
                weights = kernel.weigh_gaps(x, means, self.anchors(rank, counts), run.threads)
            made = self._made["strips"] = rank, x, weights
        return made[1], made[2]

    def anchors(self, rank: int, counts: Doubles) -> Doubles:
        """The weight with which a gene's gaps are drawn to its mean, beside 1 for an observed cell.

        A gene with about as few values as loadings could otherwise fit them with huge loadings.
        With eight times as many values, the weight is 0.00002.
        """
        return self.anchored * STRONGEST_ANCHOR * np.minimum(rank / np.maximum(counts, 1), 1) ** 4

    def _with_means(self, run: Runtime) -> tuple[Floats, Doubles, Doubles]:
        if "means" not in self._made:
            self._made["means"] = kernel.with_row_means(self.values, run.threads)
        return self._made["means"]
