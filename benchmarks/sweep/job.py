"""What the sweep knows of a method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .inputs import WARM_UP, Case
from .pacing import Seconds, in_part, whole


@dataclass(frozen=True)
class Job:
    """
    function: ours, called with a matrix and `options`.
    options: fixed, so that we and the peers do the same work.
    peers: each gives its time for the case. The fastest counts.
    by_gene: its time is a straight line in the incomplete genes, so a part can stand for it.
    gaps: whether it is given the matrix with its gaps.
    given: makes what `function` takes in place of that matrix. This is not timed.
    arguments: makes its further arguments, such as a fitted model. Nor is this.
    """

    function: Callable[..., Any]
    options: dict[str, Any] = field(default_factory=dict)
    peers: Mapping[str, Callable[[Case], Seconds]] = field(default_factory=dict)
    by_gene: bool = False
    gaps: bool = True
    given: Callable[[Case], Any] | None = None
    arguments: Callable[[Case], dict[str, Any]] | None = None

    def matrix(self, case: Case) -> Any:
        if self.given:
            return self.given(case)
        return case.X if self.gaps else case.complete

    def call(self, case: Case) -> Callable[..., Any]:
        """It still needs the matrix and the threads."""
        further = self.arguments(case) if self.arguments else {}
        return partial(self.function, **self.options, **further)

    def ours(self, case: Case) -> Seconds:
        self.call(WARM_UP)(self.matrix(WARM_UP), threads=1)
        call = partial(self.call(case), threads=1)
        if self.by_gene:
            return in_part(call, case.with_gaps_in, len(case.incomplete))
        return whole(partial(call, self.matrix(case)))
