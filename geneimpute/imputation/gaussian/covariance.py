"""The normal's mean and covariance, full or low-rank, and the M step of EM for each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._kernels import linalg
from ...arrays import Doubles, Singles
from ...core.runtime import Runtime
from ...missingness.summaries import Additive
from .precision import Factor, Moments, Precision, inverse_factor, padded, padded_zeros, raised

# A full covariance costs time in the square of the columns. About here it has caught up with the
# highest rank, which with the partners is then as accurate.
MOST_FULL_COLUMNS, HIGHEST_RANK = 640, 256
# Among up to so many columns, a gene's gaps depend on each other enough to be solved directly.
FEW_COLUMNS = 128
# The spectrum is taken from at most so many columns.
SPECTRUM_COLUMNS = 96
# The relative rounding error of a variance that is summed in float32.
RESOLUTION = 3e-7
# A column's noise is estimated as if it had this many more cells of ordinary size.
NOISE_PRIOR = 20


def first_covariance(start: Additive, genes: int, run: Runtime) -> "Full | LowRank":
    """EM's starting point, which predicts a gap as its column's offset plus its gene's level."""
    m, shared = start.offsets.size, float(np.mean(start.levels**2))
    own = start.noise + 1e-6 * shared
    if m <= MOST_FULL_COLUMNS:
        return Full(start.offsets, (own * np.eye(m) + shared).astype(np.float32))
    basis = run.random(3).standard_normal((m, max(min(HIGHEST_RANK, genes // 2), 2)))
    basis[:, 0] = 1
    basis = _product(basis, inverse_factor(_cross(basis, basis, run), 0, run), run)
    strengths = np.append(m * shared / own, np.zeros(basis.shape[1] - 1))
    return LowRank(start.offsets, np.full(m, own), basis, strengths)


@dataclass(frozen=True)
class Full:
    """A full covariance, in the upper triangle of `matrix`. `weight` sums its genes' weights.

    A ridge is added to each variance, in median eigenvalues.
    """

    mean: Singles
    matrix: Singles
    weight: float = np.inf

    @cached_property
    def spectrum(self) -> Doubles:
        step = -(-self.mean.size // SPECTRUM_COLUMNS)
        some = self.matrix[::step, ::step].astype(np.float64)
        return np.linalg.eigvalsh(some, "U").clip(1e-14)

    def precision(self, ridge: float, run: Runtime) -> Precision:
        m, added = self.mean.size, ridge * float(self.spectrum[self.spectrum.size // 2])
        factor, transposed, whole = padded_zeros(m, m), padded_zeros(m, m), None
        for variances in raised(self.matrix.diagonal() + np.float32(added), RESOLUTION * m**0.5):
            diagonal = linalg.precision_factors(self.matrix, variances, factor, transposed, run.isa)
            if diagonal is not None:
                break
        assert diagonal is not None
        if m <= FEW_COLUMNS:
            whole = linalg.product(factor[:, :m].copy(), transposed, run.threads, run.isa)
        # The fitted rows' mean squared Mahalanobis distance: m, less what the ridge takes off.
        distance = max(m - float((variances - self.matrix.diagonal()) @ diagonal), 1e-3)
        return Precision(
            padded(self.mean),
            Factor(factor, m, np.arange(m, dtype=np.int32)),
            transposed,
            None,
            whole,
            None,
            diagonal,
            variances,
            _inflation(self.spectrum + added, diagonal),
            padded(np.full(m, 1 / self.weight)),
            distance / m / max(1 - distance / self.weight, 0.2),
        )

    def refitted(self, moments: Moments) -> "Full":
        matrix = np.outer(-moments.shift, moments.shift)
        matrix += moments.products
        if len(moments.uncertainty) > 1:
            matrix += moments.uncertainty[1:]
        matrix.flat[:: len(matrix) + 1] += moments.uncertainty[0]
        return Full(self.mean + moments.shift, matrix, moments.weight)


@dataclass(frozen=True)
class LowRank:
    """In units of each column's noise, the covariance is V diag(strengths) V' + I.

    V, the `basis`, is orthonormal. A ridge is added to the noise, in multiples of it.
    """

    mean: Singles
    noise: Doubles
    basis: Doubles
    strengths: Doubles
    weight: float = np.inf

    @cached_property
    def loadings(self) -> Doubles:
        return self.basis * np.sqrt(self.strengths) * np.sqrt(self.noise)[:, None]

    @cached_property
    def spectrum(self) -> Doubles:
        step = -(-self.mean.size // SPECTRUM_COLUMNS)
        some = self.loadings[::step]
        return np.linalg.eigvalsh(some @ some.T + np.diag(self.noise[::step])).clip(1e-14)

    def _shares(self, ridge: float) -> Doubles:
        """What each factor takes from the precision. A floor keeps the weak ones' scores alive."""
        return 1 / (1 + (1 + ridge) / self.strengths.clip(1e-3))

    def precision(self, ridge: float, run: Runtime) -> Precision:
        shares, noise = self._shares(ridge), (1 + ridge) * self.noise
        factor = (self.basis * np.sqrt(shares)).astype(np.float32)
        factor /= np.sqrt(noise, dtype=np.float32)[:, None]
        diagonal = np.maximum(1 / noise - np.einsum("ij,ij->i", factor, factor), 1e-4 / noise)
        distance = 1 - ridge * float(self.noise @ diagonal) / noise.size
        return Precision(
            padded(self.mean),
            Factor(padded(factor), shares.size),
            padded(factor.T),
            padded(1 / noise),
            None,
            ((1 - np.sqrt(1 - shares)) / shares).astype(np.float32),
            diagonal.astype(np.float32),
            (noise + np.einsum("ij,ij->i", self.loadings, self.loadings)).astype(np.float32),
            _inflation(self.spectrum + ridge * self.noise.mean(), diagonal),
            padded((1 + ridge) / self.strengths.clip(1e-3) / self.weight),
            distance / max(1 - shares.sum() / self.weight, 0.2),
        )

    def refitted(self, moments: Moments, genes: int, run: Runtime, ridge: float) -> "LowRank":
        """One step of subspace iteration. With C the covariance, `image` is C V."""
        (m, rank), sd = self.basis.shape, np.sqrt(self.noise)
        shift, lacking = moments.shift / sd, moments.uncertainty[0] / self.noise
        variances = np.maximum(moments.squares / self.noise - shift**2, 0) + lacking
        image = moments.products * np.sqrt((1 + ridge) / self._shares(ridge)) / sd[:, None]
        image += (lacking + RESOLUTION * variances.mean() + 1e-12)[:, None] * self.basis
        image -= np.outer(shift, shift @ self.basis)
        # Nystrom's approximation, C V (V'C V)^-1 V'C = loadings loadings', gains half a step.
        loadings = _product(image, inverse_factor(_cross(self.basis, image, run), 1e-7, run), run)
        left = np.maximum(variances - np.einsum("ij,ij->i", loadings, loadings), 0)
        bulk = max(left.sum() / (m - rank), 10 * RESOLUTION * variances.mean()) + 1e-30
        changes = np.ones(m)
        if self.strengths[1:].any():
            # The basis hides a column's noise as far as it spans that column.
            spanned = np.einsum("ij,ij->i", self.basis, self.basis)
            changes = (genes * (left / bulk + spanned) + NOISE_PRIOR) / (genes + NOISE_PRIOR)
            changes = (changes / changes.mean()).clip(0.1, 10)
        noise = np.maximum(self.noise * changes * bulk, 1e-14)
        loadings *= np.sqrt(self.noise / noise)[:, None]
        squares, rotation = np.linalg.eigh(_cross(loadings, loadings, run))
        squares = np.maximum(squares[::-1], 1e-14 * squares[-1] + 1e-300)
        basis = _product(loadings, rotation[:, ::-1] / np.sqrt(squares), run)
        strengths = np.maximum(squares - 1, 1e-9)
        return LowRank(self.mean + moments.shift, noise, basis, strengths, moments.weight)

    def pruned(self, genes: float) -> "LowRank":
        """Without the factors that noise alone would give so many genes (Marchenko and Pastur)."""
        edge = 2 * np.sqrt(self.mean.size / genes)
        # The kernels work on 16 at a time.
        rank = np.count_nonzero(self.strengths > edge) // 16 * 16 + 16
        return replace(self, basis=self.basis[:, :rank].copy(), strengths=self.strengths[:rank])


def _product(a: Doubles, b: Doubles, run: Runtime) -> Doubles:
    return linalg.product(a, np.ascontiguousarray(b), run.threads, run.isa)


def _cross(a: Doubles, b: Doubles, run: Runtime) -> Doubles:
    """a'b, which must be symmetric."""
    return linalg.cross(a, b, run.threads, run.isa, True)


def _inflation(spectrum: Doubles, diagonal: Doubles | Singles) -> Singles:
    """By count of known cells in random places: a gap's variance, over that of a lone gap.

    With k such that the sum of v / (v + k) over the spectrum is the count c, it is k c / (m - c).
    Past nine tenths of the spectrum's columns, it falls as a power of the count.
    """
    m, lone = diagonal.size, diagonal.size / float(diagonal.sum())
    ridges = 100 * spectrum[-1] * (1e-4 * spectrum[0] / spectrum[-1]) ** (np.arange(24) / 23)
    counts = (spectrum / (spectrum + ridges[:, None])).sum(axis=1)
    variances = ridges * counts / (spectrum.size - counts)
    kept = counts < min(m - 1, 0.9 * spectrum.size)
    known, logs = np.append(counts[kept], m - 1), np.log(np.append(variances[kept], lone) / lone)
    return np.exp(np.interp(np.log1p(np.arange(m + 1)), np.log1p(known), logs).clip(0), dtype="f")
