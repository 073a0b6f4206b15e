"""The report of a test of differential abundance."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .. import plot
from ..abundance.summary import by_contrast, cautions, summary
from .document import Document
from .parts import Listing, Part, Picture
from .wording import SOFTWARE, dimensions, joined, percent

LISTED_GENES = 25


def differential_report(
    table: Any, *, fdr: float = 0.05, steps: Sequence[str] = (), source: str = ""
) -> Document:
    """The volcano plot, the p-values, the top genes and the on/off genes of each contrast.

    Parameters
    ----------
    table : DataFrame
        The result of `differential`.
    fdr : float, default 0.05
        Genes with a lower q count as changed.
    steps : sequence of str
        Sentences on what was done before the test, for the methods paragraph.
    source : str
        The name of the input.

    Returns
    -------
    Document

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> table = gi.differential(np.random.default_rng(0).normal(size=(50, 4)), [0, 0, 1, 1])
    >>> gi.reports.differential_report(table).to_dict()["results"][0]["tested"]
    50
    """
    results, sections, headline = [], {}, {}
    for group, reference, rows in by_contrast(table):
        name = f"{group} vs {reference}"
        results.append(result := summary(rows, fdr) | {"contrast": name})
        headline[f"up / down, {name}"] = f"{result['up']:,} / {result['down']:,}"
        sections[name] = _parts(rows, group, reference, fdr)
    facts = dict(table.attrs)
    size = dimensions(len(rows), sum(facts["groups"].values()))
    headline = size | {"false discovery rate": percent(fdr)} | headline
    paragraph = " ".join([*steps, _paragraph(facts, results, fdr)])
    facts |= {"fdr": fdr, "steps": list(steps), "results": results}
    title = "Differential abundance"
    return Document(
        "differential", title, source, facts, headline, paragraph, sections, cautions(table)
    )


def _parts(rows: Any, group: str, reference: str, fdr: float) -> list[Part]:
    ranked = rows[rows["p"].notna()].sort_values("p", kind="stable")
    on_off, columns = (
        ranked[ranked["on_off"]],
        ["log2fc", "se", "p", "q", f"n_{group}", f"n_{reference}"],
    )

    def listed(part: Any) -> list[dict[str, Any]]:
        top = part[columns].head(LISTED_GENES)
        return [
            {"gene": str(gene), **row}
            for gene, row in zip(top.index, top.to_dict("records"), strict=True)
        ]

    untested = summary(rows, fdr)["untested"]
    return [
        Picture(
            "Volcano plot",
            f"Genes to the right are higher in {group} than in {reference}. Those in colour have q "
            f"under {fdr:g}. Triangles are on/off genes, which one of the groups wholly lacks.",
            partial(plot.volcano, rows, fdr=fdr),
        ),
        Picture(
            "p-values",
            "With no change the bars would follow the line. A peak at zero shows changed genes. A "
            "slope or a hump suggests a batch, or samples that need normalising.",
            partial(plot.p_values, rows),
        ),
        Listing(
            "Top genes", listed(ranked), f"The lowest p-values of {len(ranked):,} genes tested."
        ),
        Listing(
            "On/off genes",
            listed(on_off),
            f"The lowest p-values of {len(on_off):,}. Their fold changes come from the detection "
            "limit, and are only a rough guide.",
        ),
        Listing("Not tested", [{"reason": why, "genes": count} for why, count in untested.items()]),
    ]


def _paragraph(facts: dict[str, Any], results: list[dict[str, Any]], fdr: float) -> str:
    text = {
        None: "",
        0: "Intensities were log2-transformed. ",
        1: "Values were transformed to log2(x + 1). ",
    }[facts["log_offset"]]
    text += f"Each gene was tested with {SOFTWARE}, without imputation, by a linear model"
    if facts["adjusted_for"]:
        text += f" that allowed for {joined(facts['adjusted_for'])}"
    text += ". Variances were moderated by empirical Bayes (Smyth 2004)"
    text += ", with a prior that depended on intensity. " if facts["trend"] else ". "
    if any(facts["detection"].values()):
        text += (
            "For genes with missing values, a likelihood-ratio test joined the observed values "
            "with the number of detections in each group, under a logistic detection curve. "
        )
    text += "P-values were adjusted within each contrast (Benjamini and Hochberg 1995)."
    for each in results:
        text += (
            f" For {each['contrast']}, {each['up']:,} of {each['tested']:,} genes rose and "
            f"{each['down']:,} fell at a false discovery rate of {percent(fdr)}."
        )
    return text
