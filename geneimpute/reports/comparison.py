"""The report of a comparison of methods."""

from functools import partial
from typing import Any

from .. import plot
from ..evaluation.display import labels, printable, problems
from ..imputation.table import METHODS
from ..plot.ranking import WAYS
from .document import Document
from .parts import Listing, Part, Picture
from .wording import SOFTWARE, decimals, dimensions, joined, percent


def comparison_report(table: Any, *, source: str = "") -> Document:
    """From the table that `compare` returned."""
    genes, samples = table.attrs["genes"], table.attrs["samples"]
    names = labels(table)
    headline = dimensions(genes, samples)
    for row in table[table["rank"] == 1].drop_duplicates(["hide", "rate"]).itertuples():
        caption = f"is best with {percent(row.rate)} hidden {WAYS[row.hide]}"
        headline[f"{caption} (NRMSE {decimals(row.nrmse)})"] = names[row.Index]
    captions = {
        "nrmse": "Lower is better. Bars span one standard deviation each way, over the repeats.",
        "bias": "The mean of fill minus truth. Above zero, fills are too high.",
        "seconds": "For one imputation, with any tuning.",
    }
    pictures: list[Part] = [
        Picture(title, captions[measure], partial(plot.comparison, table, measure))
        for title, measure in (("Error", "nrmse"), ("Bias", "bias"), ("Time", "seconds"))
        if table[measure].notna().any()
    ]
    results = table.astype(object).where(table.notna(), None).to_dict("records")
    return Document(
        "compare",
        "Comparison of imputation methods",
        source,
        table.attrs | {"results": results},
        headline,
        _paragraph(table),
        {"Results": [*pictures, *_rankings(table)]},
        problems(table),
    )


def _rankings(table: Any) -> list[Listing]:
    return [
        Listing(
            f"Ranking, {percent(rate)} hidden {WAYS[way]}",
            [{key: row[key] for key in list(row)[2:]} for row in printable(part)],
        )
        for (way, rate), part in table.groupby(["hide", "rate"], sort=False)
    ]


def _paragraph(table: Any) -> str:
    facts = table.attrs
    offset = facts["log_offset"]
    scale = "" if offset is None else f" of log2(value + {offset:g})"
    methods = "; ".join(f"{name}, {METHODS[name].cited}" for name in table["method"].unique())
    return (
        f"Imputation methods were compared on a matrix of {facts['genes']:,} genes and "
        f"{facts['samples']:,} samples, using {SOFTWARE} (seed = {facts['seed']}). In each of "
        f"{facts['repeats']} repeat(s), {joined(map(percent, table['rate'].unique()))} of the "
        f"observed values were hidden {joined(WAYS[way] for way in table['hide'].unique())}, and "
        f"every method filled the same cells. Methods were ranked by the root mean squared error"
        f"{scale}, divided by the standard deviation of the hidden values (NRMSE). They were: "
        f"{methods}."
    )
