"""Ridge regression of class indicators on standardised genes, each with a prior variance."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from .._kernels import linalg
from ..arrays import Doubles, Indexes, Singles
from ..core.runtime import Runtime

# The penalty, over the samples' mean squared length: the same share whatever the genes' number.
PENALTY = 0.5
# The intercept's prior variance, on the same scale: so wide that it is as good as free.
INTERCEPT_VARIANCE = 1e3


@dataclass(frozen=True)
class Ridge:
    """scores = z[rows].T @ coefficients + intercepts."""

    rows: Indexes | slice
    coefficients: Singles
    intercepts: Doubles

    def scores(self, z: Singles) -> Doubles:
        return z[self.rows].T @ self.coefficients + self.intercepts


@dataclass(frozen=True)
class Regression:
    """`z` is genes x samples. Only the samples `known`, with these targets and weights, count."""

    z: Singles
    known: Indexes
    targets: Doubles
    weights: Doubles
    run: Runtime

    def fit(self, rows: Indexes | slice, sds: Singles, products: Doubles | None = None) -> Ridge:
        """Minimise sum w (y - b - z'c)^2 + penalty sum (c / sds)^2.

        It is solved among the samples or among the genes, whichever are fewer. `products` are
        those of `sample_products`, if they are at hand.
        """
        z, known = self.z[rows], self.known
        if len(z) < len(known):
            return self._among_genes(rows, sds, z.take(known, axis=1) * sds[:, None])
        if products is None:
            products = sample_products(z, sds, self.run)
        # (K + v + penalty / w) a = y, and then c = sds^2 z a and b = v sum(a).
        kernel = products.take(known, axis=0).take(known, axis=1)
        size = kernel.trace() / len(known) or 1.0
        kernel += INTERCEPT_VARIANCE * size
        kernel.flat[:: len(known) + 1] += PENALTY * size / self.weights
        duals = np.zeros((z.shape[1], self.targets.shape[1]))
        duals[known] = _solve(kernel, self.targets)
        coefficients = (z @ duals.astype(np.float32)) * (sds * sds)[:, None]
        return Ridge(rows, coefficients, INTERCEPT_VARIANCE * size * duals.sum(axis=0))

    def _among_genes(self, rows: Indexes | slice, sds: Singles, x: Singles) -> Ridge:
        shares, roots = self.weights / self.weights.sum(), np.sqrt(self.weights)[:, None]
        size = np.square(x).sum(dtype=float) / len(shares) or 1.0
        centre, mean = x @ shares, shares @ self.targets
        centred = np.ascontiguousarray((x.T - centre) * roots)
        normal = linalg.cross(centred, centred, self.run.threads, self.run.isa, symmetric=True)
        normal.flat[:: len(x) + 1] += PENALTY * size
        solution = _solve(normal, centred.T @ ((self.targets - mean) * roots))
        return Ridge(rows, (solution * sds[:, None]).astype(np.float32), mean - centre @ solution)


def sample_products(z: Singles, sds: Singles, run: Runtime) -> Doubles:
    """K = z' diag(sds^2) z."""
    x = z * sds[:, None]
    return linalg.cross(x, x, run.threads, run.isa, symmetric=True)


def _solve(symmetric: Doubles, right: Doubles) -> Doubles:
    """The penalty makes it positive definite, unless extreme weights round that away."""
    _, solution, failed = dposv(symmetric.T, right, lower=True)
    if failed:
        solution = np.linalg.lstsq(symmetric, right, rcond=None)[0]
    return solution
