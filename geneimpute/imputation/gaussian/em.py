"""Fit the normal by EM, choosing the ridge and the time to stop on hidden cells."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...arrays import Indexes
from ...core.runtime import Runtime
from .covariance import Full, LowRank
from .limit import LimitFit
from .precision import Precision
from .rows import Rows
from .trial import Trial

RIDGES = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
LOW_RANK_RIDGES = (0.0, 1.0, 3.0, 10.0)
# A ridge widens the faint genes that have few values, and so lowers their censored fills, which no
# hidden cell can show. Under a limit it is at most this, or the usual one for the matrix's shape.
MOST_CENSORED_RIDGE = 0.3
# EM stops when a pass moves the fills by less than so many sd; the last solve then moves them
# once more. Where gaps come together, in blocks or under a limit, fills creep on for longer.
TOLERANCE, CREEPING_TOLERANCE = 0.3, 0.1
# It also goes on if a new ridge cuts the hidden cells' squared error by this share.
LEAST_GAIN = 0.01
# Over-relaxation: while the moves shrink slowly (each over `SLOW` times the last), EM's steps are
# multiplied by this, which halves the passes. Under 2 it cannot diverge.
LONG_STRIDE, SLOW = 1.5, 0.55
# The first pass takes so many genes, or cells, and each later one three times as many.
FIRST_GENES, FIRST_CELLS, GROWTH = 1400, 60_000, 3
# A low rank gains nothing from more genes than this.
ENOUGH_GENES = 12_000


@dataclass
class EM:
    """`order` lists the genes in a fixed, random order. `blocks` are as for `Precision`."""

    rows: Rows
    order: Indexes
    covariance: Full | LowRank
    blocks: Indexes | None
    trial: Trial | None
    run: Runtime
    limit: LimitFit | None = None
    ridge: float = 0.0
    iterations: int = 0
    converged: bool = False
    restored: bool = False
    next_search: int = 2
    stride: float = 1
    moves: float = np.inf
    current: Precision = field(init=False)

    def __post_init__(self) -> None:
        self.current = self.precision(0.0)

    def precision(self, ridge: float) -> Precision:
        precision = self.covariance.precision(ridge, self.run)
        if self.blocks is None:
            return precision
        return replace(precision, blocks=precision.blocks_for(self.blocks, self.run))

    def genes(self, iteration: int) -> Indexes:
        """The genes that this pass of EM uses, ascending. Early passes use a subset."""
        first = max(FIRST_GENES, FIRST_CELLS // self.covariance.mean.size)
        count = min(first * GROWTH ** min(iteration, 8), self._most_genes)
        # A last pass over a few more is not worth its while.
        return np.sort(
            self.order[: count if 3 * count < 2 * self._most_genes else self._most_genes]
        )

    @property
    def _most_genes(self) -> int:
        low_rank = isinstance(self.covariance, LowRank)
        return min(self.order.size, ENOUGH_GENES) if low_rank else self.order.size

    def iterate(self, most: int) -> None:
        """Until it has settled, or made so many iterations in all."""
        while self.iterations < most and not self.converged:
            genes = self.genes(self.iterations)
            moments, moves = self.current.step(self.rows, genes, self.stride, self.run)
            self.stride = LONG_STRIDE if SLOW**2 * self.moves < moves < self.moves else 1
            self.moves = moves
            if isinstance(self.covariance, LowRank):
                self.covariance = self.covariance.refitted(
                    moments, genes.size, self.run, self.ridge
                )
                if self.iterations > 1 and genes.size == self._most_genes:
                    self.covariance = self.covariance.pruned(genes.size)
            else:
                if not self.iterations:
                    # The crude start overstates the gaps' variances, which EM is slow to forget.
                    moments.uncertainty[:] *= self.rows.gaps.size / self.rows.values.size
                    self.ridge = _usual_ridge(*self.rows.values.shape)
                self.covariance = self.covariance.refitted(moments)
            if self.limit is not None and not self.restored:
                self.limit.refit(self.rows, self.run)
            self.current, self.iterations = self.precision(self.ridge), self.iterations + 1
            # The more is missing, the shorter are EM's steps for the same way still to go.
            scattered = self.limit is None and self.blocks is None
            tolerance = TOLERANCE if scattered else CREEPING_TOLERANCE
            tolerance *= 1 - self.rows.gaps.size / self.rows.values.size
            whole = genes.size == self._most_genes
            self.converged = whole and moves < tolerance**2
            # Tune the ridge on a pass over all genes, and again whenever the passes have doubled.
            if self.trial is not None and whole and self.iterations >= self.next_search:
                self.next_search = 2 * self.iterations
                self.converged &= not self._climb(self.trial)
            if self.limit is not None:
                self.converged |= self.limit.has_run_away(self.rows)
            self.run.tick("fitting", most if self.converged else self.iterations, most)

    def take_limit(self, limit: LimitFit, blocks: Indexes | None) -> None:
        """Resume EM with this detection limit, which may lower the ridge."""
        self.limit, self.blocks, self.converged = limit, blocks, False
        if self.ridge not in self._ridges:
            self.ridge = self._ridges[-1]
            self.current = self.precision(self.ridge)

    @property
    def _ridges(self) -> tuple[float, ...]:
        if isinstance(self.covariance, LowRank):
            return LOW_RANK_RIDGES
        most = max(MOST_CENSORED_RIDGE, _usual_ridge(*self.rows.values.shape))
        return tuple(ridge for ridge in RIDGES if self.limit is None or ridge <= most)

    def restore_hidden_cells(self, most: int) -> None:
        """End the trial, and fit to its cells too. The curve stays as it is."""
        assert self.trial is not None
        converged, self.converged, self.restored = self.converged, False, True
        self.rows = self.rows.restore(self.trial.hidden, self.trial.among(self.rows.gaps))
        structural, self.trial = self.trial.structural.any(), None
        self.iterate(max(most, self.iterations + 1) if structural else self.iterations + 1)
        self.converged = converged

    def _climb(self, trial: Trial) -> bool:
        """Step to the next ridge while the hidden cells' loss falls. True if it fell by much."""

        def loss_under(precision: Precision) -> float:
            rows = self.rows.take(trial.genes)
            precision.condition(rows, self.run, rough=True)
            return trial.hidden.robust_loss(rows.values.take(trial.own_cells))

        before = least = loss_under(self.current)
        # A ridge must cut the loss to this share, since a smaller gain could be chance.
        chance = 1 - 1 / trial.places.size
        ridges = self._ridges
        best = start = ridges.index(self.ridge)
        for direction in (1, -1):
            while 0 <= best + direction < len(ridges):
                precision = self.precision(ridges[best + direction])
                if not (loss := loss_under(precision)) < chance * least:
                    break
                best, least, self.current = best + direction, loss, precision
            if best != start:
                break
        self.ridge = ridges[best]
        return least < (1 - LEAST_GAIN) * before


def _usual_ridge(genes: int, samples: int) -> float:
    """The fewer genes there are for each sample, the noisier is the covariance."""
    return min(RIDGES[1:], key=lambda ridge: abs(np.log(ridge * genes / (2 * samples))))
