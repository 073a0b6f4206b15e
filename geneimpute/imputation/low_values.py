"""Two customary fills for proteomics, which draw every gap from the low end of its sample."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Doubles
from ..errors import OptionError
from ..normal.scales import is_skewed, sorted_cells
from ..options import option
from .method import Fill, Method, Problem

SCALE_HELP = "Draw on the values as they are, or on their logs. Raw intensities are logged."


@dataclass(frozen=True)
class DownshiftOptions:
    shift: float = option(1.8, "How far below the sample's mean, in its sd.", minimum=0)
    width: float = option(0.3, "The sd of the draws, in the sample's sd.", minimum=0)
    scale: str | None = option(None, SCALE_HELP, choices=("linear", "log"))


@dataclass(frozen=True)
class MinProbOptions:
    quantile: float = option(0.01, "The sample's quantile to centre on.", minimum=0, maximum=1)
    width: float = option(1.0, "The sd of the draws, in the median gene's sd.", minimum=0)
    scale: str | None = option(None, SCALE_HELP, choices=("linear", "log"))


def fill_downshift(problem: Problem, options: DownshiftOptions) -> Fill:
    values, scale = _on_scale(problem, options.scale)
    means, sds = _means_and_sds(values, axis=0)
    return _drawn(problem, means - options.shift * sds, options.width * sds, scale)


def fill_minprob(problem: Problem, options: MinProbOptions) -> Fill:
    values, scale = _on_scale(problem, options.scale)
    found = problem.survey
    # NaN sorts last, so each sample's observed values lead its row.
    ordered = np.sort(values.T.copy(), axis=1)
    places = options.quantile * (found.sample_counts - 1)
    below, above = (
        ordered[np.arange(places.size), rounded(places).astype(np.intp)]
        for rounded in (np.floor, np.ceil)
    )
    sds = _means_and_sds(values, axis=1)[1]
    well_seen = 2 * found.gene_counts > values.shape[1]
    sd = options.width * np.median(sds[well_seen] if well_seen.any() else sds)
    return _drawn(problem, below + (places % 1) * (above - below), np.full(places.size, sd), scale)


def _on_scale(problem: Problem, scale: str | None) -> tuple[Doubles, str]:
    values, positive = problem.values, problem.survey.lowest > 0
    if scale == "log" and not positive:
        raise OptionError("scale", "can be log only if every observed value is above zero")
    if scale is None:
        scale = "log" if positive and is_skewed(sorted_cells(values, problem.run)) else "linear"
    return np.log(values) if scale == "log" else values, scale


def _means_and_sds(values: Doubles, axis: int) -> tuple[Doubles, Doubles]:
    observed = ~np.isnan(values)
    counts = observed.sum(axis)
    means = np.where(observed, values, 0).sum(axis) / counts
    deviations = np.where(observed, values - np.expand_dims(means, axis), 0)
    squares = np.einsum("ij,ij->" + "ji"[axis], deviations, deviations)
    return means, np.sqrt(squares / np.maximum(counts - 1, 1))


def _drawn(problem: Problem, centres: Doubles, sds: Doubles, scale: str) -> Fill:
    gaps = np.flatnonzero(np.isnan(problem.values))
    columns = gaps % centres.size
    draws = centres[columns] + sds[columns] * problem.run.random(0).standard_normal(gaps.size)
    if scale == "log":
        draws, centres = np.exp(draws), np.exp(centres)
    filled = np.empty_like(problem.values)
    filled.put(gaps, draws)
    return Fill(filled, {"scale": scale}, never_seen=centres[None])


DOWNSHIFT = Method(
    "downshift",
    "Draws from a narrow normal below the sample's mean.",
    DownshiftOptions,
    fill_downshift,
)
MINPROB = Method(
    "minprob", "Draws from a normal at a low quantile of the sample.", MinProbOptions, fill_minprob
)
