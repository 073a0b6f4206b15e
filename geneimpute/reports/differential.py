"""The report of a test of differential abundance."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from .. import plot
from ..abundance.summary import by_contrast, facts_of, is_f_test, summary
from ..errors import OptionError
from ..plot.groups import own_parts
from .document import Document, Listing, Part, Picture
from .wording import SOFTWARE, dimensions, joined, percent

LISTED_GENES = 20
# A protein group's id may list dozens of accessions. The table of results has it whole.
LONGEST_ID = 28
# As MaxQuant, DIA-NN, FragPipe, Spectronaut, GEO, 10x and others head their genes' symbols.
NAME_HEADING = re.compile(
    r"(pg\W|t\W+)?(genes?|(external\W?|hgnc\W?|gene\W?|feature\W?)+(names?|symbols?)|symbols?)",
    re.IGNORECASE,
)


def differential_report(
    table: Any, *, fdr: float = 0.05, genes: Any = None, steps: Sequence[str] = (), source: str = ""
) -> Document:
    """The samples' quality, and the pictures, top genes and on/off genes of each contrast.

    Parameters
    ----------
    table : DataFrame
        The result of `differential`.
    fdr : float, default 0.05
        Genes with a lower q count as changed.
    genes : DataFrame, optional
        The genes' annotations in the matrix's order, as from `Table.gene_annotations` or an
        AnnData's `var`. A column of gene names or symbols names the genes on the page.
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
    facts = facts_of(table)
    results, sections, headline = [], {}, {}
    for words, rows in by_contrast(table):
        name = " vs ".join(words)
        results.append(result := summary(rows, fdr) | {"contrast": name})
        if is_f_test(rows):
            headline[f"changed, {name}"] = f"{result['changed']:,}"
        else:
            headline[f"up / down, {name}"] = f"{result['up']:,} / {result['down']:,}"
        sections[name] = _contrast_parts(rows, _names(genes, len(rows)), words, fdr)
    sections["The samples"] = _sample_parts(table)
    first = dimensions(len(rows), sum(facts["groups"].values()))
    first["false discovery rate"] = percent(fdr)
    if facts["min_fold_change"] > 1:
        first["least fold change"] = f"{facts['min_fold_change']:g}"
    paragraph = " ".join([*steps, _paragraph(facts, results, fdr)])
    facts |= {"fdr": fdr, "steps": list(steps), "results": results}
    title, warnings = "Differential abundance", facts["warnings"]
    return Document(
        "differential", title, source, facts, first | headline, paragraph, sections, warnings
    )


def _names(genes: Any, count: int) -> list[str] | None:
    if genes is None:
        return None
    if len(genes) != count:
        raise OptionError("genes", f"has {len(genes)} rows, but each contrast has {count}")
    for heading in genes.columns:
        if NAME_HEADING.fullmatch(str(heading).replace("_", " ")):
            return [name if isinstance(name, str) else "" for name in genes[heading]]
    return None


def _short(text: str) -> str:
    return text if len(text) <= LONGEST_ID else f"{text[: LONGEST_ID - 1]}…"


