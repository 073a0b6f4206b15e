"""Take in counts, choose their variable genes, and express programmes in all genes and cells."""

from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from .._kernels.nmf import Columns
from ..arrays import Doubles, Floats, Indexes, highest
from ..core.codes import Missing
from ..core.intake import intake
from ..core.matrix import Matrix
from ..core.runtime import Runtime
from ..errors import InputError
from .projection import crossed_with, least_squares
from .sparse import (
    each_band,
    is_sparse,
    keeping_sparse,
    refuse_cells,
    stored,
    with_rows,
    with_values,
)

PER_MILLION = 1e6
# The genes whose variation gives the floor that depth cannot lower, as in Kotliar et al.
ABUNDANT_GENES = 20


def checked_counts(
    X: Any, missing: Missing, layer: str | None, units: str | None, run: Runtime
) -> Matrix:
    """Dense or sparse, as it was given."""
    matrix = intake(keeping_sparse(X, layer, run.threads), units, missing)
    data = stored(matrix.values)
    remedy = "give the raw counts, which an AnnData often keeps in a layer (`layer`)"
    if not 0 <= data.min(initial=0) <= data.max(initial=0) < np.inf:
        no_gaps = (
            ", and programmes need complete counts: drop such genes or cells, or use plain nmf, "
            "which leaves gaps out"
        )
        refuse_cells(matrix, np.isnan(data), no_gaps)
        refuse_cells(matrix, np.isinf(data) | (data < 0), f", which is no count: {remedy}")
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
    crossed = crossed_with(cells, spectra * inverse * weights, run)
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
    def of(cls, values: Any, run: Runtime) -> "Counts":
        from scipy.sparse import csc_array

        def sums_of(band: Any, cells: slice, run: Runtime) -> Doubles:
            """Each gene's sums, and then its sums of squares, of CPM and of counts."""
            scales[cells] = PER_MILLION * reciprocal(band.sum(axis=0))
            weights = np.column_stack([scales[cells], np.ones(band.shape[1])])
            return np.array([band @ weights, with_values(band, band.data**2) @ weights**2])

        values = values if is_sparse(values) else csc_array(values)
        scales = np.zeros(values.shape[1])
        sums: Doubles = reduce(iadd, each_band(sums_of, values, run))
        means, squares = sums / max(int(np.count_nonzero(scales)), 1)
        variances = squares - means**2
        variances[variances <= 1e-12 * squares] = 0  # rounding, in a constant gene
        return cls(values, scales, means[:, 0], variances[:, 0], np.sqrt(variances[:, 1]))

    def variable_genes(self, count: int) -> Indexes:
        """Those whose variance over mean (Fano factor) most exceeds the a^2 mean + b expected."""
        rows = np.flatnonzero((self.cpm_variances > 0) & (self.count_sds > 0))
        if len(rows) == 0:
            raise InputError("no gene varies from cell to cell, so there are no programmes")
        means = self.cpm_means[rows]
        fano = self.cpm_variances[rows] / means
        slope = (fano / means)[highest(means, ABUNDANT_GENES)].min()
        both = np.array([means, fano])
        # Between the outer deciles. Sorting finds them sooner than np.quantile does.
        ordered, tenth = np.sort(both), (len(rows) - 1) // 10
        usual = ((ordered[:, [tenth]] < both) & (both < ordered[:, [-1 - tenth]])).all(axis=0)
        expected = slope * means + np.median(fano[usual] if usual.any() else fano)
        return rows[np.sort(highest(fano / expected, count))]

    def weights(self, rows: Indexes) -> Doubles:
        """What brings those genes' CPM to an sd of 1."""
        return reciprocal(np.sqrt(self.cpm_variances[rows]))

    def scaled(self, rows: Indexes) -> Any:
        """Those genes' counts over their sds, in float32: restarts differ by far more than that."""
        part = with_rows(self.values, rows)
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

        def of_band(band: Any, cells: slice, run: Runtime) -> Floats:
            return Columns(band, run.threads, run.isa).times(basis[cells])

        on_shares, slopes = np.hsplit(reduce(iadd, each_band(of_band, self.values, run)), 2)
        spectra = least_squares(shares, on_shares, None, run).T
        return spectra, slopes * reciprocal(np.sqrt(self.cpm_variances))[:, None]


def reciprocal(values: Doubles) -> Doubles:
    """1 / values, and 0 for 0."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 0)
