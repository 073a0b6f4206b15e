"""New samples from a cohort, in plain NumPy."""

from typing import Any

import numpy as np

from geneimpute.arrays import Doubles


class Ridge:
    """Regress new samples that share their gaps on the centred cohort, over their genes.

    `penalty` is in multiples of a training sample's sum of squares over those genes.
    """

    def __init__(self, cohort: Doubles, penalty: float = 0.1) -> None:
        self.means = cohort.mean(axis=1, keepdims=True)
        self.centred, self.penalty = cohort - self.means, penalty

    def transform(self, new: Doubles) -> Doubles:
        seen = ~np.isnan(new[:, 0])
        known, given = self.centred[seen], new[seen] - self.means[seen]
        few = len(known) < known.shape[1]
        products = known @ known.T if few else known.T @ known
        products.flat[:: len(products) + 1] += self.penalty * products.trace() / known.shape[1]
        if few:
            slopes = known.T @ np.linalg.solve(products, given)
        else:
            slopes = np.linalg.solve(products, known.T @ given)
        filled = new.copy()
        filled[~seen] = self.centred[~seen] @ slopes + self.means[~seen]
        return filled


def from_loadings(model: Any, sample: Doubles) -> tuple[Doubles, Doubles]:
    """One sample's fills and standard errors, by gene, from a `Loadings` without a limit."""
    seen, weights = ~np.isnan(sample), model.weights.astype(float)
    count = int(seen.sum())
    free = np.column_stack([weights, model.means * weights])
    axes = np.column_stack([model.loadings, free]) * model.steps
    penalty = np.interp(count, model.counts, model.penalties)
    ridges = np.append(np.full(axes.shape[1] - 2, penalty), [1000 * penalty / count] * 2)
    y = (model.scale.transform(sample) - model.means) * weights
    covariance = np.linalg.inv(axes[seen].T @ axes[seen] + np.diag(ridges))
    scores = covariance @ axes[seen].T @ y[seen]
    fitted = axes @ scores
    residuals = np.where(seen, y - fitted, 0)
    if model.partners is not None:
        from scipy.optimize import nnls

        rows = np.arange(len(y))[:, None] + model.partners.offsets
        squares = (1 - (model.partners.likeness / 255) ** 2) ** 2
        odds = squares / (1.02 - squares) * seen[rows]
        means = np.column_stack(
            [(odds**p * residuals[rows]).sum(1) / ((odds**p).sum(1) + 0.5**p) for p in (1, 4)]
        )
        prior = np.sqrt(4 * np.mean(residuals[seen] ** 2)) * np.eye(2)
        slopes = nnls(np.vstack([means[seen], prior]), np.append(residuals[seen], [0, 0]))[0]
        fitted += means @ slopes
    left = 1 - min(axes.shape[1] / count, 1) * max(1 - penalty, 0)
    squares = np.sum(residuals**2 / model.variances) + penalty * np.sum(scores[:-2] ** 2)
    noise = (squares / left + 10) / (count + 10) * np.interp(count, model.counts, model.multiples)
    variances = noise * (model.variances + left * np.sum(axes @ covariance * axes, axis=1))
    inner = (model.means + fitted / weights).clip(*model.bounds)
    return model.scale.inverse(inner), model.scale.slope(inner) * np.sqrt(variances) / weights
