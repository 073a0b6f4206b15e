"""The kernels behind gaussian and auto, against plain linear algebra and numerical integrals."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from geneimpute.core.runtime import running
from geneimpute.core.scale import Scale
from geneimpute.imputation.gaussian.covariance import Full, LowRank
from geneimpute.imputation.gaussian.partners import Packed, Search
from geneimpute.imputation.gaussian.precision import SPREAD_PRIOR
from geneimpute.imputation.gaussian.rows import Censoring, Rows, on_scale
from references import gaussian as reference

# The places among a gap's pulls of those of csrc/partners.h.
SHRUNK, OUTLIERS, PARTNERS, COLUMNS, LIKENESS, ADJACENT = 0, 1, 2, 3, slice(4, 8), slice(8, 14)
both_forms = pytest.mark.parametrize("form", [Full, LowRank])


@pytest.fixture
def run(isa):
    with running(2) as run:
        yield run


def some_normal(columns, form=Full, rank=3, strongest=3):
    """The normal in that form, its mean and its covariance."""
    rng, rank = np.random.default_rng(columns), min(rank, columns - 1)
    mean, noise = rng.normal(size=columns).astype(np.float32), rng.uniform(0.3, 1, columns)
    basis = np.linalg.qr(rng.normal(size=(columns, rank)))[0]
    strengths = columns * np.geomspace(strongest, 0.3, rank)
    covariance = ((basis * strengths) @ basis.T + np.eye(columns)) * np.outer(noise, noise) ** 0.5
    if form is Full:
        return Full(mean, covariance.astype(np.float32)), mean, covariance
    return LowRank(mean, noise, basis, strengths), mean, covariance


def drawn(mean, covariance, genes, missing):
    rng = np.random.default_rng(1)
    values = rng.multivariate_normal(mean, covariance, genes)
    values[rng.random(values.shape) < missing] = np.nan
    return values


def conditioned(precision, values, run, censoring=None):
    rows = replace(Rows.of(values.astype(np.float32), run), censoring=censoring)
    assert precision.condition(rows, run) == 0
    return rows


def exactly(values, mean, covariance):
    """By gap: the fills, and their variances at their genes' own spreads."""
    fills, variances = [], []
    for row in values:
        means, left, distance = reference.condition(row, mean, covariance)
        spread = (SPREAD_PRIOR + distance) / (SPREAD_PRIOR + row.size - means.size)
        fills.append(means), variances.append(spread * left.diagonal())
    return np.concatenate(fills), np.concatenate(variances)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cofactor", [None, 3.0])
def test_rows_are_put_on_the_scale_and_their_gaps_listed(dtype, cofactor, run):
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(150, 60)) ** 5).astype(dtype).T
    matrix[rng.random(matrix.shape) < 0.3] = np.nan
    genes, columns = np.arange(3, 60, 2), rng.permutation(150)[:131]
    scale = replace(Scale.of(np.arange(9.0), None), cofactor=cofactor)
    values = on_scale(matrix, genes, columns, scale, run)[0]
    expected = scale.transform(matrix[np.ix_(genes, columns)].astype(np.float64))
    assert_allclose(values, expected, rtol=1e-6, atol=1e-7)
    gaps = Rows.of(values, run).gaps
    assert_array_equal(gaps.cells(np.arange(genes.size), run), np.nonzero(np.isnan(values)))


