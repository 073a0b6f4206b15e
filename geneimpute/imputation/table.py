"""Every imputation method, by name."""

from typing import Any

from ..options import Option
from .method import Method
from .simple import MEAN, ZERO

METHODS: dict[str, Method[Any]] = {
    method.name: method
    for method in (
        MEAN,
        ZERO,
    )
}
DEFAULT_METHOD = "mean"


def method_named(name: str) -> Method[Any]:
    return METHODS[Option("method", str, choices=tuple(METHODS)).check(name)]
