"""Summarise a cohort as loadings, and tune them on samples that are held out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np

from ..._kernels import linalg
from ...arrays import Doubles, Indexes, Mask, Singles
from ...core.jobs import each_result, in_bands
from ...core.model_file import coarse
from ...core.runtime import Runtime
from ...core.scale import NORMAL_95, Scale, sorted_cells
from ..gaussian.rows import on_scale
from .base import FilledCohort, NewSamples
from .limit import Limit
from .loadings import FREE_GENES, Loadings, as_integers, free_axes
from .partners import FEWEST_GENES, SEARCHED_AXES, Partners

# The rank is half the samples up to the first of these, and then a quarter up to the second.
USUAL_RANK, HIGHEST_RANK = 192, 512
# A gene's row is divided by its noise's variance to this power. A half would be right were noise
# independent and normal; on real cohorts it trusts the quietest genes too far.
WEIGHT_POWER = 0.25
# A gene's variance is estimated as if it had this many more residuals of the typical size.
VARIANCE_PRIOR = 4
# A fifth of the samples is held out at a time, up to the most, until there are enough.
FOLDS, ENOUGH_HELD_OUT, MOST_HELD_OUT = 5, 128, 256
# The penalty is tuned for counts of genes that fall by this factor, between these two.
COUNT_STEP, COUNT_RANGE = 4, (8, 8192)
# Each fold tries a count until it has drawn so many genes, or so many times, and scores so many.
TRIED_GENES, MOST_TRIALS, SCORED_GENES = 512, 6, 512
PENALTIES = 10 ** np.arange(-2, 3.1, 0.25)
# A penalty of 10, or of a tenth, must lower the squared errors by this share.
PENALTY_PRIOR = 0.002
# From so many times the wanted axes on, iteration is about as quick as a whole decomposition,
# and unlike that it can use every thread.
ITERATED_FROM, ITERATIONS = 2, 4
# A gene's own limit is rounded to this share of its sd.
FLOOR_STEP = 0.25


def learn_loadings(cohort: FilledCohort, run: Runtime, partners: bool = False) -> Loadings:
    """It follows the cohort's scale and limit, the option `rank`, and a `ridge` that was given."""
    # The fills are estimates, not draws: nothing is gained by letting them follow the seed.
    run = replace(run, seed=0).quiet()
    columns = np.flatnonzero(cohort.survey.sample_counts)
    genes, samples = len(cohort.filled), columns.size
    fitted = cohort.scale or Scale.of(sorted_cells(cohort.filled), None)
    scale = _rounded(fitted)
    values = on_scale(cohort.filled, np.arange(genes), columns, scale, run)[0]
    seen = ~cohort.gaps if samples == cohort.gaps.shape[1] else ~cohort.gaps[:, columns]
    means = np.concatenate(in_bands(lambda band: _centre(values[band]), values.shape, run))
    limit = cohort.limit and _for_genes(cohort.limit.rescaled(fitted, scale), values, means, seen)

    # Two samples are their mean, plus and minus one axis.
    rank = min(samples // 2, max(samples - 2, 0), max(USUAL_RANK, samples // 4), HIGHEST_RANK)
    rank = min(rank, genes, cohort.chosen.get("rank") or rank)
    weights = _weigh(values, rank // 2, run)
    free = free_axes(means, weights)
    sizes = np.sqrt(np.mean(np.square(free), axis=0, dtype=np.float64)) + 1e-12
    free /= sizes
    folds = [_Fold.of(values, seen, free, held, rank, run) for held in _held_out(samples, run)]
    variances, noise = _noise(folds, values)
    counts = _counts(genes)
    penalties = _penalties(folds, counts, noise, run)

    def loadings_of(axes: Singles, samples: int) -> Loadings:
        """For values that are on the scale already."""
        integers, steps = as_integers(axes, run)
        steps = np.append(steps * (noise * samples) ** -0.5, noise**0.5 / sizes)
        arrays = means, weights * np.float32(noise**-0.5), variances, integers, steps, counts
        return Loadings(Scale(None, 0, 1), (-1e30, 1e30), *arrays, penalties, np.ones(counts.size))

    models = [(fold, loadings_of(fold.axes, fold.samples)) for fold in folds]
    calls = [(int(count),) for count in counts]
    multiples = np.array(list(each_result(_multiple, (models, weights), calls, run)))
    # Where the rank nears the number of genes, the loadings leave the partners nothing.
    partners = partners and genes > max(FEWEST_GENES, 2 * rank) and samples > 2
    scores = _axes(values, max(rank, partners * min(SEARCHED_AXES, samples - 1)), run)
    found = loadings_of(scores[:, :rank], samples)
    if ridge := cohort.given.get("ridge"):
        # The weakest axis stands for the noise that the option is a multiple of.
        weakest = np.sum(scores[:, rank - 1 : rank] ** 2, dtype=np.float64) / (noise * samples)
        penalties = penalties + ridge * weakest
    levels = (means - means.mean()) * weights * np.float32(samples**0.5)
    return replace(
        found,
        scale=scale,
        bounds=_bounds(fitted, scale, cohort.survey.lowest, cohort.survey.highest),
        penalties=penalties,
        multiples=multiples,
        partners=Partners.of(scores, levels, run) if partners else None,
        limit=limit,
    )


def _rounded(scale: Scale) -> Scale:
    """Round the centre, unit and cofactor: as quantiles, they could reveal a sample's values."""
    cofactor = scale.cofactor and float(coarse(scale.cofactor))
    unit = float(coarse(scale.unit))
    return Scale(cofactor, (floor(8 * scale.centre / unit) + 0.4) * unit / 8, unit)


def _bounds(fitted: Scale, scale: Scale, lowest: float, highest: float) -> tuple[float, float]:
    """Rounded outward, unless cells pile up at a bound of the assay."""
    low, high = scale.transform(fitted.inverse(np.array(fitted.bounds(lowest, highest)))).tolist()
    return (
        low if lowest == fitted.assay_bounds[0] else floor(64 * low) / 64,
        high if highest == fitted.assay_bounds[1] else ceil(64 * high) / 64,
    )


def _for_genes(limit: Limit, centred: Singles, means: Singles, seen: Mask) -> Limit:
    """A gene's lowest value, if that is its limit, is rounded so that it is no sample's."""
    limit = replace(limit, missed=1 - seen.mean(axis=1, dtype=np.float32))
    if not limit.by_gene:
        return limit
    lowest = centred.min(axis=1, where=seen | ~seen.any(axis=1, keepdims=True), initial=np.inf)
    steps = np.float32(FLOOR_STEP) * centred.std(axis=1) + np.float32(1e-6)
    return replace(limit, floors=means + steps * np.floor(lowest / steps))


def _centre(rows: Singles) -> Singles:
    """In place. Returns the means."""
    means = rows.mean(axis=1, dtype=np.float64).astype(np.float32)
    rows -= means[:, None]
    return means


def _squares(rows: Singles, run: Runtime) -> Singles:
    """Their sum in each row."""
    return np.concatenate(
        in_bands(lambda at: np.einsum("ij,ij->i", rows[at], rows[at]), rows.shape, run)
    )


def _weigh(centred: Singles, rank: int, run: Runtime) -> Singles:
    """Weight each gene in place, by its variance beyond `rank` axes. Returns the weights."""

    def multiply(factors: Singles) -> None:
        in_bands(
            lambda at: np.multiply(centred[at], factors[at, None], centred[at]), centred.shape, run
        )

    squares = _squares(centred, run)
    multiply(first := _evening(squares, centred.shape[1]))
    left = squares - _squares(_axes(centred, rank, run), run) / first**2
    # The floor is for a gene that dominates an axis, whose residual understates its noise.
    weights = _evening(np.maximum(left, squares / 50), centred.shape[1] - rank)
    multiply(weights / first)
    return weights


def _evening(squares: Singles, freedom: int) -> Singles:
    typical = max(float(np.median(squares)), 1e-3 * float(squares.mean()), 1e-20)
    shrunk = (freedom * squares / typical + VARIANCE_PRIOR) / (freedom + VARIANCE_PRIOR)
    return (shrunk**-WEIGHT_POWER).astype(np.float32, copy=False)


def _axes(centred: Singles, count: int, run: Runtime) -> Singles:
    """The genes' scores on the leading axes, genes x count.

    Every sample gets the same weight in choosing them, so an odd one makes no axis of its own.
    """
    if not (count := min(count, *centred.shape)):
        return centred[:, :0]
    on = run.threads, run.isa
    parts = in_bands(lambda at: np.einsum("ij,ij->j", centred[at], centred[at]), centred.shape, run)
    sizes = np.sum(parts, axis=0, dtype=np.float64)
    evened = np.sqrt((sizes.mean() + 1e-30) / (sizes + 0.01 * sizes.mean() + 1e-30))
    if len(centred) >= centred.shape[1]:
        products = linalg.cross(centred, centred, *on, True) * np.outer(evened, evened)
        vectors = _leading(products, count, run)[1] * evened[:, None]
        return linalg.product(centred, np.ascontiguousarray(vectors, np.float32), *on)
    turned = np.multiply(centred.T, evened[:, None], dtype=np.float32, order="C")
    squares, vectors = _leading(linalg.cross(turned, turned, *on, True), count, run)
    return np.ascontiguousarray(vectors * np.sqrt(squares.clip(0)), np.float32)


def _leading(products: Doubles, count: int, run: Runtime) -> tuple[Doubles, Doubles]:
    """The largest eigenvalues, and their vectors."""
    on, basis = (run.threads, run.isa), None
    if len(products) > ITERATED_FROM * (wider := count + 64):
        image = run.random(12).standard_normal((len(products), wider))
        for _ in range(ITERATIONS):
            basis = linalg.orthonormal(image, *on)
            image = linalg.product(products, basis, *on)
        assert basis is not None
        products = linalg.cross(basis, image, *on, True)
    squares, vectors = (each[..., : -count - 1 : -1] for each in np.linalg.eigh(products))
    return squares, vectors if basis is None else linalg.product(basis, vectors.copy(), *on)


def _held_out(samples: int, run: Runtime) -> list[Indexes]:
    if samples < 2:
        return []
    parts = np.array_split(run.random(13).permutation(samples), min(FOLDS, samples))
    return [part[:MOST_HELD_OUT] for part in parts[: ceil(ENOUGH_HELD_OUT / parts[0].size)]]


def _counts(genes: int) -> Doubles:
    """The numbers of known genes to tune the penalty for. Each leaves some genes to score."""
    counts = [min(genes - min(SCORED_GENES, genes // 8 + 1), COUNT_RANGE[1])]
    while counts[-1] >= COUNT_STEP * COUNT_RANGE[0]:
        counts.append(counts[-1] // COUNT_STEP)
    return np.array(counts[::-1], np.float64)


@dataclass(frozen=True)
class _Fold:
    """A fold of cross-validation: `axes` from so many training `samples`, and the `held` out.

    held, seen: the held-out samples less the training mean, and which cells were observed.
    squares, counts: by gene, the sum and the number of squared leave-one-gene-out errors.
    order: a random order of the genes. The first are given, and the last are scored.
    """

    axes: Singles
    free: Singles
    samples: int
    held: Singles
    seen: Mask
    squares: Singles
    counts: Indexes
    order: Indexes

    @classmethod
    def of(
        cls, values: Singles, seen: Mask, free: Singles, held: Indexes, rank: int, run: Runtime
    ) -> "_Fold":
        on, others = (run.threads, run.isa), np.delete(np.arange(values.shape[1]), held)
        rest, some = (np.empty((len(values), each.size), np.float32) for each in (others, held))
        some_seen = np.empty(some.shape, bool)

        def split(at: slice) -> None:
            rest[at], some_seen[at] = values[at].take(others, axis=1), seen[at].take(held, axis=1)
            some[at] = values[at].take(held, axis=1) - _centre(rest[at])[:, None]

        in_bands(split, values.shape, run)
        axes = _axes(rest, min(rank, others.size - 1), run)
        basis = _spanning(axes, free, run)
        scores = linalg.cross(basis, some, *on).astype(np.float32)

        def left_out(at: slice) -> tuple[Singles, Indexes]:
            misses = (some[at] - linalg.product(basis[at], scores, 1, run.isa)) * some_seen[at]
            leverages = np.einsum("ij,ij->i", basis[at], basis[at]).clip(max=0.999)
            squares = np.einsum("ij,ij->i", misses, misses) / (1 - leverages) ** 2
            return squares, some_seen[at].sum(axis=1)

        squares, counts = map(
            np.concatenate, zip(*in_bands(left_out, basis.shape, run), strict=True)
        )
        order = run.random(11, int(held[0])).permutation(len(values))
        return cls(axes, free, others.size, some, some_seen, squares, counts, order)

    def trials(self, count: int) -> Iterator[tuple[Indexes, Indexes]]:
        """So many known genes, and others to score. Few genes differ much, so they are redrawn."""
        for trial in range(min(-(-TRIED_GENES // count), MOST_TRIALS) if count else 0):
            order = np.roll(self.order, -trial * (self.order.size // MOST_TRIALS + 1))
            yield order[:count], order[count:][-SCORED_GENES:]

    def errors(self, count: int, noise: float) -> Doubles:
        """The sum of squares, for each of PENALTIES."""
        errors, unit = np.zeros(PENALTIES.size), (noise * self.samples) ** -0.5
        room = (count / FREE_GENES) ** 0.5
        for known, scored in self.trials(count):
            given, hidden = (
                np.column_stack([self.axes[rows].astype(np.float64) * unit, self.free[rows] * room])
                for rows in (known, scored)
            )
            if count < given.shape[1]:
                squares, vectors = np.linalg.eigh(given @ given.T)
                pulls, hidden = vectors.T @ self.held[known], hidden @ (given.T @ vectors)
            else:
                squares, vectors = np.linalg.eigh(given.T @ given)
                pulls, hidden = vectors.T @ (given.T @ self.held[known]), hidden @ vectors
            shares = 1 / (squares.clip(0) + PENALTIES[:, None])
            fills = hidden.astype("f") @ (shares[:, :, None] * pulls).astype("f")
            misses = (fills - self.held[scored]) * self.seen[scored]
            errors += np.einsum("ijk,ijk->i", misses, misses)
        return errors

    def misses(self, model: Loadings, weights: Singles, count: int, run: Runtime) -> list[Singles]:
        """The errors of the fold's `model`, over their standard errors."""
        found = []
        for known, scored in self.trials(count):
            rows = np.append(known, scored)
            some = {name: getattr(model, name)[rows] for name in _BY_GENE}
            truth = some["means"][:, None] + self.held[rows] / weights[rows, None]
            given, samples = np.arange(rows.size) < count, truth.shape[1]
            values = np.where(given[:, None], truth, np.float32(np.nan))
            errors, wide = np.zeros_like(values), np.repeat([[-1e30], [1e30]], samples, axis=1)
            counts = given.astype(np.int32), np.full(samples, count)
            new = NewSamples(values, errors, given, ~given, *counts, wide, wide, {})
            replace(model, **some).fill(new, run)
            found.append((np.abs(values - truth)[count:] / errors[count:])[self.seen[scored]])
        return found


def _spanning(axes: Singles, free: Singles, run: Runtime) -> Singles:
    """The B for which B B' is the hat matrix of a ridge regression on both."""
    both = np.empty((len(axes), axes.shape[1] + free.shape[1]), np.float32)
    in_bands(lambda at: np.concatenate([axes[at], free[at]], 1, both[at]), both.shape, run)
    products = linalg.cross(both, both, run.threads, run.isa, True)
    sizes = products.diagonal()
    # Before the noise is known, a weak axis stands in for the penalty.
    ridge = 0.5 * sizes[: min(axes.shape[1], len(axes) // 2) or None].min() + 1e-6 * sizes + 1e-20
    factor = linalg.inverse_factor(products + np.diag(ridge), run.isa)
    assert factor is not None
    return linalg.product(both, factor.astype(np.float32), run.threads, run.isa)


_BY_GENE = "means", "weights", "variances", "loadings"


def _noise(folds: list[_Fold], values: Singles) -> tuple[Singles, float]:
    """Each gene's variance about its prediction, over their mean; and that mean."""
    squares, counts = np.zeros((2, len(values)))
    for fold in folds:
        squares += fold.squares
        counts += fold.counts
    own = squares[counts > 0] / counts[counts > 0]
    least = 1e-6 * float(np.vdot(values, values)) / values.size + 1e-14
    typical = max(float(np.median(own)), 1e-3 * float(own.mean()), least) if own.size else 1.0
    variances = (squares + VARIANCE_PRIOR * typical) / (counts + VARIANCE_PRIOR)
    return (variances / variances.mean()).astype(np.float32), float(variances.mean())


def _penalties(folds: list[_Fold], counts: Doubles, noise: float, run: Runtime) -> Doubles:
    """The best penalty for each count. Near-ties go toward 1, which suits normal noise."""
    calls = [(fold, int(count)) for count in counts for fold in folds]
    errors = list(each_result(lambda _, fold, count: fold.errors(count, noise), (), calls, run))
    totals = np.reshape(errors, (counts.size, len(folds), PENALTIES.size)).sum(axis=1) + 1e-30
    return PENALTIES[(np.log(totals) + PENALTY_PRIOR * np.log10(PENALTIES) ** 2).argmin(axis=1)]


def _multiple(
    models: list[tuple[_Fold, Loadings]], weights: Singles, run: Runtime, count: int
) -> float:
    """Of the variances, for the intervals to hold 95% of the errors."""
    misses = [each for fold, model in models for each in fold.misses(model, weights, count, run)]
    every = np.concatenate([[], *misses])
    return max(float(np.quantile(every, 0.95)) / NORMAL_95, 0.1) ** 2 if every.size else 1.0
