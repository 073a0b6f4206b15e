"""How well a factorisation predicts values that it was not shown.

A prediction is cut to the range that its gene was seen to take. A metagene that rests on a few
cells is almost free elsewhere, and one wild prediction would otherwise outweigh all the others.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.nmf import Columns
from ..arrays import Doubles, Indexes
from ..core.holdout import count_at_rate, hide_at_random, without
from ..core.jobs import each_result
from ..core.runtime import Runtime
from ..core.survey import survey
from ..errors import InputError
from .projection import least_squares
from .solvers import Fitter, Solution
from .start import with_unit_columns
from .target import Target

# A larger rank must lower the error by this share of itself, and of what is explained...
WORTHWHILE_GAIN, NEGLIGIBLE_ERROR = 0.005, 0.001
# ...and by this many standard errors over the samples, so that a few samples cannot decide. That is
# a one-sided test at 5%, shared among the eight or so larger ranks.
STANDARD_ERRORS = 2.5
# Sparse counts are mostly noise that no rank predicts, so this share of all that the ranks gain is
# worthwhile too.
WORTHWHILE_SHARE = 0.02
ENOUGH_HELD_OUT = 400_000  # values, beyond which further trials change little
TRIAL_TOL = 1e-4  # the error on held-out cells settles long before the loss does
FOLDS = 10
GENE_FOLDS = 4
# Samples of a sparse matrix that one trial scores, and cells of their model that are held at once.
MOST_SCORED, BAND_CELLS = 1000, 1 << 18


class HeldOut:
    """A dense matrix less some cells, given as flat indexes."""

    def __init__(self, values: Any, cells: Indexes) -> None:
        self.rest: Any = without(values, cells)
        self.truth = values.take(cells).astype(np.float64)
        self.rows, self.columns = np.divmod(cells, values.shape[1])
        self.count = len(cells)
        self.spread = float(self.truth.std()) if self.count else 0.0
        self.ceilings = np.nan_to_num(np.fmax.reduce(self.rest, axis=1))[self.rows]

    @classmethod
    def at_random(cls, values: Doubles, run: Runtime) -> "HeldOut":
        """One cell in FOLDS, and no gene's or sample's last."""
        found = survey(values, run)
        count = count_at_rate(found, 1 / FOLDS)
        return cls(values, hide_at_random(values, found, count, run.random(1, 0)))

    def squared_errors(self, solution: Solution, exponent: int, run: Runtime) -> Doubles:
        """Each sample's sum, for a fit to `rest` over 2^exponent."""
        model = np.einsum(
            "ik,ik->i", solution.w[self.rows], solution.h.T[self.columns], dtype=float
        )
        miss = np.minimum(np.ldexp(model, exponent), self.ceilings) - self.truth
        return np.bincount(self.columns, miss**2, self.rest.shape[1]).astype(np.float64)


