"""Every factorisation method, by name."""

from typing import Any

from ..core.methods import MethodTable
from .descent import GNMF, HALS, KL, MU
from .method import Solver
from .mrcnmf import MRCNMF

SOLVERS: MethodTable[Solver[Any]] = MethodTable([HALS, MU, KL, GNMF, MRCNMF])
DEFAULT_SOLVER = HALS.name
