"""Learn what all genes share from a sample of them, and then fit and test each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._kernels import abundance as kernels
from ..arrays import Doubles, Indexes, Mask
from ..core.jobs import in_bands
from ..core.runtime import Runtime
from .detection import GapEvidence, gaps_lie_low
from .genes import Genes
from .plan import KernelLayout
from .variances import Prior, Trend, group_ratios

# The genes are fitted so many times in turn with the priors of subjects, and with the curve.
ROUNDS = 3
# An effect with this variance, over that of the noise, is as good as fixed.
FIXED_VARIANCE = 1e5
# The curve is fitted on one thread, so on fewer genes: at least so many, with so many cells.
CURVE_GENES, CURVE_CELLS = 250, 40_000
# A slab of the kernel's work has at least so many genes: a few pieces for each of 64 threads.
SLAB_GENES = 256 * kernels.LANES


class Fits(NamedTuple):
    """The outputs of gi_gene_rows, in csrc/abundance.h. Rows that were not fitted hold zeros."""

    scatter: Doubles
    results: Doubles
    predictions: Any


@dataclass(frozen=True)
class Engine:
    """`priors` are those within subjects and, if there are subjects, between them."""

    layout: KernelLayout
    trend: Trend | None
    equal: bool
    priors: list[Prior]
    detection: GapEvidence | None = None

    @classmethod
    def learn(
        cls,
        layout: KernelLayout,
        genes: Genes,
        trend: Trend | None,
        equal: bool,
        run: Runtime,
        among: Mask | None = None,
    ) -> "Engine":
        """From the values alone, of the genes `among`. `equal` gives all groups one variance."""
        # The first fit takes all samples for alike, and subjects' effects for as good as fixed.
        starts = [0.0, np.log(FIXED_VARIANCE)][: 1 + bool(layout.subject_groups.size)]
        priors = [Prior(np.ones(genes.seen.shape[1]), np.array([start])) for start in starts]
        engine = cls(layout, None, equal, priors)
        scatter = engine.fit(genes, run.quiet(), among).scatter
        engine = replace(engine, trend=trend)._updated(scatter, genes, [None, None])
        # Later fits mix the layers, which hides how the squares within subjects scatter.
        kept = [engine.priors[0] if len(priors) > 1 else None, None]
        for _ in range(ROUNDS if len(priors) > 1 else not equal):
            engine = engine._updated(engine.fit(genes, run.quiet(), among).scatter, genes, kept)
        return engine

    def with_gaps(self, genes: Genes, on_off: bool, run: Runtime) -> "Engine":
        """With the detection curve, and priors that allow for the low values which it hides.

        Gaps that fall at random tell nothing, unless some gene may be `on_off`.
        """
        step = max(min(genes.values.size // CURVE_CELLS, genes.levels.size // CURVE_GENES), 1)
        engine, few = self, genes.take(np.arange(0, genes.levels.size, step))
        for _ in range(ROUNDS):
            # The priors need all the genes, but have nothing to learn before there is a curve.
            if engine.detection is None:
                means, variances = engine.predict(few, run)
                if not (on_off or gaps_lie_low(few.values, means, variances)):
                    break
            else:
                fits = engine.fit(genes, run.quiet(), predict=True)
                means, variances = np.moveaxis(fits.predictions[::step], 2, 0)
                # What gaps add to few squares is right on average, but hides how they scatter.
                engine = engine._updated(fits.scatter, genes, self.priors)
            curve = GapEvidence.fit(few.values, means, variances, self.layout.sample_groups, run)
            engine = replace(engine, detection=curve)
        return engine

    def predict(self, genes: Genes, run: Runtime) -> Doubles:
        """The means and the variances that the rest of its gene gives each cell."""
        return np.moveaxis(self.fit(genes, run.quiet(), predict=True).predictions, 2, 0)

    def _updated(self, scatter: Doubles, genes: Genes, kept: Sequence[Prior | None]) -> "Engine":
        """With priors for the kernel's `scatter`. Those in `kept` lend them their own scatters."""
        terms = self.trend.terms(genes.levels, genes.gaps > 0) if self.trend else None
        within, between = np.moveaxis(scatter, (1, 3), (0, 1))

        def fitted(layer: Any, terms: Doubles | None, like: Prior | None) -> Prior:
            ratios = None if self.equal else group_ratios(*layer)
            return Prior.fit(layer[0], layer[1], terms, ratios, like)

        priors = [fitted(within, terms, kept[0])]
        if len(self.priors) > 1:
            # A gene that is noisy within subjects may be so between them.
            typical = self._typical(priors[0], genes)
            noise = np.log(priors[0].moderated(within[0], within[1], typical) / typical)
            wider = np.column_stack([np.ones(noise.size) if terms is None else terms, noise])
            slope = float(Prior.fit(between[0], between[1], wider).slopes[-1].clip(0, 1))
            scaled = between[0] * np.exp(-slope * noise)[:, None]
            priors.append(replace(fitted([scaled, *between[1:]], terms, kept[1]), slope=slope))
        return replace(self, priors=priors)

    def _typical(self, prior: Prior, genes: Genes) -> Doubles:
        if self.trend is None:
            return np.full(genes.levels.size, np.exp(prior.slopes[0]))
        return self.trend.typical(prior, genes.levels, genes.gaps > 0)

    def fit(
        self,
        genes: Genes,
        run: Runtime,
        among: Mask | None = None,
        tests: Sequence[Doubles] = (),
        threshold: float = 0.0,
        predict: bool = False,
    ) -> Fits:
        """Fit the genes `among`, by default all, and test each of `tests` against `threshold`."""
        count, samples = genes.values.shape
        fits = Fits(
            np.zeros((count, 2, genes.seen.shape[1], kernels.SCATTER_FIELDS)),
            np.zeros((count, len(tests), kernels.TEST_FIELDS)),
            np.empty((count, samples, 2)) if predict else None,
        )
        starts = np.cumsum([0, *map(len, tests)])
        stacked = np.vstack(
            [np.empty((0, len(self.layout.places))), *map(self.layout.padded, tests)]
        )
        typical, wanted = np.zeros((count, 2)), np.ones(count, bool) if among is None else among

        def prepare(part: slice) -> list[Indexes]:
            for layer, prior in enumerate(self.priors):
                typical[part, layer] = self._typical(prior, genes.take(part))
            return [part.start + rows for rows in _by_effort(genes.take(part), wanted[part])]

        complete, gappy = map(np.concatenate, zip(*in_bands(prepare, (count, 4), run), strict=True))
        data = genes.values, genes.weights, typical
        for rows, detection in (complete, None), (gappy, self.detection):
            model = self.layout, self.priors, detection, stacked, starts, threshold
            for start, stop in run.slabs("testing", rows.size, SLAB_GENES):
                kernels.fit(*model, *data, rows[start:stop], *fits, run.threads, run.isa)
        return fits


def _by_effort(genes: Genes, among: Mask) -> list[Indexes]:
    """The complete rows, and the others in order of their gaps, with those that lack a group last.

    Genes that are fitted side by side should need about as many steps.
    """
    rows, samples = np.flatnonzero(among), genes.values.shape[1]
    # Small keys sort quickly.
    keys = (genes.gaps + samples * genes.lacks_group)[rows].astype(np.min_scalar_type(2 * samples))
    return np.split(rows[keys.argsort(kind="stable")], [rows.size - np.count_nonzero(keys)])
