"""The customary fills of proteomics and metabolomics, which take every gap for a low value."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._kernels import cells
from ...arrays import Doubles, Indexes
from ...core.jobs import in_bands
from ...core.model_file import coarse, expect, storable
from ...core.runtime import Runtime
from ...core.units import BITS
from ...errors import OptionError
from ...options import option
from ..method import Fill, Method, Problem
from ..transfer.base import FilledCohort, GeneLevels, NewSamples, Transfer

# These give each new sample a seed of its own.
SEED_GENES = slice(4096)
# A model keeps each gene's lowest log only to this step, since that is some sample's value.
LOG_STEP = 0.125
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


@dataclass(frozen=True)
class QrilcOptions:
    width: float = option(1.0, "The sd of the draws, in the fitted normal's sd.", above=0)
    scale: str | None = option(None, SCALE_HELP, choices=("linear", "log"))


@dataclass(frozen=True)
class HalfMinOptions:
    fraction: float = option(
        0.5, "The fill, as a share of the lowest intensity.", above=0, maximum=1
    )
    lowest_of: str = option("gene", "Whose lowest value.", choices=("gene", "sample", "matrix"))
    logged: bool | None = option(
        None, "Whether the values are log2. By default, unless they look raw."
    )


def fill_downshift(problem: Problem, options: DownshiftOptions) -> Fill:
    scaled, scale = _on_scale(problem, options.scale)
    means, sds = _means_and_sds(scaled, axis=0)
    return _normal_draws(problem, means - options.shift * sds, options.width * sds, scale)


def fill_minprob(problem: Problem, options: MinProbOptions, gene_sd: float | None = None) -> Fill:
    scaled, scale = _on_scale(problem, options.scale)
    centres = _sample_quantiles(scaled, np.array([[options.quantile]]))[0]
    sd = options.width * (_median_gene_sd(scaled) if gene_sd is None else gene_sd)
    return _normal_draws(problem, centres, np.full(centres.size, sd), scale)


def fill_qrilc(problem: Problem, options: QrilcOptions) -> Fill:
    """As in imputeLCMD, a sample's values are taken for the top of a normal distribution.

    Its mean and sd come from a line through their quantiles, and gaps are drawn from the rest.
    """
    from scipy.special import log_ndtr, ndtri, ndtri_exp

    scaled, scale = _on_scale(problem, options.scale)
    # With 99% missing, the normal's quantiles below would all be one.
    missing = (1 - problem.survey.sample_counts / len(problem.values)).clip(max=0.98)
    steps = np.linspace(0, 1, 100)[:, None]
    normal = ndtri(0.001 + missing + steps * (0.99 - missing))
    observed = _sample_quantiles(scaled, 0.001 + 0.99 * steps)
    centred = normal - normal.mean(axis=0)
    sds = (centred * observed).sum(axis=0) / (centred**2).sum(axis=0)
    means = observed.mean(axis=0) - sds * normal.mean(axis=0)
    tails, sds = log_ndtr(normal[0] / options.width), options.width * sds

    def value_of(noise: Doubles, columns: Indexes) -> Doubles:
        # The log of a uniform number is minus an exponential one.
        return means[columns] + sds[columns] * ndtri_exp(tails[columns] - noise)

    medians = means + sds * ndtri_exp(tails - np.log(2))
    return _drawn(problem, problem.run.random(0).standard_exponential, value_of, medians, scale)


def fill_halfmin(problem: Problem, options: HalfMinOptions, rounded: bool = False) -> Fill:
    values, logged = problem.values, options.logged
    if logged is None:
        logged = problem.units.certain("log2").is_log
    elif problem.survey.lowest < 0 and not logged and problem.units.is_log:
        raise OptionError("logged", "can be off only if no observed value is negative")
    # Half of a measured zero would be no estimate, so raw data goes by its positive values.
    values = values if logged else np.where(values > 0, values, np.nan)
    minima = np.fmin.reduce(values, axis=int(options.lowest_of != "sample"), keepdims=True)
    if rounded:
        minima = LOG_STEP * np.rint(minima / LOG_STEP) if logged else coarse(minima)
    shift = np.log2(options.fraction) / BITS.get(problem.units.name, 1)
    fills = minima + shift if logged else options.fraction * minima
    unseen = fills if options.lowest_of == "sample" else np.fmin.reduce(fills, keepdims=True)
    filled = np.broadcast_to(fills if options.lowest_of == "gene" else unseen, values.shape)
    return Fill(filled.copy(), {"logged": logged}, never_seen=unseen)


def _sample_quantiles(problem: Problem, shares: Doubles) -> Doubles:
    """Shares x samples, for a column of shares. They are interpolated as in NumPy and R."""

    def of_samples(band: slice) -> Doubles:
        places = shares * (counts[band] - 1)
        ordered, last = cells.copied(problem.values.T[band], 1), int(np.ceil(places.max()))
        # Gaps become infinite, so each sample's observed values will lead its row.
        np.fmin(ordered, np.inf, out=ordered).partition(last, axis=1)
        ordered[:, :last].sort(axis=1)
        rows = np.arange(len(ordered))
        below, above = (ordered[rows, end(places).astype(np.intp)] for end in (np.floor, np.ceil))
        return below + (places % 1) * (above - below)

    counts = problem.survey.sample_counts
    return np.hstack(in_bands(of_samples, problem.values.T.shape, problem.run))


def _median_gene_sd(problem: Problem) -> float:
    sds = _means_and_sds(problem, axis=1)[1]
    well_seen = 2 * problem.survey.gene_counts > problem.values.shape[1]
    return float(np.median(sds[well_seen] if well_seen.any() else sds))


def _on_scale(problem: Problem, scale: str | None) -> tuple[Problem, str]:
    values, positive = problem.values, problem.survey.lowest > 0
    if scale == "log" and not positive:
        raise OptionError("scale", "can be log only if every observed value is above zero")
    if scale is None:
        scale = "log" if positive and problem.units.certain("log2").is_amount else "linear"
    if scale == "linear":
        return problem, scale
    logs = np.empty_like(values)
    in_bands(lambda band: np.log(values[band], logs[band]), values.shape, problem.run)
    return Problem(logs, problem.run), scale


def _means_and_sds(problem: Problem, axis: int) -> tuple[Doubles, Doubles]:
    survey, run = problem.survey.transposed() if axis else problem.survey, problem.run
    means = survey.sample_means
    squares = cells.squares(problem.values, means, axis, run.threads, run.isa)
    return means, np.sqrt(squares / np.maximum(survey.sample_counts - 1, 1))


def _normal_draws(problem: Problem, centres: Doubles, sds: Doubles, scale: str) -> Fill:
    def value_of(noise: Doubles, columns: Indexes) -> Doubles:
        return noise * sds.take(columns) + centres.take(columns)

    return _drawn(problem, problem.run.random(0).standard_normal, value_of, centres, scale)


def _drawn(
    problem: Problem,
    draw: Callable[[int], Doubles],
    value_of: Callable[[Doubles, Indexes], Doubles],
    centres: Doubles,
    scale: str,
) -> Fill:
    """A gap's fill is the `value_of` a random number in its sample.

    `centres` are for the genes that no sample holds.
    """
    values, samples = problem.values, centres.size
    first_gaps = np.append(0, (samples - problem.survey.gene_counts).cumsum())
    noise, filled = draw(first_gaps[-1]), np.empty(values.shape)
    restored = np.exp if scale == "log" else np.asarray

    def place(band: slice) -> None:
        gaps = np.flatnonzero(np.isnan(values[band]))
        # NumPy vectorises the division, but not the remainder.
        columns = gaps - gaps // samples * samples
        own = noise[first_gaps[band.start] :][: gaps.size]
        filled[band].ravel()[gaps] = restored(value_of(own, columns))

    in_bands(place, values.shape, problem.run)
    return Fill(filled, {"scale": scale}, never_seen=restored(centres)[None])


@storable("OwnLowEnd")
@dataclass(frozen=True)
class OwnLowEnd(Transfer):
    """The `method` runs on each new sample alone. Only minprob's `gene_sd` is the cohort's."""

    method: str
    gene_sd: float = 0.0

    @classmethod
    def of(cls, method: str, cohort: FilledCohort, run: Runtime) -> "OwnLowEnd":
        if method != "minprob":
            return cls(method)
        seen = Problem(cohort.observed[cohort.survey.gene_counts > 0], run)
        return cls(method, _median_gene_sd(_on_scale(seen, cohort.chosen["scale"] or "linear")[0]))

    def fill(self, new: NewSamples, run: Runtime) -> None:
        method, fills = _METHODS[self.method], np.zeros(new.values.shape)
        fill = partial(fill_minprob, gene_sd=self.gene_sd) if method is MINPROB else method.fill
        options = method.settings(new.options)
        for at in np.flatnonzero((new.counts > 0) & (new.counts < len(fills))):
            sample = new.values[:, [at]].astype(np.float64)
            first = sample[SEED_GENES]
            # One seed for all would give every sample the same random draws.
            own = replace(run, seed=run.seed ^ zlib.crc32(first[first == first].data))
            fills[:, [at]] = fill(Problem(sample, own, known_units=new.units), options).values
        # halfmin finds no fill in a sample of zeros.
        new.put(np.nan_to_num(fills, copy=False))

    def check(self, genes: int, options: dict[str, Any]) -> None:
        expect(self.method in _METHODS and 0 <= self.gene_sd < np.inf, "the low values' method")
        _METHODS[self.method].settings(options)


def half_minima(cohort: FilledCohort, run: Runtime) -> Transfer:
    """From the cohort's observed values: its fills would be halved again."""
    options = HalfMinOptions(**cohort.chosen)
    if options.lowest_of == "sample":
        return OwnLowEnd("halfmin")
    fill = fill_halfmin(cohort.problem(run), options, rounded=True)
    assert fill.never_seen is not None
    levels = np.where(np.isnan(fill.values[:, 0]), fill.never_seen.item(), fill.values[:, 0])
    return GeneLevels(np.nan_to_num(levels))


