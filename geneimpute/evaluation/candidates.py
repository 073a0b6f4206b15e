"""Turn the user's list of methods, and the options to sweep, into checked candidates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import product
from typing import Any

from ..errors import OptionError
from ..imputation.table import METHODS

MethodChoice = str | tuple[str, Mapping[str, Any]]

# One of each family, without those that build a block for every gap and take far longer.
USUAL_METHODS = ("auto", "gaussian", "knn", "svd", "bpca", "lls", "mean")


@dataclass(frozen=True)
class Candidate:
    """A method and the options that the user set for it."""

    method: str
    options: tuple[tuple[str, Any], ...] = ()

    @property
    def weighs_causes(self) -> bool:
        return any(field.name == "censored" for field in fields(METHODS[self.method].options))

    def settings(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.options)


def as_list(option: str, given: Any) -> list[Any]:
    """One value or several, as a list that is not empty."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values = list(given) if several else [given]
    if not values:
        raise OptionError(option, "needs at least one value")
    return values


def candidates(
    methods: MethodChoice | Iterable[MethodChoice] | None, sweep: Mapping[str, Any] | None
) -> list[Candidate]:
    """A swept option applies to every method that has it and was not given its own value."""
    if sweep is not None and not isinstance(sweep, Mapping):
        raise OptionError("sweep", f"must be like {{'k': [5, 10, 20]}}, not {sweep!r}")
    swept = {name: as_list(name, values) for name, values in (sweep or {}).items()}
    found = []
    for name, own in _choices(methods):
        known = {field.name for field in fields(METHODS[name].options)}
        grid = {option: values for option, values in swept.items() if option in known}
        grid |= {option: as_list(option, values) for option, values in own.items()}
        for values in product(*grid.values()):
            given = dict(zip(grid, values, strict=True))
            checked = METHODS[name].settings(given)
            found.append(Candidate(name, tuple((key, getattr(checked, key)) for key in given)))
    for option in swept:
        if not any(option in dict(candidate.options) for candidate in found):
            names = ", ".join(dict.fromkeys(candidate.method for candidate in found))
            raise OptionError("sweep", f"names '{option}', which is no option of {names}")
    return list(dict.fromkeys(found))


def _choices(methods: Any) -> list[tuple[str, Mapping[str, Any]]]:
    if methods is None:
        return [(name, {}) for name in USUAL_METHODS]
    if isinstance(methods, Mapping):
        methods = methods.items()
    choices: list[tuple[str, Mapping[str, Any]]] = []
    for choice in [methods] if _has_options(methods) else as_list("methods", methods):
        if isinstance(choice, str) and choice.lower() == "all":
            choices += [(name, {}) for name in METHODS]
        else:
            name, own = choice if _has_options(choice) else (choice, {})
            choices.append((METHODS.named(name).name, own))
    return choices


def _has_options(choice: Any) -> bool:
    return isinstance(choice, tuple | list) and len(choice) == 2 and isinstance(choice[1], Mapping)
