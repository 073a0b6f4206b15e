"""The customary fills of proteomics and metabolomics, which take every gap for a low value."""

from dataclasses import dataclass

import numpy as np

from ..._kernels import cells
from ...arrays import Doubles, Indexes, Mask
from ...core.model_file import storable
from ...core.runtime import Runtime
from ...core.units import BITS
from ...errors import OptionError
from ...options import option
from ..method import Fill, Method, Problem
from ..model import Model

# A block of this size and its temporaries stay in the cache.
CACHED_CELLS = 1 << 15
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
    return _drawn(problem, means - options.shift * sds, options.width * sds, scale)


def fill_minprob(problem: Problem, options: MinProbOptions) -> Fill:
    scaled, scale = _on_scale(problem, options.scale)
    centres = _sample_quantiles(scaled.values, scaled.survey.sample_counts, options.quantile)
    sd = options.width * _median_gene_sd(scaled)
    return _drawn(problem, centres, np.full(centres.size, sd), scale)


def fill_qrilc(problem: Problem, options: QrilcOptions) -> Fill:
    """As in imputeLCMD, a sample's values are taken for the top of a normal distribution.

    Its mean and sd come from a line through their quantiles, and gaps are drawn from the rest.
    """
    from scipy.special import log_ndtr, ndtri, ndtri_exp

    scaled, scale = _on_scale(problem, options.scale)
    values, counts = scaled.values, problem.survey.sample_counts
    # With 99% missing, the normal's quantiles below would all be one.
    missing = (1 - counts / len(values)).clip(max=0.98)
    steps = np.linspace(0, 1, 100)[:, None]
    normal = ndtri(0.001 + missing + steps * (0.99 - missing))
    observed = _sample_quantiles(values, counts, 0.001 + 0.99 * steps)
    centred = normal - normal.mean(axis=0)
    sds = (centred * observed).sum(axis=0) / (centred**2).sum(axis=0)
    means = observed.mean(axis=0) - sds * normal.mean(axis=0)
    tails, sds = log_ndtr(normal[0] / options.width), options.width * sds
    gaps = np.flatnonzero(np.isnan(values))
    columns = gaps % counts.size
    # The log of a uniform number is minus an exponential one.
    z = ndtri_exp(tails[columns] - problem.run.random(0).standard_exponential(gaps.size))
    medians = means + sds * ndtri_exp(tails - np.log(2))
    return _placed(problem, gaps, means[columns] + sds[columns] * z, medians, scale)


def fill_halfmin(problem: Problem, options: HalfMinOptions) -> Fill:
    values, logged, signed = problem.values, options.logged, problem.survey.lowest < 0
    if logged is None:
        logged = problem.units.certain("log2").is_log
    elif signed and not logged:
        raise OptionError("logged", "can be off only if no observed value is negative")
    # As a share of 2 to the power of the values.
    fraction = options.fraction ** (1 / BITS.get(problem.units.name, 1) if logged else 1)
    if options.lowest_of == "sample":
        fills = unseen = _under(_sample_minima(values, logged)[None], fraction, logged)
    else:
        minima = _gene_minima(values, logged, problem.run)[:, None]
        unseen = _under(minima.min(keepdims=True), fraction, logged)
        fills = _under(minima, fraction, logged) if options.lowest_of == "gene" else unseen
    spread = np.broadcast_to(fills, values.shape)
    finite_column = fills.shape[1] == 1 and not np.isnan(fills).any()
    return Fill(spread if finite_column else spread.copy(), {"logged": logged}, never_seen=unseen)


def _floor(logged: bool) -> float:
    """Half of a measured zero would be no estimate, so raw data goes by its positive values."""
    return -np.inf if logged else 0.0


def _gene_minima(values: Doubles, logged: bool, run: Runtime) -> Doubles:
    return cells.row_minima(values, _floor(logged), run.threads, run.isa)


def _sample_minima(values: Doubles, logged: bool) -> Doubles:
    above = values if logged else np.where(values > _floor(logged), values, np.nan)
    return np.fmin.reduce(above, axis=0, initial=np.inf)


def _under(minima: Doubles, fraction: float, logged: bool) -> Doubles:
    """NaN for an infinite minimum, which is that of no cells."""
    fills = minima + np.log2(fraction) if logged else fraction * minima
    fills[minima == np.inf] = np.nan
    return fills


