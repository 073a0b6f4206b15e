"""The errors and warnings that users meet."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The data, a file or an option is wrong. The message names the cause and the place."""


class OptionError(InputError):
    """An option is wrong. `option` lets the command speak of its flag instead."""

    def __init__(self, option: str, problem: str) -> None:
        super().__init__(option, problem)
        self.option = option
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.option} {self.problem}"


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


class FallbackWarning(UserWarning):
    """Some cells could not be filled by the chosen method, and got a simpler estimate."""


class Note(UserWarning):
    """Says how the input was understood, such as how names were matched. Nothing need be wrong."""


class FileWarning(UserWarning):
    """A file was read or written, but something about it deserves a look."""


class MissingCodeWarning(UserWarning):
    """A number such as -999 was taken for the mark of a gap."""


class StudyWarning(UserWarning):
    """A test or a classifier was run, but its samples or its design deserve a look."""


class ConvergenceWarning(UserWarning):
    """An iteration limit was reached. The message names `max_iter`."""


def warn_caller(warning: Warning) -> None:
    """Name the user's own line, however deep in the package the warning arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {module}, from geneimpute's '{extra}' extra: "
            f'run pip install ".[{extra}]" in the geneimpute folder'
        ) from error


@contextmanager
def renaming_option(name: str, to: str) -> Iterator[None]:
    """For an interface in which an option goes by another name."""
    try:
        yield
    except OptionError as error:
        if error.option != name:
            raise
        raise OptionError(to, error.problem) from None


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")
