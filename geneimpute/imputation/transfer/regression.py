"""Regress a new sample on the training samples, over the genes that it observes.

That is what a normal or a low-rank model of all the samples predicts for one more column.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._kernels import linalg
from ...arrays import Doubles, Mask
from ...core.model_file import storable
from ...core.runtime import Runtime
from ...core.scale import Scale, sorted_cells
from ...neighbours.search import nearest_genes
from ..model import Model
from .limit import Limit

# In mean squared singular values.
RIDGES = 10 ** np.arange(-5, 1.1, 0.5)
TRIAL_CELLS, TRIAL_FOLDS = 5000, 6
# Each neighbourhood gives a correction, and the sample's observed genes weigh them.
NEIGHBOURHOODS = (4, 16, 48)
FEWEST_LOCAL_GENES = 200
WHITENING, CONSTANT_FEATURE = 0.36, 0.7
# Neighbours are sought among this many genes and along this many axes, so the cost stays linear.
SEARCHED_GENES, SEARCHED_AXES = 8192, 64


@storable("Regression")
@dataclass(frozen=True, eq=False)
class Regression:
    """The fitted values of a complete sample x are basis basis' x.

    `lists` and `distances` hold each gene's most similar genes, whose residuals correct its fill.
    """

    scale: Scale
    extremes: tuple[float, float]
    basis: Doubles
    lists: np.ndarray | None
    distances: Doubles | None
    limit: Limit | None

    @classmethod
    def of(cls, model: Model, run: Runtime, local: bool = False) -> "Regression":
        """It follows the options `scale`, `censored`, `rank` and a `ridge` that the user gave."""
        cells, chosen = sorted_cells(model.values), model.chosen
        logged = chosen.get("scale") == "log" and cells[-1] > 0
        scale = Scale.logarithmic(cells) if logged else Scale.of(cells, None)
        values = scale.transform(model.values)
        # The constant column lets a sample have a level of its own.
        design = np.column_stack([values, np.full(len(values), values.std() or 1.0)])
        squares, scores = _axes(design, run)[:2]
        if (given := model.options.get("ridge")) is None:
            ridge = _best_ridge(design, ~model.report.filled, run)
        else:
            ridge = given * float(np.median(squares)) + RIDGES[0] * float(squares.mean())
        # The model's own axes lie among one more, since the samples' means are not removed. With
        # all of bpca's components, nothing is cut.
        rank = chosen.get("rank")
        kept = slice(rank + 1 if rank is not None and rank < min(values.shape) - 1 else None)
        basis = np.ascontiguousarray(scores[:, kept] / np.sqrt(squares[kept] + ridge))
        local = local and len(values) > max(FEWEST_LOCAL_GENES, values.shape[1])
        lists, distances = _similar_genes(values, run) if local else (None, None)
        extremes = float(model.values.min()), float(model.values.max())
        return cls(scale, extremes, basis, lists, distances, Limit.of(model, scale, values, basis))

    def fills(self, model: Model, sample: Doubles, unmeasured: Mask, run: Runtime) -> Doubles:
        gaps = np.isnan(sample)
        known = np.where(gaps, 0.0, self.scale.transform(sample))
        # With B the basis and U the gaps, the fills are B_U z, where (I - B_U' B_U) z = B' known.
        lacking, image = self.basis[gaps], known @ self.basis
        if len(lacking) < len(image):
            fills = _solve_remainder(np.ascontiguousarray(lacking.T), lacking @ image, run)
        else:
            fills = lacking @ _solve_remainder(lacking, image, run)
        trust, unknown = np.ones(1), gaps
        if self.limit is not None:
            known[gaps] = fills
            fills, trust = self.limit.fills(self.basis, known, gaps, unmeasured, run)
            # Among faint genes only the high residuals are seen, so the censored ones count too.
            unknown = unmeasured
        if self.lists is not None and np.count_nonzero(~gaps) > FEWEST_LOCAL_GENES // 2:
            residuals = np.where(unknown, 0.0, known - self.basis @ (image + fills @ lacking))
            sums, weights = (self._smoother @ column for column in (residuals, 1.0 - unknown))
            means = (sums / (weights + 1e-12)).reshape(len(NEIGHBOURHOODS), -1).T
            seen = means[~gaps]
            slopes = np.linalg.lstsq(seen.T @ seen, (residuals * ~gaps) @ means, rcond=None)[0]
            fills += trust * (means[gaps] @ slopes)
        lowest = np.fmin.reduce(sample, initial=self.extremes[0])
        highest = np.fmax.reduce(sample, initial=self.extremes[1])
        return self.scale.inverse(fills.clip(*self.scale.bounds(lowest, highest)))

    @cached_property
    def _smoother(self) -> Any:
        """Genes x genes for each neighbourhood, stacked."""
        from scipy import sparse

        lists, distances, genes = self.lists, self.distances, len(self.basis)
        assert lists is not None
        assert distances is not None
        # Weights fall to zero at the first gene left out.
        weights = [distances[:, [size]] ** 2 - distances[:, :size] ** 2 for size in NEIGHBOURHOODS]
        smoother = sparse.csr_array(
            (
                np.concatenate([each.ravel() for each in weights]),
                np.concatenate([lists[:, :size].ravel() for size in NEIGHBOURHOODS]),
                np.append(0, np.repeat(NEIGHBOURHOODS, genes).cumsum()),
            ),
            (len(NEIGHBOURHOODS) * genes, genes),
        )
        smoother.check_format()  # its product would not notice a file's bad index
        return smoother


def _solve_remainder(part: Doubles, right: Doubles, run: Runtime) -> Doubles:
    """Solve (I - part' part) x = right. The ridge keeps it positive definite."""
    system = np.eye(len(right)) - linalg.cross(part, part, run.threads, run.isa, True)
    return np.asarray(np.linalg.solve(system, right), np.float64)


def _axes(values: Doubles, run: Runtime) -> tuple[Doubles, Doubles, Doubles]:
    """Squared singular values, largest first; the rows' scores; and the right singular vectors."""
    if len(values) < values.shape[1]:
        left, lengths, right = np.linalg.svd(values, full_matrices=False)
        return lengths**2, left * lengths, np.ascontiguousarray(right.T)
    squares, vectors = np.linalg.eigh(linalg.cross(values, values, run.threads, run.isa, True))
    vectors = np.ascontiguousarray(vectors[:, ::-1])
    return squares[::-1].clip(0), linalg.product(values, vectors, run.threads, run.isa), vectors


def _best_ridge(design: Doubles, observed: Mask, run: Runtime) -> float:
    """Hide some genes, and predict them in each training sample from the other samples.

    With P the inverse of the ridged Gram matrix, the errors for column j are design P_j / P_jj.
    """
    genes, columns = design.shape
    ridges = RIDGES * float(np.vdot(design, design)) / min(genes, columns)
    errors, cells = np.zeros(len(ridges)), 0
    folds = run.random(11).permutation(genes) % TRIAL_FOLDS
    for fold in range(min(TRIAL_FOLDS, genes) if genes > 1 else 0):
        squares, _, vectors = _axes(design[folds != fold], run)
        rows = np.flatnonzero(folds == fold)[: max(10 * TRIAL_CELLS // columns, 100)]
        hidden, scored = design[rows], observed[rows]
        scores = hidden @ vectors
        for at, ridge in enumerate(ridges):
            share = squares / (squares + ridge)
            misses = (hidden - (scores * share) @ vectors.T) / (1 - vectors**2 @ share)
            errors[at] += np.square(misses[:, :-1][scored]).sum()
        if (cells := cells + int(scored.sum())) > TRIAL_CELLS:
            break
    return float(ridges[errors.argmin()])


def _similar_genes(values: Doubles, run: Runtime) -> tuple[np.ndarray, Doubles]:
    """Each gene's list, and its distances. Genes are alike as they are for `auto`."""
    genes, depth = len(values), NEIGHBOURHOODS[-1] + 1
    squares, scores, _ = _axes(values - values.mean(axis=0), run)
    squares = np.maximum(squares, 0.1 * np.median(squares) + 1e-30)
    features = (scores * squares**-WHITENING)[:, :SEARCHED_AXES]
    constant = CONSTANT_FEATURE * np.median(np.linalg.norm(features, axis=1)) or 1.0
    features = np.column_stack([features, np.full(genes, constant)])
    features /= np.linalg.norm(features, axis=1, keepdims=True)

    lists, distances = np.empty((genes, depth), np.int32), np.empty((genes, depth))
    for part in np.array_split(run.random(12).permutation(genes), -(-genes // SEARCHED_GENES)):
        found, distances[part] = nearest_genes(features[part], depth, run)
        lists[part] = part[found]
    return lists, distances
