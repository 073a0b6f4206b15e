"""bi-SA (Zhu, Yang, Ma and Zhu 2017): fill each gap from a bicluster found by simulated annealing.

csrc/bisa.h describes the two energies.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._kernels.bisa import Annealer
from ..._kernels.donors import NearestGenes
from ...arrays import Indexes
from ...errors import OptionError
from ...options import option
from ..method import Fill, Method, Problem
from ..transfer.donors import LocalRegression
from .first_fill import STARTS, first_fill
from .lls import SEARCH_GROUP

# What each form takes for the options that were not given. The paper states only its cooling.
FORMS: dict[str, dict[str, Any]] = {
    "anchored": {"pool_genes": 128, "start": "bpca"},
    "published": {"pool_genes": 40, "start": "mean", "temperature": 0.02, "cooling": 0.9},
}
# Near genes listed for each place in the pool, since some lack the gap's sample.
REACH = 2
# A pool that spans much of a small matrix would hold genes that are not near at all.
GENES_PER_PLACE = 6


@dataclass(frozen=True)
class BisaOptions:
    form: str = option(
        "anchored",
        "Fit the gap's own gene and sample and average over the chain, or only add lines to lower "
        "the block's residue, as the paper does.",
        choices=tuple(FORMS),
    )
    stages: int = option(
        12,
        "Temperatures; each offers every line a move. 0 keeps the seed.",
        minimum=0,
        maximum=10**4,
    )
    temperature: float | None = option(
        None, "At the start, as a share of the seed block's energy.", minimum=0
    )
    cooling: float | None = option(None, "Factor from one stage to the next.", above=0, below=1)
    seed_genes: int = option(10, "Nearest genes in the seed block.", minimum=1)
    seed_samples: int = option(10, "Nearest samples in the seed block.", minimum=1)
    pool_genes: int | None = option(None, "Nearest genes that may join a block.", minimum=1)
    pool_samples: int = option(48, "Nearest samples that may join a block.", minimum=1)
    start: str | None = option(None, "How the gaps are filled first.", choices=STARTS)


class Annealing:
    """What the blocks of one matrix share. `chosen` holds the options that the form supplied."""

    def __init__(self, problem: Problem, options: BisaOptions) -> None:
        values, run = problem.values, problem.run
        self.chosen = {
            name: value
            for name, value in FORMS[options.form].items()
            if getattr(options, name) is None
        }
        if options.pool_genes is None:
            near = min(self.chosen["pool_genes"], len(values) // GENES_PER_PLACE)
            self.chosen["pool_genes"] = max(near, 2 * options.seed_genes)
        settled: Any = replace(options, **self.chosen)
        for side in ("genes", "samples"):
            pool, seeds = getattr(settled, f"pool_{side}"), getattr(settled, f"seed_{side}")
            if seeds > pool:
                raise OptionError(f"seed_{side}", f"must be at most pool_{side}, which is {pool}")
        self.filled = first_fill(problem, settled.start)
        self._index = NearestGenes(values, self.filled, run.threads, run.isa)
        self._listed = min(REACH * settled.pool_genes, len(values) - 1)
        self.annealer = Annealer(
            *(values, self.filled, run.seed, run.threads, run.isa),
            pool=(min(settled.pool_genes, len(values)), min(settled.pool_samples, values.shape[1])),
            seeds=(settled.seed_genes, settled.seed_samples),
            stages=settled.stages,
            temperature=settled.temperature,
            cooling=settled.cooling,
            anchored=settled.form == "anchored",
        )

    def nearest(self, genes: Indexes) -> Indexes:
        return self._index.most_correlated(genes, self._listed)


def fill_bisa(problem: Problem, options: BisaOptions) -> Fill:
    annealing, run = Annealing(problem, options), problem.run
    gaps = np.isnan(problem.values)
    incomplete = np.flatnonzero(gaps.any(axis=1))
    parts = []
    for start, stop in run.slabs("annealing", len(incomplete), SEARCH_GROUP * run.threads):
        genes = incomplete[start:stop]
        places, samples = np.nonzero(gaps[genes])
        parts.append(annealing.annealer.fill(genes, annealing.nearest(genes), places, samples))
    fills, heights, widths, residues = np.concatenate(parts).T

    found = ~np.isnan(fills)
    values, fallback = annealing.filled, np.zeros_like(gaps)
    values[gaps], fallback[gaps] = np.where(found, fills, values[gaps]), ~found
    facts = {"genes": heights, "samples": widths, "volume": heights * widths, "residue": residues}
    per_cell = {}
    for name in ("volume", "residue"):
        per_cell[f"block_{name}"] = np.full(gaps.shape, np.nan)
        per_cell[f"block_{name}"][gaps] = facts[name]
    means = {
        f"mean_block_{name}": float(each[found].mean()) if found.any() else None
        for name, each in facts.items()
    }
    return Fill(values, annealing.chosen, fallback, details=means, per_cell=per_cell)


BISA = Method(
    "bisa",
    "A bicluster for each gap, by simulated annealing.",
    BisaOptions,
    fill_bisa,
    citation="biclusters found by simulated annealing (after Zhu et al. 2017)",
    transfer=LocalRegression.of,
)
