"""The methods whose loss never rises: mu, kl, hals and gnmf."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._kernels.nmf import Sweeps
from ..core.runtime import Runtime
from ..options import option
from .graph import Graph
from .method import FitOptions, Solution, Solver, init_option
from .start import Factors, balanced, column_lengths, merged, widened
from .target import Target

CHECK_EVERY = 10
# Multiply-adds between returns to Python, where Ctrl-C is heard.
UNINTERRUPTED_WORK = 2**29
# An exchange has few iterations with its extra metagenes, and the rest of CHECK_EVERY after them.
WIDE_ITERATIONS, MOST_EXTRA = 4, 6
MOST_EXCHANGES = 4
# A smaller gain is what the same iterations would bring without leaving the minimum.
EXCHANGE_GAIN = 5e-5


@dataclass(frozen=True)
class PenalisedOptions(FitOptions):
    """One weight serves both factors: a scale moves freely between them, so two would add none."""

    l1: float = option(0.0, "Penalty on the sums of W and H, which adds zeros.", minimum=0)
    l2: float = option(0.0, "Penalty on their sums of squares, which shrinks them.", minimum=0)


@dataclass(frozen=True)
class HalsOptions(PenalisedOptions):
    init: str = init_option("nndsvd")


@dataclass(frozen=True)
class GnmfOptions(FitOptions):
    init: str = init_option("nndsvd")
    smoothing: float = option(
        0.1, "Lambda: how strongly neighbouring samples are drawn together.", minimum=0, maximum=1e6
    )
    neighbours: int | None = option(
        None, "Nearest samples in the graph: 5, or all others if fewer.", minimum=1
    )


def advance(sweeps: Sweeps, iterations: int, work: int) -> None:
    """`work` is about one iteration's multiply-adds."""
    batch = max(1, UNINTERRUPTED_WORK // work)
    for done in range(0, iterations, batch):
        sweeps.advance(min(batch, iterations - done))


def _descend(
    sweeps: Sweeps,
    target: Target,
    options: FitOptions,
    run: Runtime,
    loss: Callable[[], float],
    losses: dict[int, float] | None = None,
    every: int = CHECK_EVERY,
) -> Solution:
    """`losses` is the history so far, if there is one. It grows `every` so many iterations."""
    rank = len(sweeps.h())
    work = target.values.size * rank * (rank if target.has_gaps else 2)
    losses = losses or {0: loss()}
    previous, converged = losses[max(losses)], False
    # An exact fit goes on gaining the same share for ever, so it needs a test of its own.
    exact = losses[0] * max(options.tol, 10 * float(np.finfo(target.values.dtype).eps)) ** 2
    for start in range(max(losses), options.max_iter, every):
        steps = min(every, options.max_iter - start)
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
    return Solution(sweeps.w(), sweeps.h(), losses, converged)


def _penalised(
    rule: str, target: Target, start: Factors, options: PenalisedOptions, run: Runtime
) -> Sweeps:
    if options.l1 == options.l2 == 0:
        return target.sweeps(rule, *start, run)
    sweeps = target.sweeps(rule, *balanced(*start), run)
    # Data over c has factors over sqrt(c), and a loss over c ** degree.
    degree = 1 if rule == "kl" else 2
    powers = target.exponent * np.array([0.5 - degree, 1 - degree])
    sweeps.set_penalties(
        *np.minimum([options.l1, options.l2] * np.exp2(powers.clip(max=900)), 1e20)
    )
    return sweeps


def _multiply(
    rule: str, target: Target, start: Factors, options: PenalisedOptions, run: Runtime
) -> Solution:
    sweeps = _penalised(rule, target, start, options, run)
    return _descend(sweeps, target, options, run, sweeps.loss)


def solve_hals(target: Target, start: Factors, options: HalsOptions, run: Runtime) -> Solution:
    def sweeps_from(factors: Factors) -> Sweeps:
        sweeps = _penalised("hals", target, factors, options, run)
        sweeps.set_passes(*hals_passes(target, len(factors[1])))
        return sweeps

    sweeps, rank = sweeps_from(start), len(start[1])
    extra = min(rank // 2 + 1, MOST_EXTRA, min(target.values.shape) - rank)
    # Random starts are meant to differ, and with no tolerance the plain iteration is wanted.
    if not target.sparse or options.init == "random" or options.tol == 0 or rank == 1 or not extra:
        return _descend(sweeps, target, options, run, sweeps.loss)
    # A sparse loss comes free, and clear programmes need only a few iterations.
    opening = replace(options, max_iter=min(options.max_iter, CHECK_EVERY))
    first = _descend(sweeps, target, opening, run, sweeps.loss, every=2)
    losses, settled, work = first.losses, first.converged, 2 * target.values.size * rank
    for number in range(1, 1 + min(MOST_EXCHANGES, options.max_iter // CHECK_EVERY - 1)):
        if not (factors := widened(target, sweeps.w(), sweeps.h(), extra, run, number)):
            break
        trial = sweeps_from(factors)
        advance(trial, WIDE_ITERATIONS, work)
        factors = merged(trial.w(), trial.h(), rank)
        del trial  # so that no more than two fits are held at a time
        trial = sweeps_from(factors)
        advance(trial, CHECK_EVERY - WIDE_ITERATIONS, work)
        if (gain := sweeps.loss() - trial.loss()) > 0:
            sweeps, settled = trial, False
        del trial, factors
        losses[max(losses) + CHECK_EVERY] = sweeps.loss()
        run.tick("factorising", max(losses), options.max_iter)
        if not gain > EXCHANGE_GAIN * sweeps.loss():
            break
    every = 2 if max(losses) <= CHECK_EVERY else CHECK_EVERY  # 2 if no exchange was worth a try
    return first if settled else _descend(sweeps, target, options, run, sweeps.loss, losses, every)


def hals_passes(target: Target, rank: int) -> tuple[int, int]:
    """Passes over W and over H: as many as are cheap beside the products that they reuse."""
    genes, samples = target.values.shape
    if target.sparse:  # the kernel's W is the samples' factor
        affordable = target.values.nnz // rank
        return 1 + min(affordable // samples, 3), 1 + min(affordable // genes // 2, 3)
    cost = 12 if target.has_gaps else 3 * rank
    return 1 + min(samples // cost, 2), 1 + min(genes // cost // 4, 4)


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

    return _descend(sweeps, target, options, run, loss)


MU = Solver(
    "mu",
    "multiplicative updates of the squared error (Lee and Seung 2001)",
    PenalisedOptions,
    partial(_multiply, "mu"),
)
KL = Solver(
    "kl",
    "multiplicative updates of the Kullback-Leibler divergence (Lee and Seung 2001)",
    PenalisedOptions,
    partial(_multiply, "kl"),
    degree=1,
)
HALS = Solver(
    "hals",
    "hierarchical alternating least squares (Cichocki and Phan 2009)",
    HalsOptions,
    solve_hals,
)
GNMF = Solver(
    "gnmf",
    "graph-regularised non-negative matrix factorisation (Cai et al. 2011)",
    GnmfOptions,
    solve_gnmf,
    dense_copies=3,
    warm_up=HALS,
)
