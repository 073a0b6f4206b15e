"""What an imputation method is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

import numpy as np

from ..arrays import Doubles, Indexes, Mask
from ..design import Design
from ..options import Options, checked_options
from ..runtime import Runtime
from ..survey import Survey, survey


@dataclass(frozen=True)
class Problem:
    """A matrix to fill: genes x samples, C-contiguous float64, NaN for gaps, never written to.

    Every gene and sample has an observed value, and there is a gap, so both sides are at least 2.
    `design` has the samples' groups and batches. `places` holds the
    genes' rows and the samples' columns in the user's matrix, if empty ones were left out.
    """

    values: Doubles
    run: Runtime
    design: Design | None = None
    places: tuple[Indexes, Indexes] | None = None

    @cached_property
    def survey(self) -> Survey:
        return survey(self.values, self.run)


@dataclass(frozen=True)
class Fill:
    """A method's answer.

    values: a new C-contiguous matrix. Only its gaps are read; one left NaN gets its sample's mean
        and counts as a fallback.
    chosen: the options that were None and were chosen from the data. Passing them back skips
        the tuning.
    fallback: cells that the method itself filled by a simpler rule.
    details: further facts for the report, as JSON would hold them.
    per_cell: further arrays for the report, shaped like `values`.
    never_seen: from a method that takes gaps for low values, a row of fills for a gene with no
        observed value, or a column for such a sample.
    """

    values: Doubles
    chosen: dict[str, Any] = field(default_factory=dict)
    fallback: Mask | None = None
    converged: bool = True
    iterations: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    per_cell: dict[str, Doubles] = field(default_factory=dict)
    never_seen: Doubles | None = None
    counts: Doubles | None = None

    def standard_errors(self) -> Doubles:
        """NaN where no model gave one."""
        return self.per_cell.get("standard_error", np.broadcast_to(np.nan, self.values.shape))


@dataclass(frozen=True)
class Method(Generic[Options]):
    """`options` is a dataclass of `option` fields. `constant`, if set, is the fill of every gap."""

    name: str
    summary: str
    options: type[Options]
    fill: Callable[[Problem, Options], Fill]
    constant: float | None = None

    def settings(self, given: Mapping[str, Any]) -> Options:
        """What the user gave, validated, and the defaults of the rest."""
        return checked_options(self.options, given, f"method '{self.name}'")
