"""What a command says on standard error: progress, warnings, and the reason that it stopped."""

import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, NoReturn

import click

from ..errors import InputError, MissingExtraError, Note, OptionError
from ..io import FileNote

EXPECTED_ERRORS = (InputError, MissingExtraError, OSError, MemoryError)
# In the context's `meta`: how the subcommand spells the flag of each option.
FLAGS = "geneimpute.flags"
SECONDS_BEFORE_BAR = 0.3
# A bare name counts if it has an underscore and is no part of a quoted label or of a path.
_OPTION_IN_TEXT = re.compile(
    r"`(?P<name>\w+)(=(?P<value>[^`]+))?`|(?<![\w'/.-])(?P<bare>[a-z]+(_[a-z]+)+)(?![\w'/]|\.\w|:)"
)


class _Stopped(KeyboardInterrupt):
    """Raised by a signal, so that unfinished outputs are removed on the way out."""

    def __init__(self, number: int) -> None:
        self.number = number


def say(*lines: str) -> None:
    """For the user. Standard output is kept for results."""
    for line in lines:
        click.echo(line, err=True)


def in_flags(message: str) -> str:
    """Respell the options that a message names, as max_iter or `sheet` or `header=False`."""
    flags = _flags()

    def respell(found: re.Match[str]) -> str:
        flag, value = flags.get(found["name"] or found["bare"]), found["value"]
        if flag is None:
            return found[0]
        if value == "False":
            return flag.replace("--", "--no-", 1)
        return flag if value in (None, "True") else f"{flag} {value}"

    return _OPTION_IN_TEXT.sub(respell, message)


def describe(error: BaseException) -> str:
    """One of EXPECTED_ERRORS, in the command's words."""
    if isinstance(error, OptionError):
        flag = _flags().get(error.option, error.option)
        return f"{flag} {in_flags(error.problem)}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".strip()
    return in_flags(str(error))


def _flags() -> dict[str, str]:
    return click.get_current_context().meta.get(FLAGS, {})


@contextmanager
def reporting() -> Iterator[None]:
    """Turn warnings, expected errors and signals into short lines and an exit status."""

    def show_warning(message: Warning | str, *place: Any) -> None:
        kind = "Note" if isinstance(message, Note) else "Warning"
        say(f"{kind}: {in_flags(str(message))}")

    try:
        with _signals_raise(), warnings.catch_warnings():
            warnings.simplefilter("always", FileNote)
            warnings.showwarning = show_warning  # type: ignore[assignment]
            yield
    except _Stopped as stop:
        say(f"Stopped by {signal.Signals(stop.number).name}.")
        sys.exit(128 + stop.number)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Keep Python from flushing into the pipe at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except EXPECTED_ERRORS as error:
        say(f"Error: {describe(error)}")
        sys.exit(2 if isinstance(error, OptionError) else 1)


@contextmanager
def _signals_raise() -> Iterator[None]:
    def stop(number: int, frame: object) -> NoReturn:
        raise _Stopped(number)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            # A signal that the parent ignores, as nohup does, stays ignored.
            if number and signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """A `progress` callback that draws a bar once a job proves slow; None off a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    began = monotonic()
    bar: Any = None

    def advance(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is not None and (bar.desc != stage or bar.total != total or done < bar.n):
            bar.close()
            bar = None
        if bar is None and done < total and monotonic() - began > SECONDS_BEFORE_BAR:
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}% |{bar}| {remaining} left"
            bar = tqdm(desc=stage, total=total, initial=done, leave=False, bar_format=layout)
        if bar is not None:
            bar.update(done - bar.n)
            if done >= total:
                bar.close()
                bar = None

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
