"""The solvers that draw each sample toward its nearest others: gnmf and mrcnmf."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import linalg, robust
from ..arrays import Doubles, Floats, Indexes
from ..core.jobs import side_by_side
from ..core.runtime import Runtime
from ..errors import OptionError
from ..options import option
from .solvers import CHECK_EVERY, HALS, FitOptions, Solution, Solver, descend, init_option
from .start import Factors, column_lengths, singular_pairs, with_unit_columns
from .target import Target

USUAL_NEIGHBOURS = 5
# Up to so many distances are held at once, which lets their symmetry halve the work.
WHOLE_CELLS, BAND = 1 << 22, 128
MOST_JACOBI_STEPS = 100
FIRST_PENALTY, LAST_PENALTY = 2.0, 1e8
SD_PER_MEDIAN_DEVIATION = 1.4826
NOISE_CELLS = 1 << 18  # enough for the median residual


def nearest_samples(centred: Floats, count: int, run: Runtime) -> tuple[Indexes, Doubles]:
    """Samples x count: each column's nearest others, ties to the first, and squared distances."""
    samples, squares = centred.shape[1], np.einsum("ij,ij->j", centred, centred)
    whole = None
    if samples**2 <= WHOLE_CELLS:
        whole = linalg.cross(centred, centred, run.threads, run.isa, symmetric=True)

    def of_band(top: int) -> tuple[Indexes, Doubles]:
        band = slice(top, top + BAND)
        if whole is None:
            products = linalg.cross(centred[:, band].copy(), centred, 1, run.isa)
        else:
            products = whole[band]
        distances = squares - 2 * products
        np.fill_diagonal(distances[:, top:], np.inf)
        # Only those that can be among the nearest are sorted.
        cuts = np.partition(distances, count - 1, axis=1)[:, count - 1, None]
        rows, columns = np.nonzero(distances <= cuts)
        order = np.lexsort((distances[rows, columns], rows))
        firsts = np.searchsorted(rows, np.arange(len(distances)))
        nearest = columns[order[firsts[:, None] + np.arange(count)]]
        return nearest, np.take_along_axis(distances, nearest, 1) + squares[band, None]

    nearest, lowest = zip(*side_by_side(of_band, range(0, samples, BAND), run), strict=True)
    return np.vstack(nearest), np.vstack(lowest)


@dataclass(frozen=True)
class Graph:
    """`joined` is the adjacency matrix, in CSR form. L is the diagonal of `degrees`, less that."""

    joined: Any
    degrees: Doubles

    @classmethod
    def of(cls, values: Floats, count: int | None, run: Runtime) -> "Graph":
        """Join two columns if either is among the other's `count` nearest."""
        from scipy.sparse import csr_array

        samples = values.shape[1]
        if count is None:
            count = min(USUAL_NEIGHBOURS, samples - 1)
        elif count >= samples:
            raise OptionError("neighbours", f"must be below the {samples} samples, not {count}")
        # Measuring from a sample avoids cancellation, and keeps ties between whole numbers exact.
        nearest = nearest_samples(np.subtract(values, values[:, :1], dtype=float), count, run)[0]
        own = np.arange(samples)[:, None]
        cells = np.union1d(own * samples + nearest, nearest * samples + own)
        starts = cells.searchsorted(samples * np.arange(samples + 1))
        joined = csr_array((np.ones(len(cells)), cells % samples, starts), (samples, samples))
        return cls(joined, np.diff(starts).astype(np.float64)[:, None])

    def roughness(self, h: Floats) -> float:
        """tr(H L H'): the sum, over the edges, of squared differences."""
        offsets = np.subtract(h.T, h[:, 0], dtype=np.float64)
        return float(np.vdot(offsets, self.degrees * offsets - self.joined @ offsets))

    def smoothed(self, values: Doubles, weight: float, guess: Doubles) -> Doubles:
        """A guess at (I + weight L)^-1 values, made about ten times better by Jacobi's method."""
        for _ in range(min(2 + int(2 * weight * self.degrees.mean()), MOST_JACOBI_STEPS)):
            guess = (values + weight * (self.joined @ guess)) / (1 + weight * self.degrees)
        return guess


