"""What a factorisation method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..arrays import Floats
from ..core.methods import Declaration
from ..core.runtime import Runtime
from ..options import Options, option
from .start import Factors
from .target import Target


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
    """

    solve: Callable[[Target, Factors, Options, Runtime], Solution]
    degree: int = 2
    dense_copies: int = 0
