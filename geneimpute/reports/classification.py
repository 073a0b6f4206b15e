"""The reports of a gene ranking and of a classifier."""

from functools import partial
from typing import TYPE_CHECKING, Any

from .. import plot
from .document import Document, Listing, Part, Picture, fact_listing
from .wording import GENE_SCORES, SOFTWARE, dimensions, percent, rows_of, settings_phrase

if TYPE_CHECKING:
    from ..selection.classification import Classification
    from ..selection.ranking import GeneRanking

GENES_LISTED = 100


def selection_report(ranking: "GeneRanking", X: Any, labels: Any, *, source: str = "") -> Document:
    """From the result of `rank_genes`, and the matrix and labels that it was given."""
    headline = {
        "genes scored": f"{len(ranking):,}",
        "classes": str(len(ranking.classes)),
        "score": ranking.score,
    }
    parts: list[Part] = [
        Picture(
            "The best genes",
            "Gaps are grey. Genes chosen on these samples will look good on them even by chance: "
            "classify measures how well they hold on others.",
            partial(plot.markers, ranking, X, labels),
        ),
        Listing(
            "Ranking",
            rows_of(ranking.to_frame(GENES_LISTED)),
            f"Up to {GENES_LISTED} genes, each with the class that it was chosen for.",
        ),
    ]
    paragraph = (
        f"{ranking.normalisation} "
        f"{len(ranking):,} genes were ranked over {len(ranking.classes)} classes by "
        f"{_score_phrase(ranking.score, ranking.keep)}, using {SOFTWARE}."
    )
    facts = ranking.to_dict(len(ranking))
    return Document(
        "select", "Gene selection", source, facts, headline, paragraph, {"Genes": parts}
    )


def classification_report(
    found: "Classification", predictions: Any = None, *, source: str = ""
) -> Document:
    """From the result of `classify` and, for any new samples, of its classifier's `predict`."""
    new = [] if predictions is None else rows_of(predictions)
    columns = {name: [row[name] for row in new] for name in new[0]} if new else None
    facts: dict[str, Any] = found.to_dict() | {"predictions": columns}
    headline = dimensions(found.classifier.gene_count, len(found.truth)) | {
        "cross-validated accuracy": percent(found.accuracy),
        "its 95% interval": "{:.0%} to {:.0%}".format(*found.accuracy_interval),
        "area under the ROC curve": f"{facts['auc']:.3f}",
        "balanced accuracy": percent(found.balanced_accuracy),
        "by guessing the largest class": percent(found.baseline),
    }
    run = {name: facts[name] for name in ("folds", "repeats", "seed")}
    samples = sorted(rows_of(found.sample_columns()), key=lambda row: row["correct"])
    sections: dict[str, list[Part]] = {
        "Validation": [
            Picture(
                "Confusion table",
                f"Each sample was predicted {facts['repeats']} time(s), by classifiers that had "
                "not seen it.",
                partial(plot.confusion, found),
            ),
            Picture(
                "ROC curve",
                "The trade between finding a class and raising false alarms, as the probability "
                "that is asked for falls. The diagonal is chance.",
                partial(plot.roc, found),
            ),
            Picture(
                "Calibration",
                "Probabilities can be taken at their word where the points lie on the diagonal. "
                f"Bars are 95% intervals. The Brier score is {facts['brier']:.3f}.",
                partial(plot.calibration, found),
            ),
            Listing("Samples", samples, "The most often mistaken come first."),
        ],
        "Genes": [
            Picture(
                "Stability",
                "A gene that few folds chose owes its place to a few samples.",
                partial(plot.gene_stability, found),
            ),
            Listing("Marker genes", rows_of(found.gene_table())),
        ],
        "New samples": [Listing("Predictions", new)] if new else [],
        "Details": [fact_listing("Settings", facts["parameters"] | run)],
    }
    paragraph = f"{found.classifier.normalisation} {_paragraph(facts, found.classifier.gene_count)}"
    cautions = []
    if unlike := sum(bool(row["reason"]) for row in new):
        cautions = [
            f"{unlike} of {len(new)} new samples are unlike the training samples, so they have no "
            "class, or only a guess. The table of predictions gives the reasons."
        ]
    return Document(
        "classify", "Classification", source, facts, headline, paragraph, sections, cautions
    )


def _score_phrase(score: str, keep: float) -> str:
    trimming = (
        f", computed on the {percent(keep)} of each class's values that a reconstruction of the "
        "ACSP method kept"
    )
    return GENE_SCORES[score] + trimming * (keep < 1)


def _paragraph(facts: dict[str, Any], genes: int) -> str:
    from ..factor.api import SOLVERS

    used, (low, high) = facts["parameters"], map(percent, facts["accuracy_interval"])
    if used["model"] == "paper":
        model = (
            f"Of {genes:,} genes, {used['genes']:,} were chosen by "
            f"{_score_phrase(used['score'], used['keep'])}. They were reduced to {used['rank']} "
            f"metagene(s) by {SOLVERS[used['method']].summary}, and a linear support vector "
            "machine separated the classes."
        )
    else:
        model = (
            f"The {genes:,} genes were winsorised and scaled. Ridge classifiers that weighted them "
            "more or less steeply by their scores were averaged, with weights from inner "
            "cross-validation."
        )
        used = {name: value for name, value in used.items() if name != "genes"}
    together = (
        ", with the samples of a patient, or near-copies, in one fold" if facts["patients"] else ""
    )
    return (
        f"A classifier of {len(facts['samples']):,} samples in {len(facts['classes'])} classes was "
        f"built with {SOFTWARE} ({settings_phrase(used | {'seed': facts['seed']})}). {model} "
        "Probabilities were calibrated on held-out scores. In stratified "
        f"{facts['folds']}-fold cross-validation, repeated {facts['repeats']} time(s){together}, "
        "with every step and any tuning redone within each training set, the accuracy was "
        f"{percent(facts['accuracy'])} (95% Wilson interval {low} to {high}), the balanced "
        f"accuracy {percent(facts['balanced_accuracy'])}, and the area under the ROC curve "
        f"{facts['auc']:.3f}."
    )