@pytest.mark.parametrize("columns", [2, 9, 33, 49])
def test_direct_fills_variances_and_moments_match_plain_conditioning(columns, run):
    normal, mean, covariance = some_normal(columns)
    values, rng = drawn(mean, covariance, columns, 0), np.random.default_rng(2)
    for gene in range(columns):
        values[gene, rng.permutation(columns)[:gene]] = np.nan
    gaps, rows = np.isnan(values), Rows.of(values.astype(np.float32), run)
    moments = normal.precision(0, run).step(rows, np.arange(columns), 1, run)[0]
    fills, variances = exactly(values, mean, covariance)
    assert_allclose(rows.values[gaps], fills, atol=2e-3)
    assert_allclose(rows.variances, variances, rtol=2e-3)

    tail, weights, uncertainty = max(40, 2 * columns), [], np.zeros((columns, columns))
    for row, lacks in zip(values, gaps, strict=True):
        (_, left, distance), seen = reference.condition(row, mean, covariance), (~lacks).sum()
        weights.append((tail + seen) / (tail + distance) * seen / columns)
        spread = (SPREAD_PRIOR + distance) / (SPREAD_PRIOR + seen)
        uncertainty[np.ix_(lacks, lacks)] += weights[-1] * spread * left
    values[gaps] = fills
    following = normal.refitted(moments)
    scatter = np.cov(values, rowvar=False, aweights=weights, bias=True)
    assert_allclose(following.mean, np.average(values, 0, weights), atol=1e-3)
    assert_allclose(np.triu(following.matrix - scatter - uncertainty / sum(weights)), 0, atol=5e-3)


@both_forms
@pytest.mark.parametrize(("columns", "slack"), [(100, 0.1), (203, 0.06)])
def test_iterated_fills_lie_close_to_the_exact_ones(form, columns, slack, run):
    normal, mean, covariance = some_normal(columns, form, rank=21, strongest=10)
    values = drawn(mean, covariance, 100, np.linspace(0.02, 0.7, 100)[:, None])
    rows = conditioned(normal.precision(0, run), values, run)
    fills, variances = exactly(values, mean, covariance)
    assert np.mean((rows.values[np.isnan(values)] - fills) ** 2 / variances) < 0.003
    assert np.mean(rows.variances / variances) == pytest.approx(1, abs=slack)


@both_forms
def test_genes_that_lack_a_block_share_its_exact_solve(form, run):
    normal, mean, covariance = some_normal(200, form, rank=21, strongest=100)
    labels = np.where(np.arange(200) % 5 < 4, np.arange(200) % 5 // 3, -1)
    values = drawn(mean, covariance, 40, 0)
    values[:20, labels == 0] = values[20:, labels == 1] = np.nan
    precision = normal.precision(0, run)
    precision = replace(precision, blocks=precision.blocks_for(labels, run))
    rows, (fills, variances) = (
        conditioned(precision, values, run),
        exactly(values, mean, covariance),
    )
    assert np.max((rows.values[np.isnan(values)] - fills) ** 2 / variances) < 0.003
    assert_allclose(rows.variances, variances, rtol=0.02)


def test_a_low_rank_em_finds_the_covariance_that_it_was_drawn_from(run):
    _, mean, covariance = some_normal(60, LowRank)
    rows = Rows.of(drawn(mean, covariance, 6000, 0.1).astype(np.float32), run)
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(60, 3)))[0]
    normal = LowRank(0 * mean, np.ones(60), basis, np.ones(3))
    for _ in range(12):
        moments = normal.precision(0, run).step(rows, np.arange(6000), 1, run)[0]
        normal = normal.refitted(moments, 6000, run, 0)
    found = normal.loadings @ normal.loadings.T + np.diag(normal.noise)
    # Sampling alone moves the extreme ratios by over the root of columns / genes, 0.1.
    assert_allclose(np.linalg.eigvals(np.linalg.solve(covariance, found)).real, 1, atol=0.15)
    assert_allclose(normal.mean, mean, atol=0.1)


@both_forms
@pytest.mark.parametrize("columns", [6, 150])
def test_pulls_move_the_fills_by_their_covariance_and_random_ones_give_it(form, columns, run):
    normal, mean, covariance = some_normal(columns, form)
    row, lacks = mean.copy(), [1, 2, 4]
    row[lacks] = np.nan
    left, precision = reference.condition(row, mean, covariance)[1], normal.precision(0, run)
    gaps, gene = Rows.of(row[None], run).gaps, np.arange(1)
    moves = precision.respond(gaps, None, gene, np.eye(3, dtype=np.float32), run, 1e-8)
    assert_allclose(moves, left, atol=1e-3)
    pulls = precision.random_pulls(20_000, np.random.default_rng(0), run)[:, lacks]
    assert_allclose(np.cov(left @ pulls.T), left, atol=0.04 * left.max())