@dataclass(frozen=True)
class GnmfOptions(FitOptions):
    init: str = init_option("nndsvd")
    smoothing: float = option(
        0.1, "Lambda: how strongly neighbouring samples are drawn together.", minimum=0, maximum=1e6
    )
    neighbours: int | None = option(
        None, "Nearest samples in the graph: 5, or all others if fewer.", minimum=1
    )


def solve_gnmf(target: Target, start: Factors, options: GnmfOptions, run: Runtime) -> Solution:
    graph = Graph.of(target.filled(run), options.neighbours, run)
    sweeps, lengths = target.sweeps("mu", *start, run), column_lengths(start[0])
    edges = graph.joined.indptr.astype(np.intp), graph.joined.indices.astype(np.intp)
    sweeps.set_graph(options.smoothing, *edges)

    def loss() -> float:
        # Left alone, the updates lengthen W and shrink H for ever, which fades the graph's term
        # away. With no tolerance they are left alone all the same, as Cai et al. have them.
        if options.tol > 0:
            sweeps.resize(lengths)
        return sweeps.loss() + options.smoothing * graph.roughness(sweeps.h())

    return descend(sweeps, target, options, run, loss=loss)


@dataclass(frozen=True)
class MrcnmfOptions(GnmfOptions):
    tol: float = option(1e-6, "Stop when constraints and fit are steady to this share.", minimum=0)
    outlier_cut: float = option(
        1.345, "Residuals beyond this many robust sds count in part as outliers.", above=0
    )
    low_rank: float = option(
        0.1, "Shrinkage of singular values, as a share of the last one kept.", minimum=0, maximum=1
    )
    hold: int = option(200, "Iterations before the penalty starts to grow.", minimum=0)
    growth: float = option(1.1, "Factor by which the penalty then grows.", minimum=1, maximum=10)


