"""The report of a search for biclusters."""

from functools import partial
from typing import TYPE_CHECKING, Any

from .. import plot
from ..core.design import looked_up
from ..core.matrix import Matrix, as_matrix
from ..errors import some_of
from .document import Document
from .parts import Listing, Part, Picture
from .wording import SOFTWARE, dimensions, fact_rows, settings_phrase, shown

if TYPE_CHECKING:
    from ..bicluster.result import Bicluster, Biclusters

MOST_DRAWN = 10
MOST_NAMED = 100
SEARCHES = {
    "annealing": "simulated annealing",
    "deletion": "the deletion and addition of genes and samples",
}


def bicluster_report(
    X: Any, found: "Biclusters", *, labels: Any = None, source: str = ""
) -> Document:
    """From the input and what `biclusters` gave. The first ten are drawn, with any labels."""
    matrix = as_matrix(X)
    headline = dimensions(*found.shape) | {
        "biclusters": str(len(found)),
        "delta": shown(found.delta),
        "method": found.method,
    }
    sections: dict[str, list[Part]] = {
        "Overview": [
            Listing(
                "Biclusters",
                [{"bicluster": n, **block.figures()} for n, block in enumerate(found, 1)],
                "The best come first. Correlation is the mean between the genes: near 0, they are "
                "flat or unrelated. Residue is the mean squared residue. A score at or below 0 "
                "means that chance would give such a block.",
            )
        ]
    }
    for number, block in enumerate(found[:MOST_DRAWN], 1):
        sections[f"Bicluster {number}"] = _parts(matrix, block, looked_up(labels, matrix, "labels"))
    settings = {"delta": found.delta, **found.parameters, "seed": found.seed}
    sections["Details"] = [Listing("Settings", [*fact_rows(settings)])]
    paragraph = (
        f"{found[0].normalisation} "
        f"In a matrix of {found.shape[0]:,} genes and {found.shape[1]:,} samples, {len(found)} "
        f"bicluster(s) with a mean squared residue (Cheng and Church 2000) of at most "
        f"{shown(found.delta)} were found by {SEARCHES[found.method]}, using {SOFTWARE} "
        f"({settings_phrase({'method': found.method, **settings})})."
    )
    facts = found.to_dict()
    return Document(
        "bicluster", "Biclusters", source, facts, headline, paragraph, sections, found.warnings
    )


def _parts(matrix: Matrix, block: "Bicluster", labels: Any) -> list[Part]:
    members = {"genes": block.genes, "samples": block.samples}
    return [
        Picture(
            f"{len(block.genes):,} genes in {len(block.samples):,} samples",
            "Left of the line, each sample should be a stripe of one colour. Gaps are grey.",
            partial(plot.bicluster, matrix, block, labels=labels),
        ),
        Picture(
            "Profiles",
            "The orange line is the mean of the genes shown.",
            partial(plot.bicluster_profiles, matrix, block),
        ),
        Listing(
            "Members",
            [
                {"kind": kind, "names": some_of([*map(str, names)], MOST_NAMED)}
                for kind, names in members.items()
            ],
        ),
    ]
