"""A normal in the form that the kernels take; csrc/precision.h describes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._kernels import conditional, linalg
from ...arrays import Doubles, Floats, Indexes, Singles, aligned_zeros
from ...core.runtime import Runtime
from .rows import Gaps, Rows

# A gene's own variance is estimated as if it had this many more cells of ordinary size.
SPREAD_PRIOR = 4.0
# So many cells are conditioned at a time: enough for every thread, and few enough for the cache.
BAND_CELLS, FEWEST_BAND_GENES = 1 << 20, 512

_F = TypeVar("_F", bound=Floats)


def padded_zeros(*shape: int) -> Singles:
    """Zeros with rows padded to an odd number of cache lines, which avoids cache conflicts."""
    return aligned_zeros((*shape[:-1], -(-shape[-1] // 64) * 64 + 16), np.float32)


def padded(values: Floats) -> Singles:
    result = padded_zeros(*values.shape)
    result[..., : values.shape[-1]] = values
    return result


def raised(diagonal: _F, jitter: float) -> Iterator[_F]:
    """Yield the diagonal plus a growing relative jitter, until a Cholesky factor exists."""
    floor = diagonal + 1e-6 * diagonal.mean() + 1e-14
    while True:
        yield diagonal + jitter * floor
        jitter *= 8


def inverse_factor(matrix: _F, jitter: float, run: Runtime) -> _F:
    """The upper triangular F with F F' = matrix^-1, once its diagonal is `raised`."""
    diagonals, factor = raised(matrix.diagonal().copy(), jitter), None
    while factor is None:
        np.fill_diagonal(matrix, next(diagonals))
        factor = linalg.inverse_factor(matrix, run.isa)
    return factor


@dataclass(frozen=True)
class Factor:
    cells: Singles
    rank: int
    starts: NDArray[np.int32] | None = None


@dataclass(frozen=True)
class Blocks:
    """Sets of columns that many genes lack whole, and the inverses that those genes share."""

    labels: NDArray[np.int32]
    sizes: NDArray[np.int32]
    factor: Factor
    variances: Singles


@dataclass(frozen=True)
class Moments:
    """The weighted sums of a step of EM, each over the total `weight`.

    shift: the change in the mean.
    products: of the rows with their scores or, if the covariance is full, with each other.
    squares: by column.
    uncertainty: what the gaps' covariances add. Row 0 is a diagonal, and any others a matrix.
    """

    weight: float
    shift: Singles
    products: Singles
    squares: Doubles
    uncertainty: Singles


@dataclass(frozen=True)
class Precision:
    """A normal, by its inverse covariance P. csrc/precision.h describes the fields.

    noise: the inverses of the noise variances, or None for a full covariance.
    roots: what whitens a low-rank normal's rows, as in csrc/pool.h.
    """

    mean: Singles
    factor: Factor
    transposed: Singles
    noise: Singles | None
    matrix: Singles | None
    roots: Singles | None
    diagonal: Singles
    variances: Singles
    inflation: Singles
    leverages: Singles
    usual_distance: float
    blocks: Blocks | None = None
    spread_prior: float = SPREAD_PRIOR

    def blocks_for(self, labels: Indexes, run: Runtime) -> Blocks:
        """`labels` numbers each column's block from 0, and is -1 outside them."""
        sizes, low_rank = np.bincount(labels[labels >= 0]), self.noise is not None
        rank = self.factor.rank if low_rank else int(sizes.max())
        factor, starts = np.zeros((labels.size, rank), np.float32), np.zeros(labels.size, np.int32)
        for block, size in enumerate(sizes.tolist()):
            columns = np.flatnonzero(labels == block)
            if self.noise is None:
                across = self.transposed.take(columns, axis=1)
                inner = linalg.cross(across, across, run.threads, run.isa, True).astype(np.float32)
                inverse = inverse_factor(inner, 1e-6, run)
                factor[columns, :size], starts[columns] = inverse, np.arange(size)
            else:
                # By Woodbury's identity, (D - F F')^-1 = D^-1 + G G'.
                own = self.factor.cells[columns, :rank].astype(np.float64)
                scaled = own / self.noise[columns, None]
                left = np.eye(rank) - linalg.cross(own, scaled, run.threads, run.isa, True)
                root = inverse_factor(left, 1e-6, run)
                factor[columns] = linalg.product(scaled, root, run.threads, run.isa)
        variances = np.einsum("ij,ij->i", factor, factor)
        if self.noise is not None:
            variances += 1 / self.noise[: labels.size]
        shared = Factor(padded(factor), rank, None if low_rank else starts)
        return Blocks(labels.astype(np.int32), sizes.astype(np.int32), shared, variances)

    def condition(self, rows: Rows, run: Runtime, rough: bool = False) -> int:
        """Give every gap its expected value. Returns the number of genes that did not settle."""
        genes = np.arange(len(rows.values))
        each = conditional.Pass(self, rows, genes.size, rough, run.threads, run.isa)
        for start, stop in run.quiet().slabs("", genes.size, self._band):
            each.run(genes[start:stop])
        return each.outcome()[1]

    def step(
        self, rows: Rows, genes: Indexes, stride: float, run: Runtime
    ) -> tuple[Moments, float]:
        """The E step over those genes, and the mean squared move of their fills, in variances.

        Each fill goes `stride` times the way to its expected value.
        """
        m, bands = self.diagonal.size, -(-genes.size // self._band)
        each = conditional.Pass(self, rows, genes.size, True, run.threads, run.isa)
        # Student-t degrees of freedom: enough to disarm outliers, yet cost clean data little.
        tail = max(40.0, 2.0 * m)
        each.gather(-(-genes.size // bands), stride, tail)
        for band in np.array_split(genes, bands):
            each.run(band)
        products, squares, uncertainty = each.sums()
        weight = products[-1, -1] + np.float32(1e-30)
        products /= weight
        moments = Moments(
            float(weight),
            products[:-1, -1],
            products[:-1, :-1],
            squares / weight,
            uncertainty / weight,
        )
        return moments, each.outcome()[0]

    def respond(
        self,
        gaps: Gaps,
        sites: Singles | None,
        genes: Indexes,
        pulls: Singles,
        run: Runtime,
        tolerance: float = 0.01,
    ) -> Singles:
        """Overwrite each column p of `pulls` with the moves in the fills, (P_uu + sites)^-1 p."""
        starts = gaps.starts(genes)
        conditional.respond(
            self, gaps, sites, genes, starts, pulls, tolerance, run.threads, run.isa
        )
        return pulls

    def random_pulls(self, count: int, rng: np.random.Generator, run: Runtime) -> Singles:
        """So many rows with covariance P. The moves that they cause have the gaps' covariance."""
        m, rank = self.diagonal.size, self.factor.rank
        draws = rng.standard_normal((count, m), np.float32)
        across = np.ascontiguousarray(self.transposed[:, :m])
        if self.noise is None or self.roots is None:
            return linalg.product(draws, across, run.threads, run.isa)
        sds = np.sqrt(self.noise[:m])
        factor = self.factor.cells[:m, :rank] * self.roots / sds[:, None]
        scores = linalg.product(draws, factor, run.threads, run.isa)
        return draws * sds - linalg.product(scores, across, run.threads, run.isa)

    @property
    def _band(self) -> int:
        return max(BAND_CELLS // self.mean.size, FEWEST_BAND_GENES)