def with_limits(limits, softness):
    limits = np.asarray(limits, np.float32)
    return Censoring(limits, np.ones_like(limits), softness, 1e-9)


@pytest.mark.parametrize("limit", [-4, -1, 0.5, 6])
def test_a_censored_gap_has_the_moments_that_integration_gives(limit, run):
    normal, mean, covariance = some_normal(3)
    row, censoring = np.array([0.4, np.nan, -1]), with_limits([limit], 0.3)
    # A heavy prior holds the gene's spread at 1.
    precision = replace(normal.precision(0, run), spread_prior=1e6)
    rows = conditioned(precision, row[None], run, censoring)
    centre, left, _ = reference.condition(row, mean, covariance)
    assert_allclose([censoring.means, censoring.variances], [centre, left[0]], atol=1e-3)
    x = np.linspace(-25, 25, 20_001)
    density = stats.norm.pdf(x, centre[0], left[0, 0] ** 0.5) * stats.norm.cdf((limit - x) / 0.3)
    fill = np.average(x, weights=density)
    assert_allclose(rows.values[0, 1], fill, atol=0.02)
    assert_allclose(rows.variances, np.average((x - fill) ** 2, weights=density), rtol=0.15)


@both_forms
def test_many_censored_gaps_have_the_means_that_weighted_draws_give(form, run):
    normal, mean, covariance = some_normal(45, form)
    row = drawn(mean, covariance, 1, np.arange(45) < 8)[0]
    centre, left, _ = reference.condition(row, mean, covariance)
    limits = centre + np.linspace(-1, 1, 8)
    precision = replace(normal.precision(0, run), spread_prior=1e6)
    rows = conditioned(precision, row[None], run, with_limits(limits, 0.5))
    fills, variances = reference.under_limits(centre, left, limits, 0.5)
    assert_allclose(rows.values[0, :8], fills, atol=0.04)
    assert_allclose(rows.variances, variances, rtol=0.15)


def pool_of(precision, values, run):
    rows = conditioned(precision, values, run)
    return rows, Packed.of(precision, rows, rows.gaps.gathered(rows.values, run), run)


def pulls_on(values, precision, run, adjacent=True, first=0):
    """The pool, its search and targets, and by gap every pull as a residual."""
    packed, genes = pool_of(precision, values, run)[1], np.arange(len(values))
    search, targets = Search.of(packed, first + genes, genes, precision, adjacent, run)
    pulls = search.pulls(targets, genes[np.isnan(values).any(axis=1)], run)[0]
    roots = np.sqrt(precision.diagonal)[np.nonzero(np.isnan(values))[1], None]
    return packed, search, targets, pulls / roots


@both_forms
@pytest.mark.parametrize("columns", [7, 150])
def test_the_pool_holds_residuals_likenesses_and_own_pulls(form, columns, run):
    normal, mean, covariance = some_normal(columns, form)
    values = drawn(mean, covariance, 70, 0.1)
    rows, gaps = conditioned(normal.precision(0, run), values, run), np.isnan(values)
    rows.values[gaps] += 0.1
    packed = Packed.of(normal.precision(0, run), rows, rows.values[gaps], run)
    residuals, precision = (
        reference.residuals(rows.values, mean, covariance),
        np.linalg.inv(covariance),
    )
    roots = np.sqrt(precision.diagonal())
    assert_allclose(packed.pulls[:, SHRUNK], -(residuals * roots)[gaps], atol=2e-3)
    residuals[gaps] = 0
    assert_allclose((packed.residuals[:, :70] * packed.steps).T, residuals, atol=0.02)
    sizes = np.sqrt(((residuals**2).sum(1) + SPREAD_PRIOR) / ((~gaps).sum(1) + SPREAD_PRIOR))
    assert_allclose(packed.sizes, sizes, rtol=1e-3)
    excess = residuals - residuals.clip(-1.5 * sizes[:, None], 1.5 * sizes[:, None])
    assert_allclose(packed.pulls[:, OUTLIERS], (excess / roots @ precision)[gaps], atol=2e-3)
    whitened = (packed.whitened - 64.0) * (packed.lengths / packed.norms)[:, None]
    products = (rows.values - mean) @ precision @ (rows.values - mean).T
    assert_allclose(whitened @ whitened.T, products, atol=0.1 * columns**0.5)


