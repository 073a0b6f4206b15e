"""What every computation is handed: threads, instruction set, seed and a way to show progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from .._system.isa import isa_code
from .._system.threads import single_threaded_blas, thread_count
from ..options import Option

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done and the steps in all."""

SEED = Option("seed", int, 0, minimum=0, maximum=2**63 - 1)
SLAB_SECONDS = 0.05


@dataclass(frozen=True)
class Runtime:
    threads: int
    isa: int
    seed: int = 0
    progress: Progress | None = None

    def random(self, *stream: int) -> np.random.Generator:
        """A generator of its own for each `stream`, so that no use disturbs another."""
        return np.random.default_rng([self.seed, 1 + len(stream), *stream])

    def tick(self, stage: str, done: int, total: int) -> None:
        if self.progress is not None:
            self.progress(stage, done, total)

    def quiet(self) -> "Runtime":
        return replace(self, progress=None)

    @contextmanager
    def resumed(self) -> Iterator["Runtime"]:
        """For a job on a worker, whose BLAS is not yet held and whose processor may be narrower."""
        with single_threaded_blas():
            yield replace(self, isa=min(self.isa, isa_code()))

    def slabs(self, stage: str, total: int, step: int = 1) -> Iterator[tuple[int, int]]:
        """Split range(total) into (start, stop) pairs that each take about SLAB_SECONDS.

        Returning to Python between them lets Ctrl-C through and feeds the progress bar. The
        bounds are multiples of `step` but depend on the clock, so results must not depend on them.
        """
        start, size = 0, step
        while start < total:
            stop = min(start + size, total)
            began = perf_counter()
            yield start, stop
            growth = min(SLAB_SECONDS / max(perf_counter() - began, 1e-9), 16)
            self.tick(stage, stop, total)
            start, size = stop, max(int(size * growth) // step, 1) * step


@contextmanager
def running(
    threads: int | None, seed: int = 0, progress: Progress | None = None
) -> Iterator[Runtime]:
    """Check the arguments that all public functions share, and set the process up for a job."""
    runtime = Runtime(thread_count(threads), isa_code(), SEED.check(seed), progress)
    with single_threaded_blas():
        yield runtime
