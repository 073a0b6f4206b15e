"""The kernels behind gaussian and auto, against plain linear algebra and numerical integrals."""

from dataclasses import replace

import numpy as np
import pytest
from geneimpute.imputation.methods.gaussian.adjacent import adjacent_estimates
from geneimpute.imputation.methods.gaussian.covariance import SPREAD_PRIOR, Normal
from geneimpute.imputation.methods.gaussian.local import LocalModel
from geneimpute.imputation.methods.gaussian.rows import Detection, Places, Rows
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks.datasets import synthetic
from geneimpute.core.runtime import running
from references.gaussian import condition


@pytest.fixture
def run(isa):
    with running(2) as run:
        yield run


def some_normal(columns, run):
    rng = np.random.default_rng(columns)
    loadings = rng.normal(size=(columns, 3))
    covariance = loadings @ loadings.T + np.diag(rng.uniform(0.3, 1, columns))
    return Normal.of(rng.normal(size=columns), covariance, 0.0, run.isa)


def rows_with_every_gap_count(columns):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(columns, columns))
    for gene in range(columns):
        values[gene, rng.permutation(columns)[:gene]] = np.nan
    return Rows(values)


@pytest.mark.parametrize("columns", [2, 9, 70])
def test_fills_variances_and_moments_match_plain_conditioning(columns, run):
    normal, rows = some_normal(columns, run), rows_with_every_gap_count(columns)
    found, following = normal.step(rows, None, 0.0, 1, run)
    completed, weights, uncertainty = rows.values.copy(), [], np.zeros((columns, columns))
    for gene, row in enumerate(rows.values):
        means, left, distance = condition(row, normal.mean, normal.regularised())
        gaps, by_gap = np.isnan(row), slice(*rows.first_gap[gene : gene + 2])
        spread = (SPREAD_PRIOR + distance) / (SPREAD_PRIOR + columns - gene)
        assert_allclose(found.fills[by_gap], means, atol=1e-9)
        assert_allclose(found.variances[by_gap], spread * left.diagonal(), rtol=1e-9)
        completed[gene, gaps] = means
        weights.append((normal.tail + columns - gene) / (normal.tail + distance))
        uncertainty[np.ix_(gaps, gaps)] += left / columns
    scatter = np.cov(completed, rowvar=False, aweights=weights, bias=True)
    assert_allclose(following.mean, np.average(completed, 0, weights), atol=1e-9)
    assert_allclose(following.covariance, scatter + uncertainty, atol=1e-9)


def test_draws_have_the_covariance_of_the_gaps(run):
    normal, row = some_normal(6, run), np.array([1, np.nan, np.nan, 0, np.nan, 2])
    # Feeding unit vectors as the noise reads out the factor of the covariance.
    found = normal.condition(Rows(np.tile(row, (3, 1))), None, run, np.eye(3).ravel())
    factor = found.noise.reshape(3, 3)
    left = condition(row, normal.mean, normal.regularised())[1]
    assert_allclose(factor.T @ factor, found.spreads[0] * left, rtol=1e-6)


@pytest.mark.parametrize("limit", [-40, -1, 0.5, 6])
def test_a_censored_gap_has_the_moments_that_integration_gives(limit, run):
    normal, rows = some_normal(3, run), Rows(np.array([[0.4, np.nan, -1]]))
    plain = normal.condition(rows, None, run)
    tilted = normal.condition(rows, Detection(np.full(3, limit, float), 0.3, 0.02), run)
    x = np.linspace(-25, 25, 20_001)
    density = stats.norm.pdf(x, plain.fills[0], np.sqrt(plain.variances[0]))
    density *= 0.02 + 0.98 * stats.norm.cdf((limit - x) / 0.3)
    mean = np.average(x, weights=density)
    assert_allclose(tilted.fills, mean, atol=1e-6)
    assert_allclose(tilted.variances, np.average((x - mean) ** 2, weights=density), rtol=1e-6)


