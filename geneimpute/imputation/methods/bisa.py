"""bi-SA (Zhu, Yang, Ma and Zhu 2017): fill each gap from a bicluster found by simulated annealing.

csrc/bisa.h describes the two energies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ..._kernels.bisa import Annealer
from ..._kernels.donors import NearestGenes
from ...arrays import Doubles, Indexes
from ...core.codes import Missing
from ...core.intake import intake
from ...core.runtime import running
from ...core.survey import survey
from ...errors import InputError, OptionError
from ...options import option
from ..method import Fill, Method, Problem
from ..problem import check_fillable
from ..transfer.donors import LocalRegression
from .lls import SEARCH_GROUP, STARTS, first_fill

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


@dataclass(frozen=True)
class FillingBlock:
    """Lines are names, or positions if the matrix has none; the nearest come first.

    fill: the estimate, before it is clipped to the evident range of the data.
    genes, samples: the chain's last block, besides the cell's own gene and sample.
    residue: that block's mean squared residue, with the cell's gene and sample.
    gene_shares, sample_shares: (line, share) for each line that counts towards the fill. The
        anchored form averages over the chain, so these reach beyond the last block.
    """

    fill: float
    genes: list[Any]
    samples: list[Any]
    residue: float
    gene_shares: list[tuple[Any, float]]
    sample_shares: list[tuple[Any, float]]

    @property
    def volume(self) -> int:
        return (len(self.genes) + 1) * (len(self.samples) + 1)


def bisa_block(
    X: Any,
    gene: Any,
    sample: Any,
    *,
    units: str | None = None,
    missing: Missing = None,
    threads: int | None = None,
    seed: int = 0,
    **options: Any,
) -> FillingBlock:
    """The block that `impute(X, "bisa", seed=seed, **options)` finds for one gap.

    Parameters
    ----------
    X : matrix of genes x samples
    gene, sample : name or int
        Of the gap: names if X has them, and otherwise positions.
    units, missing, threads, seed, **options
        As for `impute`.

    Returns
    -------
    FillingBlock

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((30, 5))) + np.random.default_rng(0).random((60, 10)) / 9
    >>> X[0, 0] = np.nan
    >>> type(gi.bisa_block(X, 0, 0)).__name__
    'FillingBlock'
    """
    settings = BISA.settings(options)
    matrix = intake(X, units, missing)
    values = matrix.values.astype(np.float64, copy=False)
    row = _position("gene", gene, matrix.genes, values.shape[0])
    column = _position("sample", sample, matrix.samples, values.shape[1])
    if not np.isnan(values[row, column]):
        raise InputError(f"{matrix.cell(row, column)} is observed, so no block fills it")
    no_block = f"no block fills {matrix.cell(row, column)}, which gets a simpler estimate"
    with running(threads, seed) as run:
        found = survey(values, run)
        if not (found.gene_counts[row] and found.sample_counts[column]):
            raise InputError(f"{no_block}: its gene or its sample has no observed value")
        check_fillable(found)
        # As in `impute`, the method does not see the empty genes and samples.
        rows, columns = np.flatnonzero(found.gene_counts), np.flatnonzero(found.sample_counts)
        annealing = Annealing(Problem(values[np.ix_(rows, columns)], run), settings)
        p, q = int(rows.searchsorted(row)), int(columns.searchsorted(column))
        (nearest,) = annealing.nearest(np.array([p]))
        fill, residue, by_gene, by_sample = annealing.annealer.trace(p, q, nearest)
    if np.isnan(fill):
        raise InputError(f"{no_block}: no near gene observes that sample")
    genes, gene_shares = _lines(by_gene, rows, matrix.genes)
    samples, sample_shares = _lines(by_sample, columns, matrix.samples)
    return FillingBlock(fill, genes, samples, residue, gene_shares, sample_shares)


def _position(side: str, wanted: Any, names: Sequence[Any] | None, count: int) -> int:
    if names is None:
        if not isinstance(wanted, Integral) or not 0 <= int(wanted) < count:
            raise OptionError(side, f"must be a position from 0 to {count - 1}, not {wanted!r}")
        return int(wanted)
    places = [place for place, name in enumerate(names) if str(name) == str(wanted)]
    if len(places) != 1:
        raise OptionError(side, f"must name one {side}, but {len(places)} are named '{wanted}'")
    return places[0]


def _lines(
    trace: Doubles, positions: Indexes, names: Sequence[Any] | None
) -> tuple[list[Any], list[tuple[Any, float]]]:
    places = positions[trace[:, 0].astype(np.intp)].tolist()
    lines = places if names is None else [names[place] for place in places]
    facts = list(zip(lines, trace[:, 1].tolist(), trace[:, 2], strict=True))
    return (
        [line for line, _, member in facts if member],
        [(line, share) for line, share, _ in facts if share > 0],
    )
