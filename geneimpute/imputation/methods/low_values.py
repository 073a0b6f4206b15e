"""Two customary fills for proteomics, which draw every gap from the low end of its sample."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Doubles, Indexes, Mask
from ...core.model_file import storable
from ...core.runtime import Runtime
from ...core.scale import is_raw, sorted_cells
from ...errors import OptionError
from ...options import option
from ..method import Fill, Method, Problem
from ..model import Model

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
    sd = options.width * _median_gene_sd(values, found.gene_counts)
    return _drawn(problem, below + (places % 1) * (above - below), np.full(places.size, sd), scale)


def _median_gene_sd(values: Doubles, counts: Indexes) -> float:
    sds, well_seen = _means_and_sds(values, axis=1)[1], 2 * counts > values.shape[1]
    return float(np.median(sds[well_seen] if well_seen.any() else sds))


def _on_scale(problem: Problem, scale: str | None) -> tuple[Doubles, str]:
    values, positive = problem.values, problem.survey.lowest > 0
    if scale == "log" and not positive:
        raise OptionError("scale", "can be log only if every observed value is above zero")
    if scale is None:
        scale = "log" if positive and is_raw(sorted_cells(values)) else "linear"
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


@storable
@dataclass(frozen=True)
class LowDraws:
    """A new sample has its own low end. Only minprob's `gene_sd` comes from the cohort."""

    gene_sd: float

    @classmethod
    def of(cls, model: Model, run: Runtime) -> "LowDraws":
        counts = np.count_nonzero(~model.report.filled, axis=1)
        values = np.where(model.report.filled, np.nan, model.values)[counts > 0]
        logged = model.chosen["scale"] == "log" and not (values <= 0).any()
        return cls(_median_gene_sd(np.log(values) if logged else values, counts[counts > 0]))

    def fills(self, model: Model, sample: Doubles, unmeasured: Mask, run: Runtime) -> Doubles:
        options, seen = model.chosen, sample[sample == sample]
        if logged := options["scale"] == "log":
            if seen.min() <= 0:
                return np.full(1, np.nan)
            seen = np.log(seen)
        if "quantile" in options:
            centre, sd = np.quantile(seen, options["quantile"]), self.gene_sd
        else:
            sd = seen.std(ddof=int(seen.size > 1))
            centre = seen.mean() - options["shift"] * sd
        draws = run.random(0).normal(centre, options["width"] * sd, sample.size - seen.size)
        return np.exp(draws) if logged else draws


DOWNSHIFT = Method(
    "downshift",
    "Draws from a narrow normal below the sample's mean.",
    DownshiftOptions,
    fill_downshift,
    citation="draws from a down-shifted normal distribution (Tyanova et al. 2016)",
    transfer=LowDraws.of,
)
MINPROB = Method(
    "minprob",
    "Draws from a normal at a low quantile of the sample.",
    MinProbOptions,
    fill_minprob,
    citation="draws near each sample's lowest values (Lazar et al. 2016)",
    transfer=LowDraws.of,
)
