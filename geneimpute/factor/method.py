"""What a factorisation method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..arrays import Floats
from ..core.methods import Declaration
from ..core.runtime import Runtime
from ..errors import ConvergenceWarning, OptionError, warn_caller
from ..options import Option, Options, option
from .start import Factors, starting_factors, with_unit_columns, without_zeros
from .target import Target

WARM_UP = {"max_iter": 200}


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
        if Option("runs", int, minimum=1).check(runs) == 1:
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
            rough = quicker.solve(target, (w, h), quicker.settings(WARM_UP), run)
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
