from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from references import lowrank as reference
from references.datasets import hide, load, nrmse, synthetic

FIXTURES = Path(__file__).parents[2] / "fixtures" / "pcamethods"
INPUT = np.loadtxt(FIXTURES / "input.tsv")
GAPS = np.isnan(INPUT)


def after(steps, values, method, **options):
    with pytest.warns(gi.ConvergenceWarning, match="max_iter"):
        return gi.impute(values, method, max_iter=steps, tol=0, clip=False, **options)


def test_svd_equals_pcamethods_either_way_round(isa):
    plain = {"rank": 3, "shrink": False, "center": "genes"}
    for name, filled in (
        ("svd_genes_in_columns", after(8, INPUT, "svd", **plain)),
        ("svd_genes_in_rows", after(8, INPUT.T, "svd", **plain).T),
    ):
        assert_allclose(filled[GAPS], np.loadtxt(FIXTURES / f"{name}.txt"), atol=1e-6)


@pytest.mark.parametrize("rank", [2, 8])
def test_bpca_equals_pcamethods(isa, rank):
    expected = np.loadtxt(FIXTURES / f"bpca_rank{rank}.txt")
    assert_allclose(after(9, INPUT, "bpca", rank=rank, form="published")[GAPS], expected, atol=1e-8)


def test_both_forms_of_bpca_converge_to_the_same_fills():
    repaired, published = (
        gi.impute(INPUT, "bpca", rank=3, tol=1e-6, form=form) for form in ("repaired", "published")
    )
    assert_allclose(repaired, published, atol=1e-3)


@pytest.mark.parametrize("rank", [None, 5])
def test_bpca_keeps_its_components_over_many_samples_and_gaps(rank):
    truth = synthetic(300, 1000, missing=0)
    values, hidden = hide(truth, 0.4, seed=1)
    assert np.std((gi.impute(values, "bpca", rank=rank) - truth)[hidden]) < 0.53


# Few gaps, both solvers in one matrix, more samples than genes, and too many samples for a table.
@pytest.mark.parametrize(
    ("genes", "samples", "missing", "rank"),
    [(70, 16, 0.2, 15), (60, 45, 0.45, 3), (20, 50, 0.1, 7), (30, 330, 0.1, 4)],
)
@pytest.mark.parametrize("method", ["svd", "bpca"])
def test_equals_the_reference(isa, method, genes, samples, missing, rank):
    values = synthetic(genes, samples, missing) + 3
    expected = getattr(reference, method)(values, rank, 3)
    assert_allclose(after(3, values, method, rank=rank), expected, atol=1e-5)


@pytest.mark.parametrize("method", ["svd", "bpca"])
def test_a_matrix_long_on_both_sides_finds_its_rank(method):
    truth = synthetic(400, 340, missing=0)
    values, hidden = hide(truth)
    filled, report = gi.impute(values, method, return_report=True)
    assert 5 <= report.parameters["rank"] <= 9
    assert np.std((filled - truth)[hidden]) < 0.52


@pytest.mark.parametrize("method", ["svd", "bpca"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-40, 0), (1e40, 0), (1, 1e7)])
def test_exact_low_rank_is_recovered_on_any_scale(method, scale, offset):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 20)) * scale + offset
    values, hidden = hide(truth, seed=1)
    assert nrmse(gi.impute(values, method), truth, hidden) < 0.01


@pytest.mark.parametrize("method", ["svd", "bpca"])
def test_threads_and_passing_the_rank_back_change_nothing(method):
    values = synthetic(3000, 45, 0.4)
    filled, report = gi.impute(values, method, threads=1, return_report=True)
    assert_array_equal(gi.impute(values, method, threads=3, **report.parameters), filled)


@pytest.mark.parametrize(("method", "bound"), [("svd", 0.35), ("bpca", 0.3375)])
def test_accuracy_on_public_data(shared, method, bound):
    truth = load("yoshi")
    values, hidden = hide(truth)
    assert nrmse(gi.impute(values, method), truth, hidden) < bound
