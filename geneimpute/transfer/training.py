"""What is kept of a fit, and what a shortcut must do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..arrays import Doubles, Mask
from ..runtime import Runtime


@dataclass(frozen=True)
class Training:
    """Genes x samples: the completed matrix, its former gaps, and the options that filled them."""

    filled: Doubles
    gaps: Mask
    parameters: dict[str, Any]


Shortcut = Callable[[Doubles, Mask, Runtime], Doubles]
"""From one sample and its gaps, their fills. A NaN among them asks for the method's own run."""
