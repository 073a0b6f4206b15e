"""Fill a new sample from the cohort's loadings: ridge regression over the genes that it holds."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..._kernels import linalg
from ..._kernels import loadings as kernel
from ...arrays import Doubles, Indexes, Mask, Singles, aligned_zeros
from ...core.jobs import in_bands
from ...core.model_file import expect, expect_array, storable
from ...core.runtime import Runtime
from ...core.scale import FARTHEST, Scale
from .base import NewSamples, Transfer
from .limit import Limit
from .partners import TRIED_GENES, Partners, slopes

# So many samples are filled together. Their residuals take 512 bytes for each gene.
BATCH_SAMPLES = 128
# Rounds of EM under a limit. Censored fills and scores depend on each other, and settle by then.
CENSORING_ROUNDS = 6
# A sample's noise is estimated as if it had this many more residuals of the usual size.
NOISE_PRIOR = 10
# Two more axes give each sample its own offset and its own slope on the genes' means. With so many
# genes their prior variance is about the noise's, and it scales with the sample's count of genes.
FREE_AXES, FREE_GENES = 2, 1000


class Own(IntEnum):
    """The rows of a batch's `own`, as in csrc/loadings.h."""

    LOW, HIGH, NOISE, ERROR, DOUBT, LIMIT, DROPOUT, TRIED, BROAD, CLOSE = range(10)


def free_axes(means: Singles, weights: Singles) -> Singles:
    """Genes x FREE_AXES. They follow from the means, so files leave them out."""
    return np.column_stack([weights, means * weights])


def as_integers(axes: Singles, run: Runtime) -> tuple[NDArray[np.int16], Doubles]:
    """The kernel's small integers, and what 1 stands for in each column."""
    largest = np.max(in_bands(lambda at: np.abs(axes[at]).max(axis=0), axes.shape, run), axis=0)
    steps = np.maximum(largest, 1e-20) / np.float32(kernel.LARGEST_LOADING)
    integers = np.empty(axes.shape, np.int16)
    in_bands(lambda at: np.rint(axes[at] / steps, integers[at], casting="unsafe"), axes.shape, run)
    return integers, steps.astype(np.float64)


