"""The --report flag."""

import click

from ..errors import require
from ..io.output import is_page
from .paths import OUTPUT


def _can_be_drawn(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    if path and is_page(path):
        require("matplotlib", "plot")
    return path


report_flag = click.option(
    "--report",
    type=OUTPUT,
    callback=_can_be_drawn,
    help="Write a report: a page with pictures if FILE ends in .html, else its facts as JSON.",
)
