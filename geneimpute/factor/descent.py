"""The methods whose loss never rises: mu, kl, hals and gnmf."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._kernels.nmf import Sweeps
from ..runtime import Runtime
from .graph import neighbour_graph, neighbours_option, smoothing_option
from .method import FitOptions, Solution, Solver, init_option
from .start import Factors
from .target import Target

CHECK_EVERY = 10
# Multiply-adds between returns to Python, where Ctrl-C is heard.
UNINTERRUPTED_WORK = 2**29


@dataclass(frozen=True)
class HalsOptions(FitOptions):
    init: str = init_option("nndsvd")


@dataclass(frozen=True)
class GnmfOptions(FitOptions):
    smoothing: float = smoothing_option()
    neighbours: int | None = neighbours_option()


def advance(sweeps: Sweeps, iterations: int, work: int) -> None:
    """`work` is about one iteration's multiply-adds."""
    batch = max(1, UNINTERRUPTED_WORK // work)
    for done in range(0, iterations, batch):
        sweeps.advance(min(batch, iterations - done))


def _descend(
    sweeps: Sweeps, target: Target, options: FitOptions, run: Runtime, loss: Callable[[], float]
) -> Solution:
    rank = len(sweeps.h())
    work = target.values.size * rank * (rank if target.has_gaps else 2)
    previous = loss()
    # An exact fit goes on gaining the same share for ever, so it needs a test of its own.
    exact = previous * max(options.tol, 10 * float(np.finfo(target.values.dtype).eps)) ** 2
    losses, converged = {0: previous}, False
    for start in range(0, options.max_iter, CHECK_EVERY):
        steps = min(CHECK_EVERY, options.max_iter - start)
        advance(sweeps, steps, work)
        done = start + steps
        run.tick("factorising", done, options.max_iter)
        # With nothing to stop for, the loss serves only the history, which may thin out.
        if options.tol == 0 and done < min(2 * max(losses), options.max_iter):
            continue
        current = losses[done] = loss()
        gain = (previous - current) * CHECK_EVERY / steps
        converged = options.tol > 0 and bool(gain <= options.tol * previous or current <= exact)
        if converged:
            break
        previous = current
    run.tick("factorising", options.max_iter, options.max_iter)
    return Solution(sweeps.w(), sweeps.h(), losses, converged)


def solve_mu(target: Target, start: Factors, options: FitOptions, run: Runtime) -> Solution:
    sweeps = target.sweeps("mu", *start, run)
    return _descend(sweeps, target, options, run, sweeps.loss)


def solve_kl(target: Target, start: Factors, options: FitOptions, run: Runtime) -> Solution:
    sweeps = target.sweeps("kl", *start, run)
    return _descend(sweeps, target, options, run, sweeps.loss)


def solve_hals(target: Target, start: Factors, options: HalsOptions, run: Runtime) -> Solution:
    sweeps = target.sweeps("hals", *start, run)
    sweeps.set_passes(*hals_passes(target, len(start[1])))
    return _descend(sweeps, target, options, run, sweeps.loss)


def hals_passes(target: Target, rank: int) -> tuple[int, int]:
    """Passes over W and over H: as many as are cheap beside the products that they reuse."""
    genes, samples = target.values.shape
    cost = 12 if target.has_gaps else 3 * rank
    return 1 + min(samples // cost, 2), 1 + min(genes // cost // 4, 4)


def solve_gnmf(target: Target, start: Factors, options: GnmfOptions, run: Runtime) -> Solution:
    graph = neighbour_graph(target.filled(run), options.neighbours, run)
    sweeps = target.sweeps("mu", *start, run)
    sweeps.set_graph(options.smoothing, graph.starts, graph.neighbours)

    def loss() -> float:
        return sweeps.loss() + options.smoothing * graph.roughness(sweeps.h())

    return _descend(sweeps, target, options, run, loss)


MU = Solver("mu", FitOptions, solve_mu)
KL = Solver("kl", FitOptions, solve_kl, degree=1)
HALS = Solver("hals", HalsOptions, solve_hals)
GNMF = Solver("gnmf", GnmfOptions, solve_gnmf)