def _sample_quantiles(values: Doubles, counts: Indexes, shares: Doubles | float) -> Doubles:
    """Interpolated as in NumPy and R. `shares` is one number, or a column of them."""
    places, samples = shares * (counts - 1), np.arange(counts.size)
    ordered, step = np.empty(values.shape[::-1]), CACHED_CELLS // counts.size + 1
    for start in range(0, len(values), step):
        # Gaps become infinite, so each sample's observed values will lead its row.
        np.fmin(values[start : start + step].T, np.inf, out=ordered[:, start : start + step])
    last = int(np.ceil(places.max()))
    ordered.partition(last, axis=1)
    ordered[:, :last].sort(axis=1)
    below, above = (ordered[samples, end(places).astype(np.intp)] for end in (np.floor, np.ceil))
    return below + (places % 1) * (above - below)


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
    return Problem(np.log(values), problem.run) if scale == "log" else problem, scale


def _means_and_sds(problem: Problem, axis: int) -> tuple[Doubles, Doubles]:
    survey, run = problem.survey.transposed() if axis else problem.survey, problem.run
    means = survey.sample_means
    squares = cells.squares(problem.values, means, axis, run.threads, run.isa)
    return means, np.sqrt(squares / np.maximum(survey.sample_counts - 1, 1))


def _drawn(problem: Problem, centres: Doubles, sds: Doubles, scale: str) -> Fill:
    gaps = np.flatnonzero(np.isnan(problem.values))
    # NumPy vectorises the division, but not the remainder.
    columns = gaps // centres.size
    columns *= -centres.size
    columns += gaps
    draws = problem.run.random(0).standard_normal(gaps.size)
    draws *= sds.take(columns)
    draws += centres.take(columns)
    return _placed(problem, gaps, draws, centres, scale)


def _placed(problem: Problem, gaps: Indexes, draws: Doubles, centres: Doubles, scale: str) -> Fill:
    """`centres` are for the genes that no sample holds."""
    if scale == "log":
        draws, centres = np.exp(draws), np.exp(centres)
    filled = np.empty(problem.values.shape)
    filled.ravel()[gaps] = draws
    return Fill(filled, {"scale": scale}, never_seen=centres[None])


@storable("LowDraws")
@dataclass(frozen=True)
class LowDraws:
    """A new sample has its own low end. Only minprob's `gene_sd` comes from the cohort."""

    gene_sd: float

    @classmethod
    def of(cls, model: Model, run: Runtime) -> "LowDraws":
        counts = np.count_nonzero(~model.report.filled, axis=1)
        values = np.where(model.report.filled, np.nan, model.values)[counts > 0]
        logged = model.chosen["scale"] == "log" and not (values <= 0).any()
        return cls(_median_gene_sd(Problem(np.log(values) if logged else values, run)))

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


@storable("HalfMinima")
@dataclass(frozen=True)
class HalfMinima:
    """`by_gene` comes from the cohort's observed values: its fills would be halved again."""

    by_gene: Doubles

    @classmethod
    def of(cls, model: Model, run: Runtime) -> "HalfMinima":
        values = np.ascontiguousarray(np.where(model.report.filled, np.nan, model.values))
        logged = cls._logged(model)
        fills = _under(_gene_minima(values, logged, run), model.chosen["fraction"], logged)
        own = (fills == fills) & (model.chosen["lowest_of"] == "gene")
        return cls(np.where(own, fills, np.fmin.reduce(fills)))

    def fills(self, model: Model, sample: Doubles, unmeasured: Mask, run: Runtime) -> Doubles:
        fills = self.by_gene[np.isnan(sample)]
        if model.chosen["lowest_of"] == "sample":
            logged = self._logged(model)
            lowest = _sample_minima(sample[:, None], logged)
            fills[:] = _under(lowest, model.chosen["fraction"], logged)
        return fills

    @staticmethod
    def _logged(model: Model) -> bool:
        # A cohort without gaps has settled nothing.
        logged = model.chosen["logged"]
        return (
            (model.report.units or Problem(model.values, Runtime(1, 0)).units).is_log
            if logged is None
            else logged
        )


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
QRILC = Method(
    "qrilc",
    "Draws from the missing tail of a normal fitted to the sample.",
    QrilcOptions,
    fill_qrilc,
    citation="quantile regression imputation of left-censored data, as in the R package imputeLCMD",
)
HALFMIN = Method(
    "halfmin",
    "Half of the gene's lowest intensity.",
    HalfMinOptions,
    fill_halfmin,
    citation="a fixed share of the lowest observed intensity",
    transfer=HalfMinima.of,
)
