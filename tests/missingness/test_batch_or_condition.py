"""Under a limit the user's word decides, and small changes of the input flip nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import geneimpute as gi

pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")
LIMIT = 22.5


def study(genes=1000, samples=12, softness=0.4, off=0, seed=0):
    """Censored values and the truth. So many bright genes come first, and lack the first half."""
    rng = np.random.default_rng(seed)
    levels = rng.normal(25, 2, (genes, 1))
    levels[:off] = rng.uniform(25.5, 28, (off, 1))
    truth = levels + rng.normal(0, 0.3, (genes, samples))
    X = np.where(truth + rng.normal(0, softness, truth.shape) < LIMIT, np.nan, truth)
    X[:off, : samples // 2] = np.nan
    seen = ~np.isnan(X).all(axis=1)
    return X[seen], truth[seen]


def halves(samples):
    return np.arange(samples) < samples // 2


def off_fills(X, off, **words):
    return gi.impute(X, **words)[:off, : X.shape[1] // 2]


def bias(X, truth, **words):
    return (gi.impute(X, **words) - truth)[np.isnan(X)].mean()


def test_a_large_share_stops_and_names_the_samples_and_the_ways_on():
    frame = pd.DataFrame(study(off=200)[0], columns=list("abcdefghijkl"))
    with pytest.raises(gi.InputError, match=r"such as 'a', 'b', 'c', 'd', 'e', 'f'\.") as stop:
        gi.impute(frame)
    assert all(way in str(stop.value) for way in ("pass groups", "pass batches", '="found"'))
    with pytest.raises(gi.InputError, match=r"such as row 0, row 1, .* transpose"):
        gi.impute(frame.T)


@pytest.mark.parametrize("words", [{"groups": halves(12)}, {"censored": True}])
@pytest.mark.parametrize("off", [1, 5, 35, 36, 100, 300])
def test_groups_or_declared_censoring_invent_no_batch(off, words):
    filled, report = gi.impute(study(off=off)[0], **words, return_report=True)
    assert LIMIT - 2.5 < filled[:off, :6].mean() < LIMIT + 0.2
    assert (report.details["batches"], report.details["structural_cells"]) == ([], 0)


@pytest.mark.parametrize("batches", [halves(12), "found"], ids=["declared", "found"])
@pytest.mark.parametrize("others", [{}, {"groups": np.arange(12) % 2}, {"censored": True}])
def test_batches_are_structural(batches, others):
    X, truth = study(off=200)
    assert_allclose(off_fills(X, 200, batches=batches, **others), truth[:200, :6], atol=1.3)


def test_with_nothing_declared_a_growing_share_is_censored_until_it_stops():
    outcomes = []
    for off in 1, 3, 10, 20, 30, 40, 60, 100, 200, 400:
        try:
            outcomes.append(off_fills(study(off=off)[0], off).mean())
        except gi.InputError:
            outcomes.append(np.nan)
    filled = np.count_nonzero(~np.isnan(outcomes))
    assert 4 <= filled <= 7
    assert_allclose(outcomes[:filled], LIMIT, atol=0.3)


@pytest.mark.parametrize("samples", [3, 4, 5, 6, 12, 50, 128, 129, 400])
def test_any_number_of_samples(samples):
    assert abs(bias(*study(600, samples))) < 0.15
    if samples > 3:
        assert off_fills(study(600, samples, off=10)[0], 10).mean() == pytest.approx(LIMIT, abs=0.3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("genes", [20, 30, 45, 70, 100, 300])
def test_any_number_of_genes(genes, seed):
    """Among twenty genes only two or three reach the limit, so it may go unnoticed."""
    X, truth = study(genes, seed=seed)
    assert abs(bias(X, truth)) < (0.3 if genes >= 70 else abs(bias(X, truth, censored=False)) + 0.2)


@pytest.mark.parametrize("softness", [0, 0.1, 0.4, 0.8, 1.6, 3])
def test_any_softness(softness):
    assert abs(bias(*study(softness=softness))) < 0.15
    X = study(softness=softness, off=50)[0]
    assert off_fills(X, 50, groups=halves(12)).mean() == pytest.approx(LIMIT, abs=0.5)


def test_a_protein_that_is_hard_to_detect_stays_near_its_own_values():
    rng = np.random.default_rng(0)
    truth = rng.normal(25, 2, (1500, 1)) + rng.normal(0, 0.25, (1500, 24))
    signal = truth + rng.normal(0, 1.2, (1500, 1)) + rng.normal(0, 0.6, truth.shape)
    X = np.where(signal < LIMIT, np.nan, truth)
    seen = ~np.isnan(X).all(axis=1)
    assert abs(bias(X[seen], truth[seen])) < 0.5


@pytest.mark.parametrize("seed", range(8))
def test_random_gaps_above_a_floor_show_no_limit(seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(0.5, 1, (800, 1)) + rng.normal(0, 0.5, (800, 12))).clip(0)
    X[rng.random(X.shape) < 0.05] = np.nan
    assert gi.impute(X, return_report=True)[1].parameters["censored"] is False


def test_a_limit_shows_among_thousands_of_samples():
    report = gi.impute(study(150, 3000)[0], "gaussian", return_report=True)[1]
    assert report.details["limits"] == "by sample"
    assert report.details["detection_limit"] == pytest.approx(LIMIT, abs=0.2)


@pytest.mark.parametrize("samples", [12, 60])
@pytest.mark.parametrize("scatter", [0.5, 1, 4])
def test_a_panel_s_own_limits_hold_though_faint_features_have_the_most_gaps(scatter, samples):
    rng = np.random.default_rng(0)
    sds = rng.uniform(0.3, 0.8, (300, 1))
    truth = 2 ** (rng.normal(20, 3, (300, 1)) + sds * rng.normal(size=(300, samples)))
    gaps = truth < 2 ** rng.normal(17, scatter, (300, 1))
    truth, gaps = (each[gaps.mean(axis=1) < 0.6] for each in (truth, gaps))
    X = np.where(gaps, np.nan, truth)
    ours, halved = gi.impute(X, censored=True), gi.impute(X, "halfmin")
    assert (ours <= np.nanmin(X, axis=1, keepdims=True))[gaps].all()
    assert np.mean(np.log2(ours / truth) ** 2) < np.mean(np.log2(halved / truth) ** 2)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shape", [(3, 90), (20, 30)])
def test_fills_do_not_sink_without_end_where_nearly_all_is_censored(shape, seed):
    X = np.random.default_rng(seed).normal(20, 1, shape)
    X[np.quantile(X, 0.9) > X] = np.nan
    filled, report = gi.impute(X, censored=True, standard_errors=True, return_report=True)
    assert filled.min() > 18
    assert np.nanmax(report.per_cell["standard_error"]) < 10


def test_compare_asks_only_in_the_rows_of_methods_that_need_the_answer():
    X, quick = study(off=200)[0], {"rates": 0.05, "repeats": 1}
    table = gi.compare(X, ["gaussian", "mean"], **quick).set_index("method")
    assert "pass groups" in table.loc["gaussian", "error"]
    assert table.loc["mean", "rmse"] < 1
    for words in {"batches": "found"}, {"groups": halves(12)}:
        assert gi.compare(X, "gaussian", **quick, **words)["rmse"].notna().all()


def test_hidden_cells_raise_no_question_that_the_matrix_did_not():
    X = study(off=200)[1]
    X[:200, :6] = np.nan
    table = gi.compare(X, "gaussian", 0.1, hide="intensity", repeats=1)
    assert table["rmse"].item() < 0.6


def test_the_page_of_another_method_needs_no_answer():
    X = study(off=200)[0]
    facts = gi.reports.imputation_report(X, *gi.impute(X, "mean", return_report=True)).facts
    assert facts["gaps_gather_at_low_intensity"] is True
    assert [check["hide"] for check in facts["hidden_cell_checks"]] == ["random", "matched"]


def real(shared, name):
    X = gi.read(shared / "data" / f"proteomics_{name}.tsv.gz")
    groups = gi.read_labels(shared / "data" / f"proteomics_{name}.labels.tsv", X.columns)
    return np.log2(X.to_numpy()), np.array(groups)


def test_a_real_pull_down_s_absent_proteins_lie_under_the_limit(shared):
    X, groups = real(shared, "pulldown")
    gaps, other = np.isnan(X), groups == "Adnp"
    only = ~gaps[:, groups == "Chd4BF"].any(axis=1) & gaps[:, other].all(axis=1)
    for words in {"groups": groups}, {"censored": True}, {}:
        assert gi.impute(X, **words)[np.ix_(only, other)].max() < 23.3


@pytest.mark.parametrize("name", ["pulldown", "ubilength", "ramus"])
def test_leaving_out_a_real_run_moves_the_mean_fill_little(name, shared):
    X, groups = real(shared, name)
    filled = gi.impute(X, groups=groups)
    for run in range(0, groups.size, groups.size // 9):
        kept = np.arange(groups.size) != run
        moves = gi.impute(X[:, kept], groups=groups[kept]) - filled[:, kept]
        assert abs(moves[np.isnan(X[:, kept])].mean()) < 0.5
