"""A normal with a full covariance: conditioning on it, and one step of its EM."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...._kernels import linalg
from ...._kernels.conditional import Conditioner
from ....arrays import Doubles
from ....core.runtime import Runtime
from .rows import Conditional, Detection, Rows

# A gene's own variance is estimated as if it had this many more cells of ordinary size.
SPREAD_PRIOR = 4.0
# Added to each variance, as a share of it, so that duplicate samples leave an inverse.
JITTER = 1e-7
# Going this far along EM's step halves the iterations on slow matrices.
LONG_STRIDE = 1.6
TILE = 48
MOST_PARTS = 32


@dataclass(frozen=True)
class Normal:
    """`precision` is the inverse of the covariance plus `ridge` times its median eigenvalue.

    `uncertainty` is the part of the covariance that the gaps' own variances make up.
    """

    mean: Doubles
    covariance: Doubles
    uncertainty: Doubles
    ridge: float
    isa: int
    spread_prior: float = SPREAD_PRIOR

    @classmethod
    def of(cls, mean: Doubles, covariance: Doubles, ridge: float, isa: int) -> "Normal":
        return cls(mean, covariance, np.zeros_like(covariance), ridge, isa)

    # These are cubic in the samples, and EM's last model is never asked for them.
    @cached_property
    def eigenvalues(self) -> Doubles:
        return np.maximum(np.linalg.eigvalsh(self.covariance), 1e-30)

    @cached_property
    def precision(self) -> Doubles:
        jitter = JITTER
        while (precision := linalg.inverse(self.regularised(jitter), self.isa)) is None:
            jitter *= 100
        return precision

    @cached_property
    def deflation(self) -> float:
        """The share of the model's variance that is the data's, not the ridge's."""
        if not self.ridge:
            return 1.0
        return float(np.mean(self.eigenvalues / (self.eigenvalues + self.ridge_variance)))

    @property
    def tail(self) -> float:
        """Student-t degrees of freedom: enough to disarm outliers, yet cost clean data little."""
        return max(20.0, 2.0 * self.mean.size)

    @property
    def ridge_variance(self) -> float:
        return self.ridge and self.ridge * float(self.eigenvalues[self.mean.size // 2])

    def regularised(self, jitter: float = JITTER) -> Doubles:
        variances = self.covariance.diagonal()
        floor = jitter * (variances + 1e-6 * variances.mean() + 1e-12)
        covariance = self.covariance.copy()
        covariance.flat[:: len(variances) + 1] += self.ridge_variance + floor
        return covariance

    def with_ridge(self, ridge: float) -> "Normal":
        other = replace(self, ridge=ridge)
        if "eigenvalues" in vars(self):
            vars(other)["eigenvalues"] = self.eigenvalues
        return other

    def condition(
        self, rows: Rows, detection: Detection | None, run: Runtime, noise: Doubles | None = None
    ) -> Conditional:
        """`noise`, standard normals by gap, is turned into deviations with their covariance."""
        return self._pass(rows, detection, run, noise, np.empty((0, 0)))

    def step(
        self, rows: Rows, detection: Detection | None, ridge: float, iteration: int, run: Runtime
    ) -> tuple[Conditional, "Normal"]:
        """The gaps under this normal, and the normal that fits them."""
        genes, m = rows.values.shape
        # The sums are split by the shape alone, so that the thread count cannot change them.
        parts = 2 ** int(np.log2(np.clip(genes / max(4 * m, 2 * TILE), 2, MOST_PARTS)))
        sums = np.zeros((parts, 2 * m * m + m + 1))
        posterior = self._pass(rows, detection, run, None, sums)
        total = sums.sum(axis=0)
        upper = np.arange(m)[:, None] <= np.arange(m)
        scatter, uncertainty = (
            np.where(upper, part, part.T) for part in total[: 2 * m * m].reshape(2, m, m)
        )
        shift = total[-m - 1 : -1] / total[-1]
        uncertainty /= genes
        if iteration == 0:
            # The crude start overstates the gaps' variances, which EM is slow to forget.
            roots = np.sqrt(np.bincount(rows.gap_columns, minlength=m) / genes)
            uncertainty *= np.outer(roots, roots)
        covariance = scatter / total[-1] - np.outer(shift, shift) + uncertainty
        if iteration > 1 and detection is None:
            farther = self.covariance + LONG_STRIDE * (covariance - self.covariance)
            with suppress(np.linalg.LinAlgError):
                np.linalg.cholesky(farther)
                covariance = farther
        prior = SPREAD_PRIOR if detection is None else self._fitted_spread_prior(rows, posterior)
        mean = self.mean + shift
        return posterior, Normal(mean, covariance, uncertainty, ridge, run.isa, prior)

    def _fitted_spread_prior(self, rows: Rows, posterior: Conditional) -> float:
        """Stronger if the most complete genes differ in spread by little more than chance.

        Censoring leaves a gene's upper tail, which understates its spread, so here it matters.
        """
        from scipy.special import polygamma

        genes = rows.gap_counts <= np.quantile(rows.gap_counts, 0.3)
        cells = np.maximum(self.mean.size - rows.gap_counts[genes], 1)
        distances = posterior.spreads[genes] * (self.spread_prior + cells) - self.spread_prior
        logs = np.log(np.maximum(distances / cells, 1e-3))
        # The variance of the log of a chi-square on k degrees of freedom is about 2 / (k - 1).
        excess = logs.var() - polygamma(1, cells.mean() / 2)
        return float(max(1 + 2 / max(excess, 0.02), SPREAD_PRIOR))

    def _pass(
        self,
        rows: Rows,
        detection: Detection | None,
        run: Runtime,
        noise: Doubles | None,
        sums: Doubles,
    ) -> Conditional:
        posterior = Conditional.empty(rows, detection, noise)
        kernel = Conditioner(self, rows, detection, posterior, sums, run.threads, run.isa)
        tiles = -(-len(rows.values) // TILE)
        for start, stop in run.quiet().slabs("", tiles, len(sums) or MOST_PARTS):
            kernel.run(start, stop, TILE)
        return posterior
