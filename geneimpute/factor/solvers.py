"""What a solver is given and gives back, and those whose loss never rises: hals, mu and kl."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._kernels.nmf import Sweeps
from ..arrays import Floats
from ..core.methods import Declaration
from ..core.runtime import Runtime
from ..errors import ConvergenceWarning, OptionError, warn_caller
from ..options import Option, Options, option
from .start import (
    Factors,
    balanced,
    merged,
    starting_factors,
    widened,
    with_unit_columns,
    without_zeros,
)
from .target import Target

RUNS = Option("runs", int, minimum=1)
WARM_UP_ITERATIONS = 200
CHECK_EVERY = 10
# Multiply-adds between returns to Python, where Ctrl-C is heard.
UNINTERRUPTED_WORK = 2**29
# An exchange has few iterations with its extra metagenes, and the rest of CHECK_EVERY after them.
WIDE_ITERATIONS, MOST_EXTRA = 4, 6
MOST_EXCHANGES = 4
# A smaller gain is what the same iterations would bring without leaving the minimum.
EXCHANGE_GAIN = 5e-5


def init_option(default: str) -> Any:
    return option(
        default,
        "The start: seeded random, or from the SVD (nndsvda leaves no zeros).",
        choices=("random", "nndsvd", "nndsvda"),
    )


@dataclass(frozen=True)
class FitOptions:
    max_iter: int = option(1000, "Most iterations.", minimum=1)
    tol: float = option(
        1e-5, "Stop when ten iterations lower the loss by less than this share.", minimum=0
    )
    init: str = init_option("random")


@dataclass(frozen=True)
class Solution:
    """In the target's scale. `losses` has the loss after each number of iterations, ascending."""

    w: Floats
    h: Floats
    losses: dict[int, float]
    converged: bool
    outliers: Floats | None = None
    noise: float | None = None
    details: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Solver(Declaration[Options]):
    """`summary` names it as a methods paragraph would.

    `degree`: the loss is multiplied by c ** degree when the data is multiplied by c.

    `dense_copies`: if it cannot take sparse data, about how many arrays of that size it holds.

    `warm_up`: a quicker solver, whose fit is this one's start unless the user gives one.
    """

    solve: Callable[[Target, Factors, Options, Runtime], Solution]
    degree: int = 2
    dense_copies: int = 0
    warm_up: "Solver[Any] | None" = None

    def fitter(self, given: dict[str, Any]) -> "Fitter":
        return Fitter(self, self.settings(given))

    def restarter(self, given: dict[str, Any], runs: int) -> "Fitter":
        """For so many fits from random starts."""
        pointless = "the runs would always agree, which would say nothing of their stability"
        if RUNS.check(runs) == 1:
            raise OptionError("runs", f"must be at least 2: with one, {pointless}")
        if "start" in given:
            raise OptionError("start", f"cannot be fixed: {pointless}")
        if (fitter := self.fitter({"init": "random"} | given)).settings.init != "random":
            raise OptionError("init", f"must be random: from a fixed start, {pointless}")
        return fitter


@dataclass(frozen=True)
class Fitter:
    """A solver with its settings."""

    solver: Solver[Any]
    settings: Any

    def fit(self, target: Target, rank: int, run: Runtime, restart: int = 0) -> Solution:
        """A random start follows from the seed and `restart`."""
        w, h = starting_factors(target, rank, self.settings.init, run, restart)
        if quicker := self.solver.warm_up:
            rough = quicker.solve(target, (w, h), quicker.options(max_iter=WARM_UP_ITERATIONS), run)
            w, h = without_zeros(*with_unit_columns(rough.w, rough.h))
            w, h = with_unit_columns(w * rough.w.any(axis=1, keepdims=True), h)
        solution = self.solver.solve(target, (w, h), self.settings, run)
        run.tick("factorising", self.settings.max_iter, self.settings.max_iter)
        return solution

    def warn_unless(self, converged: list[bool]) -> None:
        """With a tolerance of 0 the user has asked for every iteration, so the limit is no news."""
        if self.settings.tol > 0 and not all(converged):
            which = f" in {converged.count(False)} of {len(converged)} runs" * (len(converged) > 1)
            message = f"did not converge in {self.settings.max_iter} iterations{which}"
            warn_caller(ConvergenceWarning(f"{self.solver.name} {message}: raise max_iter"))


@dataclass(frozen=True)
class PenalisedOptions(FitOptions):
    """One weight serves both factors: a scale moves freely between them, so two would add none."""

    l1: float = option(0.0, "Penalty on the sums of W and H, which adds zeros.", minimum=0)
    l2: float = option(0.0, "Penalty on their sums of squares, which shrinks them.", minimum=0)


@dataclass(frozen=True)
class HalsOptions(PenalisedOptions):
    init: str = init_option("nndsvd")


def advance(sweeps: Sweeps, iterations: int, work: int) -> None:
    """`work` is about one iteration's multiply-adds."""
    batch = max(1, UNINTERRUPTED_WORK // work)
    for done in range(0, iterations, batch):
        sweeps.advance(min(batch, iterations - done))


def descend(
    sweeps: Sweeps,
    target: Target,
    options: FitOptions,
    run: Runtime,
    losses: dict[int, float] | None = None,
    every: int = CHECK_EVERY,
    loss: Callable[[], float] | None = None,
) -> Solution:
    """`losses` is the history so far, if there is one. It grows `every` so many iterations.

    `loss` stands in for that of the `sweeps`.
    """
    rank, loss = len(sweeps.h()), loss or sweeps.loss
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
    # The limits keep the penalties finite, even in float32.
    l1, l2 = np.minimum([options.l1, options.l2] * np.exp2(powers.clip(max=900)), 1e20)
    sweeps.set_penalties(l1, l2)
    return sweeps


def _multiply(
    rule: str, target: Target, start: Factors, options: PenalisedOptions, run: Runtime
) -> Solution:
    return descend(_penalised(rule, target, start, options, run), target, options, run)


def solve_hals(target: Target, start: Factors, options: HalsOptions, run: Runtime) -> Solution:
    """A sparse fit tries to leave its local minimum, by exchanging metagenes as start.py says."""
    sweeps_from = partial(_penalised, "hals", target, options=options, run=run)
    sweeps, rank = sweeps_from(start), len(start[1])
    extra = min(rank // 2 + 1, MOST_EXTRA, min(target.values.shape) - rank)
    # Random starts are meant to differ, and with no tolerance the plain iteration is wanted.
    if not target.sparse or options.init == "random" or options.tol == 0 or rank == 1 or not extra:
        return descend(sweeps, target, options, run)
    # A sparse loss comes free, and clear programmes need only a few iterations.
    opening = replace(options, max_iter=min(options.max_iter, CHECK_EVERY))
    first = descend(sweeps, target, opening, run, every=2)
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
    return first if settled else descend(sweeps, target, options, run, losses, every)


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
