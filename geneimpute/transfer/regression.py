"""Regress a new sample on the training samples, over the genes that it observes.

That is what a normal or a low-rank model of all the samples predicts for one more column.
"""

import numpy as np
from scipy import sparse

from .._kernels import linalg
from ..arrays import Doubles, Mask
from ..neighbours import nearest_genes
from ..normal.local import CONSTANT_FEATURE, WHITENING
from ..normal.scales import choose_scale
from ..runtime import Runtime
from .training import Training

# In mean squared singular values.
RIDGES = 10 ** np.arange(-5, 1.1, 0.5)
TRIAL_CELLS, TRIAL_FOLDS = 5000, 6
# Each neighbourhood gives a correction, and the sample's observed genes weigh them.
NEIGHBOURHOODS = (4, 16, 48)
FEWEST_LOCAL_GENES = 200
# Neighbours are sought among this many genes and along this many axes, so the cost stays linear.
SEARCHED_GENES, SEARCHED_AXES = 8192, 64


class Regression:
    """`rank` keeps only the leading axes. `local` adds the residuals of similar genes."""

    def __init__(
        self,
        training: Training,
        run: Runtime,
        rank: int | None = None,
        logarithmic: bool = False,
        local: bool = False,
    ) -> None:
        self.scale = choose_scale(training.filled, logarithmic, run)
        values = self.scale.inward(training.filled)
        self.lowest, self.highest = training.filled.min(), training.filled.max()
        # The constant column lets a sample have a level of its own.
        design = np.column_stack([values, np.full(len(values), values.std() or 1.0)])
        ridge = _best_ridge(design, ~training.gaps, run)
        squares, scores = _axes(design, run)[:2]
        # The model's own axes lie among one more, since the samples' means are not removed.
        kept = slice(None if rank is None else rank + 1)
        self.basis = np.ascontiguousarray(scores[:, kept] / np.sqrt(squares[kept] + ridge))
        local = local and len(values) > max(FEWEST_LOCAL_GENES, values.shape[1])
        self.smoother = _smoother(values, run) if local else None

    def __call__(self, sample: Doubles, gaps: Mask, run: Runtime) -> Doubles:
        known = np.where(gaps, 0.0, self.scale.inward(sample))
        # With B the basis and U the gaps, the fills are B_U z, where (I - B_U' B_U) z = B' known.
        lacking, image = self.basis[gaps], known @ self.basis
        if len(lacking) < len(image):
            fills = _solve_remainder(np.ascontiguousarray(lacking.T), lacking @ image, run)
        else:
            fills = lacking @ _solve_remainder(lacking, image, run)
        if self.smoother is not None and np.count_nonzero(~gaps) > FEWEST_LOCAL_GENES // 2:
            residuals = np.where(gaps, 0.0, known - self.basis @ (image + fills @ lacking))
            sums, weights = (self.smoother @ column for column in (residuals, 1.0 - gaps))
            means = (sums / (weights + 1e-12)).reshape(len(NEIGHBOURHOODS), -1).T
            seen = means[~gaps]
            fills += means[gaps] @ np.linalg.lstsq(seen.T @ seen, residuals @ means, rcond=None)[0]
        extremes = (
            np.fmin.reduce(sample, initial=self.lowest),
            np.fmax.reduce(sample, initial=self.highest),
        )
        return self.scale.outward(fills.clip(*self.scale.bounds(*extremes)))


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


def _smoother(values: Doubles, run: Runtime) -> sparse.csr_array:
    """Genes x genes for each neighbourhood, stacked. Genes are alike as they are for `auto`."""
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
    # Weights fall to zero at the first gene left out.
    weights = [distances[:, [size]] ** 2 - distances[:, :size] ** 2 for size in NEIGHBOURHOODS]
    return sparse.csr_array(
        (
            np.concatenate([each.ravel() for each in weights]),
            np.concatenate([lists[:, :size].ravel() for size in NEIGHBOURHOODS]),
            np.append(0, np.repeat(NEIGHBOURHOODS, genes).cumsum()),
        ),
        (len(NEIGHBOURHOODS) * genes, genes),
    )
