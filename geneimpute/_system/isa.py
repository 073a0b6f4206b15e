"""See and force the instruction set that the kernels use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._kernels import cpu
from ..errors import OptionError

# In the order of the enum in csrc/dispatch.h.
_NAMES = ("baseline", "avx2", "avx512")
_RUNNABLE = _NAMES[: cpu.widest_isa() + 1]
_forced: ContextVar[str | None] = ContextVar("instruction_set", default=None)


def instruction_sets() -> tuple[str, ...]:
    """The instruction sets that this machine can run, narrowest first.

    Examples
    --------
    >>> import geneimpute as gi
    >>> gi.instruction_sets()[0]
    'baseline'
    """
    return _RUNNABLE


def instruction_set() -> str:
    """The one in use: the widest, unless `use_instruction_set` or GENEIMPUTE_ISA names another.

    Examples
    --------
    >>> import geneimpute as gi
    >>> gi.instruction_set() in gi.instruction_sets()
    True
    """
    return _forced.get() or _checked(
        "GENEIMPUTE_ISA", os.environ.get("GENEIMPUTE_ISA") or _RUNNABLE[-1]
    )


@contextmanager
def use_instruction_set(name: str) -> Iterator[None]:
    """Force an instruction set for this thread's calls inside a `with` block.

    Examples
    --------
    >>> import geneimpute as gi
    >>> with gi.use_instruction_set("baseline"):
    ...     gi.instruction_set()
    'baseline'
    """
    token = _forced.set(_checked("instruction set", name))
    try:
        yield
    finally:
        _forced.reset(token)


def isa_code() -> int:
    """The instruction set in use, as the kernels number it."""
    return _NAMES.index(instruction_set())


def _checked(source: str, name: str) -> str:
    if name.lower() not in _RUNNABLE:
        raise OptionError(
            source, f"must be one that this machine runs ({', '.join(_RUNNABLE)}), not {name!r}"
        )
    return name.lower()
