"""The look that all pictures share. It is set on each axes, never through rcParams or pyplot."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.design import labels_of
from ..core.matrix import Matrix
from ..errors import require

Axes = Any
Figure = Any

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"
COLOURS = (BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#555555")
LABEL_COLOURS = (*COLOURS, "#f0e442", "#882255", "#44aa99", "#999933", "#000000")
INK, GREY, FAINT = "#24292f", "#7d8590", "#e4e7eb"
SIZE = (5.4, 3.7)
MOST_NAMES = 30
LONGEST_NAME = 22


def new_figure(size: tuple[float, float] = SIZE) -> Figure:
    require("matplotlib", "plot")
    from matplotlib.figure import Figure

    return Figure(size, layout="constrained")


def styled(ax: Axes, x: str = "", y: str = "", size: Any = SIZE, *, grid: str = "") -> Axes:
    """The axes given, or new ones, with their labels, and a `grid` along "y" or "both"."""
    if ax is None:
        ax = new_figure(size).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(colors=GREY, labelcolor=INK, labelsize=9)
    ax.set_xlabel(x, color=INK)
    ax.set_ylabel(y, color=INK)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(axis=grid, color=FAINT)
    return ax


def name_ticks(axis: Any, names: Sequence[Any] | None, order: Any, places: Any = None) -> None:
    """Label a picture's rows or columns, which show the items `order`, if they are few enough."""
    if len(order) > MOST_NAMES:
        # Positions would mislead where the items are reordered.
        if list(order) == list(range(len(order))):
            axis.get_major_locator().set_params(integer=True)
        else:
            axis.set_ticks([])
        return
    short = [shortened(str(item if names is None else names[int(item)])) for item in order]
    upright = axis.axis_name == "x" and len(short) * (max(map(len, short)) + 1) > 50
    # Without parse_math, a name with two dollar signs would be read as a formula.
    axis.set_ticks(
        range(len(short)) if places is None else places,
        short,
        parse_math=False,
        rotation=90 if upright else 0,
        fontsize=9 if len(short) < 16 else 7,
    )


def shortened(name: str) -> str:
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def heat_map(ax: Axes, cells: Any, label: str, colours: str = "Blues", **settings: Any) -> Any:
    """Returns the colour bar. Cells that are NaN show grey."""
    ax.set_facecolor("#b8bec6")
    image = ax.imshow(cells, aspect="auto", interpolation="nearest", cmap=colours, **settings)
    ax.spines[:].set_visible(True)
    bar = ax.figure.colorbar(image, ax=ax, aspect=28, pad=0.03)
    bar.set_label(label, color=INK)
    bar.outline.set_visible(False)
    bar.ax.tick_params(colors=GREY, labelcolor=INK, labelsize=9)
    return bar


def label_strips(ax: Axes, labels: Any, samples: Sequence[Any] | None, order: Any) -> None:
    """Above a heat map whose columns are the samples `order`, a strip of colours for their labels.

    `labels` is a sequence, Series or mapping; or a DataFrame, with a strip for each column.
    """
    if labels is None:
        return
    import pandas as pd
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    matrix, patches = Matrix(np.empty((0, len(order))), None, samples), list[Any]()
    tracks = labels.items() if isinstance(labels, pd.DataFrame) else [("", labels)]
    for place, (title, track) in enumerate(tracks):
        given = pd.Series(labels_of(track, matrix, "labels"), dtype=object)
        codes, names = pd.factorize(given.map(str, na_action="ignore"), sort=True)
        colours = [
            LABEL_COLOURS[(len(patches) + n) % len(LABEL_COLOURS)] for n in range(len(names))
        ]
        strip = ax.inset_axes([0, 1.015 + 0.06 * place, 1, 0.05])
        strip.imshow(
            codes[None, order], ListedColormap(["white", *colours]), vmin=-1.5,
            vmax=len(names) - 0.5, aspect="auto", interpolation="nearest",
        )  # fmt: skip
        strip.set_xticks([])
        strip.set_yticks([0], [shortened(str(title))], parse_math=False, fontsize=8)
        strip.tick_params(length=0)
        patches += [Patch(color=c, label=shortened(n)) for c, n in zip(colours, names, strict=True)]
    if 0 < len(patches) <= len(LABEL_COLOURS):
        legend = strip.legend(
            patches, [patch.get_label() for patch in patches], loc="lower center",
            bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize=8, handlelength=1,
        )  # fmt: skip
        without_markup(legend)


def without_markup(legend: Any) -> None:
    for text in legend.get_texts():
        text.set_parse_math(False)


def in_percent(axis: Any) -> None:
    axis.set_major_formatter(lambda share, place: f"{100 * share:.3g}%")
