"""knn, sknn and mknn against their references, their peers and hand-worked cases."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import KNNImputer

import geneimpute as gi
from geneimpute._kernels.correlated import CorrelatedGenes
from geneimpute._system.isa import isa_code
from geneimpute.core.runtime import running
from geneimpute.neighbours.search import nearest_genes
from references import neighbours as reference
from references.datasets import hide, load, nrmse, synthetic
from references.mknn import mknn

_ = np.nan
pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")


def hard_matrices():
    rng = np.random.default_rng(0)
    patchy = synthetic(500, 20, 0.05)
    patchy[patchy[:, 0] > 0, 10:16] = _
    patchy[rng.random(500) < 0.97, 19] = _
    cases = {
        "plain": synthetic(600, 17),
        "ties": np.round(synthetic(600, 5, 0.3)),
        "patchy": patchy,
        "few gaps": synthetic(900, 7, 0.01),
        "wide": synthetic(70, 260),
        "large offset": synthetic(300, 9) * 1e-3 + 1e6,
        "closer than float32": synthetic(300, 9) * 1e-8 + rng.integers(3, size=(300, 1)),
        "heavy tails": np.exp(2 * synthetic(300, 9)),
    }
    return [pytest.param(X[~np.isnan(X).all(axis=1)], id=name) for name, X in cases.items()]


def integer_screen_matrices():
    """Large enough for the 16-bit copy, and made to strain its bounds."""
    rng = np.random.default_rng(0)
    outliers = synthetic(700, 13)
    outliers[1::90] *= 300
    wide = synthetic(530, 271, 0.02)
    wide[::50, 10:] = _
    # Twins whose means differ only through a spike in a sample that the other lacks.
    twins = np.tile(synthetic(640, 14, 0), (2, 1)) + 0.01 * rng.normal(size=(1280, 14))
    twins[:640, 0], twins[640:, 1], twins[640:, 0] = _, _, twins[640:, 0] + 500
    floored = synthetic(900, 14)
    floored[rng.random(900) < 0.4] *= 0
    cases = {
        "levels that gaps explain": twins,
        "many genes on a floor": floored + rng.normal(size=14),
        "a few long rows": outliers,
        "more gaps than a byte counts": wide,
        "ties": np.round(synthetic(700, 12, 0.3)),
        "gaps between distances below a step": np.round(synthetic(700, 16, 0.2) / 3)
        + 1e-6 * rng.normal(size=(700, 16)),
        "tight and loose genes": synthetic(800, 15) * 10.0 ** rng.integers(-3, 1, (800, 1)),
        "levels": synthetic(800, 33) + 40 * rng.normal(size=(800, 1)),
    }
    return [pytest.param(X, id=name) for name, X in cases.items()]


@pytest.mark.parametrize("X", integer_screen_matrices())
def test_the_integer_screen_loses_no_neighbour(X):
    expected = reference.knn(X, 5, "cell", weighted=True), reference.sknn(X, 5)
    for name in gi.instruction_sets():
        with gi.use_instruction_set(name):
            for method, fills in zip(("knn", "sknn"), expected, strict=True):
                assert_allclose(gi.impute(X, method, k=5, clip=False), fills, 1e-9, 1e-9)


@pytest.mark.parametrize("X", hard_matrices())
def test_knn_and_sknn_equal_their_references(X):
    expected = {
        (donors, k): reference.knn(X, k, donors, weighted=donors != "gene")
        for donors, k in [("cell", 10), ("gene", 4), ("complete", 3), ("cell", 140)]
        if donors != "complete" or not np.isnan(X).any(axis=1).all()
    }
    sequential = {k: reference.sknn(X, k) for k in (1, 10, 140)}
    for name in gi.instruction_sets():
        with gi.use_instruction_set(name):
            for (donors, k), fills in expected.items():
                assert_allclose(gi.impute(X, "knn", k=k, donors=donors), fills, 1e-12, 1e-12)
            for k, fills in sequential.items():
                assert_allclose(gi.impute(X, "sknn", k=k), fills, 1e-12, 1e-12)


@pytest.mark.parametrize("weights", ["distance", "uniform"])
def test_knn_equals_scikit_learn(weights, isa):
    X = synthetic(800, 25, 0.2)
    peer = KNNImputer(n_neighbors=10, weights=weights).fit_transform(X)
    assert_allclose(gi.impute(X, "knn", weights=weights), peer, rtol=0, atol=1e-8)


def test_the_per_gene_rule_equals_impute_knn():
    folder = Path(__file__).parents[1] / "fixtures" / "impute_knn"
    X, peer = np.loadtxt(folder / "input.tsv"), np.loadtxt(folder / "expected.tsv")
    ours, report = gi.impute(X, "knn", donors="gene", max_missing=0.5, return_report=True)
    # Its fallback means are taken over other cells than ours.
    assert_allclose(ours[~report.fallback], peer[~report.fallback], atol=1e-12)
    assert_array_equal(report.fallback.any(axis=1), np.isnan(X).mean(axis=1) > 0.5)


def test_a_gene_that_shares_no_column_is_no_donor(isa):
    assert gi.impute([[3, 7], [_, 100], [2, _]], "knn", k=2, weights="uniform")[2, 1] == 7


@pytest.mark.parametrize("method", ["knn", "sknn"])
@pytest.mark.parametrize("threads", [1, 2])
def test_ties_go_to_the_lowest_indexes(method, threads, isa):
    X = [[1, 1, _]] + [[1, 1, i] for i in range(400)]
    assert gi.impute(X, method, k=3, threads=threads)[0, 2] == 1


def test_distance_weights_by_hand():
    # Distances 1 and 3, so weights 3/4 and 1/4.
    assert gi.impute([[0, _], [1, 8], [-3, 4], [9, 99]], "knn", k=2)[0, 1] == pytest.approx(7)


def test_sknn_reuses_a_filled_gene():
    X = [[0, 0, 1], [10, 10, 2], [4, 9, _], [3, _, _]]
    assert gi.impute(X, "sknn", k=1)[2:].tolist() == [[4, 9, 2], [3, 9, 2]]


def test_without_complete_genes_the_complete_rule_says_that_it_fell_back():
    X = np.where(np.eye(6), _, synthetic(6, 6, 0))
    with pytest.warns(gi.FallbackWarning, match="6 cell"):
        filled = gi.impute(X, "knn", donors="complete")
    assert_array_equal(filled, gi.impute(X, "knn"))


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((900, 6), {}),
        ((2500, 37), {"k": 10}),
        ((60, 45), {"k": 1}),
        ((200, 9), {"wave": 1, "correct": False, "observed_only": False}),
        ((330, 67), {"wave": 40}),
        ((30, 101), {}),
        ((30, 101), {"axes": 12}),
        ((120, 21), {"axes": 5, "k": 70, "correct": False}),
        ((120, 21), {"axes": 40, "correct": False, "observed_only": False}),
        ((120, 21), {"axes": 9, "shrinkage": 1, "min_candidates": 90}),
    ],
)
def test_mknn_equals_its_reference(shape, options):
    X = synthetic(*shape, missing=0.1 if shape[0] < 1000 else 0.005)
    expected = mknn(X, **options)
    for name in gi.instruction_sets():
        with gi.use_instruction_set(name):
            assert_allclose(gi.impute(X, "mknn", **options), expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["closer than float32", "huge", "duplicates", "heavy tails"])
@pytest.mark.parametrize("axes", [0, 7])
def test_mknn_equals_its_reference_on_hard_values(kind, axes):
    X = synthetic(240, 40, 0.02)
    X = {
        "closer than float32": 1e-6 * X
        + np.random.default_rng(0).normal(size=(2, 40)).repeat(120, 0),
        "huge": 1e90 * X,
        "duplicates": np.vstack([X[:80], *[synthetic(240, 40, 0)[:80]] * 2]),
        "heavy tails": np.exp(X),
    }[kind]
    expected = mknn(X, 5, axes=axes)
    for name in gi.instruction_sets():
        with gi.use_instruction_set(name):
            filled = gi.impute(X, "mknn", k=5, axes=axes, clip=False)
            assert_allclose(filled, expected, 1e-9, 1e-8 if axes else 1e-10)


@pytest.mark.parametrize("shape", [(200, 9), (40, 90)])
def test_published_mknn_equals_its_reference(shape, isa):
    X = synthetic(*shape)
    expected = mknn(X, 10, "mean", 1e-6, 0, 0, observed_only=False, correct=False, wave=1, axes=0)
    assert_allclose(gi.impute(X, "mknn", form="published"), expected, atol=1e-8)


def test_shared_axes_lose_no_accuracy_and_ignore_the_threads():
    truth = synthetic(700, 90, 0)
    X, hidden = hide(truth)
    filled = gi.impute(X, "mknn", threads=1)
    assert nrmse(filled, truth, hidden) < nrmse(gi.impute(X, "mknn", axes=0), truth, hidden)
    assert filled.tobytes() == gi.impute(X, "mknn", threads=2).tobytes()


@pytest.mark.parametrize("form", ["repaired", "published"])
def test_mknn_holds_no_samples_by_samples_matrix(form):
    X = synthetic(30, 3000)
    tracemalloc.start()
    gi.impute(X, "mknn", form=form, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.shape[1] ** 2 * 2


@pytest.mark.parametrize("genes", [2, 3, 330])
def test_mknn_fills_copies_of_one_gene_over_many_samples(genes):
    truth = np.full((genes, 70), 3.5)
    X = truth.copy()
    X[0, :9] = X[1, 20] = _
    assert_allclose(gi.impute(X, "mknn", clip=False), truth)


def test_mknn_beats_sknn_on_real_data(shared):
    truth = load("yoshi")
    X, hidden = hide(truth)
    errors = [nrmse(gi.impute(X, name), truth, hidden) for name in ("mknn", "sknn")]
    assert errors[0] < 0.9 * errors[1]


def test_nearest_genes_come_in_order_and_are_padded(isa):
    X = synthetic(40, 4, 0.4)
    X = X[~np.isnan(X).all(axis=1)]
    with running(2) as run:
        genes, distances = nearest_genes(X, 36, run)
    for gene in range(len(X)):
        squared = reference.squared_distances(X, gene)
        near = reference.nearest(squared, 36)
        assert genes[gene].tolist() == [*near, *[-1] * (36 - len(near))]
        assert_allclose(distances[gene, : len(near)], np.sqrt(squared[near]))


@pytest.mark.parametrize("by_magnitude", [False, True])
@pytest.mark.parametrize("wanted", [1, 60, 2999])
def test_most_correlated_genes_equal_a_full_sort(by_magnitude, wanted, isa):
    X = synthetic(3000, 11, 0)
    genes = np.arange(0, 3000, 7)
    correlations = np.corrcoef(X)[genes]
    scores = np.abs(correlations) if by_magnitude else correlations
    scores[np.arange(len(genes)), genes] = -2
    found = CorrelatedGenes(X, by_magnitude, 2, isa_code()).most_correlated(genes, wanted)
    assert_allclose(np.take_along_axis(scores, found, 1), -np.sort(-scores)[:, :wanted], atol=1e-9)


@pytest.mark.parametrize("method", ["knn", "sknn", "mknn"])
def test_no_genes_by_genes_table_is_held(method):
    X = synthetic(12_000, 20)
    tracemalloc.start()
    gi.impute(X, method, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2 / 8


@pytest.mark.parametrize("method", ["knn", "sknn", "mknn"])
def test_an_approximate_search_is_nearly_as_accurate(method):
    truth = synthetic(4000, 16, 0)
    X, hidden = hide(truth)
    exact = gi.impute(X, method)
    filled, report = gi.impute(X, method, search_genes=1000, threads=1, return_report=True)
    assert 0.8 < report.details["recall"] < 1
    assert nrmse(filled, truth, hidden) < 1.03 * nrmse(exact, truth, hidden)
    assert filled.tobytes() == gi.impute(X, method, search_genes=1000, threads=2).tobytes()
    assert_array_equal(gi.impute(X, method, search_genes=4000), exact)


def test_the_reported_recall_is_that_of_the_donors_used():
    # With one donor, a gene's fills are the exact ones just when its nearest gene was found.
    X = np.random.default_rng(0).normal(size=(3000, 12))
    X[:200, 0] = _
    filled, report = gi.impute(X, "knn", k=1, donors="gene", search_genes=256, return_report=True)
    exact, exact_report = gi.impute(X, "knn", k=1, donors="gene", return_report=True)
    unknown = exact_report.fallback[:200, 0]
    same = ((filled == exact)[:200, 0] & ~unknown).mean()
    assert same <= report.details["recall"] <= same + unknown.mean() < 0.9


@pytest.mark.parametrize("method", ["knn", "sknn", "mknn"])
def test_a_region_may_lack_a_sample_or_any_spread(method):
    X = np.repeat([[0.0], [50.0]], 600, axis=0) + np.zeros(5)
    X[:600, 4] = _
    filled, report = gi.impute(X, method, search_genes=256, return_report=True)
    assert_allclose(filled[:600, 4], 50)
    assert method == "mknn" or report.fallback[:600, 4].any()


def test_a_region_must_hold_the_donors():
    with pytest.raises(gi.InputError, match="search_genes must be 0, or at least 301"):
        gi.impute(synthetic(900, 5), "knn", k=300, search_genes=300)


@pytest.mark.parametrize("method", ["knn", "sknn", "mknn"])
def test_progress_is_in_step_with_the_work(method):
    ticks = {}
    gi.impute(synthetic(3000, 8), method, progress=lambda s, *t: ticks.setdefault(s, []).append(t))
    for steps in ticks.values():
        assert steps == sorted(steps)
        assert steps[-1][0] == steps[-1][1]
