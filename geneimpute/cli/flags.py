"""Flags that derive from option declarations, and those that several subcommands take."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial, wraps
from typing import Any

import click

from .._system.threads import THREADS
from ..core.runtime import SEED
from ..errors import OptionError
from ..options import Option, declared_options
from .console import say

Callback = Callable[..., Any]

# Each size costs a fit, so a longer range is a slip of the keyboard.
MOST_SIZES = 1000


def _checked_by(option: Option) -> Callback:
    return lambda ctx, param, value: option.check(value)


threads_flag = click.option(
    "--threads",
    type=int,
    metavar="N",
    callback=_checked_by(THREADS),
    help="Threads to use; the result is the same for any.  [default: all that are allowed]",
)
seed_flag = click.option(
    "--seed",
    type=int,
    metavar="N",
    default=SEED.default,
    show_default=True,
    callback=_checked_by(SEED),
    help="Seed of every random choice.",
)


def flag_of(option: Option) -> Callable[[Callback], Callback]:
    """The flag of one declared option. The command gets its checked value, or its default."""
    return click.option(
        f"--{option.name.replace('_', '-')}",
        type=option.kind,
        default=option.default,
        metavar="|".join(option.choices) or ("X" if option.kind is float else "N"),
        callback=_checked_by(option),
        help=_help({"": option}),
    )


def option_flags(
    declarations: type | Mapping[str, type],
    into: str = "options",
    skip: Collection[str] = (),
    section: str = "Method options",
    lists: Collection[str] = (),
) -> Callable[[Callback], Callback]:
    """Add a flag for each field of an options dataclass, or of several, keyed by method name.

    The command gets one argument, `into`: a dict of the options that the user gave. Methods may
    share a name. Values are left for the library to check, against the method that was chosen.
    The flags named in `lists` take items between commas, and may be repeated.
    """
    owners = declarations if isinstance(declarations, Mapping) else {"": declarations}
    by_name: dict[str, dict[str, Option]] = {}
    for owner, declaration in owners.items():
        for name, option in declared_options(declaration).items():
            if name not in skip:
                by_name.setdefault(name, {})[owner] = option

    def decorate(callback: Callback) -> Callback:
        @wraps(callback)
        def gather(**arguments: Any) -> Any:
            values = {name: arguments.pop(name) for name in by_name}
            values |= {name: ",".join(values[name]) or None for name in lists}
            given = {name: value for name, value in values.items() if value is not None}
            return callback(**arguments, **{into: given})

        for name, options in reversed(by_name.items()):
            _flag(name, options, section, name in lists)(gather)
        return gather

    return decorate


class _ChoiceFlag(click.Option):
    def __init__(self, *arguments: Any, listing: tuple[str, Any], **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.listing = listing


def choice_flag(
    flag: str, default: str, title: str, summaries: Mapping[str, str]
) -> Callable[[Callback], Callback]:
    """A flag whose values `--help` lists in a section of their own. The library checks them."""
    return click.option(
        flag,
        cls=_ChoiceFlag,
        listing=(title, list(summaries.items())),
        metavar="NAME",
        default=default,
        show_default=True,
        help=f"One of the {title.lower()} below.",
    )


class _SectionFlag(click.Option):
    def __init__(self, *arguments: Any, section: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.section = section


def _flag(
    name: str, options: Mapping[str, Option], section: str, multiple: bool
) -> Callable[[Callback], Callback]:
    flag = name.rstrip("_").replace("_", "-")
    kinds = {option.kind for option in options.values()}
    make = partial(click.option, cls=_SectionFlag, section=section, help=_help(options))
    if kinds == {bool}:
        return make(f"--{flag}/--no-{flag}", name, default=None)
    choices = dict.fromkeys(choice for option in options.values() for choice in option.choices)
    metavar = "|".join(choices) or ("TEXT" if str in kinds else "X" if float in kinds else "N")
    kind = kinds.pop() if len(kinds) == 1 else number_or_text
    return make(f"--{flag}", name, type=kind, metavar=metavar, multiple=multiple)


def number_or_text(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def _help(options: Mapping[str, Option]) -> str:
    """One sentence for each distinct meaning and default, after the methods that have it."""
    owners: dict[str, list[str]] = {}
    for owner, option in options.items():
        default = option.default
        if isinstance(default, bool):
            default = "on" if default else "off"
        text = option.help if default is None else f"{option.help} [default: {default}]"
        owners.setdefault(text, []).append(owner)
    return " ".join(
        f"({', '.join(names)}) {text}" if any(names) else text for text, names in owners.items()
    )


def _sizes(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[int] | None:
    sizes: set[int] = set()
    text = re.sub(r"\s*(-|:|\.\.)\s*", "-", " ".join(given))
    for word in text.replace(",", " ").split():
        found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not 0 < len(span) <= MOST_SIZES or 0 in span:
            raise OptionError(
                str(param.name),
                f"must be whole numbers from 1, as in 5 or 2,4,8 or 2-10, with at most "
                f"{MOST_SIZES} in a range; not {word!r}",
            )
        sizes.update(span)
    return sorted(sizes) or None


def sizes_flag(*names: str, help: str) -> Callback:
    """The command gets an ascending list, or None."""
    return click.option(*names, multiple=True, metavar="N,...", callback=_sizes, help=help)


def cluster_flags(callback: Callback) -> Callback:
    """Add --workers and --scheduler. The command gets `executor`, which is None without them."""

    @wraps(callback)
    def gather(workers: int | None, scheduler: str | None, **arguments: Any) -> Any:
        if workers is None and scheduler is None:
            return callback(executor=None, **arguments)
        from ..distributed import connect

        with connect(scheduler, workers=workers) as cluster:
            if not cluster.client.nthreads():
                say(f"Waiting for workers to join {scheduler}.")
            return callback(executor=cluster, **arguments)

    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")(gather)
    click.option("--workers", type=int, metavar="N", help="Run on N local Dask workers.")(gather)
    return gather
