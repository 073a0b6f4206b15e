"""Mahalanobis KNN (Yang, Luo, Wang and Wu 2005), repaired by default."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..._kernels.correlated import CorrelatedGenes
from ..._kernels.linalg import cross, orthonormal, product
from ..._kernels.mahalanobis import Filler, scratch_bytes
from ...arrays import Doubles, Indexes, Mask
from ...core.runtime import Runtime
from ...errors import OptionError
from ...neighbours.regions import recall, recall_sample, regions
from ...neighbours.search import SPARE_ENTRIES
from ...options import option
from ..method import Fill, Method, Problem
from ..transfer.donors import LocalRegression
from .approximate import is_approximate, search_genes_option
from .knn import SknnOptions, fill_sknn, require_search_memory

# The weight of a gene's candidates against the axes. From 0.1 to 0.3 the error moves under 1%.
LOCAL_SHARE = 0.2
# Subspace iterations. Each but the last also refills the gaps, so that the axes do not learn the
# errors of the first fill. Two rounds leave 0.5% more error than four.
ROUNDS = 4
# In mean variances of a sample, like the default shrinkage.
REFILL_RIDGE = 0.25
CANDIDATE_CELLS = 16_000
# Past this many samples, a few close genes and the axes of all give the better covariance, sooner.
FEW_SAMPLES = 64
# On 1,000 samples, half as many again take 1.7 times as long, for under 1% of the error.
MOST_AXES = 256
GENES_BESIDE_AXES = 64
# So few genes can all enter the covariance, for no larger a factor.
FEW_GENES = MOST_AXES + GENES_BESIDE_AXES
# The side of a factor that takes milliseconds.
LARGE_FACTOR = 400
FORMS: dict[str, dict[str, Any]] = {
    "repaired": {
        "k": 20,
        "first_fill": "sknn",
        "shrinkage": 0.25,
        "min_candidates": 500,
        "min_covariance_genes": 128,
        "axes": 0,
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
        "axes": 0,
        "observed_only": False,
        "correct": False,
        "wave": 1,
    },
}


def axes_bytes(genes: int, samples: int, axes: int) -> int:
    """The most that finding the axes holds."""
    return 9 * genes * samples + 32 * axes * (genes + samples) if axes else 0


class SharedAxes:
    """The principal axes of all genes: the part of the covariance that every gene shares.

    Finding them also improves the fills in `current`. csrc/mahalanobis.h explains the attributes.
    """

    def __init__(self, values: Doubles, current: Doubles, axes: int, run: Runtime) -> None:
        genes, samples = current.shape
        self.machine, self.centre = (run.threads, run.isa), current.mean(axis=0)
        gaps, deviations = np.isnan(values), current - self.centre
        loadings = deviations[np.arange(axes) * genes // axes].T
        for done in range(1, ROUNDS + 1):
            basis = product(deviations, orthonormal(loadings, *self.machine), *self.machine)
            basis = orthonormal(basis, *self.machine)
            loadings = cross(deviations, basis, *self.machine)
            products = cross(loadings, loadings, *self.machine)
            squares = float(np.vdot(deviations, deviations))
            if done < ROUNDS and squares:
                sizes, turn = np.linalg.eigh(products)
                kept = (turn * (sizes / (sizes + REFILL_RIDGE * squares / samples))) @ turn.T
                fills = product(
                    basis, product(kept, loadings.T.copy(), *self.machine), *self.machine
                )
                np.copyto(deviations, fills, where=gaps)
                del fills
            run.tick("finding shared axes", done, ROUNDS)
        np.add(deviations, self.centre, out=current, where=gaps)

        weight = (1 - LOCAL_SHARE) / (genes - 1)
        self.local_share, self.variance = LOCAL_SHARE, weight * squares
        self.loadings, self.products = np.sqrt(weight) * loadings, weight * products
        self.basis = np.sqrt(weight) * basis
        self.scores = product(deviations, self.loadings, *self.machine)

    def rescore(self, genes: Indexes, rows: Doubles) -> None:
        self.scores[genes] = product(rows - self.centre, self.loadings, *self.machine)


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
    axes: int | None = option(
        None, "Principal axes of all genes that join each gene's covariance.", minimum=0
    )
    observed_only: bool | None = option(None, "Measure distance over observed samples only.")
    correct: bool | None = option(
        None, "Correct the donors' mean by what remains of the difference."
    )
    wave: int | None = option(
        None, "Genes filled together, before their fills are reused.", minimum=1
    )
    search_genes: int = search_genes_option()


def fill_mknn(problem: Problem, options: MknnOptions) -> Fill:
    values, found, run = problem.values, problem.survey, problem.run
    genes, samples = values.shape
    settings = _settings(options, genes, samples)
    k, size = settings["k"], options.search_genes
    approximate = is_approximate(size, genes, k)
    searched = size if approximate else genes
    axes = settings["axes"] = min(settings["axes"], samples, searched - 1)
    sizes = _sizes(settings, searched, samples)
    scratch = scratch_bytes(
        samples, sizes["candidates"], sizes["covariance_rows"], axes, sizes["k"], run.isa
    )
    require_search_memory(
        "mknn",
        problem,
        k + SPARE_ENTRIES,
        size,
        later=genes * ((13 if approximate else 8) * samples + 60)
        + axes_bytes(searched, samples, axes)
        + run.threads * scratch,
    )

    if settings["first_fill"] == "sknn":
        current = fill_sknn(problem, SknnOptions(k, size)).values
    else:
        current = np.where(np.isnan(values), found.gene_means[:, None], values)
    gaps, singular, details = samples - found.gene_counts, np.zeros(genes, bool), {}
    if approximate:
        sample = recall_sample(gaps > 0, run)
        exact = CorrelatedGenes(current, False, run.threads, run.isa).most_correlated(sample, k)
        found_regions = regions(_unit_profiles(current), size, run)
        for done, (rows, core) in enumerate(found_regions, 1):
            part = current[rows]
            singular[rows] |= _refill(values[rows], part, gaps[rows] * core, settings, run.quiet())
            current[rows[core]] = part[core]
            run.tick("filling by region", done, len(found_regions))
        details["recall"] = recall(found_regions, sample, exact)
    else:
        singular = _refill(values, current, gaps, settings, run)

    return Fill(
        current,
        {name: settings[name] for name in FORMS[options.form]},
        np.isnan(values) & singular[:, None] if singular.any() else None,
        details=details,
    )


def _settings(options: MknnOptions, genes: int, samples: int) -> dict[str, Any]:
    settings = dict(FORMS[options.form])
    if options.form == "repaired" and samples > FEW_SAMPLES and genes > FEW_GENES:
        settings["axes"] = min(samples // 2, genes // 2, MOST_AXES)
    if settings["axes"] if options.axes is None else options.axes:
        settings |= {"min_candidates": 0, "min_covariance_genes": GENES_BESIDE_AXES}
    elif options.form == "repaired":
        # Over few samples correlation says little of distance, and candidates are cheap.
        settings["min_candidates"] = max(settings["min_candidates"], CANDIDATE_CELLS // samples)
    settings |= {name: value for name, value in asdict(options).items() if value is not None}
    if settings["correct"] and not settings["observed_only"]:
        if options.correct:
            raise OptionError("correct", "needs the distance over observed samples only")
        settings["correct"] = False
    return settings


def _sizes(settings: dict[str, Any], genes: int, samples: int) -> dict[str, int]:
    """The paper's counts of candidates and of covariance rows, raised to the settings' minima."""
    published = (
        genes if genes < 5 * samples else 5 * samples if genes <= 10 * samples else 10 * samples
    )
    least = settings["min_covariance_genes"] if settings["axes"] else published
    candidates = min(max(least, settings["min_candidates"], settings["k"]), genes - 1)
    if settings["axes"]:
        groups, rows = 1, candidates
    elif candidates < 2 * samples:
        groups, rows = 1, min(samples, candidates)
    else:
        groups = 2
        rows = min(max(2 * samples, settings["min_covariance_genes"]), candidates) // 2 * 2
    return {
        "candidates": candidates,
        "covariance_rows": rows,
        "covariance_groups": groups,
        "k": min(settings["k"], candidates),
    }


def _refill(
    values: Doubles, current: Doubles, gaps: Indexes, settings: dict[str, Any], run: Runtime
) -> Mask:
    """Refill in `current` the genes with gaps, fewest first. Marks singular covariances."""
    axes, sizes = settings["axes"], _sizes(settings, *values.shape)
    shared = SharedAxes(values, current, axes, run) if axes else None
    filler = Filler(
        values,
        current,
        run.threads,
        run.isa,
        **sizes,
        shrinkage=settings["shrinkage"],
        observed_only=settings["observed_only"],
        correct=settings["correct"],
        shared=shared,
    )
    order = np.argsort(gaps, kind="stable")
    order = order[gaps[order] > 0]
    wave = min(settings["wave"], len(order))
    pending, flags = np.empty((wave, values.shape[1])), np.zeros(len(order), np.uint8)
    # Ctrl-C must wait for a whole step.
    side = min(values.shape[1], axes + sizes["covariance_rows"])
    step = run.threads * (12 if side < LARGE_FACTOR else 1)
    for start, stop in run.slabs("filling", len(order), step):
        while start < stop:
            first = start // wave * wave
            last = min(first + wave, len(order))
            end = min(last, stop)
            filler.fill(order[start:end], pending[start - first :], flags[start:])
            if end == last:
                filler.publish(order[first:last], pending)
            start = end
    singular = np.zeros(len(values), bool)
    singular[order] = flags
    return singular


def _unit_profiles(rows: Doubles) -> Doubles:
    """Points whose distance falls as the rows' correlation rises."""
    profiles = rows - rows.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", profiles, profiles))
    profiles /= np.where(lengths > 0, lengths, 1)[:, None]
    return profiles


MKNN = Method(
    "mknn",
    "KNN by Mahalanobis distance, with entropy weights.",
    MknnOptions,
    fill_mknn,
    citation="Mahalanobis nearest neighbours (after Yang et al. 2005)",
    transfer=LocalRegression.of,
)
