"""Pictures of the table that `compare` returns."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..evaluation.display import labels
from ..options import Option
from .style import COLOURS, FAINT, GREY, INK, Axes, Figure, new_figure, styled

TITLES = {"nrmse": "NRMSE", "rmse": "RMSE", "bias": "Bias (fill - truth)", "seconds": "Seconds"}
MEASURE = Option("measure", str, choices=tuple(TITLES))
WAYS = {
    "random": "at random",
    "pattern": "in the pattern of the gaps",
    "intensity": "by intensity",
    "matched": "like the real gaps",
}


def comparison(table: Any, measure: str = "nrmse") -> Figure:
    """A row for each method, best first, with a dot for each rate and its spread over the repeats.

    Each way of hiding gets a panel. `measure` is "nrmse", "rmse", "bias" or "seconds".
    """
    measure = MEASURE.check(measure)
    table = table.assign(label=labels(table))[table["rank"].notna()]
    if table.empty:
        raise InputError("every method failed, so there is nothing to draw")
    order = table.groupby("label", sort=False)["rank"].mean().sort_values(kind="stable").index
    ways, rates = table["hide"].unique(), sorted(table["rate"].unique())
    figure = new_figure((min(5.4 + 4 * (len(ways) - 1), 11.2), 1.5 + 0.3 * len(order)))
    panels = figure.subplots(1, len(ways), sharey=True, squeeze=False)[0]
    dots = {}
    for ax, way in zip(panels, ways, strict=True):
        styled(ax, TITLES[measure])
        for place, rate in enumerate(rates):
            rows = table[(table["hide"] == way) & (table["rate"] == rate)]
            dots[f"{100 * rate:g}% hidden"] = ax.errorbar(
                rows[measure],
                order.get_indexer(rows["label"]) + 0.5 * ((place + 0.5) / len(rates) - 0.5),
                xerr=np.nan_to_num(rows[f"{measure}_sd"]),
                fmt="o",
                markersize=5,
                color=COLOURS[place % len(COLOURS)],
            )
        ax.set_title(f"Hidden {WAYS[way]}", fontsize=10, color=INK)
        ax.grid(color=FAINT)
        ax.locator_params("x", nbins=5)
        if measure == "bias":
            ax.axvline(0, color=GREY, linewidth=1, zorder=1)
        if measure == "seconds":
            _log_axis(ax, table["seconds"])
    panels[0].set_yticks(range(len(order)), order, parse_math=False)
    panels[0].set_ylim(len(order) - 0.5, -0.5)
    figure.legend(
        dots.values(), dots, loc="outside lower center", ncols=4, frameon=False, fontsize=9
    )
    return figure


def _log_axis(ax: Axes, values: Any) -> None:
    ax.set_xscale("log")
    ax.set_xlim(
        10 ** np.floor(np.log10(values.min() / 1.2)), 10 ** np.ceil(np.log10(values.max() * 1.2))
    )
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")