def _scales(x: Doubles, filled: Doubles, rank: int, run: Runtime) -> tuple[float, float]:
    """The robust sd of the residuals from an SVD of this rank, and its last singular value."""
    left, right = singular_pairs(filled, rank, run)
    some = np.flatnonzero(left.any(axis=1))[:: 1 + x.size // NOISE_CELLS]  # no empty gene
    residuals = np.abs(x[some] - left[some] @ right.T)
    median = np.median(residuals[~np.isnan(residuals)])
    noise = max(SD_PER_MEDIAN_DEVIATION * median, 1e-3 * np.linalg.norm(filled) / np.sqrt(x.size))
    return float(noise), float(np.linalg.norm(left[:, -1]) * np.linalg.norm(right[:, -1]))


def _shrinker(gram: Doubles, amount: float) -> Doubles:
    """What multiplies a matrix, given its Gram matrix, to lower each singular value by `amount`."""
    squares, axes = np.linalg.eigh(gram)
    return (axes * np.maximum(1 - amount / np.sqrt(np.maximum(squares, 1e-300)), 0)) @ axes.T


def solve_mrcnmf(target: Target, start: Factors, options: MrcnmfOptions, run: Runtime) -> Solution:
    """A reconstruction of multi-regulariser constrained NMF, by augmented Lagrange multipliers.

        minimise    ||X - J - E||^2 / 2 + eta ||J||_* + gamma ||E||_1 + smoothing tr(Z L Z') / 2
        subject to  J = W H,  Z = H,  W >= 0,  H >= 0,  no column of W longer than 1

    J must end with the rank of W H, so its step keeps only that many singular values. One step of
    subspace iteration follows their vectors from each iteration to the next.

    The comments' M is the multiplier of J = W H, over the penalty. `ht` is H transposed.
    """
    x, on = target.values.astype(np.float64, copy=False), (run.threads, run.isa)
    filled = target.filled(run).astype(np.float64, copy=False) if target.has_gaps else x
    w, h = (np.ascontiguousarray(factor, np.float64) for factor in with_unit_columns(*start))
    noise, last_value = _scales(x, filled, len(h), run)
    gamma, eta = options.outlier_cut * noise, options.low_rank * last_value
    graph, size = Graph.of(filled, options.neighbours, run), np.linalg.norm(filled)

    def objective() -> float:
        squares = np.linalg.eigvals(linalg.cross(w, w, *on, True) @ (h @ h.T)).real
        nuclear, rough = np.sqrt(squares.clip(0)).sum(), options.smoothing * graph.roughness(h) / 2
        return float(robust.huber(x, w, h, gamma, *on) + eta * nuclear + rough)

    # J = scores @ shrunk, which starts as W H.
    scores, shrunk, crossed = w.copy(), h.copy(), h
    multiplier, pulls = np.zeros(x.shape), np.empty(w.shape)
    ht, smooth, h_multiplier = h.T.copy(), h.T.copy(), np.zeros(h.T.shape)
    penalty, losses, residuals = FIRST_PENALTY, {0: objective()}, {"low_rank_residual": 0.0}
    for iteration in range(1, options.max_iter + 1):
        previous = penalty
        if iteration > options.hold:
            penalty = min(penalty * options.growth, LAST_PENALTY)
        axes = np.ascontiguousarray(np.linalg.qr(crossed.T)[0])
        apart, crossed = robust.advance(
            x, multiplier, scores, shrunk, axes, w, h, pulls, previous, penalty, gamma, *on
        )
        shrunk = _shrinker(crossed @ axes, eta / (1 + penalty)) @ axes.T
        # W, and then H, descend toward J + M. Each leaves its change in its second argument.
        h_gram = h @ ht
        robust.descend(w, pulls, scores, shrunk @ ht, h_gram, True, *on)
        w_gram = linalg.cross(w, w, *on, True)
        step = smooth - h_multiplier / penalty + linalg.cross(w, multiplier, *on).T
        overlap, gram = linalg.cross(scores, w, *on), w_gram + np.eye(len(h))
        robust.descend(ht, step, shrunk.T.copy(), overlap, gram, False, *on)
        h = ht.T.copy()
        smooth = graph.smoothed(ht + h_multiplier / penalty, options.smoothing / penalty, smooth)
        h_multiplier += penalty * (ht - smooth)

        residuals["low_rank_residual"] = np.sqrt(apart) / size
        # The other two cost more, and matter only once this one is small.
        if residuals["low_rank_residual"] < options.tol or iteration == options.max_iter:
            residuals["graph_residual"] = np.linalg.norm(ht - smooth) / (np.linalg.norm(ht) + 1e-12)
            moves = np.vdot(linalg.cross(pulls, pulls, *on), h_gram), np.vdot(step.T @ step, w_gram)
            residuals["last_change"] = np.sqrt(np.abs(moves)).sum() / size
        converged = bool(iteration > 1 and max(residuals.values()) < options.tol)
        if converged or iteration == options.max_iter or iteration % (5 * CHECK_EVERY) == 0:
            losses[iteration] = objective()
        run.tick("factorising", iteration, options.max_iter)
        if converged:
            break

    outliers = np.subtract(x, model := linalg.product(w, h, *on), out=multiplier)  # which is spent
    outliers -= outliers.clip(-gamma, gamma, out=model)
    details = {name: float(value) for name, value in residuals.items()}
    return Solution(w, h, losses, converged, outliers, noise, details)


GNMF = Solver(
    "gnmf",
    "graph-regularised non-negative matrix factorisation (Cai et al. 2011)",
    GnmfOptions,
    solve_gnmf,
    dense_copies=3,
    warm_up=HALS,
)
MRCNMF = Solver(
    "mrcnmf",
    "a reconstruction of multi-regulariser constrained NMF, which adds low-rank and "
    "sparse terms to graph-regularised NMF (Cai et al. 2011)",
    MrcnmfOptions,
    solve_mrcnmf,
    dense_copies=6,
    warm_up=HALS,
)
