"""`geneimpute compare`."""

from inspect import signature
from typing import Any

import click
import pandas as pd

from .._system.files import STREAM
from ..core.holdout import HIDE
from ..errors import InputError, OptionError
from ..evaluation.api import REPEATS, compare, printable, problems
from ..evaluation.candidates import USUAL_METHODS, MethodChoice
from ..imputation.table import METHODS
from ..io.writing import write_results
from ..reports import comparison_report
from .console import say
from .flags import flag, flag_of, number_or_text
from .paths import RESULTS
from .shared import REPORT, SEED, Designed, OfMatrix, OnCluster

_USUAL = {name: each.default for name, each in signature(compare).parameters.items()}
WORDS = {"true": True, "on": True, "false": False, "off": False, "none": None}


def _values(*lists: str) -> list[Any]:
    words = " ".join(lists).replace(",", " ").split()
    return [number_or_text(word) for word in words]


def _list_flag(help: str, *spellings: str, **settings: Any) -> Any:
    """Takes values separated by commas, and may be repeated."""
    settings |= {"multiple": True, "show_default": True}
    return flag(help, *spellings, parse=lambda _, given: _values(*given), **settings)


class Compare(Designed, OnCluster, OfMatrix):
    """Rank methods by how well they restore observed cells of INPUT that were hidden from them."""

    methods: list[str] = _list_flag(
        f"Any of {', '.join(METHODS)}; or all.",
        *("--methods", "--method"),
        metavar="NAME,...",
        default=USUAL_METHODS,
    )
    rates: list[float] = _list_flag(
        "Shares of the observed cells to hide.",
        *("--rates", "--rate"),
        metavar="X,...",
        default=list(map(str, _USUAL["rates"])),
    )
    hide: list[str] = _list_flag(
        "Hide any cells, the gaps of other genes, low values, or cells with the causes of the real "
        "gaps. Takes several.",
        metavar="|".join(HIDE.choices),
        default=[_USUAL["hide"]],
    )
    repeats: int = flag_of(REPEATS, help="Draws of the cells.", default=_USUAL["repeats"])
    sweep: tuple[str, ...] = flag(
        "Values of an option to try, as in k=5,10,20. May be repeated.",
        multiple=True,
        metavar="[METHOD.]OPTION=V,...",
    )
    log: bool = flag("Score on a log2 scale, for raw intensities and counts.", is_flag=True)
    output: str | None = flag("Write the full table.", "-o", type=RESULTS)
    report: str | None = REPORT
    seed: int = SEED

    def run(self) -> None:
        choices, swept = _with_sweeps(self.methods, self.sweep)
        matrix = self.read()
        arguments = self.design(matrix) | {"sweep": swept}
        arguments |= self.given("rates", "hide", "repeats", "log", "seed", "executor")
        table = self.compute(compare, matrix, choices, **arguments)
        if self.output:
            write_results(self.output, table)
        if STREAM not in (self.output, self.report):
            click.echo(pd.DataFrame(printable(table)).to_string(index=False))
        if self.report:
            comparison_report(table, source=self.source).write(self.report)
        say(str(matrix.units), *(f"Warning: {problem}" for problem in problems(table)))
        if table["rank"].isna().all():
            raise InputError("every method failed")


def _with_sweeps(
    methods: list[str], sweeps: tuple[str, ...]
) -> tuple[list[MethodChoice], dict[str, list[Any]]]:
    """Each method with the options that were named for it, and the options meant for all."""
    names = [str(name).lower() for name in methods] or list(USUAL_METHODS)
    own: dict[str, dict[str, list[Any]]] = {
        METHODS.named(name).name: {} for name in (METHODS if "all" in names else names)
    }
    shared: dict[str, list[Any]] = {}
    for sweep in sweeps:
        target, equals, listed = sweep.partition("=")
        method, _, option = target.strip().lower().replace("-", "_").rpartition(".")
        if not (option and equals):
            raise OptionError("sweep", f"must be like k=5,10,20, not {sweep!r}")
        if method and method not in own:
            raise OptionError("sweep", f"names '{method}', which is not among the methods")
        values = [WORDS.get(str(value).lower(), value) for value in _values(listed)]
        (own[method] if method else shared).setdefault(option, []).extend(values)
    return list(own.items()), shared
