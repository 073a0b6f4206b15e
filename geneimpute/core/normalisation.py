"""Make samples comparable, each by itself, in a way that a model can repeat for new ones."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._kernels.cells import average_ranks
from ..arrays import Doubles, Floats
from ..errors import InputError
from .jobs import in_bands
from .matrix import Matrix
from .model_file import expect, expect_array, storable
from .runtime import Runtime
from .units import Units, log_counts

# Every sample is scaled to one depth, so that a zero has the same log in all. At this depth the
# logs are log2(counts per million + 1), which keeps the noise of faint genes down.
DEEPEST = 499_999
# The total of fewer genes tells of those genes, and not of the depth of sequencing.
FEWEST_GENES = 100
FAINT_COUNT = 10
DESCRIPTIONS = {
    "none": "taken as they are",
    "log_cpm": "turned into log2 counts per million",
    "log2": "turned into log2",
    "ranks": "turned into ranks within each sample",
}


@storable("Normalisation")
@dataclass(frozen=True, eq=False)
class Normalisation:
    """`name` is a key of DESCRIPTIONS.

    level: the common depth of 'log_cpm', what 'log2' adds first, or the lowest of the 'ranks'.
    shares: each gene's usual share of the counts, which allows for genes that a sample lacks.
    """

    name: str = "none"
    units: Units | None = None
    level: float = 0.0
    shares: Doubles | None = None

    @classmethod
    def learn(cls, matrix: Matrix, how: str = "auto") -> "Normalisation":
        """`how`: 'auto' logs counts, 'log' logs linear values too, or 'ranks', or 'none'."""
        known, values = matrix.units, matrix.values
        if how == "ranks":
            # Ties at the bottom, such as zeros, are more in some samples than in others.
            tied = (values == np.fmin.reduce(values, axis=0)).sum(axis=0)
            return cls("ranks", known, float(np.max(tied / (values == values).sum(axis=0).clip(1))))
        if how == "log":
            known.certain()
        elif how == "auto" and len(values) >= FEWEST_GENES:
            known.certain("counts")
        if how != "none" and has_depths(matrix):
            means = _gene_means(values)
            depth = min(float(means.sum()), DEEPEST)
            return cls("log_cpm", known, depth, means / (means.sum() or 1))
        if how == "log" and known.is_amount:
            return cls("log2", known, float(matrix.extremes.lowest == 0))
        return cls("none", known)

    def check(self, genes: int) -> None:
        """Of one that a model file held."""
        expect(self.name in DESCRIPTIONS and np.isfinite(self.level), "the normalisation")
        if self.shares is not None or self.name == "log_cpm":
            expect_array(self.shares, "the genes' shares", (genes,), np.floating)

    def __str__(self) -> str:
        changed = f" They were {DESCRIPTIONS[self.name]}." * (self.name != "none")
        return f"{self.units or ''}{changed}".strip()

    def to_dict(self) -> dict[str, Any]:
        return {"units": self.units and self.units.to_dict(), "normalisation": self.name}

    def apply(self, matrix: Matrix, run: Runtime) -> Matrix:
        """To samples that have the training matrix's genes. Gaps stay gaps."""
        if self.name == "none":
            return matrix
        values = matrix.values
        if self.name != "ranks" and matrix.extremes.lowest < 0:
            row, column = divmod(int(np.nanargmin(values)), values.shape[1])
            raise InputError(
                f"{matrix.cell(row, column)} is {values[row, column]:g}, which cannot be "
                f"{DESCRIPTIONS[self.name]}: give values that are not yet logged or centred"
            )
        result = np.empty_like(values)
        in_bands(partial(self._fill, values, result), values.T.shape, run)
        return replace(matrix, values=result)

    def without_faint_genes(self, matrix: Matrix, run: Runtime) -> Floats:
        """`apply`, with gaps for genes of few counts, whose equal values would pass for a pattern.

        Those are the genes under FAINT_COUNT on average or, in shallow data, under the mean gene.
        """
        values = self.apply(matrix, run).values
        if self.shares is not None:
            means = _gene_means(matrix.values)
            values[means < min(FAINT_COUNT, means.mean())] = np.nan
        return values

    def _fill(self, values: Floats, result: Floats, band: slice) -> None:
        # With a row for each sample, its sums are the same alone as in any batch.
        samples = np.array(values[:, band].T, np.float64, order="C")
        seen = ~np.isnan(samples)
        if self.shares is not None:
            depths = np.nansum(samples, axis=1) / (seen * self.shares).sum(axis=1).clip(1e-300)
            samples *= self.level / np.where(depths > 0, depths, 1)[:, None]
            samples = log_counts(samples, np.array(self.level))
        elif self.name == "ranks":
            ranks = average_ranks(samples)
            samples = np.maximum(ranks / seen.sum(axis=1, keepdims=True).clip(1), self.level)
        else:
            samples = np.log2(np.maximum(samples + self.level, np.finfo(np.float32).tiny))
        result[:, band] = samples.T


def has_depths(matrix: Matrix) -> bool:
    """Whether these are counts whose totals tell the depth of sequencing."""
    enough = matrix.units.is_stated or matrix.values.shape[0] >= FEWEST_GENES
    return matrix.units.name == "counts" and enough


def _gene_means(values: Floats) -> Doubles:
    if np.isnan(means := values.mean(axis=1, dtype=float)).any():
        return np.nansum(values, axis=1, dtype=float) / (values == values).sum(axis=1).clip(1)
    return means


AS_GIVEN = Normalisation()
