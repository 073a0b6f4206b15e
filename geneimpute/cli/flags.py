"""Declare a subcommand once: each attribute of its class is a flag, and then holds its value.

class Select(Subcommand):
    genes: int | None = flag_of(GENES)
    output: str | None = flag("The ranking.", "-o", type=RESULTS)
    options: dict[str, Any] = flags_of(ScoreOptions)
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import click

from .._system.threads import THREADS
from ..errors import OptionError
from ..options import Option, declared_options
from .console import FLAGS, progress_bar

Result = TypeVar("Result")

# Each size costs a fit, so a longer range is a slip of the keyboard.
MOST_SIZES = 1000


class _Flag(click.Option):
    """`--help` shows it under `section`, and its `listing` of values as a section of its own."""

    def __init__(
        self, names: Sequence[str], section: str = "Options", listing: Any = (), **settings: Any
    ) -> None:
        super().__init__(names, **settings)
        self.section, self.listing = section, dict(listing)


@dataclass(frozen=True)
class _Attribute:
    """Given the attribute's name, `parameters` makes its flag, or those that it gathers."""

    parameters: Callable[[str], list[click.Parameter]]
    gathers: bool = False


def argument(**settings: Any) -> Any:
    return _Attribute(lambda name: [click.Argument([name], **settings)])


def flag(
    help: str, *spellings: str, parse: Callable[[str, Any], Any] | None = None, **settings: Any
) -> Any:
    """It is spelt as its attribute, unless `spellings` has a long form.

    `parse` makes the value from the attribute's name and what was given. `settings` are click's.
    """

    def callback(ctx: click.Context, param: click.Parameter, given: Any) -> Any:
        return given if parse is None or given is None else parse(str(param.name), given)

    def parameters(name: str) -> list[click.Parameter]:
        spelt = any(each.startswith("--") for each in spellings)
        names = [*spellings, name] if spelt else [*spellings, _spelling(name)]
        return [_Flag(names, help=help, callback=callback, **settings)]

    return _Attribute(parameters)


def flag_of(option: Option, *spellings: str, **changes: Any) -> Any:
    """The flag of one of the library's options, whose fields `changes` may replace."""
    option = replace(option, **changes)

    def checked(name: str, given: Any) -> Any:
        return replace(option, name=name).check(given)

    return flag(
        _help({"": option}), *spellings, parse=checked, default=option.default, **_values([option])
    )


def flags_of(
    declarations: type | Mapping[str, Any],
    section: str = "Method options",
    skip: Collection[str] = (),
    lists: Collection[str] = (),
) -> Any:
    """A flag for each field of a dataclass of options, or of those of a table of methods.

    The attribute is a dict of the options that the user gave. Methods may share a name, so values
    are left for the library to check, against the method that was chosen. The flags named in
    `lists` take items between commas, and may be repeated.
    """
    owners: dict[str, Any] = {"": declarations}
    if isinstance(declarations, Mapping):
        owners = {name: method.options for name, method in declarations.items()}
    by_name: dict[str, dict[str, Option]] = {}
    for owner, declaration in owners.items():
        for name, option in declared_options(declaration).items():
            by_name.setdefault(name, {})[owner] = option

    def parameter(name: str) -> click.Parameter:
        options, spelling = by_name[name], _spelling(name)
        settings = _values(options.values())
        if settings["type"] is bool:
            spelling, settings = f"{spelling}/--no-{spelling[2:]}", {"default": None}
        if name in lists:
            settings |= {"multiple": True, "callback": lambda _, __, each: ",".join(each) or None}
        return _Flag([spelling, name], section, help=_help(options), **settings)

    return _Attribute(lambda _: [parameter(name) for name in by_name if name not in skip], True)


def _spelling(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def _values(options: Collection[Option]) -> dict[str, Any]:
    """How click is to read and to show the values of options that share a flag."""
    kinds = {option.kind for option in options}
    choices = dict.fromkeys(choice for option in options for choice in option.choices)
    metavar = "|".join(choices) or ("TEXT" if str in kinds else "X" if float in kinds else "N")
    return {"metavar": metavar, "type": kinds.pop() if len(kinds) == 1 else number_or_text}


def number_or_text(text: str) -> int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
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


def _sizes(name: str, given: tuple[str, ...]) -> list[int] | None:
    sizes: set[int] = set()
    text = re.sub(r"\s*(-|:|\.\.)\s*", "-", " ".join(given))
    for word in text.replace(",", " ").split():
        found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not 0 < len(span) <= MOST_SIZES or 0 in span:
            raise OptionError(
                name,
                f"must be whole numbers from 1, as in 5 or 2,4,8 or 2-10, with at most "
                f"{MOST_SIZES} in a range; not {word!r}",
            )
        sizes.update(span)
    return sorted(sizes) or None


def sizes_flag(help: str, *spellings: str) -> Any:
    """The attribute is an ascending list, or None."""
    return flag(help, *spellings, multiple=True, metavar="N,...", parse=_sizes)


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The command's own flags first, then the sections of declared options."""
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
            sections |= getattr(parameter, "listing", {})
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click would keep the last value of a repeated flag, and drop the others in silence."""
        flags = (each for each in self.params if isinstance(each, _Flag))
        ctx.meta[FLAGS] = {each.name: max(each.opts, key=len) for each in flags}
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for each in given:
            single = isinstance(each, click.Option) and not (each.multiple or each.is_flag)
            if single and given.count(each) > 1:
                raise OptionError(str(each.name), "can be given only once")
        return super().parse_args(ctx, args)


class Subcommand:
    """The docstring of a subclass is its `--help`, and `run` does its work."""

    threads: int | None = flag_of(
        THREADS,
        help="Threads to use; the result is the same for any.  [default: all that are allowed]",
    )

    def run(self) -> None:
        raise NotImplementedError

    def compute(self, function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """Call the library on the threads that were asked for, with a progress bar."""
        with progress_bar() as progress:
            return function(*arguments, threads=self.threads, progress=progress, **options)

    def given(self, *names: str) -> dict[str, Any]:
        """These attributes, for a function whose arguments have the same names."""
        return {name: getattr(self, name) for name in names}

    @classmethod
    def command(cls) -> click.Command:
        """With the class's own flags, and then those of its bases."""
        members = {name: getattr(cls, name) for base in cls.__mro__ for name in vars(base)}
        declared = {name: each for name, each in members.items() if isinstance(each, _Attribute)}
        flags = {name: attribute.parameters(name) for name, attribute in declared.items()}

        def run(**values: Any) -> None:
            subcommand = cls()
            for name, attribute in declared.items():
                own = {each.name: values[str(each.name)] for each in flags[name]}
                given = {key: value for key, value in own.items() if value is not None}
                setattr(subcommand, name, given if attribute.gathers else own[name])
            subcommand.run()

        parameters = [each for own in flags.values() for each in own]
        return _Command(cls.__name__.lower(), callback=run, params=parameters, help=cls.__doc__)
