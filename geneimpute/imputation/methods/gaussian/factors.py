"""A normal whose covariance is low-rank plus diagonal; csrc/factors.h conditions on it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ...._kernels.factors import ESTIMATES, Projector
from ...._system.threads import single_threaded_blas
from ....arrays import Doubles, Indexes, Singles
from ....core.runtime import Runtime
from .covariance import SPREAD_PRIOR
from .rows import Conditional, Detection, Rows

# Cost grows with the rank. From 128 to 256 the error falls by up to 4%, and after that by little.
HIGHEST_RANK = 256
# Residuals are taken with at least this many times the noise. Cohorts of small modules are served
# best by about 2, and those of large ones by 20.
BLUNTNESS = 5.0
# The share of a gene's squared error that its solve may leave: while fitting, and for the fills.
# A block of gaps hides most of that error from the estimate, so the shares must be this small.
FIT_TOLERANCE, TOLERANCE = 2e-4, 2e-5
# A column's noise is estimated as if it had this many more cells of ordinary size.
NOISE_PRIOR = 20
# Up to twice EM's step cannot diverge. With under a tenth of the cells missing, it gains nothing.
LONGEST_STRIDE, LEAST_STRIDE_RATE = 2, 0.1
# Of the data's variance, what float32 products resolve; and the least sd, in central ranges.
RESOLUTION, LEAST_SD = 1e-6, 1e-7


@dataclass(frozen=True)
class Factors:
    """In units of each column's `sd`, the covariance is V diag(strengths) V' + I.

    V, the `basis`, is orthonormal, and its first column stands for a gene's level. Predictions take
    the noise to be 1 + `ridge` times as large.
    """

    mean: Doubles
    sd: Doubles
    basis: Singles
    strengths: Doubles
    ridge: float
    spread_prior: float = SPREAD_PRIOR

    @classmethod
    def of(
        cls, mean: Doubles, variances: tuple[float, float], genes: int, ranks: Indexes, run: Runtime
    ) -> "Factors":
        """Only the level counts so far. `variances` are its own and that of the cells about it."""
        m, (shared, own) = mean.size, variances
        rank = max(min(HIGHEST_RANK, m // 2, genes // 4), 2)
        basis = run.random(3).standard_normal((m, rank), np.float32)[ranks].astype(np.float64)
        basis[:, 0] = 1
        basis = basis @ _inverse_root(basis.T @ basis)
        strengths = np.append(m * shared / own, np.zeros(rank - 1))
        return cls(mean, np.full(m, own**0.5), basis.astype(np.float32), strengths, 0.0)

    def with_ridge(self, ridge: float) -> "Factors":
        return replace(self, ridge=ridge)

    @property
    def precisions(self) -> Doubles:
        """Of the scores, in units of the noise's."""
        return (1 + self.ridge) / np.maximum(self.strengths, 1e-3)

    def projector(
        self, detection: Detection | None, run: Runtime, tolerance: float = TOLERANCE
    ) -> Projector:
        bluntness = max(BLUNTNESS / (1 + self.ridge), 2)
        return Projector(self, bluntness, tolerance, detection, run.threads, run.isa)

    def condition(
        self, rows: Rows, detection: Detection | None, run: Runtime, noise: Doubles | None = None
    ) -> Conditional:
        """`noise` is scaled to each gap's sd: gaps are taken as independent given the factors."""
        return self._conditioned(rows, detection, run, Conditional.empty(rows, detection, noise))

    def condition_for_partners(
        self, rows: Rows, detection: Detection | None, run: Runtime, noise: Doubles | None
    ) -> tuple[Conditional, Singles, Singles]:
        """Also the residuals and, by gap, the corrections of csrc/factors.h."""
        posterior = Conditional.empty(rows, detection, noise)
        # The deviations are not needed, so the residuals take their place.
        residuals, posterior.deviations = posterior.deviations, np.empty((0, 0), np.float32)
        further = residuals, np.empty((rows.gaps.size, ESTIMATES), np.float32)
        return self._conditioned(rows, detection, run, posterior, *further), *further

    def _conditioned(
        self,
        rows: Rows,
        detection: Detection | None,
        run: Runtime,
        out: Conditional,
        *further: Singles,
    ) -> Conditional:
        self.projector(detection, run).condition(rows.singles, rows.first_gap, out, *further)
        if out.noise is not None:
            out.noise *= np.sqrt(out.variances)
        return out

    def step(
        self, bands: Iterable[Singles | Rows], detection: Detection | None, run: Runtime
    ) -> "Factors":
        """One pass of EM, and of subspace iteration with it. Under a limit, bands are `Rows`."""
        projector, (m, rank) = self.projector(detection, run, FIT_TOLERANCE), self.basis.shape
        by_gene, seen = [], np.zeros(m)
        for band in bands:
            if isinstance(band, Rows):
                assert detection is not None
                known = band.known_censoring(detection.dropout)
                by_gene.append(projector.add(band.singles, band.first_gap, known))
            else:
                by_gene.append(projector.add(band))
            cells = band.singles if isinstance(band, Rows) else band
            seen += np.add.reduce((cells == cells).view(np.uint8), dtype=np.int32)
        weights, levels, spreads = np.concatenate(by_gene, axis=1)
        total, genes = weights.sum() + 1e-300, weights.size
        level, noise = weights @ levels / total, weights @ spreads / total
        rate = 1 - seen.mean() / genes

        # With C the completed rows' covariance, `image` is C V and `variances` its diagonal.
        basis = self.basis[:, 1:].astype(np.float64)
        moments = projector.image[:, :rank] / total
        shift = moments[:, 0]
        image = moments[:, 1:] - np.outer(shift, shift @ basis)
        variances = np.maximum(projector.squares / total - shift**2, 0)
        # Fills lack their own variance: the noise, and the doubt about the scores.
        lacking = np.full(rank - 1, RESOLUTION * variances.sum() + 1e-12)
        if started := self.strengths[1:].any():
            doubt = 1 / (1 - rate + 1 / (self.strengths[1:] + 1e-3))
            lacking += noise * rate * (1 + rate * doubt + (1 - rate) * doubt.sum() / m)
        if started and rate > LEAST_STRIDE_RATE:
            # Fills pull toward the old basis, so the step away from it is lengthened to match.
            away = image - basis @ (basis.T @ image)
            away *= (genes / np.maximum(seen, genes / LONGEST_STRIDE) - 1)[:, None]
            image += away - basis @ (basis.T @ away)
        image += basis * lacking
        # Nystrom's approximation, C V (V'C V)^-1 V'C = loadings loadings', gains half a step.
        loadings = image @ _inverse_root(basis.T @ image)
        squares = basis**2
        left = np.maximum(variances + squares @ lacking - _row_squares(loadings), 0)
        bulk = left.sum() / (m - rank) + 1e-30
        changes = np.ones(m)
        if started:
            # Fills carry no noise, and the basis hides a column's as far as it spans that column.
            spanned = squares.sum(axis=1)
            observed = left * (genes * (1 - rate) / bulk) + NOISE_PRIOR * (1 - spanned)
            changes = observed / (seen + NOISE_PRIOR) + spanned
            changes = np.clip(changes / changes.mean(), 0.1, 10)
        noise = max(noise if started else bulk, 10 * RESOLUTION * variances.mean())
        sd = np.maximum(self.sd * np.sqrt(changes * noise), LEAST_SD)

        unit = 1 / sd / np.linalg.norm(1 / sd)
        loadings *= (self.sd / sd)[:, None]
        loadings -= np.outer(unit, unit @ loadings)
        eigenvalues, rotation = np.linalg.eigh(loadings.T @ loadings)
        eigenvalues = np.maximum(eigenvalues[::-1], 1e-14 * eigenvalues[-1] + 1e-300)
        directions = loadings @ (rotation[:, ::-1] / np.sqrt(eigenvalues))
        shared = weights @ (levels - level) ** 2 / total * np.mean((self.sd / sd) ** 2)
        return replace(
            self,
            mean=self.mean + self.sd * (shift + level * self.basis[:, 0]),
            sd=sd,
            basis=np.column_stack([unit, directions]).astype(np.float32),
            strengths=np.append(shared, np.maximum(eigenvalues - 1, 1e-9)),
        )

    def pruned(self, genes: float) -> "Factors":
        """Without the factors that noise alone would give so many genes (Marchenko and Pastur)."""
        edge = 2 * np.sqrt(self.mean.size / genes)
        # The kernel works on 16 at a time.
        rank = np.count_nonzero(self.strengths[1:] > edge) // 16 * 16 + 16
        return replace(self, basis=self.basis[:, :rank].copy(), strengths=self.strengths[:rank])


def _row_squares(values: Doubles) -> Doubles:
    return np.einsum("ij,ij->i", values, values)


def _inverse_root(gram: Doubles) -> Doubles:
    """The upper triangular W with W' gram W = I. Rounding may have left `gram` a little short."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    gram, jitter = (gram + gram.T) / 2, RESOLUTION * np.abs(gram).max() + 1e-30
    with single_threaded_blas():  # SciPy may have only now loaded its own
        while (factored := dpotrf(gram))[1] and jitter < np.inf:
            gram.flat[:: len(gram) + 1] += (jitter := 4 * jitter)
        return dtrtri(factored[0])[0]
