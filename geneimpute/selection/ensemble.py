"""The default classifier: an average of ridge classifiers, from a few genes to all of them.

No one length of gene list suits all data, and a few dozen samples cannot choose one. So each member
weights the genes more or less steeply by their scores, and inner folds only tilt the average
towards the members that did best. All are linear, so the average is one coefficient for each gene
and class.
"""

from dataclasses import dataclass

import numpy as np

from .._kernels import linalg, winsorise
from ..arrays import Doubles, Floats, Indexes, Singles, highest
from ..core.model_file import expect_array, expect_rows, storable
from ..core.runtime import Runtime
from .calibration import PlattScaling, Vote
from .cohort import Cohort
from .ranking import ScoreOptions, class_scores, in_turns

INNER_FOLDS = 5
# Sds from a gene's mean at which its values are clipped: about 1% of normal ones are.
CLIP = 2.5
# A gene's prior variance is a power of its score. Each power comes with the number of genes, for
# each contrast between classes, past which little weight is left.
STEEPNESS = ((1, 1000), (2, 1000), (4, 300), (8, 100))
# The member that goes by RFSC after ACSP, among the leading genes.
ROBUST_POWER, ROBUST_GENES = 4, 100
# The member that goes by the genes' coefficients in another, as in the adaptive lasso.
REFIT_POWER, REFIT_GENES = 1.5, 300
# More classes share their genes, so lists grow only up to this many contrasts.
MOST_CONTRASTS = 3
MARKERS = 50
# The penalty, over the samples' mean squared length: the same share whatever the genes' number.
PENALTY = 0.5
# The intercept's prior variance, on the same scale: so wide that it is as good as free.
INTERCEPT_VARIANCE = 1e3


@dataclass(frozen=True)
class Ridge:
    """scores = z[rows].T @ coefficients + intercepts."""

    rows: Indexes | slice
    coefficients: Singles
    intercepts: Doubles

    def scores(self, z: Singles) -> Doubles:
        return np.dot(z[self.rows].T, self.coefficients) + self.intercepts


@dataclass(frozen=True)
class RidgeProblem:
    """`z` is genes x samples. Only the samples `known`, with these targets and weights, count."""

    z: Singles
    known: Indexes
    targets: Doubles
    weights: Doubles
    run: Runtime

    def fit(self, rows: Indexes | slice, sds: Singles, products: Doubles | None = None) -> Ridge:
        """Minimise sum w (y - b - z'c)^2 + penalty sum (c / sds)^2.

        It is solved among the samples or among the genes, whichever are fewer. `products` are
        those of `sample_products`, if they are at hand.
        """
        z, known = self.z[rows], self.known
        if len(z) < len(known):
            return self._among_genes(rows, sds, z.take(known, axis=1) * sds[:, None])
        if products is None:
            products = sample_products(z, sds, self.run)
        # (K + v + penalty / w) a = y, and then c = sds^2 z a and b = v sum(a).
        kernel = products.take(known, axis=0).take(known, axis=1)
        size = kernel.trace() / len(known) or 1.0
        kernel += INTERCEPT_VARIANCE * size
        kernel.flat[:: len(known) + 1] += PENALTY * size / self.weights
        duals = np.zeros((z.shape[1], self.targets.shape[1]))
        duals[known] = _solve(kernel, self.targets, self.run)
        coefficients = (z @ duals.astype(np.float32)) * (sds * sds)[:, None]
        return Ridge(rows, coefficients, INTERCEPT_VARIANCE * size * duals.sum(axis=0))

    def _among_genes(self, rows: Indexes | slice, sds: Singles, x: Singles) -> Ridge:
        shares, roots = self.weights / self.weights.sum(), np.sqrt(self.weights)[:, None]
        size = np.square(x).sum(dtype=float) / len(shares) or 1.0
        centre, mean = x @ shares, shares @ self.targets
        centred = np.ascontiguousarray((x.T - centre) * roots)
        normal = linalg.cross(centred, centred, self.run.threads, self.run.isa, symmetric=True)
        normal.flat[:: len(x) + 1] += PENALTY * size
        solution = _solve(normal, centred.T @ ((self.targets - mean) * roots), self.run)
        return Ridge(rows, (solution * sds[:, None]).astype(np.float32), mean - centre @ solution)


