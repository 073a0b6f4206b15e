"""A normal whose covariance is low-rank plus diagonal, for matrices with both axes long."""

from dataclasses import dataclass, replace

import numpy as np

from ...._kernels import conditional, linalg
from ....arrays import Doubles, Singles
from ....core.runtime import Runtime
from .covariance import SPREAD_PRIOR
from .rows import Conditional, Detection, Rows

HIGHEST_RANK = 128
BAND_CELLS = 1 << 20


@dataclass(frozen=True)
class Factors:
    """The covariance is loadings loadings' + (1 + ridge) diag(noise).

    `basis` spans the leading directions of the noise-scaled data, those too weak to load included.
    """

    mean: Doubles
    loadings: Doubles
    noise: Doubles
    basis: Singles
    ridge: float
    spread_prior: float = SPREAD_PRIOR

    @classmethod
    def of(cls, mean: Doubles, shared: float, own: float, run: Runtime) -> "Factors":
        """One factor, the gene's offset."""
        m = mean.size
        basis = run.random(3).standard_normal((m, min(HIGHEST_RANK, m // 4)), np.float32)
        return cls(mean, np.full((m, 1), shared**0.5), np.full(m, own), basis, 0.0)

    def with_ridge(self, ridge: float) -> "Factors":
        return replace(self, ridge=ridge)

    def condition(
        self, rows: Rows, detection: Detection | None, run: Runtime, noise: Doubles | None = None
    ) -> Conditional:
        """Gaps are taken as independent given the factors, in censoring and in `noise`."""
        posterior = Conditional.empty(rows, detection, noise)
        sd = np.sqrt((1 + self.ridge) * self.noise)
        scaled = self.loadings / sd[:, None]
        information = np.eye(scaled.shape[1]) + scaled.T @ scaled
        band = max(BAND_CELLS // sd.size, 1)
        for top in range(0, len(rows.values), band):
            self._condition_band(
                rows, slice(top, top + band), sd, scaled, information, posterior, run
            )
        if detection is not None:
            posterior.before_tilt = np.column_stack([posterior.fills, posterior.variances] * 2)
            assert posterior.censored is not None
            moments = posterior.fills, posterior.variances
            limits = detection.limits(rows)
            conditional.tilt(detection, limits, posterior.censored, *moments, run.threads, run.isa)
            posterior.deviations.put(rows.gaps, posterior.fills - self.mean[rows.gap_columns])
        if noise is not None:
            noise *= np.sqrt(posterior.variances)
        return posterior

    def _condition_band(
        self,
        rows: Rows,
        band: slice,
        sd: Doubles,
        scaled: Doubles,
        information: Doubles,
        posterior: Conditional,
        run: Runtime,
    ) -> None:
        values, m = rows.values[band], sd.size
        by_gap = slice(rows.first_gap[band.start], rows.first_gap[band.start + len(values)])
        gaps = rows.gaps[by_gap] - band.start * m
        genes, columns = rows.gap_genes[by_gap] - band.start, rows.gap_columns[by_gap]
        standard = (values - self.mean) / sd
        standard.put(gaps, 0)
        sums = linalg.product(standard, scaled, run.threads, run.isa)
        scores = sums.copy()
        conditional.factor_scores(values, scaled, information, scores, run.threads, run.isa)

        observed = m - rows.gap_counts[band]
        distances = np.einsum("ij,ij->i", standard, standard) - np.einsum("ij,ij->i", sums, scores)
        spreads = SPREAD_PRIOR + (1 + self.ridge) * np.maximum(distances, 0)
        spreads /= SPREAD_PRIOR + observed
        predicted = linalg.product(scores, np.ascontiguousarray(scaled.T), run.threads, run.isa)
        standard.put(gaps, predicted.take(gaps))
        # The factors' own uncertainty, as if the gene's cells were an even share of all.
        unknown = 1 / (1 + np.outer(observed / m, information.diagonal() - 1))
        extra = linalg.product(unknown, np.ascontiguousarray(scaled.T**2), run.threads, run.isa)
        posterior.fills[by_gap] = self.mean[columns] + standard.take(gaps) * sd[columns]
        posterior.variances[by_gap] = spreads[genes] * self.noise[columns] * (1 + extra.take(gaps))
        posterior.spreads[band] = spreads
        np.multiply(standard, sd, out=posterior.deviations[band], casting="same_kind")

    def step(
        self, rows: Rows, detection: Detection | None, ridge: float, iteration: int, run: Runtime
    ) -> tuple[Conditional, "Factors"]:
        """The gaps under this model, and the model that a subspace iteration fits to them."""
        posterior = self.condition(rows, detection, run)
        n, m = rows.values.shape
        weights = np.minimum(1, 9 / posterior.spreads)
        shift = (weights.astype(np.float32) @ posterior.deviations) / weights.sum()
        sd = np.sqrt(self.noise)
        data = posterior.deviations - shift.astype(np.float32)
        data *= (1 / sd).astype(np.float32)
        data *= np.sqrt(weights / weights.sum()).astype(np.float32)[:, None]

        basis = self.basis
        for _ in range(1 if iteration else 2):
            scores = linalg.product(data, basis, run.threads, run.isa)
            image = linalg.cross(data, scores, run.threads, run.isa)
            basis = np.ascontiguousarray(np.linalg.qr(image)[0], np.float32)
        scores = linalg.product(data, basis, run.threads, run.isa)
        strengths, rotation = np.linalg.eigh(linalg.cross(scores, scores, run.threads, run.isa))
        directions = basis @ rotation

        # Filled cells carry no noise, so a column's noise is what its observed cells leave over.
        seen = np.maximum(1 - np.bincount(rows.gap_columns, minlength=m) / n, 1 / n)
        totals = np.einsum("ij,ij->j", data, data, dtype=np.float64)
        rank = strengths.size
        bulk = max(totals.sum() - strengths.sum(), 1e-6 * totals.sum(), 1e-30) / (m - rank)
        bulk /= 1 - rank / n
        loads = strengths >= min(bulk * (1 + np.sqrt(m / n)) ** 2, strengths[-1])
        loadings = directions[:, loads] * np.sqrt(np.maximum(strengths[loads] - bulk, 0))
        left = np.maximum(totals - np.einsum("ij,ij->i", loadings, loadings), 0.1 * bulk)
        return posterior, Factors(
            self.mean + shift,
            np.ascontiguousarray(loadings * sd[:, None]),
            np.maximum(self.noise * left / seen, 1e-12),
            basis,
            ridge,
        )
