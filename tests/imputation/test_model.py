"""`fit` and new samples."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute.imputation.table import METHODS
from references.datasets import hide, nrmse, synthetic
from tests.command import run

LEVELS = np.random.default_rng(1).normal(10, 2, (300, 1))
TRUTH = pd.DataFrame(LEVELS + synthetic(300, 24, 0) / 2).add_prefix("s").add_prefix("g", axis=0)
X = TRUTH.mask(hide(TRUTH.to_numpy())[1])
COHORT, NEW = X.iloc[:, :20], X.iloc[:, 20:]


@pytest.fixture(scope="module")
def model():
    return gi.fit(COHORT)


def test_genes_are_matched_by_name_and_absent_ones_come_back_filled(model):
    given = NEW.sample(frac=0.7, random_state=0)
    filled = model.transform(given)
    pd.testing.assert_frame_equal(filled, model.transform(given.reindex(NEW.index)))
    pd.testing.assert_frame_equal(filled, gi.impute(given, reference=COHORT))
    pd.testing.assert_frame_equal(filled, gi.impute(given, reference=model))
    gaps = given.reindex(NEW.index).isna().to_numpy()
    assert nrmse(filled.to_numpy(), TRUTH.to_numpy()[:, 20:], gaps) < 0.2
    pd.testing.assert_series_equal(model.transform(given["s21"]), filled["s21"])
    pd.testing.assert_series_equal(model.transform(NEW["s21"]), model.transform(NEW)["s21"])


def test_genes_that_the_model_lacks_are_kept(model):
    extra = pd.DataFrame([[1, np.nan, 3, 4]], ["other"], NEW.columns, float)
    with pytest.warns(gi.FallbackWarning, match="lacks 1 gene.*'other'"):
        filled = model.transform(pd.concat([extra, NEW]))
    pd.testing.assert_frame_equal(filled, pd.concat([model.transform(NEW), extra]))


def test_polars_and_anndata_come_back_as_they_came(model):
    polars, anndata = pytest.importorskip("polars"), pytest.importorskip("anndata")
    given = NEW.iloc[:99:-1]
    expected = model.transform(given)
    frame = model.transform(polars.from_pandas(given.reset_index()))
    assert frame["index"].to_list() == list(NEW.index)
    assert_array_equal(frame.drop("index").to_numpy(), expected)
    pd.testing.assert_frame_equal(model.transform(anndata.AnnData(given.T)).to_df().T, expected)


@pytest.mark.parametrize(
    ("method", "options"),
    [("bpca", {"rank": 1}), ("gaussian", {"ridge": 100}), ("lls", {"k": 2}), ("knn", {"k": 1})],
)
def test_the_options_of_fit_govern_transform(method, options):
    usual, other = (
        gi.fit(TRUTH.iloc[:, :20], method, **each).transform(NEW) for each in ({}, options)
    )
    errors = [
        np.sqrt(((fills - TRUTH.iloc[:, 20:]) ** 2).to_numpy().mean()) for fills in (usual, other)
    ]
    assert errors[1] > 1.1 * errors[0]


@pytest.mark.parametrize(
    "change", [lambda x: 2**x, lambda x: (x - x.mean()) / x.std(), lambda x: x * 100]
)
def test_another_scale_is_refused(model, change):
    with pytest.raises(gi.InputError, match="sample 's20' is on another scale"):
        model.transform(change(NEW))


@pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")
def test_genes_that_the_cohort_never_saw_say_nothing_of_the_scale():
    raw = 10 ** TRUTH.iloc[np.argsort(LEVELS[:, 0])]
    cohort = raw.iloc[:, :20].copy()
    cohort[:20] = np.nan
    assert gi.fit(cohort, "mean").transform(raw["s20"][:60]).notna().all()


def test_too_few_shared_genes_and_options_beside_a_model_are_refused(model):
    with pytest.raises(gi.InputError, match="share too few genes with the model: 10 of its 300"):
        model.transform(NEW[:10])
    with pytest.raises(gi.InputError, match="ridge cannot be used with a model"):
        gi.impute(NEW, reference=model, ridge=1)


@pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")
def test_an_absent_gene_is_not_censored_but_a_gap_may_be():
    censored = TRUTH.mask(TRUTH < 8)
    model, gene = gi.fit(censored.iloc[:, :20]), (TRUTH["s20"] - 8.3).abs().idxmin()
    sample = censored["s20"].copy()
    sample[gene] = np.nan
    assert model.transform(sample)[gene] < model.transform(sample.drop(gene))[gene] - 0.01


@pytest.mark.parametrize("method", METHODS)
def test_only_the_named_genes_are_filled_and_the_report_says_by_what(method):
    model, clock = gi.fit(COHORT, method), ["g7", "g250", "g3", "g120"]
    given = pd.concat([NEW[10:], pd.DataFrame(1.0, ["other"], NEW.columns)])
    whole = model.transform(given)
    part, report = model.transform(given, genes=clock, return_report=True)
    pd.testing.assert_frame_equal(part.loc[clock], whole.loc[clock], check_exact=True)
    pd.testing.assert_frame_equal(part.drop(clock), given.reindex(part.index).drop(clock))
    assert_array_equal(report.filled, given.reindex(part.index).isna() & part.notna())
    runs = dict.fromkeys(["auto", "gaussian", "svd", "bpca"], "loadings") | {"sknn": "knn"}
    runs |= dict.fromkeys(["mknn", "bisa", "bibpca", "biills"], "lls")
    facts = {"runs": runs.get(method, method), "cohort_samples": 20, "absent_genes": 10}
    assert (report.method, report.details, report.fallback.any()) == (method, facts, False)
    alone = model.transform(given["s22"], threads=1)
    assert alone.to_numpy().tobytes() == whole["s22"].to_numpy().tobytes()


def test_standard_errors_come_with_the_report(model):
    arguments = {"genes": ["g1", "g2"], "standard_errors": True, "return_report": True}
    filled, report = model.transform(NEW[5:], **arguments)
    errors = report.per_cell["standard_error"]
    assert_array_equal(errors > 0, report.filled)
    assert report.filled.sum() == 8
    for reference in model, COHORT:
        again, other = gi.impute(NEW[5:], reference=reference, **arguments)
        pd.testing.assert_frame_equal(again, filled)
        assert_array_equal(other.per_cell["standard_error"], errors)
    with pytest.raises(gi.InputError, match="standard_errors needs a model from auto"):
        gi.fit(COHORT, "mean").transform(NEW, standard_errors=True)
    with pytest.raises(gi.InputError, match=r"genes names 1 that the .* lacks: 'TP53'"):
        model.transform(NEW, genes=["TP53"])


def test_an_empty_sample_is_a_fallback_without_a_standard_error(model):
    with pytest.warns(gi.FallbackWarning, match="no observed value.*'none'"):
        filled, report = model.transform(
            NEW.assign(none=np.nan), standard_errors=True, return_report=True
        )
    assert_allclose(filled["none"], COHORT.mean(axis=1))
    assert report.fallback.sum(axis=0).tolist() == [0, 0, 0, 0, 300]
    assert np.isnan(report.per_cell["standard_error"][:, -1]).all()
    assert len(report.warnings) == 1


def test_a_small_share_of_the_genes_is_enough():
    truth = pd.DataFrame(synthetic(3000, 41, 0)).add_prefix("g", axis=0)
    landmarks = truth[40][::50]
    filled = gi.fit(truth.iloc[:, :40]).transform(landmarks)
    assert (filled - truth[40]).std() < 1.25 * 0.5  # the noise alone


def test_samples_in_other_units_are_refused():
    model = gi.fit(COHORT, units="log2")
    with pytest.raises(gi.InputError, match=r"are log10 .*fitted to log2"):
        model.transform(NEW, units="log10")
    pd.testing.assert_frame_equal(model.transform(NEW, units="log2"), model.transform(NEW))


def test_the_command_writes_errors_a_mask_and_a_report_for_new_samples(
    model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model.save("c.model")
    gi.write(NEW[5:], "new.tsv")
    Path("clock.csv").write_text("probe,weight\ng1,0.5\ng200,2\n")
    command = "impute new.tsv -o out.tsv --reference c.model --genes clock.csv --mask mask.tsv"
    done = run(*command.split(), "--standard-errors", "se.tsv", "--report", "r.json")
    filled, report = model.transform(
        NEW[5:], genes=["g1", "g200"], standard_errors=True, return_report=True
    )
    assert f"Filled {report.filled.sum()} gaps" in done.stderr
    assert_array_equal(gi.read("out.tsv"), filled)
    assert_array_equal(gi.read("se.tsv"), report.per_cell["standard_error"])
    assert_array_equal(gi.read("mask.tsv"), report.filled)
    facts = json.loads(Path("r.json").read_text())
    assert facts["details"]["runs"] == "loadings"
    assert [row["filled"] for row in facts["filled_by_sample"]] == report.filled.sum(0).tolist()
    assert run(*command.split(), "--report", "r.html").exit_code == 0
    assert "cohort of 20 samples" in Path("r.html").read_text()


def test_the_command_saves_and_another_process_fills_alike(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = NEW.iloc[:49:-1]
    gi.write(COHORT, "cohort.tsv")
    given.assign(note="kept").to_csv("new.csv")
    assert run("impute", "cohort.tsv", "-o", "filled.tsv", "--save-model", "c.model").exit_code == 0
    assert run("impute", "new.csv", "-o", "a.csv", "--reference", "cohort.tsv").exit_code == 0
    command = "-m geneimpute impute new.csv -o b.csv --reference c.model"
    subprocess.run([sys.executable, *command.split()], check=True, capture_output=True)
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    written = pd.read_csv("b.csv", index_col=0, float_precision="round_trip")
    assert_array_equal(written[NEW.columns], model.transform(given))
    assert written["note"].notna().tolist() == [False] * 50 + [True] * 250


@pytest.mark.parametrize("pipeline", ["ensemble", "paper"])
def test_the_command_predicts_from_a_saved_classifier(pipeline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    classes = pd.Series(["a", "b"] * 12, X.columns, name="class")
    data = X + 3 * np.outer(np.arange(300) < 20, classes == "b")
    gi.write(data.iloc[:, :20], "cohort.tsv")
    gi.write(data.iloc[::-1, [21]], "patient.tsv")
    gi.write(2 ** data.iloc[:, [21]], "unlogged.tsv")
    classes.to_csv("labels.csv")
    flags = "--labels", "labels.csv", "--repeats", 1, "--folds", 2, "--model", pipeline
    flags += ("--save-model", "c.model")
    if pipeline == "paper":
        assert "--include-cohort is needed" in run("classify", "cohort.tsv", *flags).output
        flags += ("--include-cohort",)
    assert run("classify", "cohort.tsv", *flags).exit_code == 0
    assert run("predict", "c.model", "patient.tsv").stdout.startswith("s21\tb\t")
    refused = run("predict", "c.model", "unlogged.tsv")
    assert (refused.exit_code, "no class" in refused.stdout) == (1, True)
    assert "a guess" in run("predict", "c.model", "unlogged.tsv", "--unlike", "warn").stdout
    wrong = run("impute", "patient.tsv", "-o", "out.tsv", "--reference", "c.model")
    assert "holds a model from classify" in wrong.output


def test_a_model_remembers_what_marked_the_gaps(model):
    expected = model.transform(NEW)
    pd.testing.assert_frame_equal(
        gi.fit(COHORT.fillna(0), missing=0).transform(NEW.fillna(0)), expected
    )
    kept = NEW.fillna(-999)
    meant = TRUTH.iloc[:, 20:].copy()
    meant.iloc[0] = -999
    pd.testing.assert_frame_equal(gi.fit(COHORT, missing=[]).transform(meant), meant)
    with pytest.warns(gi.MissingCodeWarning):
        pd.testing.assert_frame_equal(model.transform(kept), expected)


def test_rows_numbers_are_no_names_and_repeated_names_are_named():
    with pytest.raises(gi.InputError, match="has 250 genes"):
        gi.fit(COHORT.reset_index(drop=True), "mean").transform(NEW[50:].reset_index(drop=True))
    twice = X.set_axis(np.repeat(X.index[:150], 2))
    with pytest.warns(gi.FallbackWarning, match="paired in their order.*'g0'"):
        gi.fit(twice, "mean").transform(twice[::-1])


def test_a_layer_and_two_levels_of_names_survive_absent_genes(model):
    levels = pd.MultiIndex.from_arrays([X.index, range(300)], names=["symbol", "probe"])
    nested = gi.fit(COHORT.set_axis(levels), "mean")
    for given in NEW.set_axis(levels)[20:], NEW.set_axis(levels)["s20"][20:]:
        pd.testing.assert_index_equal(nested.transform(given).index, levels)
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(TRUTH.iloc[5:, 20:].T, layers={"log": NEW[5:].T.to_numpy()})
    filled = model.transform(data, layer="log")
    assert_array_equal(filled.layers["log"], model.transform(NEW[5:]).T)
    assert_array_equal(filled.X, TRUTH.iloc[5:, 20:].reindex(X.index).T)


@pytest.mark.parametrize("method", ["auto", "mean", "knn"])
def test_a_fill_in_a_gene_that_the_cohort_never_saw_is_a_fallback(method):
    cohort, new = COHORT.copy(), TRUTH.iloc[:, 20:].copy()
    cohort.iloc[3] = new.iloc[3, 1] = new.iloc[4, 1] = np.nan
    with pytest.warns(gi.FallbackWarning):
        model = gi.fit(cohort, method)
    with pytest.warns(gi.FallbackWarning, match="1 gene.s. that had no value in the cohort: 's21'"):
        report = model.transform(new, return_report=True)[1]
    assert np.argwhere(report.fallback).tolist() == [[3, 1]]


def test_a_weighted_sum_keeps_the_samples_own_labels(model):
    new = NEW.set_axis([7, 8, 9, 10], axis=1)
    assert model.weighted_sum(new, {"g1": 1.0}).index.tolist() == [7, 8, 9, 10]


def test_an_option_beside_a_model_is_refused_as_such():
    with pytest.raises(gi.InputError, match="k cannot be used with a model"):
        gi.impute(NEW, reference=gi.fit(COHORT, "knn"), k=3)
