"""Mahalanobis KNN (Yang, Luo, Wang and Wu 2005), repaired by default."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .._kernels.mahalanobis import Filler
from ..errors import OptionError
from ..options import option
from .method import Fill, Method, Problem
from .sknn import SknnOptions, fill_sknn

CANDIDATE_CELLS = 16_000
FORMS: dict[str, dict[str, Any]] = {
    "repaired": {
        "k": 20,
        "first_fill": "sknn",
        "shrinkage": 0.25,
        "min_candidates": 500,
        "min_covariance_genes": 128,
        "observed_only": True,
        "correct": True,
        "wave": 384,
    },
    "published": {
        "k": 10,
        "first_fill": "mean",
        "shrinkage": 1e-6,
        "min_candidates": 0,
        "min_covariance_genes": 0,
        "observed_only": False,
        "correct": False,
        "wave": 1,
    },
}


@dataclass(frozen=True)
class MknnOptions:
    k: int | None = option(None, "Number of donor genes.", minimum=1)
    form: str = option(
        "repaired",
        "The repaired method or the paper's; it sets the options that are not given.",
        choices=tuple(FORMS),
    )
    first_fill: str | None = option(
        None, "What stands in a gene's gaps until its turn.", choices=("mean", "sknn")
    )
    shrinkage: float | None = option(
        None, "How far the covariance is drawn toward a sphere.", above=0, maximum=1
    )
    min_candidates: int | None = option(
        None, "Seek donors among at least this many correlated genes.", minimum=0
    )
    min_covariance_genes: int | None = option(
        None, "Estimate the covariance from at least this many genes.", minimum=0
    )
    observed_only: bool | None = option(None, "Measure distance over observed samples only.")
    correct: bool | None = option(
        None, "Correct the donors' mean by what remains of the difference."
    )
    wave: int | None = option(
        None, "Genes filled together, before their fills are reused.", minimum=1
    )


def fill_mknn(problem: Problem, options: MknnOptions) -> Fill:
    values, found, run = problem.values, problem.survey, problem.run
    genes, samples = values.shape
    given = {name: value for name, value in asdict(options).items() if value is not None}
    settings = dict(FORMS[options.form])
    if options.form == "repaired":
        # Over few samples correlation says little of distance, and candidates are cheap.
        settings["min_candidates"] = max(settings["min_candidates"], CANDIDATE_CELLS // samples)
    settings |= given
    if settings["correct"] and not settings["observed_only"]:
        if options.correct:
            raise OptionError("correct", "needs the distance over observed samples only")
        settings["correct"] = False

    published = (
        genes if genes < 5 * samples else 5 * samples if genes <= 10 * samples else 10 * samples
    )
    candidates = min(max(published, settings["min_candidates"], settings["k"]), genes - 1)
    if candidates < 2 * samples:
        groups, rows = 1, min(samples, candidates)
    else:
        groups, rows = (
            2,
            min(max(2 * samples, settings["min_covariance_genes"]), candidates) // 2 * 2,
        )

    if settings["first_fill"] == "sknn":
        current = fill_sknn(problem, SknnOptions(settings["k"])).values
    else:
        current = np.where(np.isnan(values), found.gene_means[:, None], values)
    filler = Filler(
        values,
        current,
        run.threads,
        run.isa,
        candidates=candidates,
        covariance_rows=rows,
        covariance_groups=groups,
        k=min(settings["k"], candidates),
        shrinkage=settings["shrinkage"],
        observed_only=settings["observed_only"],
        correct=settings["correct"],
    )
    order = np.argsort(-found.gene_counts, kind="stable")
    order = order[found.gene_counts[order] < samples]
    wave = min(settings["wave"], len(order))
    pending, singular = np.empty((wave, samples)), np.zeros(len(order), np.uint8)
    for start, stop in run.slabs("filling", len(order), 12 * run.threads):
        while start < stop:
            first = start // wave * wave
            last = min(first + wave, len(order))
            end = min(last, stop)
            filler.fill(order[start:end], pending[start - first :], singular[start:])
            if end == last:
                filler.publish(order[first:last], pending)
            start = end

    fallback = None
    if singular.any():
        fallback = np.isnan(values) & np.isin(np.arange(genes), order[singular > 0])[:, None]
    return Fill(current, {name: settings[name] for name in FORMS[options.form]}, fallback)


MKNN = Method("mknn", "KNN by Mahalanobis distance, with entropy weights.", MknnOptions, fill_mknn)
