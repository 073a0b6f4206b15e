"""lls, and the two methods that fit a block to each gap."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute.imputation.transfer.donors import typical_variance
from references import local as reference
from references.datasets import hide, load, nrmse, synthetic

FIXTURES = Path(__file__).parents[2] / "fixtures" / "pcamethods"
AS_LLSIMPUTE = {"ridge": 0, "center": False, "donors": "complete", "clip": False}
METHODS = ["lls", "biills", "bibpca"]


def by_gene_means(values):
    return np.where(np.isnan(values), np.nanmean(values, axis=1, keepdims=True), values)


@pytest.mark.parametrize("k", [4, 20])
def test_lls_equals_pcamethods(isa, k):
    values = np.loadtxt(FIXTURES / "input.tsv")
    filled = gi.impute(values, "lls", k=k, **AS_LLSIMPUTE)
    assert_allclose(filled[np.isnan(values)], np.loadtxt(FIXTURES / f"lls_k{k}.txt"), atol=1e-6)


# Fewer donors than samples, more, and more than one chunk of them from more than one panel.
@pytest.mark.parametrize(("genes", "samples", "k"), [(60, 37, 9), (90, 11, 30), (600, 19, 150)])
@pytest.mark.parametrize("similarity", ["correlation", "distance"])
@pytest.mark.parametrize("center", [True, False])
def test_lls_equals_the_reference(isa, genes, samples, k, similarity, center):
    values = synthetic(genes, samples) + 3
    first = by_gene_means(values)
    expected = reference.lls(values, first, k, 2 * typical_variance(first), similarity, center)
    options = {"k": k, "ridge": 2, "similarity": similarity, "center": center, "start": "mean"}
    assert_allclose(gi.impute(values, "lls", clip=False, **options), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("genes", "samples", "k", "threshold", "most"),
    [(100, 13, 30, 0.0, 48), (90, 9, 70, 0.4, 48), (40, 70, 12, 0.1, 20), (50, 30, 16, 0.0, 5)],
)
@pytest.mark.parametrize("ridge", [None, 2.0], ids=["bibpca", "biills"])
def test_cell_blocks_equal_the_reference(isa, genes, samples, k, threshold, most, ridge):
    values = synthetic(genes, samples, 0.08) + 3
    values[0, 4:] = np.nan
    first = by_gene_means(values)
    penalty = ridge and ridge * typical_variance(first)
    reach = (genes - 1) // k
    expected = reference.cell_blocks(values, first, k, threshold, penalty, reach, most)
    options = {"k": k, "threshold": threshold, "reach": reach, "max_samples": most, "start": "mean"}
    options |= {"method": "biills", "ridge": ridge, "rounds": 1} if ridge else {"method": "bibpca"}
    assert_allclose(gi.impute(values, clip=False, **options), expected, atol=1e-5)


def test_a_second_round_starts_from_the_first():
    values = synthetic(100, 10)
    options = {"k": 20, "threshold": 0.1, "ridge": 2.0, "start": "mean", "clip": False}
    once = gi.impute(values, "biills", rounds=1, **options)
    expected = reference.cell_blocks(values, once, 20, 0.1, 2 * typical_variance(once))
    assert_allclose(gi.impute(values, "biills", rounds=2, **options), expected, atol=1e-8)


def test_without_complete_genes_the_fills_count_as_fallbacks():
    values = synthetic(40, 8)
    values[np.arange(40), np.arange(40) % 8] = np.nan
    with pytest.warns(gi.FallbackWarning):
        report = gi.impute(values, "lls", donors="complete", return_report=True)[1]
    assert_array_equal(report.fallback, np.isnan(values))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "offset"), [(1e-40, 0), (1e40, 0), (1, 1e6)])
def test_fills_follow_the_scale(method, scale, offset):
    values = synthetic(300, 12)
    moved = gi.impute(values * scale + offset, method)
    assert_allclose((moved - offset) / scale, gi.impute(values, method), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_passing_the_choices_back_changes_nothing(method):
    values = synthetic(500, 12)
    filled, report = gi.impute(values, method, threads=1, return_report=True)
    assert None not in report.parameters.values()
    assert_array_equal(gi.impute(values, method, threads=3, **report.parameters), filled)


@pytest.mark.parametrize("method", METHODS)
def test_local_structure_is_used_where_one_global_model_fails(method):
    rng = np.random.default_rng(0)
    centres, directions = rng.normal(size=(2, 12, 1, 8))
    truth = (3 * centres + rng.normal(size=(12, 100, 1)) * directions).reshape(-1, 8)
    truth += 0.1 * rng.normal(size=truth.shape)
    values, hidden = hide(truth)
    local, one_model = (nrmse(gi.impute(values, name), truth, hidden) for name in (method, "bpca"))
    assert local < 0.6 * one_model


@pytest.mark.parametrize("method", METHODS)
def test_accuracy_on_public_data(shared, method):
    truth = load("ogawa")
    values, hidden = hide(truth)
    assert nrmse(gi.impute(values, method), truth, hidden) < 0.815
