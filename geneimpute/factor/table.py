"""Every factorisation method, by name."""

from typing import Any

from ..options import Option
from .descent import GNMF, HALS, KL, MU
from .method import Solver
from .mrcnmf import MRCNMF

SOLVERS: dict[str, Solver[Any]] = {solver.name: solver for solver in (HALS, MU, KL, GNMF, MRCNMF)}
DEFAULT_SOLVER = "hals"


def solver_named(name: str, option: str = "method") -> Solver[Any]:
    return SOLVERS[Option(option, str, choices=tuple(SOLVERS)).check(name)]