class HeldOutSamples:
    """A sparse matrix less some samples, which stays sparse where scattered gaps would not.

    Each quarter of such a sample's genes is predicted from its other three quarters.
    """

    def __init__(self, values: Any, left_out: Indexes, gene_folds: Indexes) -> None:
        self.samples, self.gene_folds = values.shape[1], gene_folds
        self.columns = left_out[:MOST_SCORED]
        self.rest = values[:, np.setdiff1d(np.arange(self.samples), left_out)]
        self.truth = values[:, self.columns].astype(np.float64)
        self.count = values.shape[0] * len(self.columns)
        mean, square = (np.sum(self.truth.data**power) / self.count for power in (1, 2))
        self.spread = float(np.sqrt(max(square - mean**2, 0)))
        self.ceilings = np.zeros(values.shape[0], values.dtype)
        np.maximum.at(self.ceilings, self.rest.indices, self.rest.data)

    def squared_errors(self, solution: Solution, exponent: int, run: Runtime) -> Doubles:
        w = with_unit_columns(solution.w, solution.h)[0].astype(np.float64)
        columns, sums = Columns(self.truth, run.threads, run.isa), np.zeros(self.samples)
        for fold in range(GENE_FOLDS):
            hidden = self.gene_folds == fold
            shown = w * ~hidden[:, None]
            h = least_squares(shown, columns.cross(shown), None, run)
            truth, basis, ceilings = self.truth[hidden], w[hidden], self.ceilings[hidden]
            step = max(1, BAND_CELLS // max(len(basis), 1))
            for band in (slice(at, at + step) for at in range(0, len(self.columns), step)):
                miss = np.minimum(h.T[band] @ basis.T, ceilings) - truth[:, band].T.toarray()
                sums[self.columns[band]] += np.einsum("ij,ij->i", miss, miss)
        return sums


def trials(target: Target, count: int, run: Runtime) -> Iterator[HeldOut | HeldOutSamples]:
    """Each leaves out a tenth, and every ten of them leave out everything once.

    Both parts of a split value go together, as each betrays the other.
    """
    values, copies = target.values, 1 + target.split
    genes, samples = values.shape
    for number in range(count):
        cycle, fold = divmod(number, FOLDS)
        rng = run.random(1, cycle)
        if target.sparse:
            left_out = rng.permutation(samples)[fold % samples :: FOLDS]
            yield HeldOutSamples(values, left_out, rng.permutation(genes) % GENE_FOLDS)
            continue
        if fold == 0:
            # Each gene's cells are dealt evenly, so that no trial takes most of a gene.
            firsts = rng.integers(FOLDS, size=(genes // copies, 1), dtype=np.uint8)
            folds = (firsts + (np.arange(samples) % FOLDS).astype(np.uint8)) % FOLDS
            folds = np.tile(rng.permuted(folds, axis=1), (copies, 1))
        yield HeldOut(values, np.flatnonzero((folds == fold) & ~np.isnan(values)))


@dataclass(frozen=True)
class HeldOutErrors:
    """For `ranks`, from 1 up: the RMSE over the sd in each trial, and each sample's squares."""

    ranks: list[int]
    errors: Doubles
    by_sample: Doubles
    converged: dict[int, list[bool]]

    @classmethod
    def of(
        cls, target: Target, tried: Iterable[int], repeats: int | None, fitter: Fitter, run: Runtime
    ) -> "HeldOutErrors":
        values, ranks, errors = target.values, sorted({1, *tried}), []
        repeats = repeats or min(max(FOLDS * ENOUGH_HELD_OUT // values.size, 2), FOLDS)
        by_sample = np.zeros((len(ranks), values.shape[1]))
        converged: dict[int, list[bool]] = {rank: [] for rank in ranks}
        for number, trial in enumerate(trials(target, repeats, run), 1):
            if (rest := Target.if_any(trial.rest, run)) is None or trial.count == 0:
                continue
            shared, calls = (trial, rest, fitter), [(rank,) for rank in ranks]
            squares, done = zip(*each_result(_scored, shared, calls, run), strict=True)
            by_sample += squares
            errors.append(np.sqrt(np.sum(squares, axis=1) / trial.count) / (trial.spread or 1))
            for rank, finished in zip(ranks, done, strict=True):
                converged[rank].append(finished)
            run.tick("held-out cells", number, repeats)
        if not errors:
            raise InputError("the matrix has too few values to hold any out: give a rank")
        return cls(ranks, np.array(errors).T, by_sample[:, by_sample.any(axis=0)], converged)

    def first_unbeaten(self, candidates: Iterable[int]) -> int:
        """The smallest, of 1 and these ranks, that none of the others clearly beats."""
        among = np.isin(self.ranks, [1, *candidates])
        errors, by_sample = self.errors[among].mean(axis=1), self.by_sample[among]
        needed = np.minimum(WORTHWHILE_GAIN * errors, WORTHWHILE_SHARE * (errors[0] - errors.min()))
        for place, error in enumerate(errors):
            gains = by_sample[place] - by_sample
            noise = np.sqrt(gains.shape[1]) * gains.std(axis=1) if gains.size else 0
            worthwhile = error > errors + needed + NEGLIGIBLE_ERROR * max(1 - error, 0)
            if not (worthwhile & (gains.sum(axis=1) > STANDARD_ERRORS * noise)).any():
                break
        return int(np.array(self.ranks)[among][place])


def _scored(
    trial: HeldOut | HeldOutSamples, rest: Target, fitter: Fitter, run: Runtime, rank: int
) -> tuple[Doubles, bool]:
    solution = fitter.fit(rest, rank, run)
    return trial.squared_errors(solution, rest.exponent, run), solution.converged