DOWNSHIFT = Method(
    "downshift",
    "Draws from a narrow normal below the sample's mean.",
    DownshiftOptions,
    fill_downshift,
    citation="draws from a down-shifted normal distribution (Tyanova et al. 2016)",
    transfer=partial(OwnLowEnd.of, "downshift"),
    shareable=True,
)
MINPROB = Method(
    "minprob",
    "Draws from a normal at a low quantile of the sample.",
    MinProbOptions,
    fill_minprob,
    citation="draws near each sample's lowest values (Lazar et al. 2016)",
    transfer=partial(OwnLowEnd.of, "minprob"),
    shareable=True,
)
QRILC = Method(
    "qrilc",
    "Draws from the missing tail of a normal fitted to the sample.",
    QrilcOptions,
    fill_qrilc,
    citation="quantile regression imputation of left-censored data, as in the R package imputeLCMD",
    transfer=partial(OwnLowEnd.of, "qrilc"),
    shareable=True,
)
HALFMIN = Method(
    "halfmin",
    "Half of the gene's lowest intensity.",
    HalfMinOptions,
    fill_halfmin,
    citation="a fixed share of the lowest observed intensity",
    transfer=half_minima,
    shareable=True,
)
_METHODS: dict[str, Method[Any]] = {
    each.name: each for each in (DOWNSHIFT, MINPROB, QRILC, HALFMIN)
}
