"""Every analysis takes a code for missing, such as -999, for a gap."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import geneimpute as gi
from geneimpute.cli import main
from geneimpute.sklearn import NMF, GeneSelector, Imputer, TumorClassifier
from references.datasets import synthetic
from tests.command import run

X = synthetic(120, 12) + 20
LABELS = [0, 1] * 6
ANALYSES = {
    "nmf": lambda x, **given: gi.nmf(x, 2, negatives="shift", **given).W,
    "project": lambda x, **given: gi.nmf(X, 2).project(x, **given),
    "consensus": lambda x, **given: gi.consensus(x, 2, runs=2, tol=0.01, **given).losses,
    "choose_rank": lambda x, **given: gi.choose_rank(x, [1], repeats=1, runs=0, **given).errors,
    "rank_genes": lambda x, **given: gi.rank_genes(x, LABELS, **given).scores,
    "classify": lambda x, **given: gi.classify(x, LABELS, repeats=1, **given).probabilities,
    "predict": lambda x, **given: gi.classify(X, LABELS, repeats=1).predict(x, **given),
    "biclusters": lambda x, **given: gi.biclusters(x, count=1, **given)[0].rows,
    "bisa_block": lambda x, **given: gi.bisa_block(x, *np.argwhere(np.isnan(X))[0], **given).fill,
    "NMF": lambda x, **given: NMF(2, **given).fit_transform(x.T),
    "GeneSelector": lambda x, **given: GeneSelector(**given).fit(x.T, LABELS).scores_,
    "Imputer": lambda x, **given: Imputer("mean", **given).fit_transform(x.T),
    "TumorClassifier": lambda x, **given: (
        TumorClassifier(**given).fit(X.T, LABELS).predict_proba(x.T)
    ),
}


def coded(code):
    return np.nan_to_num(X, nan=code)


@pytest.mark.parametrize("name", ANALYSES)
def test_a_code_is_a_gap_and_that_is_said_once(name):
    analyse = ANALYSES[name]
    expected = analyse(X)
    with pytest.warns(gi.MissingCodeWarning) as caught:
        assert_array_equal(analyse(coded(-999)), expected)
    assert len(caught) == 1
    assert_array_equal(analyse(coded(-500), missing=-500), expected)
    with pytest.raises(gi.InputError, match="missing=-500"):
        analyse(coded(-500))


def test_the_zeros_of_a_sparse_matrix_are_values():
    assert gi.nmf(csr_array(coded(0)), 1).loss == pytest.approx(
        gi.nmf(coded(0), 1, missing=[]).loss
    )
    with pytest.raises(gi.InputError, match="missing applies to dense data only"):
        gi.nmf(csr_array(coded(0)), 1, missing=0)


@pytest.mark.parametrize(
    "command",
    [
        "nmf {} --rank 1-2 --negatives shift",
        "nmf nan.csv --rank 2 --negatives shift --project {} -o out",
        "select {} --labels labels.csv",
        "classify {} --labels labels.csv --repeats 1",
        "classify nan.csv --labels labels.csv --repeats 1 --predict {}",
        "predict saved.model {}",
        "bicluster {} --count 1",
    ],
)
def test_every_command_settles_a_code(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X).add_prefix("s").add_prefix("g", axis=0)
    frame.to_csv("nan.csv")
    frame.fillna(-999).to_csv("plain.csv")
    frame.fillna(-500).to_csv("doubtful.csv")
    pd.Series(["a", "b"] * 6, frame.columns, name="class").to_csv(
        "labels.csv", index_label="sample"
    )
    gi.classify(frame, LABELS, repeats=1).save("saved.model")

    def run(name, *flags):
        for written in tmp_path.glob("out.*"):
            written.unlink()
        return CliRunner().invoke(main, [*command.format(name).split(), *flags])

    plain = run("plain.csv")
    assert (plain.exit_code, plain.stdout) == (0, run("nan.csv").stdout)
    assert plain.stderr.count("hold -999 were taken for gaps") == 1
    assert "--missing=-500" in run("doubtful.csv").stderr
    for name in "plain.csv", "doubtful.csv":
        assert "far from all other" not in run(name, "--missing", "none").stderr


def test_the_block_command_and_programmes_look_for_codes(tmp_path):
    gene, sample = np.argwhere(np.isnan(X))[0]
    gi.write(coded(-999), tmp_path / "in.tsv")
    done = run("block", tmp_path / "in.tsv", "--gene", gene, "--sample", sample)
    assert json.loads(done.stdout)["fill"] == gi.bisa_block(X, gene, sample).fill
    with pytest.warns(gi.MissingCodeWarning), pytest.raises(gi.InputError, match="is a gap"):
        gi.programs(coded(9999), 2, runs=2)
    with pytest.raises(gi.InputError, match="is a gap"):
        gi.programs(coded(7), 2, runs=2, missing=7)


APPLY = {
    "Imputer": lambda x: Imputer("mean").fit(x.T).transform,
    "NMF": lambda x: NMF(2).fit(x.T).transform,
    "TumorClassifier": lambda x: TumorClassifier().fit(x.T, LABELS).predict_proba,
    "Model": lambda x: lambda new: gi.fit(x, "mean").transform(new.T).T,
    "Factorisation": lambda x: lambda new: gi.nmf(x, 2).project(new.T).T,
}


@pytest.mark.filterwarnings("ignore::geneimpute.MissingCodeWarning")
@pytest.mark.parametrize("name", APPLY)
def test_a_sample_s_codes_do_not_depend_on_its_batch(name):
    apply, clean = APPLY[name](X), X.T[:4]
    # Together, these samples hold too many far numbers for any of them to be a code.
    batch = np.where(np.isnan(clean), np.array([[-999], [-9999], [-888], [-1000]]), clean)
    assert_array_equal(apply(batch), apply(clean))
    assert_array_equal(apply(batch[:1]), apply(clean)[:1])
    assert not np.isnan(batch).any()


@pytest.mark.parametrize("name", APPLY)
def test_zeros_among_one_sample_s_log_intensities_are_gaps(name):
    apply = APPLY[name](X)
    with pytest.warns(gi.MissingCodeWarning, match="hold 0 were"):
        assert_array_equal(apply(coded(0).T[:1]), apply(X.T[:1]))


def test_zeros_that_were_values_in_the_cohort_are_so_in_new_samples():
    """Alone, the first sample would pass for intensities with zeros for gaps."""
    values = np.random.default_rng(0).lognormal(4, 2, (300, 8))
    values[:, 0] += 2000
    values[::9] = 0
    assert_array_equal(gi.fit(values, "mean").transform(values[:, :1]), values[:, :1])
    fit = gi.nmf(values, 2)
    assert_array_equal(fit.project(values), fit.project(values, missing=[]))


# No search would find a code that lies among the values.
INNER = 20.25
MODELS = {
    "impute": (lambda x, **given: gi.fit(x, "mean", **given), "transform", "--method mean -o o"),
    "nmf": (lambda x, **given: gi.nmf(x, 2, **given), "project", "--rank 2"),
    "classify": (
        lambda x, **given: gi.classify(x, LABELS, repeats=1, **given),
        "predict",
        "--labels labels.txt --repeats 1",
    ),
}


@pytest.mark.parametrize("by_command", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_remembers_what_marked_gaps(name, by_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit, method, flags = MODELS[name]
    if by_command:
        gi.write(coded(INNER), "in.tsv")
        (tmp_path / "labels.txt").write_text("a\nb\n" * 6)
        run(name, "in.tsv", "--missing", INNER, "--save-model", "m", *flags.split())
    else:
        fit(coded(INNER), missing=INNER).save("m")
    apply = getattr(gi.load("m"), method)
    assert_array_equal(apply(coded(INNER)), apply(X))
    assert not np.array_equal(apply(coded(INNER), missing=[]), apply(X))


def test_fills_from_a_reference_count_the_coded_gaps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gi.write(X, "cohort.tsv")
    gi.write(coded(-999), "new.tsv")
    said = run("impute", "new.tsv", "-o", "o.tsv", "--reference", "cohort.tsv").stderr
    assert f"Filled {np.isnan(X).sum()} gaps" in said
    assert said.count("taken for gaps") == 1
