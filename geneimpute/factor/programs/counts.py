"""Take in counts, choose their variable genes, and express programmes in all genes and cells."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from ..._kernels.nmf import Columns
from ...arrays import Doubles, Indexes, highest
from ...core.codes import Missing
from ...core.intake import intake
from ...core.runtime import Runtime
from ...errors import InputError
from ..projection import least_squares, sparse_cross
from ..sparse import SparseMatrix, bands, keeping_sparse, sparse_matrix, with_values

PER_MILLION = 1e6
# The genes whose variation gives the floor that depth cannot lower, as in Kotliar et al.
ABUNDANT_GENES = 20


def checked_counts(X: Any, missing: Missing, layer: str | None, units: str | None) -> SparseMatrix:
    from scipy.sparse import csc_array

    matrix = intake(keeping_sparse(X, layer), units, missing)
    if not isinstance(matrix, SparseMatrix):
        sparse = sparse_matrix(csc_array(matrix.values), matrix.genes, matrix.samples)
        matrix = replace(sparse, known=matrix.known)
    data = matrix.values.data
    remedy = "give the raw counts, which an AnnData often keeps in a layer (`layer`)"
    if not 0 <= data.min(initial=0) <= data.max(initial=0) < np.inf:
        place = int((~np.isfinite(data) | (data < 0)).argmax())
        if np.isnan(data[place]):
            raise InputError(
                f"{matrix.stored_cell(place)} is a gap, and programmes need complete counts: drop "
                "such genes or cells, or use plain nmf, which leaves gaps out"
            )
        raise InputError(
            f"{matrix.stored_cell(place)} is {data[place]:g}, which is no count: {remedy}"
        )
    if matrix.units.is_log:
        raise InputError(
            f"the search for programmes needs counts, but these are logs ({matrix.units.reason}): "
            f"{remedy}. If they are counts all the same, set `units=counts`"
        )
    return matrix


def usages_of(cells: Any, spectra: Doubles, weights: Doubles, run: Runtime) -> Doubles:
    """Programmes x cells: the shares of the `spectra` that best fit the cells times `weights`.

    A cell's depth scales all its usages alike, so its counts serve in place of its CPM.
    """
    inverse = reciprocal(np.linalg.norm(spectra, axis=0))
    crossed = sparse_cross(cells, spectra * inverse * weights, run)
    usages = least_squares(spectra * inverse, crossed, None, run) * inverse[:, None]
    return usages * reciprocal(usages.sum(axis=0))


@dataclass(frozen=True)
class Counts:
    """Sparse genes x cells. `depth_scales` turns a cell's counts into counts per million (CPM)."""

    values: Any
    depth_scales: Doubles
    cpm_means: Doubles
    cpm_variances: Doubles
    count_sds: Doubles

    @classmethod
    def of(cls, values: Any) -> "Counts":
        genes, cells = values.shape
        scales, (means, variances) = np.zeros(cells), np.zeros((2, 2, genes))
        for part, band in bands(values):
            squared = with_values(band, band.data**2)
            scales[part] = PER_MILLION * reciprocal(band.sum(axis=0))
            # Of CPM, and then of counts.
            for row, weights in enumerate([scales[part], np.ones(band.shape[1])]):
                means[row] += band @ weights
                variances[row] += squared @ weights**2
        used = max(np.count_nonzero(scales), 1)
        means /= used
        variances /= used
        squares = means**2
        variances -= squares
        squares *= 1e-12
        variances[variances <= squares] = 0  # rounding, in a constant gene
        return cls(values, scales, means[0], variances[0], np.sqrt(variances[1]))

    def variable_genes(self, count: int) -> Indexes:
        """Those whose variance over mean (Fano factor) most exceeds the a^2 mean + b expected."""
        rows = np.flatnonzero((self.cpm_variances > 0) & (self.count_sds > 0))
        if len(rows) == 0:
            raise InputError("no gene varies from cell to cell, so there are no programmes")
        means = self.cpm_means[rows]
        fano = self.cpm_variances[rows] / means
        slope = (fano / means)[highest(means, ABUNDANT_GENES)].min()
        low, high = np.quantile([means, fano], [0.1, 0.9], axis=1, keepdims=True)
        usual = ((low < [means, fano]) & (high > [means, fano])).all(axis=0)
        expected = slope * means + np.median(fano[usual] if usual.any() else fano)
        return rows[np.sort(highest(fano / expected, count))]

    def weights(self, rows: Indexes) -> Doubles:
        """What brings those genes' CPM to an sd of 1."""
        return reciprocal(np.sqrt(self.cpm_variances[rows]))

    def scaled(self, rows: Indexes) -> Any:
        """Those genes' counts over their sds, in float32: restarts differ by far more than that."""
        part = self.values[rows]
        data = part.data / self.count_sds.astype(part.dtype)[rows][part.indices]
        return with_values(part, data.astype(np.float32, copy=False))

    def in_all_genes(self, usages: Doubles, run: Runtime) -> tuple[Doubles, Doubles]:
        """Two genes x programmes regressions on cells x programmes `usages`.

        They are of CPM on each cell's shares, non-negative, and of CPM's z-scores on the usages.
        """
        shares = usages * reciprocal(usages.sum(axis=1, keepdims=True))
        # (CPM - its means) @ U = CPM @ (U - its means), over the cells that have counts.
        centred = usages - usages.sum(axis=0) / max(np.count_nonzero(self.depth_scales), 1)
        weights = centred @ np.linalg.pinv(usages.T @ usages, hermitian=True)
        basis = np.hstack([shares, weights]) * self.depth_scales[:, None]
        on = run.threads, run.isa
        parts = (Columns(band, *on).times(basis[cells]) for cells, band in bands(self.values))
        on_shares, slopes = np.hsplit(reduce(iadd, parts), 2)
        spectra = least_squares(shares, on_shares, None, run).T
        return spectra, slopes * reciprocal(np.sqrt(self.cpm_variances))[:, None]


def reciprocal(values: Doubles) -> Doubles:
    """1 / values, and 0 for 0."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 0)
