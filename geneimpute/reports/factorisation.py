"""The report of a factorisation, with the consensus and the choice of rank that led to it."""

from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from .. import plot
from ..factor.table import SOLVERS
from ..plot.factors import program_scores
from .document import Document
from .parts import Listing, Part, Picture
from .wording import SOFTWARE, decimals, dimensions, fact_rows, settings_phrase

if TYPE_CHECKING:
    from ..factor.consensus import Consensus
    from ..factor.programs.result import Programs
    from ..factor.rank import RankChoice
    from ..factor.result import Factorisation


def nmf_report(
    fit: "Factorisation",
    consensus: "Consensus | None" = None,
    choice: "RankChoice | None" = None,
    *,
    source: str = "",
) -> Document:
    """From the results of `nmf` and, if they were run, `consensus` and `choose_rank`."""
    facts: dict[str, Any] = fit.to_dict() | {
        "consensus": consensus and consensus.to_dict(),
        "rank_choice": choice and choice.to_dict(),
    }
    genes = len(fit.loadings) // (2 if fit.non_negative.rule == "split" else 1)
    headline = dimensions(genes, len(fit.clusters)) | {"method": fit.method, "rank": str(fit.rank)}
    if consensus:
        headline["stability"] = decimals(consensus.stability)
    run = {name: facts[name] for name in ("negatives", "loss", "iterations", "converged", "seed")}
    sections: dict[str, list[Part]] = {
        "Rank": _rank_pictures(choice) if choice else [],
        "Metagenes": [
            Picture(
                "Metagenes in each sample",
                "Each column of H, scaled to sum to 1.",
                partial(plot.metagenes, fit),
            ),
            Picture("Loss", "A fit that has converged ends flat.", partial(plot.loss, fit)),
            Listing(
                "Top genes",
                _side_by_side(facts["top_genes"]),
                "By loading, less the gene's largest loading on any other metagene.",
            ),
        ],
        "Consensus": _consensus_pictures(consensus, choice),
        "Details": [
            Listing("Settings", [*fact_rows(fit.parameters | fit.details | run)]),
            Listing("Samples", _sample_rows(facts)),
        ],
    }
    warnings = (
        [] if fit.converged else [f"The fit did not converge in {fit.iterations} iterations."]
    )
    if choice and choice.rank == 1:
        warnings.append("No structure at these ranks: none clearly beats rank 1 on held-out cells.")
    if consensus and not consensus.stable:
        warnings.append("The clusters are no more stable than those of permuted data.")
    paragraph = _paragraph(fit, genes, consensus, choice)
    title = "Non-negative matrix factorisation"
    return Document("nmf", title, source, facts, headline, paragraph, sections, warnings)


def programs_report(found: "Programs", *, source: str = "") -> Document:
    """From the result of `programs`."""
    facts = found.to_dict()
    headline = dimensions(facts["genes"], facts["cells"]) | {"programmes": str(found.rank)}
    captions = {
        "stability": "The silhouette of the restarts' factors: 1 if every restart finds the same.",
        "error": "The share of the scaled counts' sum of squares that the programmes leave.",
    }
    rows = zip(*facts["by_rank"].values(), strict=True)
    settings = {"method": found.method, **found.parameters, "seed": found.seed}
    sections: dict[str, list[Part]] = {
        "Rank": [
            *(
                Picture(name.capitalize(), caption, partial(program_scores, found, name))
                for name, caption in captions.items()
                if len(found.ranks) > 1
            ),
            Listing("By rank", [dict(zip(facts["by_rank"], row, strict=True)) for row in rows]),
        ],
        "Programmes": [Listing("Top genes", _side_by_side(facts["top_genes"]), "By their scores.")],
        "Details": [Listing("Settings", [*fact_rows(settings)])],
    }
    paragraph = (
        f"The {facts['variable_genes']:,} most variable genes of {facts['cells']:,} cells were "
        f"factorised into {found.rank} gene programmes by consensus NMF (Kotliar et al. 2019), "
        f"using {SOFTWARE} ({settings_phrase(settings)})."
    )
    return Document("programs", "Gene programmes", source, facts, headline, paragraph, sections, [])


def _side_by_side(lists: dict[str, list[Any]]) -> list[dict[str, Any]]:
    names = [name.replace("_", " ") for name in lists]
    return [dict(zip(names, row, strict=True)) for row in zip_longest(*lists.values())]


def _sample_rows(facts: dict[str, Any]) -> list[dict[str, Any]]:
    rows = [
        {"sample": sample, "strongest metagene": cluster + 1 or None}
        for sample, cluster in zip(facts["samples"], facts["clusters"], strict=True)
    ]
    if facts["consensus"]:
        for row, cluster in zip(rows, facts["consensus"]["clusters"], strict=True):
            row["consensus cluster"] = cluster + 1 or None
    return rows


def _rank_pictures(choice: "RankChoice") -> list[Part]:
    pictures: list[Part] = [
        Picture(
            "Error on held-out cells",
            f"Rank {choice.rank} is the smallest that predicts about as well as any.",
            partial(plot.rank_errors, choice),
        )
    ]
    if choice.consensus:
        caption = "How well two halves of the genes agree on the clusters, beside permuted data."
        pictures.append(Picture("Stability", caption, partial(plot.rank_stability, choice)))
    return pictures


def _consensus_pictures(consensus: "Consensus | None", choice: "RankChoice | None") -> list[Part]:
    """That of the fit and, if another rank is more stable, that one's."""
    found = {consensus.rank: consensus} if consensus else {}
    if choice and choice.stablest_rank:
        found.setdefault(choice.stablest_rank, choice.consensus[choice.stablest_rank])
    return [
        Picture(
            f"Rank {rank}",
            f"How often {2 * len(each.losses)} fits to half of the genes put two samples together; "
            "stable clusters are solid blocks.",
            partial(plot.consensus, each),
        )
        for rank, each in found.items()
    ]


def _paragraph(
    fit: "Factorisation", genes: int, consensus: "Consensus | None", choice: "RankChoice | None"
) -> str:
    settings = {"method": fit.method, **fit.parameters, "negatives": fit.non_negative.rule}
    text = (
        f"A matrix of {genes:,} genes and {len(fit.clusters):,} samples was factorised into "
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
            f"percentile was {decimals(consensus.chance)}."
        )
    return text
