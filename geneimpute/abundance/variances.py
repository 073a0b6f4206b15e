"""The prior of the genes' variances (Smyth 2004), with room for groups that differ.

With s^2 on d degrees of freedom, and a scaled inverse chi-squared prior (s0^2, d0),

    e = log s^2 - digamma(d / 2) + log(d / 2)
    E e = log s0^2 - digamma(d0 / 2) + log(d0 / 2),   Var e = trigamma(d / 2) + trigamma(d0 / 2)

so a regression of e gives s0^2, and its residuals give d0. A group's variance is the gene's, times
a ratio that all genes share, times a factor of its own. That factor has a prior of the same kind,
whose degrees of freedom come from how far e differs between the groups of one gene.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, zeta

from ..arrays import Doubles, Floats, Mask
from ..errors import InputError

# The trend is piecewise linear in the level, with a piece for so many genes, up to a most.
GENES_PER_PIECE = 100
MOST_PIECES = 4
# limma's floor, as a share of the median variance.
LEAST_VARIANCE = 1e-5
# trigamma(d0 / 2) for d0 = 5, a usual prior. It only weighs genes with few values against others.
USUAL_SCATTER = 0.5
# Logs of squares on fewer degrees of freedom are nearly all noise.
LEAST_FREEDOM = 0.9
RATIO_ROUNDS = 20
# Keeps a log ratio's step within about a tenth where neither shares nor leans say much.
LEAN_PRECISION = 100


@dataclass(frozen=True)
class Prior:
    """The fields of gi_variance_prior, in csrc/abundance.h, and the trend.

    slopes: the log of the typical variance is the trend's terms times these.
    gene_scatter, group_scatter: 1 / d0 of the genes' variances, and of the groups' own factors.
    slope: between subjects, the power of the gene's variance within them that scales its prior.
    average: the typical variance of genes at large.
    """

    ratios: Doubles
    slopes: Doubles
    gene_scatter: float = 0.0
    group_scatter: float = 0.0
    slope: float = 0.0
    average: float = 1.0

    @classmethod
    def fit(
        cls,
        squares: Doubles,
        freedom: Doubles,
        terms: Doubles | None = None,
        ratios: Doubles | None = None,
        scattered_as: "Prior | None" = None,
    ) -> "Prior":
        """`squares` and `freedom` are genes x groups, and `terms` genes x the trend's terms.

        Without `ratios`, all groups have one variance. With no terms either, this is limma's
        `fitFDist`. The scatters may be taken over from another prior.
        """
        known = freedom.sum(axis=1) > LEAST_FREEDOM
        if not squares[known].any():
            raise InputError(
                "no gene varies between the replicates of a group, so none can be tested"
            )
        if terms is not None:
            known &= squares.any(axis=1)
        equal, ratios = ratios is None, np.ones(squares.shape[1]) if ratios is None else ratios
        squares, freedom = squares[known] / ratios, freedom[known]
        pooled = freedom.sum(axis=1)
        own = squares.sum(axis=1) / pooled
        own = np.maximum(own, LEAST_VARIANCE * (np.median(own) or 1))
        logs, noise = _logs(own, pooled)
        weights = np.ones(own.size) if terms is None else 1 / (noise + USUAL_SCATTER)
        columns = np.ones((own.size, 1)) if terms is None else terms[known]
        weighted = columns.T * weights
        slopes, _, rank, _ = np.linalg.lstsq(weighted @ columns, weighted @ logs, rcond=1e-10)
        centres = columns @ slopes
        # The groups' own factors make up a part of what the pooled variance scatters by.
        part = np.average(((freedom / pooled[:, None]) ** 2).sum(axis=1), weights=weights**2)
        if scattered_as is None:
            residuals = (logs - centres) ** 2 * own.size / max(own.size - rank, 1)
            scatter = _scatter(np.average(residuals - noise, weights=weights**2))
            by_group = 0.0 if equal else min(_group_scatter(squares, freedom), scatter / part)
        else:
            by_group = scattered_as.group_scatter
            scatter = scattered_as.gene_scatter + part * by_group
        if scatter:
            slopes[0] += digamma(0.5 / scatter) - np.log(0.5 / scatter)
        else:
            slopes[0] += np.log(np.average(own / np.exp(centres), weights=weights))
        average = np.exp(np.average(columns @ slopes, weights=weights))
        return cls(ratios, slopes, max(scatter - part * by_group, 0), by_group, average=average)

    def moderated(self, squares: Doubles, freedom: Doubles, typical: Doubles) -> Doubles:
        """Each gene's variance, as `moderate` in csrc/abundance.c takes it."""
        trust = self.gene_scatter / (1 + self.group_scatter * freedom)
        total = typical + (trust * squares / self.ratios).sum(axis=1)
        return total / (1 + (trust * freedom).sum(axis=1))


def _logs(variances: Doubles, freedom: Doubles) -> tuple[Doubles, Doubles]:
    """The e of the module's docstring, and the variance that sampling alone gives it."""
    # These functions are slow, and most genes share their degrees of freedom.
    half, places = np.unique(freedom / 2, return_inverse=True)
    places = places.reshape(freedom.shape)
    return np.log(variances) - digamma(half)[places] + np.log(half)[places], zeta(2, half)[places]


