"""What an imputation did."""

import platform
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from .._version import __version__
from ..arrays import Doubles, Mask
from .model_file import expect, expect_array, storable
from .units import Units

FORMAT_VERSION = 1


def envelope(kind: str, source: str) -> dict[str, Any]:
    """What every JSON report starts with."""
    return {"format_version": FORMAT_VERSION, "kind": kind, "input": source}


def versions() -> dict[str, str]:
    """Of everything that could change a result."""
    return {
        "geneimpute": __version__,
        "numpy": np.__version__,
        "scipy": scipy.__version__,
        "python": platform.python_version(),
    }


@storable("Report")
@dataclass(frozen=True, repr=False)
class Report:
    """What an imputation did. Arrays are genes x samples.

    Attributes
    ----------
    parameters : dict
        The method's options, with those chosen from the data filled in. Passing them back
        repeats the run, but for `censored=True`, which as your word counts for more than a finding.
    filled, fallback : ndarray of bool
        The gaps, and those of them that got a simpler estimate than the method's own.
    units : Units
        What the values were taken for (`name`), and why (`reason`).
    details, per_cell : dict
        Facts and arrays particular to the method. The arrays are NaN where they do not apply.

    Examples
    --------
    >>> import geneimpute as gi
    >>> report = gi.impute([[1, None], [3, 4]], "mean", return_report=True)[1]
    >>> report.to_dict()["filled_cells"]
    1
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
    units: Units | None = None

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON would hold them, with counts in place of the arrays."""
        genes, samples = self.filled.shape
        return {
            "method": self.method,
            "parameters": self.parameters,
            "units": self.units and self.units.to_dict(),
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

    def without_cohort(self) -> "Report":
        """For a model file: its arrays, details and warnings tell of the samples."""
        none = np.zeros((len(self.filled), 0), bool)
        return replace(self, filled=none, fallback=none, details={}, per_cell={}, warnings=())

    def check(self, genes: int) -> None:
        """Of one that a model file held."""
        expect_array(self.filled, "the report's gaps", (genes, None), np.bool_)
        expect_array(self.fallback, "the report's fallbacks", self.filled.shape, np.bool_)
        expect(
            all(each.shape == self.filled.shape for each in self.per_cell.values()), "the report"
        )
        expect(isinstance(self.seed, int) and 0 <= self.seed < 2**63, "the seed")

    def __repr__(self) -> str:
        facts = ", ".join(f"{name}={value!r}" for name, value in self.to_dict().items())
        return f"Report({facts})"
