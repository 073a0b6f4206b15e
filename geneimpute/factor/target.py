"""The matrix that is factorised, in the forms that the solvers read. Each is made once."""

import math
from typing import Any

import numpy as np

from .._kernels import nmf as kernel
from ..arrays import Doubles, Floats
from ..core.runtime import Runtime
from ..errors import InputError, OptionError
from ..options import Option
from .sparse import is_sparse, stored, with_values

# Within these, no product or sum in the kernels can overflow or reach their floor, even in float32.
SAFE_MAGNITUDES = (2.0**-6, 2.0**24)
STRONGEST_ANCHOR = 0.1


class Target:
    """Non-negative genes x samples, NaN for gaps. `values` is the original over 2^exponent.

    It is an array, or the values of a SparseMatrix, which has no gaps.

    split: the rows are the genes' positive parts and then their negative parts.
    anchored: gaps are drawn toward their gene's mean, as `anchors` says.
    zero_samples: those that have values, and none above zero.
    squares: the sum of squares of sparse values, which the kernels' loss leaves out.
    """

    def __init__(
        self, values: Any, run: Runtime, split: bool = False, anchored: bool = True
    ) -> None:
        self.split, self.anchored, self.sparse = split, anchored, is_sparse(values)
        self._made: dict[str, Any] = {}
        highest = self._measure(values, run)
        if not highest > 0:
            raise InputError("every value is zero or missing, so there is nothing to factorise")
        self.values, self.exponent = values, 0
        if not SAFE_MAGNITUDES[0] <= highest <= SAFE_MAGNITUDES[1]:
            # Dividing by a power of two loses no bit.
            self.exponent = math.frexp(highest)[1]
            scaled = np.ldexp(stored(values), -self.exponent)
            self.values = with_values(values, scaled) if self.sparse else scaled
            self._measure(self.values, run)

    def _measure(self, values: Any, run: Runtime) -> float:
        """Note the gaps, the zero samples and the squares, and return the highest value."""
        if self.sparse:
            starts = values.indptr.astype(np.intp)
            highests, squares = kernel.column_sizes(values.data, starts, run.threads)
            self.has_gaps, self.zero_samples, self.squares = False, highests == 0, squares.sum()
            return highests.max(initial=0)
        self.has_gaps = bool(np.isnan(highest := values.max(initial=0)))
        # The first genes clear almost every sample, so the matrix is seldom read again.
        zero = self.zero_samples = ~(values[:16] > 0).any(axis=0)
        zero[zero] = np.fmax.reduce(values[:, zero], axis=0, initial=np.nan) == 0
        return np.fmax.reduce(values, axis=None) if self.has_gaps else highest

    @classmethod
    def if_any(cls, values: Any, run: Runtime) -> "Target | None":
        """None where no value is above zero, as in a part of a matrix."""
        try:
            return cls(values, run)
        except InputError:
            return None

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
        x: Floats | kernel.Columns
        if self.sparse:
            x, weights = kernel.Columns(self.values, run.threads, run.isa), None
        else:
            (x, weights), w = self._strips(len(h), run), w.astype(self.values.dtype)
        offset = self.squares if self.sparse and rule != "kl" else 0
        sweeps = kernel.Sweeps(rule, x, weights, w, h, run.threads, run.isa, offset)
        if rule == "hals":
            sweeps.set_passes(*self._passes(len(h)))
        return sweeps

    def _passes(self, rank: int) -> tuple[int, int]:
        """HALS's passes over W and over H: as many as are cheap beside the products reused."""
        genes, samples = self.values.shape
        if self.sparse:  # the kernel's W is the samples' factor
            affordable = self.values.nnz // rank
            return 1 + min(affordable // samples, 3), 1 + min(affordable // genes // 2, 3)
        cost = 12 if self.has_gaps else 3 * rank
        return 1 + min(samples // cost, 2), 1 + min(genes // cost // 4, 4)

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
