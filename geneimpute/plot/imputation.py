"""Pictures of a matrix's gaps, of the fills, and of a comparison of methods."""

from typing import Any

import numpy as np

from ..core.design import Design
from ..core.holdout import HIDE
from ..core.matrix import as_matrix
from ..core.report import Report
from ..errors import InputError
from ..evaluation.api import labels
from ..evaluation.diagnostics import (
    HiddenCheck,
    View,
    as_imputed,
    check_on_hidden_cells,
    gap_model,
    gene_step,
)
from ..options import Option
from .style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    Axes,
    Figure,
    heat_map,
    in_percent,
    name_ticks,
    new_figure,
    styled,
)

MOST_BANDS = 150
MOST_DOTS = 3000
TITLES = {"nrmse": "NRMSE", "rmse": "RMSE", "bias": "Bias (fill - truth)", "seconds": "Seconds"}
MEASURE = Option("measure", str, choices=tuple(TITLES))
WAYS = {
    "random": "at random",
    "pattern": "in the pattern of the gaps",
    "intensity": "by intensity",
    "matched": "like the real gaps",
}


def gaps(X: Any, ax: Axes = None) -> Figure:
    """Where the gaps are: samples across, and bands of genes from the lowest mean upwards."""
    matrix = as_matrix(X)
    missing = View.of(X).genes_by_intensity()[1]
    if missing.size == 0:
        raise InputError("every value is missing, so there is no pattern to draw")
    shares = np.array(
        [band.mean(0) for band in np.array_split(missing, min(len(missing), MOST_BANDS))]
    )
    ax = styled(ax, "Sample", "Genes, by mean")
    bar = heat_map(ax, shares, "Missing", vmin=0, vmax=shares.max() or 1, origin="lower")
    in_percent(bar.ax.yaxis)
    name_ticks(ax.xaxis, matrix.samples, range(missing.shape[1]))
    ax.set_yticks([0, len(shares) - 1], ["low", "high"])
    return ax.figure


def missing_by_intensity(X: Any, ax: Axes = None) -> Figure:
    """The share of missing cells against the genes' mean. A fall to the right means censoring."""
    view = View.of(X)
    profile = view.missing_by_intensity()
    ax = styled(ax, f"Gene's mean {view.unit}", "Missing", grid="y")
    ax.plot(*profile.values(), "o-", color=BLUE, markersize=4, clip_on=False)
    ax.set_ylim(0, min(1, 1.25 * profile["missing"].max(initial=0)) or 1)
    in_percent(ax.yaxis)
    return ax.figure


def observed_and_filled(X: Any, filled: Any, ax: Axes = None) -> Figure:
    """The distribution of the fills over that of the observed values, each of area 1."""
    values, complete = as_matrix(X).values, as_matrix(filled).values
    if values.shape != complete.shape:
        raise InputError(f"X has shape {values.shape}, but filled has shape {complete.shape}")
    view = View.of(X)
    missing = np.isnan(view.values)
    scaled = view.scaled(complete[:: gene_step(values)].astype(np.float64))
    parts = {"observed": scaled[~missing], "filled": scaled[missing & ~np.isnan(scaled)]}
    parts = {name: part for name, part in parts.items() if part.size}
    edges = np.histogram_bin_edges([], 60, _span(*parts.values()))
    ax = styled(ax, view.unit.capitalize(), "Density")
    for name, part in parts.items():
        colour = BLUE if name == "observed" else ORANGE
        density = np.histogram(part, edges)[0] / part.size / np.diff(edges)
        ax.stairs(density, edges, fill=True, color=colour, alpha=0.18)
        ax.stairs(density, edges, color=colour, linewidth=1.5, label=name)
    ax.legend(frameon=False)
    return ax.figure


def hidden_accuracy(
    X: Any, report: Report, ax: Axes = None, *, hide: str = "random", groups: Any = None
) -> Figure:
    """Fills against true values, after repeating the reported imputation with 5% more hidden."""
    matrix = as_matrix(X)
    if matrix.values.shape != report.filled.shape:
        raise InputError(f"X has shape {matrix.values.shape}, but the report {report.filled.shape}")
    view, design = View.of(as_imputed(matrix, report.filled, report)), Design.of(matrix, groups)
    causes = gap_model(view, report, design)
    check = check_on_hidden_cells(view, report, HIDE.check(hide), design, causes)
    if check is None:
        raise InputError("the matrix has too few observed values to hide any")
    return draw_check(check, view.unit, ax)


def draw_check(check: HiddenCheck, unit: str, ax: Axes = None) -> Figure:
    ax = styled(ax, f"True {unit}", f"Filled {unit}")
    low, high = _span(check.truth, check.fills)
    dots = slice(None, None, -(-check.truth.size // MOST_DOTS))
    few = check.truth.size < 300
    ax.scatter(
        check.truth[dots],
        check.fills[dots],
        s=16 if few else 7,
        color=BLUE,
        alpha=0.7 if few else 0.3,
        linewidths=0,
    )
    ax.plot([low, high], [low, high], color=GREY, linewidth=1, linestyle="--")
    ax.set(xlim=(low, high), ylim=(low, high))
    return ax.figure


def _span(*parts: Any) -> tuple[float, float]:
    """A range that holds all but the outermost thousandth of each part, and is never empty."""
    ends = np.array([np.quantile(part, [0.001, 0.999]) for part in parts])
    low, high = ends.min(), ends.max()
    margin = 0.04 * (high - low) if high - low > 1e-9 * abs(high) else max(1, abs(high))
    return low - margin, high + margin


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
        styled(ax, TITLES[measure], grid="both")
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