@pytest.mark.parametrize("columns", [7, 40])
def test_means_over_similar_and_adjacent_rows_match_plain_sums(columns, run):
    normal, mean, covariance = some_normal(columns)
    values, genes = drawn(mean, covariance, 700, 0.1), np.arange(700) + 212
    packed, search, targets, pulls = pulls_on(values, normal.precision(0, run), run, first=212)
    cells, seen = packed.residuals[:, :700].T.astype(float), ~np.isnan(values)
    sketches, whitened = targets.sketches.astype(float), packed.whitened - 64.0
    z = (sketches @ sketches.T - search.centre) / search.sd
    np.fill_diagonal(z, 0)
    whitened *= (np.sqrt(seen.sum(axis=1)) / packed.norms)[:, None]
    correlations = (whitened @ whitened.T / np.maximum(seen @ seen.T.astype(float), 1)).clip(-1, 1)
    scores = cells * (packed.steps / packed.sizes)[:, None]
    weights = packed.steps / targets.scales
    for gap, (gene, column) in list(enumerate(np.argwhere(~seen)))[::7]:
        means = reference.likeness_means(z[gene], cells * weights[:, None])[column]
        # The weights are held in 16 bits, which drops the smallest.
        assert_allclose(pulls[gap, LIKENESS], targets.scales[gene] * means, rtol=0.1, atol=0.01)
        away = np.where(genes // 512 == genes[gene] // 512, np.abs(genes - genes[gene]), 999)
        means = reference.adjacent_means(scores[:, column], away, correlations[gene])
        assert_allclose(pulls[gap, ADJACENT], packed.sizes[gene] * means, atol=1e-4)


def white(columns, run):
    basis = np.full((columns, 1), columns**-0.5)
    normal = LowRank(np.zeros(columns, np.float32), np.ones(columns), basis, np.zeros(1))
    return normal.precision(0, run)


@pytest.mark.parametrize("in_pool", [True, False])
def test_a_gap_follows_the_partners_that_its_column_holds(run, in_pool):
    """Three genes are f + e, f + e and -f + e, with var f = 1 and var e = 1 / 4."""
    rng, m = np.random.default_rng(0), 4001
    values, trio, precision = rng.normal(size=(150, m)), [3, 70, 149], white(m, run)
    values[trio] = np.outer([1, 1, -1], rng.normal(size=m)) + values[trio] / 2
    values[3, :30] = values[70, 10:30] = values[149, 20:30] = np.nan
    genes = np.arange(0 if in_pool else 50, 150)
    packed = pool_of(precision, values[genes], run)[1]
    search, targets = Search.of(packed, genes, np.arange(genes.size), precision, True, run)
    if not in_pool:
        targets = search.targets(pool_of(precision, values[:9], run)[1], np.arange(9), run)
    pulls, explained = search.pulls(targets, np.array([3]), run)
    both = (values[70, :10] - values[149, :10]) * 4 / 9
    expected = np.concatenate([both, -0.8 * values[149, 10:20], np.zeros(10)])
    assert_allclose(pulls[:, PARTNERS], expected, atol=0.12)
    assert_allclose(explained, np.repeat([8 / 9, 0.8, 0], 10) / 1.25, atol=0.03)


def test_a_gap_follows_the_column_that_is_its_twin(run):
    values = np.random.default_rng(0).normal(size=(1000, 30))
    values[:, 5] = 0.8 * values[:, 9] + 0.6 * values[:, 5]
    values[-40:, 5] = np.nan
    pulls = pulls_on(values, white(30, run), run)[3]
    assert_allclose(pulls[:, COLUMNS], 0.8 * values[-40:, 9], rtol=0.1, atol=0.02)
