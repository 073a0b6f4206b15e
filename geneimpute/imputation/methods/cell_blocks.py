"""bi-BPCA (Meng, Cai and Yan 2014) and bi-iLS (Cheng, Law and Siu 2012).

Both give each gap a block of its own (csrc/cell_block.h), and differ in the model fitted to it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._kernels import blocks
from ..._kernels.donors import NearestGenes
from ...arrays import Doubles, Indexes, Mask
from ...options import option
from ..method import Fill, Method, Problem
from ..transfer.donors import LocalRegression, typical_variance
from ..trial import trial_in_few_genes
from .lls import RIDGES, SEARCH_GROUP, STARTS, first_fill

KS = (50, 150, 400)
THRESHOLDS = (0.0, 0.2, 0.5)
TRIAL_CELLS = 3000


@dataclass(frozen=True)
class BibpcaOptions:
    k: int | None = option(None, "Number of genes in a block.", minimum=1)
    threshold: float | None = option(
        None,
        "Keep samples that bear on the gap this much, relative to the best.",
        minimum=0,
        maximum=1,
    )
    reach: int = option(3, "Seek a block's genes among the nearest reach x k.", minimum=1)
    max_samples: int = option(48, "Most samples in a block, besides the gap's.", minimum=1)
    center: bool = option(True, "Work on deviations from the block's means.")
    start: str = option("bpca", "How the gaps are filled first.", choices=STARTS)


@dataclass(frozen=True)
class BiillsOptions(BibpcaOptions):
    ridge: float | None = option(
        None, "Penalty on the coefficients, in typical variances; 0 for none.", minimum=0
    )
    rounds: int = option(1, "Times that every gap is filled anew from the last fills.", minimum=1)


class _Blocks:
    """The blocks of some genes of a filled matrix."""

    def __init__(self, problem: Problem, options: BibpcaOptions, filled: Doubles) -> None:
        self.problem, self.options, self.filled = problem, options, filled
        self.index = NearestGenes(problem.values, filled, problem.run.threads, problem.run.isa)
        self.unit = typical_variance(filled)

    def predict(self, wanted: Mask, k: int, threshold: float, ridges: tuple[float, ...]) -> Doubles:
        """The wanted cells in row order, once for each ridge."""
        run, options = self.problem.run, self.options
        genes: Indexes = np.flatnonzero(wanted.any(axis=1))
        found = []
        for start, stop in run.slabs("filling blocks", len(genes), SEARCH_GROUP * run.threads):
            some = genes[start:stop]
            pools = self.index.most_correlated(some, min(options.reach * k, len(self.filled) - 1))
            fills = blocks.predict(
                *(self.filled, some, pools, ~np.isnan(self.problem.values[some]), wanted[some]),
                *(k, np.multiply(ridges, self.unit), run.threads, run.isa),
                center=options.center,
                by_pca=not isinstance(options, BiillsOptions),
                choice=(threshold, options.max_samples),
            )
            found.append(fills[:, wanted[some]])
        return np.concatenate(found, axis=1)


def fill_blocks(problem: Problem, options: BibpcaOptions) -> Fill:
    k, threshold, ridge = _choose(problem, options)
    gaps = np.isnan(problem.values)
    filled = first_fill(problem, options.start)
    failed = np.zeros_like(gaps)
    for _ in range(options.rounds if isinstance(options, BiillsOptions) else 1):
        (fills,) = _Blocks(problem, options, filled).predict(gaps, k, threshold, (ridge,))
        failed[gaps] = ~np.isfinite(fills)
        filled[gaps] = np.where(failed[gaps], filled[gaps], fills)
    chosen: dict[str, Any] = {"k": k, "threshold": threshold}
    if isinstance(options, BiillsOptions):
        chosen["ridge"] = ridge
    return Fill(filled, chosen, failed)


def _choose(problem: Problem, options: BibpcaOptions) -> tuple[int, float, float]:
    """k and then the threshold, each with its best ridge, as they do best on hidden cells."""
    ks = sorted({min(k, len(problem.values) - 1) for k in ([options.k] if options.k else KS)})
    thresholds = THRESHOLDS if options.threshold is None else (options.threshold,)
    ridge = options.ridge if isinstance(options, BiillsOptions) else 0.0
    ridges = RIDGES if ridge is None else (ridge,)
    settled = len(ks) * len(thresholds) * len(ridges) == 1
    trial = None if settled else trial_in_few_genes(problem, TRIAL_CELLS)
    if trial is None:
        return ks[0], thresholds[0], ridges[-1]

    source = _Blocks(trial.problem, options, first_fill(trial.problem, options.start))
    hidden = trial.mask()
    errors: dict[tuple[int, float, float], float] = {}

    def best_after(k: int, threshold: float) -> tuple[int, float, float]:
        for penalty, fills in zip(
            ridges, source.predict(hidden, k, threshold, ridges), strict=True
        ):
            errors[k, threshold, penalty] = trial.hidden.squared_error(fills)
        return min(errors, key=errors.__getitem__)

    for k in ks:
        best = best_after(k, thresholds[0])
    for threshold in thresholds[1:]:
        best = best_after(best[0], threshold)
    return best


BIBPCA = Method(
    "bibpca",
    "Bayesian PCA on a bicluster for each gap.",
    BibpcaOptions,
    fill_blocks,
    citation="bicluster-based Bayesian principal component analysis (Meng et al. 2014)",
    transfer=LocalRegression.of,
)
BIILLS = Method(
    "biills",
    "Least squares on a bicluster for each gap.",
    BiillsOptions,
    fill_blocks,
    citation="bicluster-based iterated local least squares (after Cheng et al. 2012)",
    transfer=LocalRegression.of,
)
