"""New samples from loadings: the kernel, its errors and its intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from references.loadings import Ridge, from_loadings

pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")


def cohort(genes, samples, seed=0):
    """Four factors, modules of ten genes that they do not explain, and uneven noise."""
    rng = np.random.default_rng(seed)
    values = rng.normal(10, 2, (genes, 1)) + rng.normal(size=(genes, 4)) @ rng.normal(
        0, 0.4, (4, samples)
    )
    values += rng.normal(0, 0.3, (genes, samples)).repeat(10, axis=0)[:genes]
    return values + rng.uniform(0.1, 0.4, (genes, 1)) * rng.normal(size=values.shape)


def with_gaps(values, absent, scattered, seed=1):
    rng = np.random.default_rng(seed)
    gaps = (rng.random((len(values), 1)) < absent) | (rng.random(values.shape) < scattered)
    return np.where(gaps, np.nan, values)


def with_errors(model, new, **arguments):
    filled, report = model.transform(new, standard_errors=True, return_report=True, **arguments)
    return filled, report.per_cell["standard_error"]


def rmse(filled, truth, new):
    return np.sqrt(np.mean((filled - truth)[np.isnan(new)] ** 2))


@pytest.mark.parametrize(("absent", "scattered"), [(0.3, 0), (0, 0.2), (0.9, 0.1), (0, 0.7)])
@pytest.mark.parametrize(
    ("genes", "samples", "raw"), [(700, 40, False), (300, 9, True), (45, 120, False)]
)
def test_the_kernel_equals_plain_numpy(isa, genes, samples, raw, absent, scattered):
    values = cohort(genes, samples + 19)
    values = 2**values if raw else values
    model, new = gi.fit(values[:, 19:]), with_gaps(values[:, :19], absent, scattered)
    assert (model.transfer.partners is not None) == (genes > 200)
    assert (model.transfer.scale.cofactor is not None) == raw
    filled, errors = with_errors(model, new)
    for at in 0, 7, 18:
        gaps = np.isnan(new[:, at])
        fills, sds = from_loadings(model.transfer, new[:, at])
        # The kernel rounds the free axes to 12 bits.
        assert np.abs((filled[:, at] - fills) / sds)[gaps].max() < 0.02
        assert_allclose(errors[gaps, at], sds[gaps], rtol=0.01)
    assert_array_equal(np.isnan(errors), ~np.isnan(new))
    assert_array_equal(filled[new == new], new[new == new])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("censored", [False, True])
def test_a_sample_gets_the_same_bytes_in_any_batch_on_any_threads(isa, dtype, censored):
    values = cohort(5000, 170).astype(dtype)
    values[(values < 7.5) & censored] = np.nan
    model, new = gi.fit(values[:, 140:]), with_gaps(values[:, :140], 0.3, 0)
    assert (model.transfer.limit is not None) == censored
    new[:, 1::3] = with_gaps(new[:, 1::3], 0, 0.05)
    new[:, 2::7] = with_gaps(new[:, 2::7], 0, 0.8)
    new[:, 128:] = with_gaps(values[:, 128:140], 0.5, 0)  # a batch that lacks more than the first
    together = with_errors(model, new, threads=2)
    for columns in [0], [1], [2], [139], [0, 3, 6], [130, 2, 3, 4, 9], list(range(100, 50, -1)):
        for own, all_ in zip(with_errors(model, new[:, columns], threads=1), together, strict=True):
            assert own.tobytes() == all_[:, columns].tobytes()
    assert model.transform(new).tobytes() == together[0].tobytes()


@pytest.mark.parametrize("method", ["auto", "lls"])
def test_a_cohort_learned_in_many_bands_gives_the_model_of_one(method, monkeypatch):
    values = cohort(500, 44)
    old, new = values[:, :40], with_gaps(values[:, 40:], 0.3, 0.1)
    whole = gi.fit(old, method).transform(new)
    monkeypatch.setattr("geneimpute.core.jobs.BAND_CELLS", 1000)
    alone, shared = (gi.fit(old, method, threads=n).transform(new) for n in (1, 7))
    assert_array_equal(alone, shared)
    assert_allclose(alone, whole, atol=0.01)


def test_the_model_does_not_depend_on_threads_or_seed():
    values = cohort(3000, 41)
    new = with_gaps(values[:, 40:], 0, 0.5)
    first, second = (gi.fit(values[:, :40], threads=n, seed=n).transform(new) for n in (1, 2))
    assert first.tobytes() == second.tobytes()


@pytest.mark.parametrize("absent", [0.1, 0.5, 0.92])
@pytest.mark.parametrize(("genes", "samples"), [(2000, 12), (1500, 150), (400, 900), (1000, 900)])
def test_it_is_as_good_as_tuned_ridge_and_its_intervals_hold(genes, samples, absent):
    values = cohort(genes, samples + 60)
    known, truth = values[:, 60:], values[:, :60]
    new = with_gaps(truth, absent, 0)
    filled, errors = with_errors(gi.fit(known), new)
    ridge = min(rmse(Ridge(known, p).transform(new), truth, new) for p in 2.0 ** np.arange(-6, 5))
    assert rmse(filled, truth, new) < 1.03 * ridge
    assert 0.91 < np.mean((np.abs(filled - truth) < 1.96 * errors)[np.isnan(new)]) < 0.99


def test_a_noisier_sample_gets_wider_intervals_and_a_shifted_one_its_own_level():
    values = cohort(2000, 42)
    model, truth = gi.fit(values[:, 2:]), values[:, :2].copy()
    new = with_gaps(truth, 0.5, 0)
    usual, errors = with_errors(model, new)
    noise = np.random.default_rng(2).normal(0, 1, truth.shape)
    filled, wider = with_errors(model, new + noise)
    assert np.mean((np.abs(filled - truth - noise) < 1.96 * wider)[np.isnan(new)]) > 0.9
    assert np.nanmean(wider) > 2 * np.nanmean(errors)
    assert rmse(model.transform(new + 1.5), truth + 1.5, new) < 1.02 * rmse(usual, truth, new)


@pytest.mark.parametrize("samples", [3, 7, 40, 421])
def test_the_rank_is_at_most_half_the_samples(samples):
    values = cohort(600, samples)
    for method, options in ("auto", {}), ("bpca", {"rank": samples - 1, "max_iter": 1}):
        assert 0 < gi.fit(values, method, **options).transfer.loadings.shape[1] <= samples / 2
    basis = gi.fit(values[:60], "nmf", rank=min(samples, 30), max_iter=3).transfer.basis
    assert basis.shape[1] <= samples / 2


def test_new_samples_use_the_fitted_curve_and_find_their_own_limits():
    truth = cohort(3000, 24)
    blur = np.random.default_rng(3).normal(0, 0.3, truth.shape)
    limits = np.r_[7.5, 8.5, 9.5, np.full(21, 8.5)]
    values = np.where(truth + blur < limits, np.nan, truth)
    values[::5, 3] = np.nan  # a sample that also lost genes at random
    model = gi.fit(values[:, 4:])
    curve, details = model.transfer.limit, model.report.details
    assert curve.softness * model.transfer.scale.unit == pytest.approx(
        details["detection_softness"]
    )
    filled, errors = with_errors(model, values[:, :4])
    known = ~np.isnan(values[:, 4:]).all(axis=1)
    blind = gi.fit(values[:, 4:], censored=False).transform(values[:, :4])
    for at in range(4):
        gaps = np.isnan(values[:, at]) & known
        misses = (filled[:, at] - truth[:, at])[gaps]
        assert abs(misses.mean()) < 0.25
        assert np.sqrt(np.mean(misses**2)) < np.sqrt(np.mean((blind - truth[:, :4])[gaps, at] ** 2))
        assert np.mean(np.abs(misses) < 1.96 * errors[gaps, at]) > 0.9


def test_a_complete_cohort_that_is_said_to_be_censored():
    truth = cohort(2000, 21)
    new = np.where(truth[:, 0] < 9, np.nan, truth[:, 0])
    told, blind = (gi.fit(truth[:, 1:], censored=c).transform(new) for c in (True, None))
    assert rmse(told, truth[:, 0], new) < 0.97 * rmse(blind, truth[:, 0], new)


@pytest.mark.parametrize("name", ["cohort_ccle", "cohort_gdsc", "methyl_christensen"])
def test_real_cohorts(shared, name):
    values = gi.read(shared / "data" / f"{name}.tsv.gz").to_numpy()
    values = values[:, np.random.default_rng(5).permutation(values.shape[1])]
    known, truth = values[:, 50:], values[:, :50]
    model = gi.fit(known)
    for absent in 0.1, 0.5, 0.92:
        new = with_gaps(truth, absent, 0)
        filled, errors = with_errors(model, new)
        peers = (Ridge(known, penalty).transform(new) for penalty in 2.0 ** np.arange(-6, 5))
        assert rmse(filled, truth, new) < 1.05 * min(rmse(each, truth, new) for each in peers)
        assert np.mean((np.abs(filled - truth) < 1.96 * errors)[np.isnan(new)]) > 0.9


@pytest.mark.parametrize("absent", [0.2, 0.97])
def test_a_clock_gets_an_interval_that_allows_for_errors_that_go_together(absent):
    values = cohort(1000, 500)
    model, truth = gi.fit(values[:, 300:]), values[:, :300]
    axis = np.linalg.svd(values - values.mean(axis=1, keepdims=True), full_matrices=False)[0][:, 0]
    rows = np.arange(0, 1000, 10)
    weights = dict(zip(rows.tolist(), axis[rows], strict=True))
    new = np.hstack([with_gaps(part, absent, 0, at) for at, part in enumerate(np.hsplit(truth, 6))])
    sums = model.weighted_sum(new, weights, 40)
    filled, errors = with_errors(model, new)
    assert_allclose(sums["value"], axis[rows] @ filled[rows] + 40)
    assert_array_equal(sums["filled"], np.isnan(new[rows]).sum(axis=0))
    ages = axis[rows] @ truth[rows] + 40
    assert 0.9 < np.mean((sums["low"] < ages) & (ages < sums["high"])) < 0.99
    apart = 1.96 * np.sqrt(axis[rows] ** 2 @ np.nan_to_num(errors[rows]) ** 2)
    assert (np.mean(np.abs(sums["value"] - ages) < apart) < 0.8) == (absent > 0.9)
    assert model.weighted_sum(new[:, 70], weights, 40).values.tobytes() == sums.values[70].tobytes()


def test_the_sum_of_one_gene_has_its_error_and_bad_weights_are_named():
    values = cohort(300, 21)
    model, new = gi.fit(values[:, 1:]), values[:, 0].copy()
    new[5] = np.nan
    sums = model.weighted_sum(new, {5: -2, 6: 1})
    assert sums["se"].item() == pytest.approx(2 * with_errors(model, new)[1][5, 0])
    assert model.weighted_sum(new, {6: 1}).values.tolist() == [[new[6], 0, new[6], new[6], 0]]
    for weights, message in [
        ({"(Intercept)": 1, 5: 1}, r"1 gene.*'\(Intercept\)'.*as the intercept"),
        ({5: "high"}, "must be numbers, which is not so for '5'"),
        ([1, 2], "must be a Series or a mapping"),
    ]:
        with pytest.raises(gi.InputError, match=message):
            model.weighted_sum(new, weights)
    with pytest.raises(gi.InputError, match="need a model from auto"):
        gi.fit(values[:, 1:], "mean").weighted_sum(new, {5: 1})