def test_many_censored_gaps_are_taken_in_from_the_most_surprising_on(run):
    normal, row = some_normal(45, run), np.append([0.2, -0.3], np.full(43, np.nan))
    detection = Detection(np.linspace(-1, 1, 45), 0.5, 0.0)
    found = normal.condition(Rows(row[None]), detection, run)
    means, left, _ = condition(row, normal.mean, normal.regularised())
    left *= found.spreads[0]
    limits = detection.limit[2:]
    deepest = np.minimum(means, limits - 0.5) - 3 * np.sqrt(left.diagonal())
    for i in np.argsort((limits - means) / np.sqrt(left.diagonal() + 0.25)):
        width = np.sqrt(left[i, i] + 0.25)
        z = (limits[i] - means[i]) / width
        hazard = stats.norm.pdf(z) / stats.norm.cdf(z)
        means = means - left[i] * hazard / width
        left = left - np.outer(left[i], left[i]) * hazard * (hazard + z) / width**2
    assert_allclose(found.fills, np.maximum(means, deepest), atol=1e-8)
    assert_allclose(found.variances, left.diagonal(), rtol=1e-8)


def test_adjacent_estimates_match_windows_over_each_stretch(run):
    normal, rows = some_normal(5, run), Rows(synthetic(700, 5))
    genes = np.arange(700) + 212
    found = normal.condition(rows, None, run)
    estimates = adjacent_estimates(normal, rows, genes, found, run)
    scores = found.deviations @ normal.precision / np.sqrt(normal.precision.diagonal())
    scores = np.clip(scores / np.sqrt(found.spreads[:, None]), -3, 3) * ~np.isnan(rows.values)
    units = scores / np.sqrt((scores**2).sum(axis=1, keepdims=True) + 1)
    for gap, (gene, column) in enumerate(zip(rows.gap_genes, rows.gap_columns, strict=True)):
        away = np.where(genes // 512 == genes[gene] // 512, np.abs(genes - genes[gene]), 999)
        cells = scores[:, column]
        expected = [cells[away == lag].sum() / 4 for lag in (1, 2)]
        expected += [cells[away <= reach].mean() for reach in (5, 20, 100)]
        expected += [(units @ units[gene] * cells)[away <= 3].sum()]
        assert_allclose(estimates[gap] / np.sqrt(found.variances[gap]), expected, atol=1e-4)


def test_the_clusters_regression_and_the_genes_match_their_covariances(run):
    rows = Rows(synthetic(200, 7, missing=0.2) / 8)
    normal = Normal.of(np.zeros(7), np.eye(7) / 10, 0.0, run.isa)
    for iteration in range(3):
        normal = normal.step(rows, None, 0.0, iteration, run)[1]
    found = normal.condition(rows, None, run)
    # With every other gene a neighbour, no threshold is left to approximate.
    model = replace(LocalModel.of(normal, found, run), neighbours=10**6, steps=7)
    estimates = model.estimate(rows, found.deviations, Places(np.arange(200), np.arange(200)), run)

    pool, weights = model.pool.astype(float), model.member_weights[0]
    centre = weights @ pool
    scatter = np.cov(pool, rowvar=False, aweights=weights, bias=True) + model.uncertainty
    shared = scatter + model.cluster_prior * (model.covariance - scatter)
    products = pool @ model.similarity.metric @ pool.T + model.similarity.intercept
    cosines = products * np.outer(model.inverse_length, model.inverse_length)
    for gene in np.flatnonzero(rows.gap_counts):
        row, mine = rows.values[gene] - normal.mean, estimates[slice(*rows.first_gap[gene:][:2])]
        assert_allclose(mine[:, 0], condition(row, centre, shared)[0], atol=2e-4)

        others = np.arange(200) != gene
        own = (cosines[gene] - cosines[gene, others].min()) * model.reliability * others
        floor, best = cosines[gene, others].min(), cosines[gene, others].max()
        t = (cosines[gene] - floor) / (best - floor) * others
        odds = (cosines[gene] - floor) / np.maximum(1 - cosines[gene], 1e-3 * (1 - floor))
        closeness = (np.maximum(t - 0.55, 0) / 0.45) ** 2, odds**4 * (t > 0.55)
        for column, close, prior in zip((2, 3), closeness, (1, 100), strict=True):
            mean = close @ (pool - centre) / (close.sum() + prior)
            explained = condition(np.where(np.isnan(row), np.nan, mean), 0 * mean, shared)[0]
            assert_allclose(mine[:, column], mean[np.isnan(row)] - explained, atol=1e-3)

        effective = own.sum() ** 2 / (own @ own)
        share = effective / (effective + model.gene_prior)
        weighted = share * own / own.sum() * (pool - centre).T
        shift = weighted.sum(axis=1)
        covariance = weighted @ (pool - centre) + share * model.uncertainty + (1 - share) * shared
        expected = condition(row, centre + shift, covariance - np.outer(shift, shift))[0]
        assert_allclose(mine[:, 1], expected, atol=2e-4)
