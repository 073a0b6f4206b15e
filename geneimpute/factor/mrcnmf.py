"""A reconstruction of multi-regulariser constrained NMF, solved by augmented Lagrange multipliers.

    minimise    ||X - J - E||^2 / 2 + eta ||J||_* + gamma ||E||_1 + smoothing tr(Z L Z') / 2
    subject to  J = W H,  Z = H,  W >= 0,  H >= 0,  no column of W longer than 1

Both factors are held with one row for each metagene: `w` is the transpose of W.
"""

from dataclasses import dataclass

import numpy as np

from .._kernels import linalg, robust
from .._system.threads import single_threaded_blas
from ..arrays import Doubles, aligned_empty
from ..core.runtime import Runtime
from ..errors import InputError
from ..options import option
from .descent import CHECK_EVERY, advance
from .graph import Graph, neighbour_graph, neighbours_option, smoothing_option
from .method import FitOptions, Solution, Solver
from .start import Factors, isometry, with_unit_columns
from .target import Target

WARM_UP = 100
FIRST_PENALTY, LAST_PENALTY = 2.0, 1e8
SD_PER_MEDIAN_DEVIATION = 1.4826
# The graph, and each iteration's shorter side, are diagonalised: cubic time, quadratic memory.
MOST_SAMPLES = 3000
# Up to one eigenvector in this many, finding those alone is quicker than finding all.
FEW_VECTORS = 8
# Beyond twice the singular values that last survived, so many more are looked at.
SPARE_VECTORS = 8


@dataclass(frozen=True)
class MrcnmfOptions(FitOptions):
    tol: float = option(1e-6, "Stop when constraints and fit are steady to this share.", minimum=0)
    smoothing: float = smoothing_option()
    neighbours: int | None = neighbours_option()
    outlier_cut: float = option(
        1.345, "Residuals beyond this many robust sds count in part as outliers.", above=0
    )
    low_rank: float = option(
        0.1, "Shrinkage of singular values, as a share of the last one kept.", minimum=0, maximum=1
    )
    hold: int = option(200, "Iterations before the penalty starts to grow.", minimum=0)
    growth: float = option(1.1, "Factor by which the penalty then grows.", minimum=1, maximum=10)


@dataclass(frozen=True)
class _Objective:
    graph: Graph
    smoothing: float
    noise: float
    gamma: float
    eta: float

    def value(self, x: Doubles, w: Doubles, h: Doubles) -> float:
        miss = w.T @ h
        miss -= x
        np.fmax(np.abs(miss, out=miss), 0, out=miss)  # a gap costs nothing
        within = np.minimum(miss, self.gamma)
        huber = np.vdot(within, miss) - np.vdot(within, within) / 2
        nuclear = np.linalg.svd(isometry(w.T) @ h, compute_uv=False).sum()
        return float(huber + self.eta * nuclear + self.smoothing * self.graph.roughness(h) / 2)


class _CleanMatrix:
    """J, E and the multiplier of J = W H. They are held tall, so the short side is diagonalised."""

    def __init__(self, x: Doubles, filled: Doubles, w: Doubles, h: Doubles, run: Runtime) -> None:
        self.run, self.flipped = run, len(x) < x.shape[1]
        self.x = _tall(x)
        start = (filled + FIRST_PENALTY * (w.T @ h)) / (1 + FIRST_PENALTY)
        self.work, self.multiplier = (aligned_empty(self.x.shape, np.float64) for _ in range(2))
        self.work[:], self.multiplier[:] = start.T if self.flipped else start, 0
        self.gram = linalg.cross(self.work, self.work, run.threads, run.isa, True)
        self.survivors = len(h)

    def shrink(self, amount: float) -> None:
        """Lower each singular value by `amount` to get J. `work` becomes T = J + multiplier."""
        if amount == 0:
            self.work += self.multiplier
            return
        squares, vectors = _leading(self.gram, 2 * self.survivors + SPARE_VECTORS)
        if squares[0] > amount**2 and len(squares) < len(self.gram):
            squares, vectors = _leading(self.gram, len(self.gram))
        survive = squares > amount**2
        self.survivors = int(np.count_nonzero(survive))
        # J = work V diag(1 - amount / singular value) V' = work B B'
        basis = np.compress(survive, vectors, axis=1) * np.sqrt(
            1 - amount / np.sqrt(squares[survive])
        )
        on = self.run.threads, self.run.isa
        if 0 < FEW_VECTORS * self.survivors <= len(basis):
            scores = linalg.product(self.work, np.ascontiguousarray(basis), *on)
            low_rank = linalg.product(scores, np.ascontiguousarray(basis.T), *on)
            np.add(low_rank, self.multiplier, out=self.work)
        else:
            robust.shrink(self.work, self.multiplier, basis @ basis.T, *on)

    def over_samples(self, h: Doubles) -> Doubles:
        """H T'."""
        return self._summed(h, over_rows=self.flipped)

    def over_genes(self, w: Doubles) -> Doubles:
        """W' T."""
        return self._summed(w, over_rows=not self.flipped)

    def _summed(self, factor: Doubles, over_rows: bool) -> Doubles:
        columns, run = np.ascontiguousarray(factor.T), self.run
        if over_rows:
            return linalg.cross(columns, self.work, run.threads, run.isa)
        return np.ascontiguousarray(linalg.product(self.work, columns, run.threads, run.isa).T)

    def advance(
        self, w: Doubles, h: Doubles, penalties: tuple[float, float], objective: _Objective
    ) -> float:
        """Update E and the multiplier. Returns ||J - W H||."""
        left, right = (h, w) if self.flipped else (w, h)
        apart, self.gram = robust.advance(
            self.x, self.work, self.multiplier, left, right, *penalties,
            objective.gamma, objective.eta > 0, self.run.threads, self.run.isa,
        )  # fmt: skip
        return float(np.sqrt(apart))