def _contrast_parts(rows: Any, names: list[str] | None, words: list[str], fdr: float) -> list[Part]:
    untested, ids = summary(rows, fdr)["untested"], rows.index.astype(str)
    columns = ["F", "p", "q"] if is_f_test(rows) else ["log2fc", "se", "p", "q"]
    columns += [f"n_{word}" for word in words if f"n_{word}" in rows]
    rows = rows.assign(id=ids).set_axis(
        ids if names is None else [name or gene for name, gene in zip(names, ids, strict=True)]
    )
    ranked = rows[rows["p"].notna()].sort_values("p", kind="stable")
    on_off = ranked[ranked["on_off"]]

    def listed(part: Any) -> list[dict[str, Any]]:
        top = part.head(LISTED_GENES)
        return [
            {"gene": _short(name)} | ({} if names is None else {"id": _short(whole)}) | row
            for name, whole, row in zip(
                top.index, top["id"], top[columns].to_dict("records"), strict=True
            )
        ]

    higher = (
        "are higher in {} than in {}".format(*words) if len(words) == 2 else f"rise with {words[0]}"
    )
    volcano = Picture(
        "Volcano plot",
        f"Genes to the right {higher}. Those in colour have q under {fdr:g}."
        + " Triangles are on/off genes, which one of the groups wholly lacks." * (len(on_off) > 0),
        partial(plot.volcano, rows, fdr=fdr),
    )
    if rows.attrs["min_fold_change"] > 1:
        shape = "Genes that change by less than the least fold change pile up near 1."
    else:
        shape = "A slope or a hump suggests a batch, or samples that need normalising."
    return [
        *([] if is_f_test(rows) else [volcano]),
        Picture(
            "p-values",
            f"The line shows their average height. A peak at zero shows changed genes. {shape}",
            partial(plot.p_values, rows),
        ),
        Listing(
            "Top genes", listed(ranked), f"The lowest p-values of {len(ranked):,} genes tested."
        ),
        Listing(
            "On/off genes",
            listed(on_off),
            f"The lowest p-values of {len(on_off):,}. Each fold change is the least that the gaps "
            "call for: the true one may be much larger.",
        ),
        Listing("Not tested", [{"reason": why, "genes": count} for why, count in untested.items()]),
    ]


def _sample_parts(table: Any) -> list[Part]:
    samples = table.attrs["samples"]
    rows = [dict(zip(samples, cells, strict=True)) for cells in zip(*samples.values(), strict=True)]
    for row, name in zip(rows, own_parts(samples["sample"]), strict=True):
        row |= {"sample": _short(name), "missing": percent(row["missing"])}
    return [
        Picture(
            "Principal components",
            "Replicates should lie together. A sample among another group's may be mislabelled, "
            "and clusters that cut across the groups suggest a batch.",
            partial(plot.sample_components, table),
        ),
        Picture(
            "Quality",
            "The shift is a sample's median distance from the genes' means. Its noise is about 1 "
            "if it agrees with its replicates as well as they do with each other.",
            partial(plot.sample_quality, table),
        ),
        Listing("Each sample", rows),
    ]


def _paragraph(facts: dict[str, Any], results: list[dict[str, Any]], fdr: float) -> str:
    units = facts["units"]["name"]
    if units == "counts":
        text = (
            "Genes with very few reads were set aside. Counts were taken as log2 counts per "
            "million, with each sample's depth from its median ratio to the genes' means"
        )
        text += (
            ", and weighted by their expected size (Law et al. 2014). " if facts["trend"] else ". "
        )
    elif units == "log2":
        text = "The values were taken to be on the log2 scale. "
    else:
        text = f"The values x, in {units} units, were tested as {facts['scale']}. "
    text += f"Each gene was tested with {SOFTWARE}, without imputation, by the linear model "
    text += facts["formula"]
    if facts["subjects"]:
        text += f", with a random effect for each of {facts['subjects']} subjects"
    text += ". Variances were moderated by empirical Bayes (Smyth 2004)"
    ways = ["depended on the gene's level"] * facts["trend"]
    ways += ["let the groups' variances differ"] * (not facts["equal_variances"])
    text += f", with a prior that {joined(ways)}. " if ways else ". "
    if facts["detection"]:
        text += (
            "For genes with missing values, a likelihood-ratio test joined the observed values "
            "with the gaps, under a probit detection curve. "
        )
    if facts["min_fold_change"] > 1:
        text += (
            f"The test was for a change of more than {facts['min_fold_change']:g}-fold "
            "(McCarthy and Smyth 2009). "
        )
    text += "P-values were adjusted within each contrast (Benjamini and Hochberg 1995)."
    for each in results:
        text += (
            f" For {each['contrast']}, {each['changed']:,} of {each['tested']:,} genes changed at "
            f"a false discovery rate of {percent(fdr)}."
        )
    return text
