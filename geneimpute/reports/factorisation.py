"""The reports of the searches for patterns: metagenes, gene programmes and biclusters."""

from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from .. import plot
from ..core.design import annotation_named
from ..core.matrix import Matrix, as_matrix
from ..errors import some_of
from ..plot.factors import program_scores
from .document import Document, Listing, Part, Picture, fact_listing
from .wording import SOFTWARE, decimals, dimensions, rows_of, settings_phrase, shown

if TYPE_CHECKING:
    from ..bicluster.api import Bicluster, Biclusters
    from ..factor.consensus import Consensus
    from ..factor.programs import Programs
    from ..factor.rank import RankChoice
    from ..factor.result import Factorisation

MOST_DRAWN = 10
MOST_NAMED = 100
SEARCHES = {
    "annealing": "simulated annealing",
    "deletion": "the deletion and addition of genes and samples",
}


def nmf_report(
    fit: "Factorisation",
    consensus: "Consensus | None" = None,
    choice: "RankChoice | None" = None,
    *,
    labels: Any = None,
    source: str = "",
) -> Document:
    """From the results of `nmf` and, if they were run, `consensus` and `choose_rank`.

    `labels`, known classes of the samples, are drawn above the heat maps.
    """
    facts: dict[str, Any] = fit.to_dict() | {
        "consensus": consensus and consensus.to_dict(),
        "rank_choice": choice and choice.to_dict(),
    }
    headline = dimensions(fit.gene_count, len(fit.clusters))
    headline |= {"method": fit.method, "rank": str(fit.rank)}
    if choice:
        headline["metagenes that predict best"] = str(choice.rank)
    if choice and choice.consensus:
        headline["reliable subtypes"] = str(choice.subtypes or "none")
    if consensus:
        headline["reliability"] = f"{consensus.reliability:.0%}"
    run = {name: facts[name] for name in ("negatives", "loss", "iterations", "converged", "seed")}
    sections: dict[str, list[Part]] = {
        "Rank": _rank_pictures(choice) if choice else [],
        "Metagenes": [
            Picture(
                "Metagenes in each sample",
                "Each column of H, scaled to sum to 1.",
                partial(plot.metagenes, fit, labels=labels),
            ),
            Picture("Loss", "A fit that has converged ends flat.", partial(plot.loss, fit)),
            Listing(
                "Top genes",
                _side_by_side(facts["top_genes"]),
                "By loading, less the gene's largest loading on any other metagene.",
            ),
        ],
        "Consensus": _consensus_pictures(consensus, choice, labels),
        "Details": [
            fact_listing("Settings", fit.parameters | fit.details | run),
            Listing("Samples", _sample_rows(facts)),
        ],
    }
    warnings = (
        [] if fit.converged else [f"The fit did not converge in {fit.iterations} iterations."]
    )
    if choice and choice.rank == 1:
        warnings.append("No structure at these ranks: none clearly beats rank 1 on held-out cells.")
    if consensus and not consensus.stable:
        warnings.append(consensus.verdict)
    warnings += choice.cautions if choice else []
    paragraph = _paragraph(fit, consensus, choice)
    title = "Non-negative matrix factorisation"
    return Document("nmf", title, source, facts, headline, paragraph, sections, warnings)


def programs_report(found: "Programs", *, source: str = "") -> Document:
    """From the result of `programs`."""
    facts = found.to_dict()
    headline = {"cells": f"{facts['cells']:,}", "genes": f"{facts['genes']:,}"}
    headline["programmes"] = str(found.rank)
    captions = {
        "held_out_error": "The rank is the smallest that predicts hidden cells as well as any.",
        "stability": "The silhouette of the restarts' factors: 1 if every restart finds the same.",
    }
    settings = {"method": found.method, **found.parameters, "seed": found.seed}
    sections: dict[str, list[Part]] = {
        "Rank": [
            *(
                Picture(
                    name.capitalize().replace("_", " "),
                    caption,
                    partial(program_scores, found, name),
                )
                for name, caption in captions.items()
                if len(found.ranks) > 1
            ),
            Listing("By rank", rows_of(found.table())),
        ],
        "Programmes": [
            Picture(
                "Usages",
                "Each column is a cell. A cell type is a dark block; an activity that several "
                "types share is a paler band across them.",
                partial(plot.usages, found),
            ),
            Listing("Top genes", _side_by_side(facts["top_genes"]), "By their scores."),
        ],
        "Details": [fact_listing("Settings", settings)],
    }
    paragraph = (
        f"The {facts['variable_genes']:,} most variable genes of {facts['cells']:,} cells were "
        f"factorised into {found.rank} gene programmes by consensus NMF (Kotliar et al. 2019), "
        f"using {SOFTWARE} ({settings_phrase(settings)})."
    )
    title, cautions = "Gene programmes", found.cautions
    return Document("programs", title, source, facts, headline, paragraph, sections, cautions)


