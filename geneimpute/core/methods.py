"""What every kind of method declares, and the table that finds one by name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ..options import Option, Options, checked_options, declared_options


@dataclass(frozen=True)
class Declaration(Generic[Options]):
    """A method's name, one sentence on it, and its options: a dataclass of `option` fields."""

    name: str
    summary: str
    options: type[Options]

    def settings(self, given: Mapping[str, Any]) -> Options:
        """What the user gave, validated, and the defaults of the rest."""
        return checked_options(self.options, given, f"method '{self.name}'")


Kind = TypeVar("Kind", bound=Declaration[Any])


class MethodTable(dict[str, Kind]):
    """Methods by name. The first is the default."""

    def __init__(self, methods: Iterable[Kind]) -> None:
        super().__init__((method.name, method) for method in methods)

    def named(self, name: str, option: str = "method") -> Kind:
        return self[Option(option, str, choices=tuple(self)).check(name)]

    def described(self) -> str:
        """Each method and its options, for a docstring."""
        lines = []
        for method in self.values():
            lines += [f"`{method.name}`: {method.summary}", ""]
            for name, option in declared_options(method.options).items():  # type: ignore[arg-type]
                values = f" One of {', '.join(option.choices)}." if option.choices else ""
                lines.append(f"- `{name}={option.default!r}`: {option.help}{values}")
            lines += [""] if lines[-1] else []
        return "\n    ".join(lines)