def sample_products(z: Singles, sds: Singles, run: Runtime) -> Doubles:
    """K = z' diag(sds^2) z."""
    x = z * sds[:, None]
    return linalg.cross(x, x, run.threads, run.isa, symmetric=True)


def _solve(symmetric: Doubles, right: Doubles, run: Runtime) -> Floats:
    """The penalty makes it positive definite, unless extreme weights round that away.

    NumPy's and SciPy's solvers would hold the GIL, and so block the other folds.
    """
    factor = linalg.inverse_factor(symmetric, run.isa)
    if factor is None:
        return np.linalg.lstsq(symmetric, right, rcond=None)[0]
    return np.dot(factor, np.dot(factor.T, right))


@storable("Ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """scores = (clip(values, lows, highs) - means)' coefficients + intercepts; a gap adds nothing.

    rows: the marker genes, best first. The scores use all genes.
    influence: for each gene, how far a change of one sd moves the scores.
    """

    lows: Doubles
    highs: Doubles
    means: Doubles
    coefficients: Doubles
    intercepts: Doubles
    influence: Doubles
    rows: Indexes

    def scores(self, values: Floats, run: Runtime) -> Doubles:
        """Samples x classes."""
        centred = np.clip(values, self.lows[:, None], self.highs[:, None]) - self.means[:, None]
        centred[np.isnan(centred)] = 0
        return np.dot(centred.T, self.coefficients) + self.intercepts

    def check(self, genes: int, classes: int) -> None:
        """Of one that a model file held."""
        for array in self.lows, self.highs, self.means, self.influence:
            expect_array(array, "the genes' summaries", (genes,), np.floating)
        expect_array(self.coefficients, "the coefficients", (genes, classes), np.floating)
        expect_array(self.intercepts, "the intercepts", (classes,), np.floating)
        expect_rows(self.rows, "the marker genes", genes)

    def coverage(self, values: Floats) -> Doubles:
        """The share of the genes' influence that each sample has observed."""
        gaps = np.isnan(values)
        rows = np.flatnonzero(gaps.any(axis=1)) if gaps.any() else np.arange(0)
        lost = self.influence[rows] @ gaps[rows] / (self.influence.sum() or 1)
        return np.round(1 - lost, 9)


def fit_ensemble(cohort: Cohort, run: Runtime) -> tuple[Ensemble, PlattScaling]:
    """Clipping and scaling read no labels, so the inner folds share them."""
    z, (lows, highs, means, sds) = winsorise.standardise(
        cohort.values, cohort.columns, CLIP, run.threads, run.isa
    )
    genes = _Genes.of(z, sds, run)
    k, scores, places = len(cohort.classes), [], []
    for known, held in cohort.splits(INNER_FOLDS, run):
        unseen, members = z.take(held, axis=1), genes.members(cohort, known, run)[0]
        scores.append([member.scores(unseen) for member in members])
        places.append(held)
    members, merits = genes.members(cohort, np.arange(z.shape[1]), run)
    vote = Vote.even(len(members), k)
    if places:
        held = np.concatenate(places)
        vote = Vote.learn(np.concatenate(scores, 1), cohort.codes[held], cohort.weights[held])

    summed = np.zeros((len(z), k))
    for share, member in zip(vote.shares, members, strict=True):
        summed[member.rows] += share * member.coefficients
    coefficients = summed @ vote.mixing
    intercepts = vote.shares @ np.array([member.intercepts for member in members])
    model = Ensemble(
        lows=lows,
        highs=highs,
        means=means,
        coefficients=coefficients / np.where(sds > 0, sds, np.inf)[:, None],
        intercepts=intercepts @ vote.mixing + vote.shifts,
        influence=np.abs(coefficients) @ np.ones(k),
        rows=highest(merits[0], MARKERS) if k == 2 else in_turns(merits, MARKERS)[0],
    )
    return model, vote.calibration


@dataclass(frozen=True)
class _Genes:
    """`z` is standardised, and `scales` are sd / (sd + median sd).

    z times scales lies between genes as they are, where the most variable outweigh the rest, and
    genes standardised, where those that hold only noise are magnified.
    """

    z: Singles
    scales: Singles
    squares: Singles
    products: Doubles | None

    @classmethod
    def of(cls, z: Singles, sds: Doubles, run: Runtime) -> "_Genes":
        usual = np.median(sds[sds > 0]) if sds.any() else 1.0
        scales = (sds / (sds + usual)).astype(np.float32)
        products = sample_products(z, scales, run) if 2 * len(z) >= z.shape[1] else None
        return cls(z, scales, np.square(z), products)

    def members(self, cohort: Cohort, known: Indexes, run: Runtime) -> tuple[list[Ridge], Floats]:
        """Fitted to the samples at the places `known`; and the genes' scores for each class."""
        part = cohort.only(known)
        indicators = np.eye(len(cohort.classes))[part.codes]
        regression = RidgeProblem(self.z, known, indicators, part.weights, run)
        scores = _relative(self._moderated_scores(known, indicators))
        contrasts = min(len(cohort.classes) - 1, MOST_CONTRASTS)
        best = _leading(scores, contrasts * STEEPNESS[0][1])

        def weighted(rows: Indexes, merits: Floats, power: float) -> Ridge:
            # Each class has the same total to give to its genes.
            variances = _relative(merits) ** power
            variances /= np.maximum(variances.sum(axis=1, keepdims=True), 1)
            sds = np.sqrt(variances.sum(axis=0), dtype=np.float32) * self.scales[rows]
            return regression.fit(rows, sds)

        members = [regression.fit(slice(None), self.scales, self.products)]
        for power, count in STEEPNESS:
            rows = best[: contrasts * count]
            members.append(weighted(rows, scores[:, rows], power))

        sizes = _relative(np.abs(members[2].coefficients.T) / np.maximum(self.scales[best], 1e-9))
        top = _leading(sizes, contrasts * REFIT_GENES)
        members.append(weighted(best[top], sizes[:, top], REFIT_POWER))

        rows = best[: contrasts * ROBUST_GENES]
        rfsc = class_scores(cohort.values[rows], part.members, ScoreOptions(), run).scores
        members.append(weighted(rows, rfsc * self.scales[rows], ROBUST_POWER))
        return members, scores

    def _moderated_scores(self, known: Indexes, indicators: Doubles) -> Singles:
        """Classes x genes: |class mean - mean| / (sd within classes + median sd), as in SAM."""
        sizes = indicators.sum(axis=0)
        averaging = np.zeros((len(sizes), self.z.shape[1]), np.float32)
        averaging[:, known] = (indicators / np.maximum(sizes, 1)).T
        shares = (sizes / len(known)).astype(np.float32)
        means = averaging @ self.z.T
        within = np.sqrt(np.maximum(self.squares @ (shares @ averaging) - shares @ means**2, 0))
        # Of two classes, each has the other's scores.
        offsets = np.abs((means[:1] if len(sizes) == 2 else means[sizes > 0]) - shares @ means)
        return offsets * (self.scales / (self.scales * within + 1 - self.scales + 1e-6))


def _relative(scores: Floats) -> Floats:
    """Each class's scores over its best. Those too small to count become 0, never subnormal."""
    best = scores.max(axis=1, keepdims=True)
    relative = scores / np.where(best > 0, best, 1)
    return relative * (relative > 1e-3)


def _leading(relative: Floats, count: int) -> Indexes:
    return highest(relative.max(axis=0), count)