def _leading(gram: Doubles, count: int) -> tuple[Doubles, Doubles]:
    """At least the `count` highest eigenvalues, ascending, and vectors. Reads the upper half."""
    size = len(gram)
    if FEW_VECTORS * count > size:
        return np.linalg.eigh(gram, UPLO="U")
    from scipy.linalg import eigh

    with single_threaded_blas():  # SciPy may have only now loaded its own
        return eigh(gram.T, subset_by_index=(size - count, size - 1), check_finite=False)


def _tall(values: Doubles) -> Doubles:
    return np.ascontiguousarray(values.T if len(values) < values.shape[1] else values)


def _objective(
    x: Doubles, filled: Doubles, rank: int, options: MrcnmfOptions, run: Runtime
) -> _Objective:
    """The weights follow the data's scale: its residual from, and last value of, a rank-r SVD."""
    tall = _tall(filled)
    gram = linalg.cross(tall, tall, run.threads, run.isa, True)
    squares, vectors = _leading(gram, rank)
    residual = np.abs(tall - (tall @ vectors[:, -rank:]) @ vectors[:, -rank:].T)
    observed = residual if x is filled else residual[~np.isnan(_tall(x))]
    noise = max(
        SD_PER_MEDIAN_DEVIATION * float(np.median(observed, overwrite_input=True)),
        1e-3 * float(np.sqrt(gram.trace() / x.size)),
    )
    eta = options.low_rank * float(np.sqrt(max(squares[-rank], 0)))
    graph = neighbour_graph(filled, options.neighbours, run)
    return _Objective(graph, options.smoothing, noise, options.outlier_cut * noise, eta)


def _change(w: Doubles, h: Doubles, old_w: Doubles, old_h: Doubles) -> float:
    """||W H - old W old H||, from differences of the factors, which do not cancel."""
    left, right = np.vstack([w - old_w, old_w]), np.vstack([h, h - old_h])
    return float(np.sqrt(max(np.vdot(left @ left.T, right @ right.T), 0)))


def solve(target: Target, start: Factors, options: MrcnmfOptions, run: Runtime) -> Solution:
    samples, rank = target.values.shape[1], len(start[1])
    if samples > MOST_SAMPLES:
        raise InputError(f"mrcnmf takes at most {MOST_SAMPLES} samples, not {samples}: use gnmf")
    x = target.values.astype(np.float64, copy=False)
    filled = target.filled(run).astype(np.float64, copy=False) if target.has_gaps else x
    objective = _objective(x, filled, rank, options, run)
    frequencies, modes = np.linalg.eigh(objective.graph.laplacian())
    sweeps = target.sweeps("mu", *start, run)
    advance(sweeps, WARM_UP, 4 * x.size * rank)
    warm_w, warm_h = with_unit_columns(sweeps.w().astype(np.float64), sweeps.h().astype(np.float64))
    w, h = np.ascontiguousarray(warm_w.T, np.float64), np.ascontiguousarray(warm_h, np.float64)

    clean = _CleanMatrix(x, filled, w, h, run)
    smooth_h, h_multiplier = h.copy(), np.zeros_like(h)
    penalty, size, identity = FIRST_PENALTY, np.linalg.norm(filled), np.eye(rank)
    losses, residuals = {0: objective.value(x, w, h)}, {}
    for iteration in range(1, options.max_iter + 1):
        old_w, old_h = w.copy(), h.copy()
        clean.shrink(objective.eta / (1 + penalty))
        robust.descend_rows(w, clean.over_samples(h), h @ h.T, True, run.isa)
        pull = clean.over_genes(w) + smooth_h - h_multiplier / penalty
        robust.descend_rows(h, pull, w @ w.T + identity, False, run.isa)
        damping = options.smoothing * frequencies + penalty
        smooth_h = ((penalty * h + h_multiplier) @ modes / damping) @ modes.T
        h_multiplier += penalty * (h - smooth_h)
        grown = (
            min(penalty * options.growth, LAST_PENALTY) if iteration >= options.hold else penalty
        )
        apart = clean.advance(w, h, (penalty, grown), objective) / size
        residuals = {"low_rank_residual": apart}
        # The other two cost more, and matter only once this one is small.
        if apart < options.tol or iteration == options.max_iter:
            residuals["graph_residual"] = np.linalg.norm(h - smooth_h) / (np.linalg.norm(h) + 1e-12)
            residuals["last_change"] = _change(w, h, old_w, old_h) / size
        penalty = grown
        converged = bool(max(residuals.values()) < options.tol)
        if converged or iteration == options.max_iter or iteration % (5 * CHECK_EVERY) == 0:
            losses[iteration] = objective.value(x, w, h)
        run.tick("factorising", options.max_iter if converged else iteration, options.max_iter)
        if converged:
            break

    miss = x - w.T @ h
    outliers = miss - np.clip(miss, -objective.gamma, objective.gamma)
    details = {name: float(value) for name, value in residuals.items()}
    return Solution(w.T, h, losses, converged, outliers, objective.noise, details)


MRCNMF = Solver(
    "mrcnmf",
    "a reconstruction of multi-regulariser constrained NMF, which adds low-rank and "
    "sparse terms to graph-regularised NMF (Cai et al. 2011)",
    MrcnmfOptions,
    solve,
    dense_copies=12,
)
