"""The kernel against its plain references, with the prior and the curve given."""

import numpy as np
import pytest
from scipy.stats import false_discovery_control

from geneimpute.abundance.detection import GapEvidence
from geneimpute.abundance.engine import Engine
from geneimpute.abundance.genes import Genes, sorted_runs
from geneimpute.abundance.plan import Basis, KernelLayout, indicators
from geneimpute.abundance.study import q_values
from geneimpute.abundance.variances import Prior
from geneimpute.core.runtime import running
from references import differential as reference
from tests.studies import halves


def fitted(X, design, rows, groups, priors, subjects=None, weights=None, curve=None, threshold=0):
    """The kernel's fields for one test."""
    basis, zeros = Basis.of(design), np.zeros(len(X))
    seen = ~np.isnan(X) @ indicators(groups)
    genes = Genes(X, weights, seen, seen, zeros, zeros, np.isnan(X).sum(axis=1), ~seen.all(axis=1))
    engine = Engine(KernelLayout.of(basis.loadings, groups, subjects), None, False, priors, curve)
    with running(2) as run:
        return engine.fit(genes, run, None, [basis.rewritten(rows)], threshold).results[:, 0]


def known(variances):
    return Prior(np.array(variances, float), np.zeros(1))


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("kind", ["plain", "weighted", "subjects"])
def test_least_squares(isa, kind, rows):
    rng = np.random.default_rng(0)
    groups, subjects, batches = np.arange(21) % 3, np.arange(21) // 3, rng.integers(3, size=21)
    X = rng.normal(1000, 1, (203, 21))
    X[rng.random(X.shape) < rng.random((203, 1))] = np.nan
    weights = rng.uniform(0.1, 2, X.shape).astype(np.float32) if kind == "weighted" else None
    design = np.c_[indicators(groups), indicators(batches), rng.normal(2020, 3, 21)]
    tested = np.array([[0, -1, 1, 0, 0, 0, 0], [1, -1, 0, 0, 0, 0, 0.0]])[:rows]
    variances = np.array([1, 2, 0.5])
    # A subject's mean has the variance of its effect, 0.7, plus that of its samples' mean.
    priors = [known(variances), known([0.7 + 1 / (1 / variances).sum()] * 3)]
    if kind != "subjects":
        priors, subjects = priors[:1], None
    ours = fitted(X, design, tested, groups, priors, subjects, weights)
    assert 10 < np.isnan(ours[:, 0]).sum() < 150
    for at, y in enumerate(X):
        own = variances[groups] / (1 if weights is None else weights[at])
        V = np.diag(own) if subjects is None else reference.covariance(own, subjects, 0.7)
        found = reference.least_squares(y, design, tested, V) if np.isfinite(y).any() else None
        if found is None:
            assert np.isnan(ours[at, 0])
        else:
            estimates, covariance = found
            F = estimates @ np.linalg.solve(covariance, estimates) / rows
            assert ours[at, 2] ** 2 == pytest.approx(F, rel=1e-5, abs=1e-8)
            if rows == 1:
                expected = estimates[0], covariance[0, 0] ** 0.5
                np.testing.assert_allclose(ours[at, :2], expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("scatters", [(0.2, 0), (0, 0.3), (0.1, 0.15)])
def test_moderated_variances(isa, scatters):
    groups, ratios = np.repeat([0, 1, 2], [3, 9, 4]), np.array([2, 0.5, 1])
    X = np.random.default_rng(0).normal(size=(30, 16))
    prior = Prior(ratios, np.log([0.8]), *scatters)
    ours = fitted(X, indicators(groups), np.array([[-1.0, 1, 0]]), groups, [prior])
    expected = [reference.moderated_welch(y, groups, 0.8, ratios, *scatters) for y in X]
    np.testing.assert_allclose(np.c_[ours[:, 0] / ours[:, 1], ours[:, 4]], expected, rtol=1e-9)


@pytest.mark.parametrize("size", [4, 40])
@pytest.mark.parametrize("threshold", [0, 0.3])
def test_the_likelihood_ratio(isa, size, threshold):
    rng, groups = np.random.default_rng(size), halves(size)
    curve = GapEvidence(rng.normal(23, 0.2, 2 * size), 0.6, 0.002, 0.4, 0.1)
    X = rng.normal(23.3, 0.3, (12, 1)) + rng.normal(0, 0.4, (12, 2 * size)) + 0.4 * groups
    X[X + rng.normal(0, 0.6, X.shape) < curve.limits] = np.nan
    X = X[np.isnan(X).any(axis=1) & (np.isfinite(X) @ indicators(groups)).all(axis=1)]
    model = indicators(groups), np.array([[-1.0, 1]]), groups, [known([0.16, 0.16])]
    ours = fitted(X, *model, curve=curve, threshold=threshold)
    assert len(X) > 5
    for y, (estimate, _, near, far, *_) in zip(X, ours, strict=True):
        for root, side in (near, 1), (far, -1):
            change = side * np.sign(estimate) * threshold
            deviance, likeliest = reference.deviance(y, groups, 0.16, curve, change)
            np.testing.assert_allclose([root**2, estimate], [deviance, likeliest], atol=3e-3)


def test_an_on_off_change_is_the_near_end_of_its_interval(isa):
    groups, curve = halves(5), GapEvidence(np.full(10, 23.0), 0.6, 1e-6, 0.4, 0.1)
    X = np.array([[24.0], [25]]) + np.r_[0.1, -0.2, 0.3, 0, -0.2, [np.nan] * 5]
    model = indicators(groups), np.array([[-1.0, 1]]), groups, [known([0.16, 0.16])]
    for y, (estimate, *_, bounded) in zip(X, fitted(X, *model, curve=curve), strict=True):
        assert bounded == pytest.approx(1, abs=0.01)
        deviance = reference.deviance(y, groups, 0.16, curve, estimate)[0]
        assert np.exp(-deviance / 2) == pytest.approx(0.05, abs=0.003)


@pytest.mark.parametrize("parts", [(0, 0), (0.8, 0), (0.6, 0.6)])
def test_the_curve_and_its_parts_are_recovered(parts):
    rng, groups = np.random.default_rng(0), halves(20)
    means, limits = rng.normal(25, 2, (3000, 1)).repeat(40, axis=1), 23.0 + groups
    ease = rng.normal(0, parts[0], (3000, 1)) + rng.normal(0, parts[1], (3000, 2))[:, groups]
    values = means + rng.normal(0, 0.3, means.shape)
    missed = (values + ease + rng.normal(0, 0.7, means.shape) < limits) | (
        rng.random(means.shape) < 0.05
    )
    X, variances = np.where(missed, np.nan, values), np.full(means.shape, 0.09)
    with running(1) as run:
        curve = GapEvidence.fit(X, means, variances, groups, run)
    np.testing.assert_allclose(curve.limits, limits, atol=0.2)
    found = curve.softness, curve.gene_variance**0.5, curve.group_variance**0.5
    np.testing.assert_allclose(found, [0.7, *parts], atol=0.2)
    assert curve.dropout == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("count", [1, 2, 64, 5000, 100_000])
def test_q_values_are_scipys_with_ties_near_ties_and_gaps(count):
    rng = np.random.default_rng(count)
    p = np.concatenate(
        [rng.random(count) ** 20, 0.01 + 1e-17 * rng.integers(9, size=count), [0, 1]]
    )
    given = rng.permutation(np.append(p, [np.nan] * 3))
    with running(2) as run:
        q, tested = q_values(given, run), ~np.isnan(given)
    np.testing.assert_allclose(q[tested], false_discovery_control(given[tested]), rtol=1e-15)
    assert np.isnan(q[~tested]).all()
    assert np.isnan(q_values(np.full(count, np.nan))).all()


@pytest.mark.parametrize("distinct", [1, 3, 10**9])
def test_bands_are_in_order_and_the_same_on_any_threads(distinct):
    rng = np.random.default_rng(0)
    keys, among = 1.0 * rng.integers(distinct, size=300_000), rng.random(300_000) < 0.8
    orders = []
    for threads in 1, 3:
        with running(threads) as run:
            orders.append(np.concatenate(sorted_runs(keys, among, run)))
    np.testing.assert_array_equal(*orders)
    np.testing.assert_array_equal(np.sort(orders[0]), np.flatnonzero(among))
    assert (np.diff(keys[orders[0]]) >= 0).all()