@storable("Loadings")
@dataclass(frozen=True, eq=False)
class Loadings(Transfer):
    """On the `scale`, (value - mean) x weight is loadings x `steps` x scores, plus noise.

    bounds: of the fills, on the scale.
    variances: of each gene's noise, in samples that the loadings had not seen. Their mean is 1.
    steps: ends with what makes each free axis as large as the noise.
    counts, penalties, multiples: for a sample with so many genes, the ridge on its scores, and
        what makes its errors' variances true. Between counts they are interpolated.
    """

    runs: ClassVar[str | None] = "loadings"
    has_axes: ClassVar[bool] = True

    scale: Scale
    bounds: tuple[float, float]
    means: Singles
    weights: Singles
    variances: Singles
    loadings: NDArray[np.int16]
    steps: Doubles
    counts: Doubles
    penalties: Doubles
    multiples: Doubles
    partners: Partners | None = None
    limit: Limit | None = None

    def fill(self, new: NewSamples, run: Runtime) -> None:
        samples = new.values.shape[1]
        for left in range(0, samples, BATCH_SAMPLES):
            self._fill_batch(new, slice(left, left + BATCH_SAMPLES), run)
            run.tick("filling new samples", min(left + BATCH_SAMPLES, samples), samples)

    def _fill_batch(self, new: NewSamples, columns: slice, run: Runtime) -> None:
        cohort, priors = self._compiled(run)
        # Under a limit, a gap tells something too.
        telling = new.gene_counts > 0 if self.limit is None else new.measured
        errors = None if new.errors is None else new.errors[:, columns]
        batch = kernel.Batch(
            cohort, new.values[:, columns], errors, telling, new.wanted, run.threads
        )
        counts = new.counts[columns]
        own = batch.own[:, : counts.size]
        lowest, highest = self.scale.transform(new.extremes[:, columns])
        own[Own.LOW] = np.minimum(lowest, self.bounds[0])
        own[Own.HIGH] = np.maximum(highest, self.bounds[1])
        batch.bounds[:, : counts.size] = new.bounds[:, columns]

        batch.read()
        numbers: dict[bytes, int] = {}
        gaps = np.ascontiguousarray(batch.seen[:, : counts.size].T)
        patterns = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in gaps], "i4")
        by_pattern = np.empty(len(numbers), np.intp)
        by_pattern[patterns] = counts
        batch.solve(patterns, self._penalties(by_pattern, priors))
        if self.limit is not None:
            own[Own.LIMIT] = self.limit.first_limits(np.where(counts > 0, lowest, 0))
            self._censor(batch, self.limit, priors, int(np.count_nonzero(telling)))

        if self.partners is not None or errors is not None:
            squares = batch.subtract()[: counts.size]
        if self.partners is not None:
            own[Own.TRIED] = TRIED_GENES / np.maximum(counts, 1)
            products = batch.try_partners()[:, : counts.size]
            own[Own.BROAD :] = slopes(products, np.minimum(counts, TRIED_GENES))
        if errors is not None:
            penalties = np.interp(counts, self.counts, self.penalties)
            # With few genes the residuals are overfitted, and the scores' sizes tell the rest.
            sizes = (priors[:, None] * batch.scores**2)[:-FREE_AXES].sum(axis=0)[: counts.size]
            own[Own.DOUBT] = left = self._noise_left(counts)
            noise = ((squares + penalties * sizes) / left + NOISE_PRIOR) / (counts + NOISE_PRIOR)
            noise = noise if self.limit is None else own[Own.NOISE]
            own[Own.ERROR] = noise * np.interp(counts, self.counts, self.multiples)
        batch.write()

    def _noise_left(self, counts: Indexes) -> Doubles:
        """The share of the noise that stays in the residuals: a rank near the count absorbs it."""
        spanned = self.steps.size / np.maximum(counts, self.steps.size)
        return 1 - spanned * np.maximum(1 - np.interp(counts, self.counts, self.penalties), 0)

    def variances_of_sums(self, seen: Mask, rows: Indexes, terms: Doubles, run: Runtime) -> Doubles:
        """The variance of each sample's summed errors in `rows`. All samples hold the genes `seen`.

        `terms`, rows x samples, are the errors' signed sds. Errors correlate through the scores.
        """
        cohort, priors = self._compiled(run)
        count, rank = np.array([np.count_nonzero(seen)]), priors.size
        system = np.triu(cohort.products(seen, run.threads)[:rank, :rank])
        system += np.triu(system, 1).T + np.diag(self._penalties(count, priors)[0])
        factor = linalg.inverse_factor(system, run.isa)
        assert factor is not None
        shared = linalg.product(cohort.loadings[rows, :rank].astype(float), factor, 1, run.isa)
        shared *= np.sqrt(self._noise_left(count))
        whole = self.variances[rows] + np.einsum("ij,ij->i", shared, shared)
        scaled = np.ascontiguousarray(terms.T) / np.sqrt(whole)
        together = linalg.product(scaled, shared, 1, run.isa)
        return (scaled**2 * self.variances[rows]).sum(axis=1) + (together**2).sum(axis=1)

    def _penalties(self, counts: Indexes, priors: Doubles) -> Doubles:
        """On each score, for samples with so many genes: counts x rank."""
        penalties = np.interp(counts, self.counts, self.penalties)[:, None] * priors
        penalties[:, -FREE_AXES:] *= FREE_GENES / np.maximum(counts[:, None], 1)
        return penalties

    def _censor(self, batch: kernel.Batch, limit: Limit, priors: Doubles, genes: int) -> None:
        """EM over each sample's scores, noise, limit and dropouts, from so many measured genes."""
        own, together = batch.own, np.zeros(len(batch.projections), np.int32)
        penalties = self._penalties(np.array([genes]), priors)
        own[Own.DROPOUT] = limit.dropout
        for _ in range(CENSORING_ROUNDS):
            squares, gradient, information, dropouts = batch.censor()
            batch.solve(together, penalties, completed=True)
            own[Own.NOISE] = (squares + NOISE_PRIOR) / (genes + NOISE_PRIOR)
            own[Own.LIMIT] = limit.better_limits(own[Own.LIMIT], gradient, information)
            own[Own.DROPOUT] = limit.dropouts(dropouts, genes)

    def _compiled(self, run: Runtime) -> tuple[kernel.Cohort, Doubles]:
        """The arrays as the kernel takes them, and the prior precision of each integer's score."""
        cache: dict[int, tuple[kernel.Cohort, Doubles]] = vars(self).setdefault("_by_isa", {})
        if run.isa not in cache:
            free, steps = as_integers(free_axes(self.means, self.weights), run)
            genes, rank = len(free), self.steps.size
            padded = aligned_zeros((genes, -(-rank // kernel.LANES) * kernel.LANES), np.int16)
            padded[:, : rank - FREE_AXES] = self.loadings
            padded[:, rank - FREE_AXES : rank] = free
            steps = self.steps * np.append(np.ones(rank - FREE_AXES), steps)
            cohort = kernel.Cohort(
                padded,
                rank,
                self.means,
                self.weights,
                self.variances,
                self.scale,
                FARTHEST,
                self.partners,
                self.limit,
                run.threads,
                run.isa,
            )
            cache[run.isa] = cohort, steps**-2
        return cache[run.isa]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def check(self, genes: int, options: dict[str, Any]) -> None:
        scale = self.scale
        numbers = [scale.centre, scale.unit, scale.cofactor or 1, *self.bounds]
        expect(len(self.bounds) == 2 and np.isfinite(numbers).all(), "the scale")
        expect(min(numbers[1:3]) > 0, "the scale")
        expect_array(self.means, "the means", (genes,), np.float32)
        for name in "weights", "variances":
            expect_array(getattr(self, name), f"the {name}", (genes,), np.float32, above=0)
        expect_array(self.loadings, "the loadings", (genes, None), np.int16)
        largest = max(int(self.loadings.max(initial=0)), -int(self.loadings.min(initial=0)))
        expect(largest <= kernel.LARGEST_LOADING, "the loadings")
        rank = self.loadings.shape[1] + FREE_AXES
        expect_array(self.steps, "the loadings' steps", (rank,), np.float64, above=0)
        expect_array(self.counts, "the counts of genes", (None,), np.float64)
        expect(self.counts.size and (np.diff(self.counts) > 0).all(), "the counts of genes")
        for name in "penalties", "multiples":
            expect_array(getattr(self, name), f"the {name}", self.counts.shape, np.float64, 0)
        for part, kind in (self.partners, Partners), (self.limit, Limit):
            expect(part is None or isinstance(part, kind), "the loadings' parts")
            if part is not None:
                part.check(genes)