def _side_by_side(lists: dict[str, list[Any]]) -> list[dict[str, Any]]:
    names = [name.replace("_", " ") for name in lists]
    return [dict(zip(names, row, strict=True)) for row in zip_longest(*lists.values())]


def _sample_rows(facts: dict[str, Any]) -> list[dict[str, Any]]:
    rows = [
        {"sample": sample, "strongest metagene": cluster + 1 or None}
        for sample, cluster in zip(facts["samples"], facts["clusters"], strict=True)
    ]
    if facts["consensus"]:
        found = facts["consensus"]["clusters"], facts["consensus"]["confidence"]
        for row, cluster, confidence in zip(rows, *found, strict=True):
            row |= {"consensus cluster": cluster + 1 or None, "confidence": confidence}
    return rows


def _rank_pictures(choice: "RankChoice") -> list[Part]:
    pictures: list[Part] = [
        Picture(
            "How many metagenes?",
            f"Rank {choice.rank} is the smallest that predicts held-out cells as well as any.",
            partial(plot.rank_errors, choice),
        )
    ]
    if choice.consensus:
        caption = (
            "Reliability is the share of the runs in which the weakest cluster comes back from "
            "both halves of the genes. Stability is the halves' adjusted Rand index."
        )
        pictures.append(
            Picture("How many subtypes?", caption, partial(plot.rank_stability, choice))
        )
    return pictures


def _consensus_pictures(
    consensus: "Consensus | None", choice: "RankChoice | None", labels: Any
) -> list[Part]:
    """That of the fit and, if the number of subtypes is another, that one's."""
    found = {consensus.rank: consensus} if consensus else {}
    if choice and choice.subtypes:
        found.setdefault(choice.subtypes, choice.consensus[choice.subtypes])
    return [
        Picture(
            f"Rank {rank}",
            f"How often {2 * len(each.losses)} fits to half of the genes put two samples together; "
            "stable clusters are solid blocks.",
            partial(plot.consensus, each, labels=labels),
        )
        for rank, each in found.items()
    ]


def _paragraph(
    fit: "Factorisation", consensus: "Consensus | None", choice: "RankChoice | None"
) -> str:
    from ..factor.api import SOLVERS

    settings = {"method": fit.method, **fit.parameters, "negatives": fit.non_negative.rule}
    text = (
        f"The matrix had {fit.gene_count:,} genes and {len(fit.clusters):,} samples. "
        f"{fit.non_negative} It was factorised into "
        f"{fit.rank} metagene(s) by {SOLVERS[fit.method].summary}, using {SOFTWARE} "
        f"({settings_phrase(settings | {'seed': fit.seed})})."
    )
    if choice:
        text += (
            f" Of {len(choice.ranks)} ranks from {choice.ranks[0]} to {choice.ranks[-1]}, the "
            f"error on held-out cells favoured rank {choice.rank}."
        )
    if consensus:
        text += (
            f" Samples were clustered by the consensus of fits (Brunet et al. 2004) to both halves "
            f"of {len(consensus.losses)} random splits of the genes. The halves' mean adjusted "
            f"Rand index was {decimals(consensus.stability)}; with samples permuted, its 95th "
            f"percentile was {decimals(consensus.chance)}. The weakest cluster was found "
            f"by both halves in {consensus.reliability:.0%} of the splits."
        )
    return text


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
        sections[f"Bicluster {number}"] = _bicluster_parts(
            matrix, block, annotation_named(labels, matrix, "labels")
        )
    settings = {"delta": found.delta, **found.parameters, "seed": found.seed}
    sections["Details"] = [fact_listing("Settings", settings)]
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


def _bicluster_parts(matrix: Matrix, block: "Bicluster", labels: Any) -> list[Part]:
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
