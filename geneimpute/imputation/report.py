"""What an imputation did."""

import platform
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from .._version import __version__
from ..arrays import Doubles, Mask


def versions() -> dict[str, str]:
    """Of everything that could change a result."""
    return {
        "geneimpute": __version__,
        "numpy": np.__version__,
        "scipy": scipy.__version__,
        "python": platform.python_version(),
    }


@dataclass(frozen=True, repr=False)
class Report:
    """Arrays are genes x samples.

    parameters: the method's options, with those chosen from the data filled in.
    filled: the cells that were gaps.
    fallback: those of them that got a simpler estimate than the method's own.
    details: facts particular to the method.
    per_cell: arrays particular to the method, NaN where they do not apply.
    """

    method: str
    parameters: dict[str, Any]
    filled: Mask
    fallback: Mask
    converged: bool
    iterations: int | None
    details: dict[str, Any]
    per_cell: dict[str, Doubles]
    warnings: tuple[str, ...]
    seed: int
    threads: int
    instruction_set: str
    versions: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON would hold them, with counts in place of the arrays."""
        genes, samples = self.filled.shape
        return {
            "method": self.method,
            "parameters": self.parameters,
            "genes": genes,
            "samples": samples,
            "filled_cells": int(self.filled.sum()),
            "fallback_cells": int(self.fallback.sum()),
            "converged": self.converged,
            "iterations": self.iterations,
            "details": self.details,
            "warnings": list(self.warnings),
            "seed": self.seed,
            "threads": self.threads,
            "instruction_set": self.instruction_set,
            "versions": self.versions,
        }

    def __repr__(self) -> str:
        facts = ", ".join(f"{name}={value!r}" for name, value in self.to_dict().items())
        return f"Report({facts})"
