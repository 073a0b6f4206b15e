"""The default on gaps that follow batches, limits, or both."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import leaves_list, linkage

import geneimpute as gi
from geneimpute.cli import main
from references.datasets import hide, load_frame, synthetic
from references.known_changes import null_hits
from references.scenarios import CENSORED, MIXED, STRUCTURAL, own_limits, platform, plexes

FIXTURES = Path(__file__).parents[1] / "fixtures" / "gaps"
pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")


def fixture(name):
    return pd.read_csv(FIXTURES / f"{name}.tsv", sep="\t", index_col=0).to_numpy(float)


def intensities(genes=800, samples=24, seed=0):
    levels = np.random.default_rng(seed).normal(20, 2, (genes, 1))
    return levels + synthetic(genes, samples, missing=0, seed=seed + 1) / 3


def laid(scenario, truth, seed=0):
    truth, missing = scenario(truth, np.random.default_rng(seed))
    seen = ~missing.all(axis=1)
    return np.where(missing, np.nan, truth)[seen], truth[seen], missing[seen]


def rmse(filled, truth, cells):
    return np.sqrt(np.mean((filled - truth)[cells] ** 2))


@pytest.mark.parametrize(("name", "most"), [("two_platforms", 1.0), ("tmt_plexes", 0.35)])
def test_platforms_and_plexes_are_not_censoring(name, most):
    X = fixture(name)
    filled, report = gi.impute(X, return_report=True)
    assert rmse(filled, fixture(f"{name}.truth"), np.isnan(X)) <= most
    assert report.details["structural_cells"] == np.isnan(X).sum()


@pytest.mark.parametrize("groups", [None, list("aaabbb")])
def test_a_pull_down_is_censored(groups):
    X = fixture("pulldown")
    lacking = np.isnan(X[:, 3:]).all(axis=1)
    assert gi.impute(X, groups=groups)[lacking, 3:].max() <= 19.5


@pytest.mark.parametrize("repeats", [1, 3], ids=["tall", "wide"])
def test_declared_censoring_finds_each_feature_s_own_limit(repeats):
    X = fixture("per_feature_lod")[: 60 // repeats]
    filled = gi.impute(X, censored=True)
    assert (filled <= np.nanmin(X, axis=1, keepdims=True))[np.isnan(X)].all()


def test_limits_by_gene_are_recognised_where_genes_are_correlated():
    X, truth, missing = laid(own_limits, intensities(samples=40))
    filled, report = gi.impute(X, return_report=True)
    assert report.details["limits"] == "by gene"
    assert rmse(filled, truth, missing) < rmse(gi.impute(X, censored=False), truth, missing)


@pytest.mark.parametrize("batches", [None, "found"])
def test_studies_that_differ_more_than_genes_do_are_not_taken_for_the_genes(batches):
    rng = np.random.default_rng(0)
    truth = rng.random((100, 1)) + rng.normal(0, 0.05, (100, 210))
    scenario = MIXED["platform, 10% censored"] if batches else platform
    X, truth, missing = laid(scenario, truth)
    filled, report = gi.impute(X, batches=batches, return_report=True)
    assert [len(each) for each in report.details["batches"]] == [70]
    assert report.parameters["censored"] is bool(batches)
    assert rmse(filled, truth, missing) < 0.08


def test_a_bound_at_which_values_pile_up_holds():
    filled = gi.impute(fixture("percent_methylation"))
    assert (filled.min(), filled.max()) == pytest.approx((0, 100), abs=1e-12)
    assert filled.max() <= 100


def test_groups_inform_a_lone_gap():
    assert gi.impute(fixture("lone_gap"), groups=list("AAAABBBB"))[0, 2] == pytest.approx(
        28, abs=0.3
    )


@pytest.mark.parametrize("name", STRUCTURAL)
def test_structural_gaps_get_the_conditional_mean_and_honest_errors(name):
    X, truth, missing = laid(STRUCTURAL[name], intensities())
    filled, report = gi.impute(X, standard_errors=True, return_report=True)
    error = rmse(filled, truth, missing)
    assert error < 1.1 * rmse(gi.impute(X, censored=False), truth, missing)
    assert np.mean((abs(filled - truth) < 1.96 * report.per_cell["standard_error"])[missing]) > 0.9
    assert report.details["estimated_rmse"] == pytest.approx(error, rel=0.3)


@pytest.mark.parametrize("name", MIXED)
def test_found_batches_and_a_limit_are_told_apart_in_one_matrix(name):
    X, truth, missing = laid(MIXED[name], intensities())
    filled, report = gi.impute(X, batches="found", return_report=True)
    assert rmse(filled, truth, missing) < rmse(gi.impute(X, censored=False), truth, missing)
    assert min(report.details[f"{why}_cells"] for why in ("structural", "censored")) > 300


@pytest.mark.parametrize("name", STRUCTURAL | MIXED | CENSORED)
def test_a_matrix_and_its_transpose_are_filled_alike(name):
    X = laid((STRUCTURAL | MIXED | CENSORED)[name], intensities(400))[0]
    batches = "found" if name in MIXED else None
    assert_allclose(gi.impute(X.T, batches=batches).T, gi.impute(X, batches=batches), atol=1e-3)


@pytest.mark.parametrize("shape", [(600, 30), (60, 150)], ids=["tall", "wide"])
def test_plexes_are_found_wherever_their_columns_stand(shape):
    X, _, missing = laid(plexes, intensities(*shape))
    same = {tuple(np.flatnonzero((column == missing.T).all(axis=1))) for column in missing.T}
    found = gi.impute(X, return_report=True)[1].details["batches"]
    assert set(map(tuple, found)) <= same
    assert len(found) >= 0.8 * len(same)


def test_a_declared_batch_is_structural_and_a_declared_group_absent():
    X, truth, _ = laid(MIXED["10-plexes, 10% censored"], intensities(samples=20))
    halves, gene = np.arange(20) % 2, np.argmax(truth.mean(axis=1))
    X[gene] = np.where(halves, np.nan, truth[gene])
    assert abs(gi.impute(X, batches=halves) - truth)[gene].mean() < 0.5
    assert gi.impute(X, groups=halves, batches="found")[gene, 1::2].max() < np.quantile(truth, 0.15)


def test_the_order_of_columns_and_the_seed_carry_no_meaning():
    X = laid(MIXED["platform, 25% censored"], intensities())[0]
    filled, order = gi.impute(X), np.random.default_rng(0).permutation(24)
    assert_allclose(gi.impute(X[:, order]), filled[:, order], atol=0.2)
    assert_array_equal(gi.impute(X, seed=5), filled)


def test_rows_sorted_by_clustering_mislead_neither_the_fills_nor_the_estimate():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(2000, 12)) + rng.normal(0, 2, (2000, 1))
    X, hidden = hide(truth)
    order = leaves_list(linkage(gi.impute(X, "mean"), "average", "correlation"))
    filled, report = gi.impute(X[order], return_report=True)
    error = rmse(filled, truth[order], hidden[order])
    assert error < 1.02 * rmse(gi.impute(X), truth, hidden)
    assert report.details["estimated_rmse"] == pytest.approx(error, rel=0.12)


def test_genes_in_very_different_units_are_each_filled_well():
    truth = synthetic(1000, 20, missing=0)
    X, hidden = hide(truth)
    units = 10 ** np.random.default_rng(1).uniform(-2, 3, (1000, 1))
    assert rmse(gi.impute(X * units) / units, truth, hidden) < 1.1 * rmse(
        gi.impute(X), truth, hidden
    )


@pytest.mark.parametrize("values", [1, 2, 5])
def test_a_nearly_empty_sample_is_filled_as_well_as_by_gene_means(values):
    truth = intensities()
    X = truth.copy()
    X[values:, 3] = np.nan
    gaps = np.isnan(X)
    assert rmse(gi.impute(X), truth, gaps) < 1.1 * rmse(gi.impute(X, "mean"), truth, gaps)


@pytest.mark.parametrize("option", ["groups", "batches"])
def test_labels_that_do_not_match_the_samples_are_named(option):
    frame = pd.DataFrame(synthetic(30, 3), columns=["a", "b", "c"])
    with pytest.raises(gi.InputError, match=f"{option} has no label for sample 'c'"):
        gi.impute(frame, **{option: {"a": 1, "b": 2}})
    with pytest.raises(gi.InputError, match=f"{option} has 2 labels for 3 samples"):
        gi.impute(frame, **{option: [1, 2]})


def test_compare_hides_whole_batches_where_the_matrix_lacks_them(oracle):
    X, oracle.truth, missing = laid(platform, intensities())
    table = gi.compare(X, ["oracle"], 0.05, repeats=1)
    hidden = np.isnan(oracle.problems[0].values) & ~missing
    assert table["hide"].tolist() == ["matched"]
    assert {row.tobytes() for row in hidden} == {row.tobytes() for row in missing}


def test_the_command_and_its_report_say_what_the_gaps_were_taken_for(tmp_path):
    samples = pd.read_csv(FIXTURES / "tmt_plexes.tsv", sep="\t", index_col=0).columns
    sheet = {"group": list("ab" * 6), "plex": np.repeat(["P1", "P2", "P3"], 4)}
    pd.DataFrame(sheet, samples).to_csv(tmp_path / "plex.csv")
    arguments = [FIXTURES / "tmt_plexes.tsv", "-o", tmp_path / "out.tsv"]
    arguments += ["--batches", tmp_path / "plex.csv", "--report", tmp_path / "report.json"]
    said = CliRunner().invoke(main, ["impute", *map(str, arguments)]).output
    assert (
        "316 as structural (a platform, plex or study lacks the gene; 3 batches, declared)" in said
    )
    report = json.loads((tmp_path / "report.json").read_text())
    assert "the batches P1, P2, P3" in report["methods_paragraph"]


def test_real_plexes_and_real_on_off_proteins(shared):
    X = load_frame("proteomics_tmt").to_numpy()
    filled, report = gi.impute(X, return_report=True)
    assert abs(np.median((filled - np.nanmean(X, 1, keepdims=True))[np.isnan(X)])) < 0.2
    assert report.parameters["censored"] is False
    checks = gi.reports.imputation_report(X, filled, report).facts["hidden_cell_checks"]
    assert [check["hide"] for check in checks if abs(check["bias"]) < 0.2] == ["random", "matched"]
    report = gi.impute(load_frame("proteomics_onoff"), "gaussian", return_report=True)[1]
    assert report.parameters["censored"] is True


def test_filling_a_real_null_makes_no_hits(shared):
    assert max(null_hits().values()) <= 2