def _scatter(variance: float) -> float:
    """1 / d0, for a prior whose log has this variance."""
    if variance <= 1e-7:
        return 0.0
    # 1 / x < trigamma(x) < 1 / x + 1 / x^2
    return 0.5 / brentq(lambda x: zeta(2, x) - variance, 1 / variance, 1 / variance + 2, xtol=1e-14)


def group_ratios(
    squares: Doubles, freedom: Doubles, lean: Doubles, lean_squares: Doubles
) -> Doubles:
    """Those under which each group holds, on average, its due share of a gene's squares.

    The two halves of a pair always hold equal shares. There the kernel's `lean` tells which is the
    noisier, by a step of Newton's that counts as far as the shares are silent.
    """
    varying = squares.any(axis=1)
    squares, freedom = squares[varying], freedom[varying]
    pooled, due, ratios = freedom.sum(axis=1), freedom.sum(axis=0), np.ones(squares.shape[1])
    # With one more gene that is all alike, a group with no freedom gets the usual variance.
    for _ in range(RATIO_ROUNDS):
        precisions = pooled / (squares @ (1 / ratios))
        ratios = (precisions @ squares + 1) / (due + 1)
        ratios *= (due.sum() + 1) / (ratios @ due + 1)
    told = ((precisions[:, None] * squares / ratios - freedom) ** 2).sum(axis=0)
    return ratios * np.exp(lean.sum(axis=0) / (lean_squares.sum(axis=0) + told + LEAN_PRECISION))


def _group_scatter(squares: Doubles, freedom: Doubles) -> float:
    """1 / the degrees of freedom of the groups' own factors."""
    usable = (freedom > LEAST_FREEDOM) & (squares > 0)
    freedom = np.where(usable, freedom, 1)
    logs, noise = _logs(np.where(usable, squares, 1) / freedom, freedom)
    weights = usable / (noise + USUAL_SCATTER)
    shares = weights / weights.sum(axis=1, keepdims=True).clip(1e-300)
    deviations = logs - (shares * logs).sum(axis=1, keepdims=True)
    # Each squared deviation is expected to add (noise + the factors' variance) (1 - share).
    room = weights * (1 - shares)
    trust = room.sum(axis=1) / (usable.sum(axis=1) - 1).clip(1)
    excess = trust * (weights * deviations**2 - room * noise).sum(axis=1)
    # Chance alone would give half of all studies some, which costs power: so less one error.
    least = excess.sum() - excess.std() * excess.size**0.5
    return _scatter(least / max(trust @ room.sum(axis=1), 1e-300))


@dataclass(frozen=True)
class Trend:
    """Faint genes are noisier, and so are those with gaps, whatever their level.

    knots: outside the outer ones the trend is level, so that no extreme gene bends it.
    gappy_levels: a low, middle and high level of the genes with gaps, if they get their own line.
    raises_only: whether no gene is expected to be quieter than average. The replicates of a bright
        protein agree so well that a slight bias between the groups would pass for a change.
    """

    knots: Doubles
    gappy_levels: Doubles
    raises_only: bool

    @classmethod
    def of(cls, levels: Doubles, spreads: Doubles, gappy: Mask, raises_only: bool) -> "Trend":
        """`spreads` are the genes' variances over all samples."""
        pieces = min(levels.size // GENES_PER_PIECE, MOST_PIECES)
        # If genes differ less than samples do, each was scaled or is a ratio. Its level then tells
        # of its change and not of its brightness, and a trend would take the change for noise.
        if pieces == 0 or levels.var() <= spreads.mean():
            return cls(levels[:0], levels[:0], raises_only)
        knots = np.unique(np.quantile(levels, np.linspace(0, 1, pieces + 1).clip(0.01, 0.99)))
        apart = min(gappy.sum(), (~gappy).sum()) >= GENES_PER_PIECE
        gappy_levels = np.quantile(levels[gappy], [0.01, 0.5, 0.99]) if apart else levels[:0]
        return cls(knots, gappy_levels, raises_only)

    def terms(self, levels: Doubles, gappy: Mask) -> Doubles:
        """Genes x terms, the first of which is 1."""
        terms: list[Floats] = [np.ones(levels.size)]
        terms += [np.interp(levels, self.knots, peak) for peak in np.eye(self.knots.size)[1:]]
        if self.gappy_levels.size:
            low, middle, high = self.gappy_levels
            terms += [1.0 * gappy, gappy * (levels.clip(low, high) - middle)]
        return np.column_stack(terms)

    def typical(self, prior: Prior, levels: Doubles, gappy: Mask | bool = False) -> Doubles:
        """The prior's variance at these levels, which may have any shape."""
        logs = np.full(levels.shape, prior.slopes[0])
        if self.knots.size:
            logs += np.interp(levels, self.knots, np.append(0, prior.slopes[1 : self.knots.size]))
        if self.gappy_levels.size:
            low, middle, high = self.gappy_levels
            step, slope = prior.slopes[-2:]
            logs += gappy * (step + slope * (levels.clip(low, high) - middle))
        return np.maximum(np.exp(logs), prior.average * self.raises_only)
